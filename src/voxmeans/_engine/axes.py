"""Which axis of an array holds channels."""

from typing import Literal

import numpy as np

from voxmeans._base.checks import whole_number
from voxmeans._engine.arrays.kinds import Array, mapped

ChannelAxis = int | Literal["auto"] | None


def find_channel_axis(data: np.ndarray, channel_axis: ChannelAxis) -> tuple[int | None, bool]:
    """Return the axis, counted from 0, and whether its last channel is a picture's alpha."""
    if channel_axis is None:
        return None, False
    if channel_axis != "auto":
        axis = whole_number("channel_axis", channel_axis, -data.ndim, data.ndim - 1)
        return axis % data.ndim, False
    if data.ndim != 3 or data.shape[-1] not in (3, 4):
        return None, False
    if data.dtype != np.uint8:
        raise ValueError(
            f"A {data.dtype} image of shape {data.shape} may be a colour picture or a thin "
            "volume: pass channel_axis=-1 for colour, or channel_axis=None for a volume."
        )
    return 2, data.shape[-1] == 4


def with_mask(data: Array, valid: Array) -> Array:
    """An array, with any channels last, that carries its own mask."""
    return data if valid is None else mapped(_masked, data, valid, ndim=valid.ndim)


def _masked(data: np.ndarray, valid: np.ndarray) -> np.ndarray:
    invalid = ~valid.reshape(*valid.shape, *[1] * (data.ndim - valid.ndim))
    return np.ma.masked_array(data, np.broadcast_to(invalid, data.shape))
