"""Checks of a sinogram against its geometry."""

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._engine.arrays.kinds import Array, as_array
from voxmeans._engine.arrays.passes import each_box, gather
from voxmeans._engine.boxes import Box, Runner, tiles
from voxmeans.ct._beams import FanBeam, Geometry, ParallelBeam

EDGE = 4  # columns at each end of the detector, which usually see air

_BLOCK_SIZE = 1 << 22
_AXES = "its axes must be (angle, column) or (angle, row, column)"


def checked_sinogram(
    sinogram: ArrayLike, geometry: Geometry, runner: Runner
) -> tuple[Array, np.ndarray]:
    """The sinogram as (view, row, column), and its mean over the rows."""
    check_geometry(geometry)
    array, n_views = as_array(sinogram), len(geometry.angles_deg)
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
    stack = array if array.ndim == 3 else array[:, np.newaxis]
    step = max(_BLOCK_SIZE // (n_views * stack.shape[2]), 1)
    boxes = tiles(stack.shape[:2], (n_views, step))
    mean = sum(each_box(_row_sums, [stack], boxes, runner, "Checking")) / stack.shape[1]
    per_view, per_column = mean.sum(axis=1), mean.sum(axis=0)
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
    if stack.shape[1] > 8:
        # A row sees the same slice in every view, so its total stays, while a column's changes.
        rows = spread_part(stack, 64, 16, runner).mean(axis=2)
        change, ends = rows.std(axis=0).mean(), rows[:, [0, -1]].mean(axis=0)
        is_in_view = ends.max() < 0.5 * rows.mean()
        if is_in_view and change > max(0.05 * rows.mean(), 10 * mean.std(axis=0).mean()):
            raise ValueError(
                "The axis of rotation looks horizontal: the total of each column stays the same "
                "from view to view, and that of each row does not; swap the rows and the columns."
            )
    return stack, mean


def _row_sums(box: Box, views: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(views).sum(axis=1, dtype=np.float64)


def spread_part(stack: Array, n_views: int, n_rows: int, runner: Runner) -> np.ndarray:
    """About so many views and rows, or a few more."""
    places = [
        np.arange(0, side, max(side // n, 1))
        for side, n in zip(stack.shape, (n_views, n_rows), strict=False)
    ]
    return gather(stack, places, runner)


def check_geometry(geometry: Geometry) -> None:
    if not isinstance(geometry, ParallelBeam | FanBeam):
        raise TypeError(
            f"geometry must be a ct.ParallelBeam or ct.FanBeam, not {type(geometry).__name__}."
        )
