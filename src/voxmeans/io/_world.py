"""The axes of a scan, and their place in the world."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxmeans.io._scan import Scan

TOLERANCE = 0.1  # voxels
# DICOM and ITK count to the left and the back, NIfTI to the right and the front.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SCANNER_SPACE = 1  # NIfTI's code


def voxel_steps(columns: np.ndarray) -> tuple[float, ...]:
    """Measure each axis square to those before it, so that the product is a voxel's volume."""
    return tuple(np.abs(np.linalg.qr(columns).R.diagonal()).tolist())


def world_affine(scan: Scan) -> np.ndarray:
    """Give the affine, or else ITK's for a TIFF or PNG: x to the left, y to the back, z up."""
    if scan.affine is not None:
        return scan.affine
    n_axes = len(scan.spatial_shape)
    steps = np.ones(4)
    steps[:n_axes] = scan.spacing or 1.0
    if scan.axis_order == "xyz":
        return LPS_TO_RAS * steps
    return LPS_TO_RAS[:, [2, 1, 0, 3] if n_axes == 3 else [1, 0, 2, 3]] * steps


def origin_along_axes(scan: Scan) -> np.ndarray:
    """For a format or a viewer that has no rotations."""
    affine, n = world_affine(scan), len(scan.spatial_shape)
    return affine[:3, 3] @ affine[:3, :n] / np.linalg.norm(affine[:3, :n], axis=0) + 0.0


def reoriented(scan: Scan, order: Sequence[int], flipped: Sequence[int] = ()) -> Scan:
    """Flip some spatial axes, then put them in a new order. No voxel moves in the world."""
    start = 1 if scan.time_axis == 0 else 0
    axes = [start + axis for axis in order]

    def moved(array: np.ndarray) -> np.ndarray:
        array = np.flip(array, tuple(start + axis for axis in flipped))
        return np.moveaxis(array, axes, sorted(axes))

    to_old_index = np.eye(4)
    for axis in flipped:
        to_old_index[axis, [axis, 3]] = -1, scan.spatial_shape[axis] - 1
    to_old_index[:, : len(order)] = to_old_index[:, order]
    return replace(
        scan,
        data=moved(scan.data),
        mask=None if scan.mask is None else moved(scan.mask),
        spacing=scan.spacing and tuple(scan.spacing[axis] for axis in order),
        affine=None if scan.affine is None else scan.affine @ to_old_index,
        qform=None if scan.qform is None else scan.qform @ to_old_index,
        slice_origins=None,
    )


def transposed(scan: Scan) -> Scan:
    """Turn the axes (z, y, x) into (x, y, z), or back."""
    scan = reoriented(scan, range(len(scan.spatial_shape))[::-1])
    return replace(scan, axis_order="zyx" if scan.axis_order == "xyz" else "xyz")
