"""Local thickness: the diameter of the largest ball in a class that holds a voxel.

After Hildebrand and Rüegsegger, "A new method for the model-independent assessment of thickness in
three-dimensional images".
"""

import math

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import load, store, where
from voxmeans._engine.boxes import Runner

BYTES_PER_VOXEL = 24

_WIDEST = 14  # cells in a ball's radius; a larger ball is drawn on a coarser grid
_LANES = 16  # cells of a row that are drawn at once
_SLAB = 8  # slices, or ten times as many rows, that one thread draws at a time
_PEAK = 0.75  # the least slope about a centre; a slanted plate's ridge is gentler
_LARGE = 10.5  # voxels of depth, beyond which mistaking such a ridge for a centre costs under 5%
_OVERSHOOT = 0.8  # voxels, over both sides
_SLACK = 0.25  # voxels by which a ball may jut out of a neighbour's, and still be left out


def distances(members: np.ndarray, steps: tuple[float, ...], workers: int) -> np.ndarray:
    """From each voxel of a (z, y, x) class to the nearest outside; its cut faces are none."""
    import edt

    is_long = np.array(members.shape) > 1
    is_long[-1] = True
    own = np.ascontiguousarray(members).reshape(np.compress(is_long, members.shape))
    sizes = tuple(np.compress(is_long, steps).tolist())
    found = edt.edt(own, sizes if own.ndim > 1 else sizes[0], bool(own.all()), parallel=workers)
    return found.reshape(members.shape)


def local_thickness(members: np.ndarray, steps: tuple[float, ...], runner: Runner) -> np.ndarray:
    """For a boolean (z, y, x) class; 0 outside it."""
    unit = min(
        step
        for step, side in zip(steps, members.shape, strict=True)
        if side > 1 or members.size == 1
    )
    sizes = np.array(steps) / unit
    depths = np.pad(distances(members, tuple(sizes.tolist()), runner.n_workers), 1, "edge")

    def balls_in(first: int) -> np.ndarray:
        return _largest_balls(depths[first : first + _SLAB + 2], first, sizes)

    balls = np.concatenate([*runner.map(balls_in, range(0, len(members), _SLAB), "Fitting balls")])
    levels = np.ceil(np.log2(np.maximum(balls[:, 3] / _WIDEST, 1))).astype(int)
    found, cells = np.zeros((1, 1, 1), np.float32), np.array(members.shape)
    for level in range(levels.max(initial=0), -1, -1):
        coarser, cells = cells, 2 ** np.floor(np.log2(np.maximum(2**level / sizes, 1))).astype(int)
        sides = -(-np.array(members.shape) // cells)
        sides[2] = max(sides[2], _LANES)
        for axis in (2, 1, 0):  # whole rows and slices are quicker to repeat
            found = found.take(
                np.arange(sides[axis]) * cells[axis] // coarser[axis], axis, mode="clip"
            )
        _draw_all(balls.compress(levels == level, axis=0), cells, sizes, found, runner)
    found = found[..., : members.shape[2]]
    found *= members
    found *= np.float32(unit)
    return found


def _draw_all(
    balls: np.ndarray, cells: np.ndarray, sizes: np.ndarray, out: np.ndarray, runner: Runner
) -> None:
    """On a grid whose cells are so many voxels long."""
    if cells.max() > 1:  # of the balls that are centred in one cell, the largest stands for all
        balls = balls[np.argsort(-balls[:, 3], kind="stable")]
        places = np.ravel_multi_index(tuple((balls[:, :3] // cells).astype(int).T), out.shape)
        balls = balls[np.unique(places, return_index=True)[1]]
        balls[:, :3] = (balls[:, :3] - (cells - 1) / 2) / cells
        balls[:, 3] += np.linalg.norm((cells - 1) * sizes * (np.array(out.shape) > 1)) / 3
    axis, step = (0, _SLAB) if len(out) > 1 else (1, 10 * _SLAB)

    def draw(first: int) -> None:
        bounds = np.array([(0, side) for side in out.shape])
        bounds[axis] = first, min(first + step, out.shape[axis])
        _draw(balls, cells * sizes, bounds, out)

    runner.run(draw, range(0, out.shape[axis], step), "Measuring thickness")


@helper
def _diameter(depths: np.ndarray, z: int, y: int, x: int, sizes: np.ndarray) -> float:
    """Twice the depth, mended where the grid misleads.

    The middle layer of a flat plate would count twice, and the true centre of a ball or a rod lies
    between voxels, towards the deeper neighbours. Elsewhere, a depth runs a little past the
    surface, to the middle of a voxel outside.
    """
    depth, n_flat, n_peaks, layer, off_center = depths[z, y, x], 0, 0, 0.0, 0.0
    slope = _PEAK if depth < _LARGE else _PEAK / 2
    for axis in range(3):
        a, b, c = int(axis == 0), int(axis == 1), int(axis == 2)
        before, after = depths[z - a, y - b, x - c], depths[z + a, y + b, x + c]
        if before == after == depth:
            n_flat += 1
        elif max(before, after) <= depth and depth - min(before, after) > slope * sizes[axis]:
            n_peaks, off_center = n_peaks + 1, off_center + ((before - after) / 2) ** 2
            layer = sizes[axis] * (before == after and abs(depth - before - sizes[axis]) < 1e-3)
    if n_flat == 2:
        return 2 * depth - layer
    if n_flat + n_peaks == 3:
        return 2 * (depth + math.sqrt(off_center))
    return max(2 * depth - _OVERSHOOT, 1.0)


@kernel
def _largest_balls(depths: np.ndarray, first: int, sizes: np.ndarray) -> np.ndarray:
    """Rows of z, y, x, radius and diameter, for the balls that no neighbour's ball holds.

    The depths have a rim of one voxel.
    """
    width = depths.shape[2] - 2
    is_kept = np.zeros((depths.shape[0] - 2, depths.shape[1] - 2, width), np.bool_)
    for z, y in np.ndindex(is_kept.shape[:2]):
        own, kept = depths[z + 1, y + 1, 1:], is_kept[z, y]
        for x in range(width):
            kept[x] = own[x] > 0
        for a, b, c in np.ndindex(3, 3, 3):
            gap = math.sqrt(
                ((a - 1) * sizes[0]) ** 2 + ((b - 1) * sizes[1]) ** 2 + ((c - 1) * sizes[2]) ** 2
            )
            rise, other = np.float32(max(gap - _SLACK, 0.5)), depths[z + a, y + b, c:]
            for x in range(width):
                kept[x] &= other[x] < own[x] + rise
    balls, n = np.empty((np.count_nonzero(is_kept), 5), np.float32), 0
    for z, y, x in np.ndindex(is_kept.shape):
        if is_kept[z, y, x]:
            depth, diameter = (
                depths[z + 1, y + 1, x + 1],
                _diameter(depths, z + 1, y + 1, x + 1, sizes),
            )
            # A large centre's ball is drawn from the voxel beside it, and so that much larger.
            balls[n] = (
                float(z + first),
                float(y),
                float(x),
                max(diameter - depth, depth) if depth >= _LARGE else depth,
                diameter,
            )
            n += 1
    return balls


@helper
def _span(center: float, reach: float, bounds: np.ndarray) -> tuple[int, int]:
    return max(math.floor(center - reach) + 1, bounds[0]), min(math.ceil(center + reach), bounds[1])


@kernel
def _draw(balls: np.ndarray, sizes: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """A run of lanes never crosses the end of a row, since the next may be another thread's."""
    _, height, width = out.shape
    lanes = load(np.arange(_LANES).astype(np.float32), 0, _LANES)
    for i in range(len(balls)):
        radius, diameter = np.float64(balls[i, 3]), balls[i, 4]
        low, high = _span(balls[i, 0], radius / sizes[0], bounds[0])
        if low >= high:
            continue
        start, stop = _span(balls[i, 2], radius / sizes[2], bounds[2])
        for z in range(low, high):
            in_slice = max(radius**2 - ((z - balls[i, 0]) * sizes[0]) ** 2, 0)
            top, bottom = _span(balls[i, 1], math.sqrt(in_slice) / sizes[1], bounds[1])
            for first in range(start, stop, _LANES):
                x = min(first, width - _LANES)
                along = (lanes + np.float32(x - balls[i, 2])) * np.float32(sizes[2])
                for y in range(top, bottom):
                    in_row = np.float32(in_slice - ((y - balls[i, 1]) * sizes[1]) ** 2)
                    at = (z * height + y) * width + x
                    drawn = where(along * along < in_row, diameter, 0 * along)
                    old = load(out, at, _LANES)
                    store(out, at, where(drawn > old, drawn, old))
