"""The mean response of small oriented filters in each cell of one pyramid level."""

import itertools
import math

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import aligned_zeros, lanes_of, load, magnitude, square_root, store, where
from voxmeans._engine.boxes import Shape

MAX_CELL = 64
_LANES = 64


def n_energies(n_axes: int, n_channels: int) -> int:
    """Slope and curvature along n² directions, a twist for each plane, and the Laplacian's."""
    return 2 * n_axes**2 + math.comb(n_axes, 2) + 1 + n_channels


def responses(level: np.ndarray, axes: Shape, cell: Shape) -> np.ndarray:
    """The energies of (channel, z, y, x) values, and last the mean sign of their Laplacian."""
    margins = [(int(axis in axes),) * 2 for axis in range(3)]
    margins[2] = (1, _LANES)
    padded = np.pad(level, [(0, 0), *margins], mode="edge")
    strides = [padded.strides[1 + axis] // padded.itemsize for axis in axes]
    diagonals = [a + sign * b for a, b in itertools.combinations(strides, 2) for sign in (1, -1)]
    count = n_energies(len(axes), len(level)) + 1
    out = np.empty((count, *np.floor_divide(level.shape[1:], cell)), np.float32)
    _respond(
        padded,
        tuple(before for before, _ in margins),
        np.array(strides + diagonals),
        len(axes),
        cell,
        aligned_zeros((count, _LANES), np.float32),
        out,
    )
    return out


def halved(level: np.ndarray, axis: int) -> np.ndarray:
    """Smooth along an axis of even length, and keep half as many values."""
    before, length = math.prod(level.shape[:axis]), level.shape[axis]
    out = np.empty((*level.shape[:axis], length // 2, *level.shape[axis + 1 :]), np.float32)
    _halve(level.reshape(before, length, -1), out.reshape(before, length // 2, -1))
    return out


def mirror_into_gaps(values: np.ndarray, valid: np.ndarray, reach: int) -> None:
    """Continue (channel, z, y, x) values by reflection, so that a mask's edge is no contour."""
    known = valid.copy()
    np.copyto(values, 0, where=~valid)
    for axis in (2, 1, 0):
        lines = (math.prod(valid.shape[:axis]), valid.shape[axis], -1)
        _mirror(values.reshape(len(values), *lines), known.reshape(lines), reach)


@helper
def _add(sums: np.ndarray, row: int, value: np.ndarray) -> None:
    store(sums, row * _LANES, load(sums, row * _LANES, _LANES) + value)


@helper
def _add_voxels(
    padded: np.ndarray, at: int, channel: int, steps: np.ndarray, n_axes: int, sums: np.ndarray
) -> None:
    own, n = load(padded, at, _LANES), len(steps)
    laplacian = last = lanes_of(0, np.float32, _LANES)
    for i in range(n):
        ahead = load(padded, at + steps[i], _LANES) - own
        behind = load(padded, at - steps[i], _LANES) - own
        curvature = ahead + behind
        _add(sums, 2 * i, magnitude(ahead - behind))
        _add(sums, 2 * i + 1, magnitude(curvature))
        if i > n_axes and (i - n_axes) % 2:  # the second diagonal of a plane
            _add(sums, 2 * n + (i - n_axes) // 2, magnitude(curvature - last))
        laplacian, last = laplacian + curvature, curvature
    row, size = 2 * n + (n - n_axes) // 2, magnitude(laplacian)
    _add(sums, row, square_root(size) * 0.5)
    _add(sums, row + 1 + channel, size)
    _add(sums, len(sums) - 1, where(size > 0, laplacian / (size + 0.02), 0))


@kernel
def _respond(
    padded: np.ndarray,
    margins: Shape,
    steps: np.ndarray,
    n_axes: int,
    cell: Shape,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    n_channels, depth, height, width = padded.shape
    scale, per_run = np.float32(1 / (cell[0] * cell[1] * cell[2])), _LANES // cell[2]
    for z in range(out.shape[1]):
        for y in range(out.shape[2]):
            for x in range(0, out.shape[3], per_run):
                for row in range(len(sums)):
                    store(sums, row * _LANES, lanes_of(0, np.float32, _LANES))
                for channel in range(n_channels):
                    for at_z in range(z * cell[0], (z + 1) * cell[0]):
                        for at_y in range(y * cell[1], (y + 1) * cell[1]):
                            line = (channel * depth + at_z + margins[0]) * height + margins[1]
                            at = (line + at_y) * width + margins[2] + x * cell[2]
                            _add_voxels(padded, at, channel, steps, n_axes, sums)
                for row in range(len(sums)):
                    run, n = sums[row], _LANES
                    while n > per_run:
                        n //= 2
                        for i in range(n):
                            run[i] = run[2 * i] + run[2 * i + 1]
                    for i in range(min(per_run, out.shape[3] - x)):
                        out[row, z, y, np.uint64(x + i)] = run[i] * scale


@kernel
def _halve(lines: np.ndarray, out: np.ndarray) -> None:
    near, far, last = np.float32(3 / 8), np.float32(1 / 8), lines.shape[1] - 1
    for line in range(len(lines)):
        for i in range(out.shape[1]):
            a, b = np.uint64(max(2 * i - 1, 0)), np.uint64(2 * i)
            c, d = np.uint64(2 * i + 1), np.uint64(min(2 * i + 2, last))
            for j in range(out.shape[2]):
                inner = lines[line, b, j] + lines[line, c, j]
                out[line, i, j] = near * inner + far * (lines[line, a, j] + lines[line, d, j])


@kernel
def _mirror(values: np.ndarray, known: np.ndarray, reach: int) -> None:
    """Fill each gap along the middle axis from both ends, up to its half or to `reach`."""
    length = known.shape[1]
    for a in range(len(known)):
        for b in range(known.shape[2]):
            at = 0
            while at < length:
                start = at
                while at < length and not known[a, at, b]:
                    at += 1
                if 0 < at - start < length:
                    for i in range(start, at):
                        back = i - start + 1 if start else length
                        on = at - i if at < length else length
                        if min(back, on) > reach:
                            continue
                        edge, way = (start - 1, -1) if back <= on else (at, 1)
                        source = min(max(edge + way * min(back, on), 0), length - 1)
                        source = source if known[a, source, b] else edge
                        for channel in range(len(values)):
                            values[channel, a, i, b] = values[channel, a, source, b]
                        known[a, i, b] = True
                at += 1
