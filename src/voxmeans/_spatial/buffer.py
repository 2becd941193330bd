"""A block laid out for fast smoothing: flat, with a gap of zeros after each row and slice."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import aligned_zeros, load, store, weighted
from voxmeans._engine.boxes import Shape

LANES = 64
MAX_TAPS = 8  # to each side

Taps = tuple[np.ndarray, np.ndarray, np.ndarray]


def gaussian_taps(sigmas: tuple[float, ...]) -> Taps:
    """For each axis, the weights of a discrete Gaussian from its middle outwards."""
    return _taps(sigmas[0]), _taps(sigmas[1]), _taps(sigmas[2])


@lru_cache(maxsize=64)
def _taps(sigma: float) -> np.ndarray:
    # Small steps of diffusion keep the variance right, even for a width well under a voxel.
    n_steps, weights = math.ceil(3 * sigma**2), np.ones(1)
    for _ in range(n_steps):
        side = sigma**2 / n_steps / 2
        weights = np.convolve(weights, [side, 1 - 2 * side, side])
    weights = weights[n_steps:][: MAX_TAPS + 1]
    weights = weights[weights > 0.02 * weights[0]]
    return (weights / (2 * weights.sum() - weights[0])).astype(np.float32)


def by_slices(shape: Shape, *all_taps: Taps) -> tuple[Any, ...]:
    """The shape and the taps. A picture's rows become slices, so that a few stay in the cache."""
    if shape[0] > 1 or shape[2] < LANES:
        return shape, *all_taps
    return (shape[1], 1, shape[2]), *((y, z, x) for z, y, x in all_taps)


class PaddedBuffer:
    """Planes have shape (count, z, slice). Whatever is smoothed must be 0 in the gaps."""

    def __init__(self, shape: Shape, *all_taps: Taps, dtype: DTypeLike = np.float32) -> None:
        self.shape, self.dtype = shape, dtype
        gap_y, gap_x = (max(len(taps[axis]) for taps in all_taps) - 1 for axis in (1, 2))
        self.row = -(-(shape[2] + gap_x) // 16) * 16
        self.slice = -(-(shape[1] + gap_y) * self.row // LANES) * LANES
        self.scratch = aligned_zeros((2, self.slice + 2 * MAX_TAPS * self.row + LANES), dtype)

    def planes(self, count: int) -> np.ndarray:
        """Zeros lie before the first slice too, as a gap does before any other."""
        shape, margin = (count, self.shape[0], self.slice), MAX_TAPS * self.row
        return aligned_zeros((math.prod(shape) + 2 * margin,), self.dtype)[margin:-margin].reshape(
            shape
        )

    def view(self, planes: np.ndarray) -> np.ndarray:
        """The planes as (count, z, y, x), without the gaps."""
        depth, height, width = self.shape
        rows = planes[..., : height * self.row].reshape(len(planes), depth, height, self.row)
        return rows[..., :width]

    def smoothed(self, planes: np.ndarray, taps: Taps, out: np.ndarray | None = None) -> np.ndarray:
        """The gaps of the result are not 0."""
        out = self.planes(len(planes)) if out is None else out
        _smooth(planes, taps, self.row, self.scratch, out)
        return out


@helper
def _along(source: np.ndarray, at: int, stride: int, taps: np.ndarray) -> Any:
    total = weighted(load(source, at, LANES), taps[0])
    for tap in range(1, len(taps)):
        pair = load(source, at - tap * stride, LANES) + load(source, at + tap * stride, LANES)
        total += weighted(pair, taps[tap])
    return total


@helper
def smooth_within(
    source: np.ndarray,
    start: int,
    target: np.ndarray,
    goal: int,
    size: int,
    taps: Taps,
    row: int,
    scratch: np.ndarray,
) -> None:
    """Smooth one slice along y and x, from the flat place `start` to `goal`.

    It needs a gap on each side, which it has in the first row of `scratch` after MAX_TAPS rows.
    """
    if len(taps[1]) == 1:
        for at in range(0, size, LANES):
            store(target, goal + at, _along(source, start + at, 1, taps[2]))
        return
    second = scratch.shape[1] + MAX_TAPS * row
    for at in range(0, size, LANES):
        store(scratch, second + at, _along(source, start + at, row, taps[1]))
    for at in range(0, size, LANES):
        store(target, goal + at, _along(scratch, second + at, 1, taps[2]))


@helper
def smooth_slice(
    plane: np.ndarray, z: int, taps: Taps, row: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Write one slice of a smoothed (z, slice) plane."""
    depth, size = plane.shape
    reach = len(taps[0]) - 1
    first, last = max(z - reach, 0), min(z + reach, depth - 1)
    for at in range(0, size, LANES):
        total = load(plane, first * size + at, LANES) * taps[0][z - first]
        for other in range(first + 1, last + 1):
            total += load(plane, other * size + at, LANES) * taps[0][np.uint64(abs(other - z))]
        store(scratch, MAX_TAPS * row + at, total)
    smooth_within(scratch, MAX_TAPS * row, out, 0, size, taps, row, scratch)


@kernel
def _smooth(planes: np.ndarray, taps: Taps, row: int, scratch: np.ndarray, out: np.ndarray) -> None:
    for plane in range(len(planes)):
        for z in range(planes.shape[1]):
            smooth_slice(planes[plane], z, taps, row, scratch, out[plane, z])
