"""Checks of a sinogram against its geometry."""

import numpy as np
from numpy.typing import ArrayLike

from voxmeans.ct._geometry import FanBeam, Geometry, ParallelBeam

EDGE = 4  # columns at each end of the detector, which usually see air

_AXES = "its axes must be (angle, column) or (angle, row, column)"


def checked_sinogram(sinogram: ArrayLike, geometry: Geometry) -> np.ndarray:
    """The sinogram as (view, row, column)."""
    check_geometry(geometry)
    array, n_views = np.asarray(sinogram), len(geometry.angles_deg)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"sinogram must be an array of real numbers, not of {array.dtype}.")
    if array.ndim not in (2, 3) or array.size == 0 or array.shape[-1] < 2:
        raise ValueError(f"The sinogram has shape {array.shape}, but {_AXES}.")
    if len(array) != n_views:
        cause = (
            "so it looks transposed" if n_views in array.shape else "so they do not belong together"
        )
        raise ValueError(
            f"The sinogram has shape {array.shape} and there are {n_views} angles, {cause}; "
            f"{_AXES}."
        )
    stack = array.reshape(n_views, -1, array.shape[-1])
    by_column = stack.sum(axis=1, dtype=np.float64) if stack.shape[1] > 1 else stack[:, 0]
    per_view, per_column = (
        by_column.sum(axis=1, dtype=np.float64),
        by_column.sum(axis=0, dtype=np.float64),
    )
    if not np.isfinite(per_view).all():
        raise ValueError(
            "The sinogram holds NaN or infinite values; ct.prepare takes the logarithm of counts "
            "safely, and repairs them."
        )
    # Every view sees the whole object, and so adds up to about the same.
    unevenness = [sums.std() / (abs(sums.mean()) or 1) for sums in (per_view, per_column)]
    if n_views == array.shape[-1] > 8 and unevenness[0] > max(0.2, 4 * unevenness[1]):
        raise ValueError(
            "The sinogram looks transposed: its columns add up alike, and its views do not; "
            f"{_AXES}."
        )
    return stack


def check_geometry(geometry: Geometry) -> None:
    if not isinstance(geometry, ParallelBeam | FanBeam):
        raise TypeError(
            f"geometry must be a ct.ParallelBeam or ct.FanBeam, not {type(geometry).__name__}."
        )
