"""Join 2-D scans into one."""

from functools import partial

import numpy as np

from voxmeans._engine.arrays import kinds
from voxmeans._engine.arrays.kinds import as_lazy, is_deferred, mapped
from voxmeans.io._scan import Scan


def stacked(planes: list[Scan]) -> Scan:
    """Stack values and masks. The list is emptied on the way, to hold each plane only once."""
    # A slice of a colour stack can be all grey, and then has lost its channels.
    widest = max((plane.data.shape for plane in planes), key=len)
    has_mask = any(plane.mask is not None for plane in planes)
    axis = -1 if len(widest) == 3 else None
    if any(is_deferred(plane.data) for plane in planes):
        widened = partial(_widened, n_channels=widest[-1])
        layers = [
            one if one.shape == widest else mapped(widened, one) for one in (p.data for p in planes)
        ]
        masks = [np.broadcast_to(True, widest[:2]) if p.mask is None else p.mask for p in planes]
        mask = kinds.stacked(list(map(as_lazy, masks))) if has_mask else None
        return Scan(kinds.stacked(layers), channel_axis=axis, mask=mask, axis_order="zyx")
    dtype = np.result_type(*{plane.data.dtype for plane in planes})
    data = np.empty((len(planes), *widest), dtype)
    mask = np.ones(data.shape[:3], bool) if has_mask else None
    while planes:
        plane = planes.pop()
        data[len(planes)] = plane.data if len(widest) == 2 else np.atleast_3d(plane.data)
        if mask is not None and plane.mask is not None:
            mask[len(planes)] = plane.mask
    return Scan(data, channel_axis=axis, mask=mask, axis_order="zyx")


def _widened(grey: np.ndarray, n_channels: int) -> np.ndarray:
    return np.repeat(grey[..., np.newaxis], n_channels, axis=-1)
