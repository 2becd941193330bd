"""An image and its labels as upright slices, read only where they are shown."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import gather
from voxmeans._engine.boxes import Runner, cube_within
from voxmeans._report.planes import planes_of
from voxmeans._report.table import Result
from voxmeans.io import palette

MAX_AVERAGED_CHANNELS = 16
_SAMPLE_SIZE = 400_000
_WINDOW_PERCENTILES = (0.5, 99.5)
# Stands in for values that are not finite, and leaves room to add and subtract.
_HUGE = 1e300


class Stack:
    """Slices for the screen, with a sample of the segmented pixels that sets their window."""

    def __init__(self, result: Result, image: Array, labels: Array) -> None:
        self._ndim = labels.ndim
        self.planes = planes_of(labels.ndim, result["slice_axis"], result.get("orientation"))
        self.volume, self.volume_labels = self._stored(image), self._stored(labels)[..., 0]
        self.labels = self.upright(labels)[..., 0]
        self.image = self.upright(image)
        self.n_slices, self.height, self.width = self.labels.shape
        self.middle = self.n_slices // 2
        self.n_channels = image.shape[-1] if image.ndim > labels.ndim else 1
        self.is_rgb = self.n_channels == 3
        self.colours = palette(result["n_clusters"])

        self.spacing = (1.0, 1.0, 1.0, *(result["spacing"] or ()))[-3:]
        _, down, across = (self.spacing[axis] for axis in self.planes[0].axes)
        self.aspect = self.width * across / (self.height * down)

        self._places = _sample_places(self.labels.shape)
        sampled = gather(self.labels, self._places, Runner())
        self._is_segmented = sampled > 0
        self.sample_labels = sampled[self._is_segmented]
        values = self.sample(self.image)
        self.window = (0.0, 255.0) if self.is_rgb and image.dtype == np.uint8 else window(values)

    def upright(self, array: Array) -> Array:
        """A (slice, down, across, channel) view of an array on the image's grid."""
        plane = self.planes[0]
        down, across = (np.s_[:: -1 if is_flipped else 1] for is_flipped in plane.flips)
        return self._stored(array).transpose((*plane.axes, 3))[:, down, across]

    def _stored(self, array: Array) -> Array:
        """With three axes in their stored order, and then a few channels."""
        if array.ndim == self._ndim:
            array = array[..., np.newaxis]
        array = array[..., :: math.ceil(array.shape[-1] / MAX_AVERAGED_CHANNELS)]
        return array[np.newaxis] if self._ndim == 2 else array

    def sample(self, array: np.ndarray) -> np.ndarray:
        """The (n, channel) values of an upright array where `sample_labels` were taken."""
        return as_floats(gather(array, self._places, Runner())[self._is_segmented])

    def size_within(self, side: int) -> tuple[int, int]:
        """The width and height of a slice that is shrunk, if need be, to `side` pixels."""
        width, height = self.box(side, side)
        return min(width, self.width), min(height, self.height)

    def box(self, width: int, height: int) -> tuple[int, int]:
        """The largest width and height of a slice's physical shape that fit in these."""
        fitted = min(width, height * self.aspect)
        return max(1, round(fitted)), max(1, round(fitted / self.aspect))

    def pictures(self, size: tuple[int, int]) -> tuple[Image.Image, Image.Image]:
        """The image and the labels of the middle slice."""
        image, labels = (shrunk(one, [self.middle], size)[0] for one in (self.image, self.labels))
        return self._image_picture(image), Image.fromarray(self.colours[labels])

    def _image_picture(self, plane: np.ndarray) -> Image.Image:
        values = as_floats(plane)
        shown = values if self.is_rgb else values.mean(axis=-1)
        return Image.fromarray(_levels(shown, *self.window))

    def field_picture(
        self, field: np.ndarray, index: int, size: tuple[int, int], limit: float, ramp: np.ndarray
    ) -> Image.Image:
        """An upright field from `-limit` to `limit` in 256 colours; transparent at label 0."""
        levels = _levels(as_floats(shrunk(field, [index], size)[0]).mean(axis=-1), -limit, limit)
        return _indexed(levels.clip(1) * (shrunk(self.labels, [index], size)[0] > 0), ramp)


def shrunk(array: Array, indices: Sequence[int], size: tuple[int, int]) -> np.ndarray:
    """Ascending slices of an upright array at another size, in one pass over it."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(array.shape[1:3], size[::-1], strict=True)
    )
    return gather(array, [np.array(indices), rows, columns], Runner())


def _sample_places(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Along each axis; at random, as a stride would beat against stripes."""
    rng, counts = np.random.default_rng(0), cube_within(shape, _SAMPLE_SIZE)
    return [np.sort(rng.choice(*pair, replace=False)) for pair in zip(shape, counts, strict=True)]


def window(values: np.ndarray) -> tuple[float, float]:
    """A range, never empty, that leaves out hot and dead pixels."""
    values = values[np.abs(values) < _HUGE]
    if not values.size:
        return 0.0, 1.0
    for low, high in (np.percentile(values, _WINDOW_PERCENTILES), (values.min(), values.max())):
        if low < high:
            return float(low), float(high)
    margin = abs(low) or 1.0
    return float(low - margin), float(high + margin)


def as_floats(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(np.float64), copy=False, nan=-_HUGE).clip(-_HUGE, _HUGE)


def _levels(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.rint((values.clip(low, high) - low) / (high - low) * 255).astype(np.uint8)


def _indexed(indices: np.ndarray, colours: np.ndarray) -> Image.Image:
    picture = Image.fromarray(np.ascontiguousarray(indices))
    picture.putpalette(colours.tobytes())
    picture.info["transparency"] = 0
    return picture
