"""What CZI, ND2 and LIF share: one of several images, on named axes, in micrometres."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from voxmeans.io._axis_roles import ordered
from voxmeans.io._colour import colour_scan
from voxmeans.io._errors import Refusal, check_claimed_size
from voxmeans.io._scan import Scan


def chosen_index(series: int | None, count: int) -> int:
    if not 1 <= (series or 1) <= count:
        raise Refusal(f"it holds {count} image(s); pass series= from 1 to {count}")
    return (series or 1) - 1


def check_size(shape: tuple[int, ...], dtype: np.dtype) -> None:
    check_claimed_size(shape, np.dtype(dtype).itemsize, room=math.inf)


def scan_of(
    values: np.ndarray, axes: str, steps: Mapping[str, float], series: int | None, count: int
) -> Scan:
    """`steps` has the micrometres along any of Z, Y and X."""
    samples, has_time = ordered(values, axes, "OME-TIFF")
    scan = colour_scan(samples, alpha=None, is_rgb="S" in axes)
    scan = replace(scan, time_axis=0 if has_time else None)
    spacing = tuple(float(steps.get(axis) or 0) for axis in "ZYX"[-len(scan.spatial_shape) :])
    if all(0 < step < math.inf for step in spacing):
        scan = replace(scan, spacing=spacing, unit="um")
    if count > 1 and series is None:
        return scan.remarking(f"This is the first of {count} images; --series picks another.")
    return scan
