"""The small pictures of a page, as data URLs."""

import base64
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image

from voxmeans._report.shown_slices import Stack, window

_FIELD_SIDE = 256
_SINOGRAM_SIZE = (640, 360)
_SHADING_COLOURS = ((33, 102, 172), (247, 247, 247), (178, 24, 43))


@dataclass(frozen=True)
class Shading:
    """No pictures means that no shading was found."""

    pictures: dict[int, str]
    limit: float
    colours = _SHADING_COLOURS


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


def _data_url(picture: Image.Image) -> str:
    picture.save(encoded := BytesIO(), "png", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
