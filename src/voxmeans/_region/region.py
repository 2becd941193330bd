"""The part of an image that is segmented."""

from numpy.typing import ArrayLike

from voxmeans._base.checks import one_of
from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.boxes import Runner
from voxmeans._engine.volume import Volume
from voxmeans._region.outline import outline_of_image
from voxmeans._region.padding import find_padding


def open_region(
    image: ArrayLike,
    mask: ArrayLike | None,
    spacing: ArrayLike | None,
    channel_axis: ChannelAxis,
    skip_padding: bool,
    runner: Runner,
) -> tuple[Volume, tuple[float, ...] | None]:
    """The image without what is masked, padding or outside the sample; and the padding's value."""
    is_sample = isinstance(mask, str) and bool(one_of("mask, if not an array,", mask, ["sample"]))
    given = None if is_sample else mask
    volume = Volume(image, mask=given, spacing=spacing, channel_axis=channel_axis)
    padding = find_padding(volume, runner) if skip_padding and given is None else None
    volume = volume.keeping(padding.keeps) if padding else volume
    if is_sample:
        outline = outline_of_image(volume, padding, runner)
        # A specimen that was cut out of its air is already alone.
        if not (outline or padding):
            raise ValueError(
                'mask="sample" needs a specimen with air about it, but no outline was found; '
                "leave the mask out to segment the whole image."
            )
        if outline:  # a shell of air shows the pores' level, even if they are small or absent
            volume = volume.keeping(outline.widened().keeps).labelled_only(outline.keeps)
    return volume, tuple(map(float, padding.value)) if padding else None
