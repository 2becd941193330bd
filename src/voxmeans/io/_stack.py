"""Join 2-D scans into one."""

import numpy as np

from voxmeans.io._errors import TOO_LARGE, Refusal
from voxmeans.io._scan import Scan


def stacked(planes: list[Scan]) -> Scan:
    """Stack values and masks. The list is emptied on the way, to hold each plane only once."""
    # A slice of a colour stack can be all grey, and then has lost its channels.
    widest = max((plane.data.shape for plane in planes), key=len)
    has_mask = any(plane.mask is not None for plane in planes)
    try:
        data = np.empty((len(planes), *widest), np.result_type(*{p.data.dtype for p in planes}))
        mask = np.ones(data.shape[:3], bool) if has_mask else None
    except MemoryError as error:
        raise Refusal(TOO_LARGE) from error
    while planes:
        plane = planes.pop()
        data[len(planes)] = plane.data if len(widest) == 2 else np.atleast_3d(plane.data)
        if mask is not None and plane.mask is not None:
            mask[len(planes)] = plane.mask
    return Scan(data, channel_axis=-1 if len(widest) == 3 else None, mask=mask, axis_order="zyx")
