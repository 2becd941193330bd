"""Whether two scans lie on one grid."""

import itertools
from dataclasses import replace

import numpy as np

from voxmeans._base.units import factor
from voxmeans.io._resample import RectangularGrid, irregularities
from voxmeans.io._scan import Scan
from voxmeans.io._world import TOLERANCE, reoriented, world_affine

_NAMES = "The first scan", "the second"


def check_same_grid(first: Scan, second: Scan, *, names: tuple[str, str] = _NAMES) -> None:
    """Raise ValueError if the shapes differ, or geometry that both files state does.

    Viewers show tilted or unevenly spaced slices as a plain stack. A plain stack is therefore
    on their grid if it has as many slices, and the first ones coincide.

    Parameters
    ----------
    first, second : Scan
    names : (str, str)
        What to call them in the message.
    """
    if cause := _difference(first, second):
        raise ValueError(
            f"{names[0]} is not on the grid of {names[1]}: {cause}; resample it first."
        )


def match_grid(first: Scan, second: Scan, *, names: tuple[str, str] = _NAMES) -> Scan:
    """Give `first` voxel for voxel on the grid of `second`, such as a mask on its image.

    Parameters
    ----------
    first, second : Scan
        The axes of `first` may be flipped or in another order. It may also lie on the grid to
        which `write` resamples `second`.
    names : (str, str)
        What to call them in the message.

    Returns
    -------
    Scan
        `first`, with the spatial axes of `second`.

    Raises
    ------
    ValueError
        As for `check_same_grid`.
    """
    if second.qform is not None and first.qform is None:  # it may follow either of NIfTI's two
        by_qform = replace(second, affine=second.qform)
        if not _difference(turned := _turned_like(first, by_qform), by_qform):
            return turned
    first = _turned_like(first, second)
    if irregularities(second) and first.spatial_shape != second.spatial_shape:
        grid = RectangularGrid(second)
        if not _difference(first, grid.blank()):
            return grid.restored(first)
    check_same_grid(first, second, names=names)
    return first


def _turned_like(first: Scan, second: Scan) -> Scan:
    n_axes = len(second.spatial_shape)
    is_placed = second.affine is not None or second.axis_order == "zyx"
    if first.affine is None or not is_placed or len(first.spatial_shape) != n_axes:
        return first
    own, wanted = (world_affine(scan)[:3, :n_axes] for scan in (first, second))
    cosines = wanted.T @ (own / np.linalg.norm(own, axis=0))
    order = np.abs(cosines).argmax(axis=1).tolist()
    flipped = [axis for row, axis in zip(cosines, order, strict=True) if row[axis] < 0]
    # A stack has no directions of its own: only a file that follows ITK's was drawn on it.
    if len(set(order)) < n_axes or (flipped and second.affine is None):
        return first
    return reoriented(first, order, flipped) if flipped or order != sorted(order) else first


def _difference(first: Scan, second: Scan) -> str | None:
    if first.spatial_shape != second.spatial_shape:
        return f"its shape is {first.spatial_shape}, not {second.spatial_shape}"
    if not (first.spacing and second.spacing):
        return None
    to_second = factor(first.unit, second.unit)
    is_restacked = irregularities(first) != irregularities(second)
    agree = np.isclose(np.multiply(first.spacing, to_second), second.spacing, 1e-3, 0)
    if not agree[int(is_restacked) :].all():
        return f"its spacing is {first.spacing}, not {second.spacing}"
    if first.affine is None or second.affine is None:
        return None
    ends = [(0, side - 1) for side in (*first.spatial_shape, 1)[:3]]
    if is_restacked:
        ends[0] = (0, 0)
    corners = np.array(list(itertools.product(*ends, [1]))).T
    gaps = [(to_second * first.affine - second.affine)[:3] @ corners]
    if first.slice_origins is not None and second.slice_origins is not None:
        gaps.append(to_second * first.slice_origins - second.slice_origins)
    is_opposed = first.affine[:3, 0] @ second.affine[:3, 0] < 0
    if is_opposed or max(np.abs(gap).max() for gap in gaps) > TOLERANCE * min(second.spacing):
        return "its origin or orientation differs"
    return None
