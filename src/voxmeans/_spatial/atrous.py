"""Ever wider smoothing at a fixed cost: the cubic spline's five taps, with holes between them."""

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._engine.boxes import Shape


def smoothed(plane: np.ndarray, gaps: Shape) -> np.ndarray:
    """A (z, y, x) plane, with its taps so many voxels apart along each axis; 0 skips an axis.

    A neighbour that is NaN, or beyond the plane, counts as equal to the voxel itself.
    """
    depth, height, width = plane.shape
    layouts = (1, depth, height * width), (depth, height, width), (depth * height, width, 1)
    for gap, (n_runs, length, stride) in zip(gaps, layouts, strict=True):
        if gap and length > 1:
            source, plane = plane.reshape(n_runs, -1), np.empty(plane.shape, np.float32)
            _smooth(source, gap * stride, plane.reshape(n_runs, -1))
    return plane


@helper
def _rise(other: np.float32, own: np.float32) -> np.float32:
    return np.float32(0) if np.isnan(other) else other - own


@helper
def _add(own: np.ndarray, others: np.ndarray, weight: np.float32, out: np.ndarray) -> None:
    for i in range(min(len(own), len(others))):
        out[i] += weight * _rise(others[i], own[i])


@kernel
def _smooth(runs: np.ndarray, step: int, out: np.ndarray) -> None:
    near, far, n = np.float32(0.25), np.float32(0.0625), runs.shape[1]
    for run in range(len(runs)):
        for first in range(0, n, 2048):
            own, target = runs[run, first : first + 2048], out[run, first : first + 2048]
            for i in range(len(own)):
                target[i] = own[i]
            for reach, weight in ((step, near), (2 * step, far)):
                skip = max(reach - first, 0)
                _add(own[skip:], runs[run, first + skip - reach :], weight, target[skip:])
                _add(own, runs[run, first + reach :], weight, target)
