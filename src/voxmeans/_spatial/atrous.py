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
            ends = {
                min(max(end, 0), length) for n in range(3) for end in (n * gap, length - n * gap)
            }
            _smooth(
                source, gap * stride, stride * np.array(sorted(ends)), plane.reshape(n_runs, -1)
            )
    return plane


@helper
def _rise(other: np.float32, own: np.float32) -> np.float32:
    return np.float32(0) if np.isnan(other) else other - own


@helper
def _stretch(run: np.ndarray, start: int, stop: int, step: int, out: np.ndarray) -> None:
    """Over which each tap lies wholly inside the run, or wholly beyond it."""
    own, target = run[start:stop], out[start:stop]
    a = run[start - step :] if start >= step else run[start:]
    b = run[start + step :] if stop + step <= len(run) else run[start:]
    c = run[start - 2 * step :] if start >= 2 * step else run[start:]
    d = run[start + 2 * step :] if stop + 2 * step <= len(run) else run[start:]
    for i in range(len(own)):
        value = own[i]
        near, far = _rise(a[i], value) + _rise(b[i], value), _rise(c[i], value) + _rise(d[i], value)
        target[i] = value + np.float32(0.25) * near + np.float32(0.0625) * far


@kernel
def _smooth(runs: np.ndarray, step: int, ends: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(runs)):
        own, target = runs[run], out[run]
        for i in range(1, len(ends)):
            _stretch(own, ends[i - 1], ends[i], step, target)
