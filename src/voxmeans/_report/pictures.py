"""The pictures of a page, as data URLs within a budget of bytes."""

import base64
import math
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image

from voxmeans._report.shown_slices import Stack, window

# The rest of the 10 MB is for the shading, the charts and the text, which have their own bounds.
_SLICE_BYTES = 8_000_000
# These two bound the time.
_MAX_SLICES = 256
_MAX_PIXELS = 32_000_000
_IMAGE_SIDE, _SLICE_SIDE, _FIELD_SIDE = 1024, 640, 256
# Smaller slices are magnified on the page, where JPEG's blocks would show.
_MAX_LOSSLESS_PIXELS = 320**2
_SINOGRAM_SIZE = (640, 360)
_SHADING_COLOURS = ((33, 102, 172), (247, 247, 247), (178, 24, 43))


@dataclass(frozen=True)
class Slice:
    index: int
    image: str
    labels: str

    @property
    def n_bytes(self) -> int:
        return len(self.image) + len(self.labels)


@dataclass(frozen=True)
class Slices:
    """Every `step`-th slice, with the middle one among them."""

    shown: list[Slice]
    step: int
    size: tuple[int, int]
    is_lossless: bool


@dataclass(frozen=True)
class Shading:
    """No pictures means that no shading was found."""

    pictures: dict[int, str]
    limit: float
    colours = _SHADING_COLOURS


def slices(stack: Stack) -> Slices:
    size = stack.size_within(_IMAGE_SIDE if stack.n_slices == 1 else _SLICE_SIDE)
    is_lossless = math.prod(size) <= _MAX_LOSSLESS_PIXELS

    def encode(index: int, image: Image.Image, labels: Image.Image) -> Slice:
        return Slice(index, _data_url(image, is_lossless), _data_url(labels))

    middle = encode(stack.middle, *next(stack.pictures([stack.middle], size)))
    count = min(_MAX_SLICES, _MAX_PIXELS / math.prod(size), 0.9 * _SLICE_BYTES / middle.n_bytes)
    step = math.ceil(stack.n_slices / max(count, 1))
    shown = [middle]
    indices = range(stack.middle % step, stack.n_slices, step)
    for index, both in zip(indices, stack.pictures(indices, size), strict=True):
        if index != middle.index and (index - middle.index) % step == 0:
            shown.append(encode(index, *both))
        # The middle slice was only a guess at the cost of the others.
        while len(shown) > 1 and sum(one.n_bytes for one in shown) > _SLICE_BYTES:
            step *= 2
            shown = [one for one in shown if (one.index - middle.index) % step == 0]
    return Slices(sorted(shown, key=lambda one: one.index), step, size, is_lossless)


def shading(stack: Stack, field: np.ndarray) -> Shading:
    """The field on up to three slices, so that a drift along the stack shows."""
    field = stack.upright(field)
    limit = float(np.abs(stack.sample(field).mean(axis=-1)).max(initial=0))
    if not limit:
        return Shading({}, 0.0)
    steps = np.linspace(0, 2, 256)
    ramp = np.column_stack([np.interp(steps, range(3), c) for c in np.transpose(_SHADING_COLOURS)])
    size = stack.size_within(_FIELD_SIDE)
    pictures = {
        index: _data_url(stack.field_picture(field, index, size, limit, ramp.astype(np.uint8)))
        for index in (stack.n_slices * sixth // 6 for sixth in (1, 3, 5))
    }
    return Shading(pictures, limit)


def sinogram(views: np.ndarray) -> str:
    """Of the middle row, with the angles running down."""
    views = np.asarray(views if views.ndim == 2 else views[:, views.shape[1] // 2])
    low, high = window(views.ravel().astype(np.float64))
    grey = np.interp(views, (low, high), (0, 255)).astype(np.uint8)
    return _data_url(Image.fromarray(grey).resize(_SINOGRAM_SIZE, Image.Resampling.BOX))


def _data_url(picture: Image.Image, is_lossless: bool = True) -> str:
    kind = "png" if is_lossless else "jpeg"
    options = {"compress_level": 3} if is_lossless else {"quality": 88, "subsampling": 0}
    picture.save(encoded := BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
