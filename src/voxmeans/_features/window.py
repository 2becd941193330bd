"""Sums of short vectors over each voxel's window, at a cost that does not depend on the window.

The vectors are `table[channel, source]`, added over channels, or with no table the last axis of
`source` itself. `source` is (channel, z, y, x) with the block's halo. Sums are integers, so they
are the same wherever a block begins. A window is cut off at the image's edge.
"""

import math
from typing import Any

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import aligned_zeros, lanes_of, least, load, store
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Shape, start_of

_RUNNING_COST = 6  # of one voxel's running sums, in additions


def window_size(radii: Shape) -> int:
    return math.prod(2 * radius + 1 for radius in radii)


def window_sums(
    block: Block,
    radii: Shape,
    source: np.ndarray,
    table: np.ndarray | None,
    index: np.ndarray | None = None,
) -> np.ndarray:
    """The (lanes, n) sums of the core, or of the given ascending flat positions in it."""
    vectors = source if table is None else table
    n = math.prod(block.core_shape) if index is None else len(index)
    sums = np.empty((vectors.shape[-1], n), vectors.dtype)
    if index is not None and n * window_size(radii) < _RUNNING_COST * block.raw[..., 0].size:
        _add_up_windows(source, vectors, (0,) * len(sums), radii, block.with_halo(index), sums)
    else:
        _run(block, radii, source, table, index, sums, None)
    return sums


def least_window_sums(
    block: Block, radii: Shape, source: np.ndarray, table: np.ndarray, winners: np.ndarray
) -> None:
    """Write for each voxel of the core the least, over the lanes, of `sum * lanes + lane`."""
    _run(block, radii, source, table * table.shape[-1], None, None, winners)


def _run(
    block: Block,
    radii: Shape,
    source: np.ndarray,
    table: np.ndarray | None,
    index: np.ndarray | None,
    sums: np.ndarray | None,
    winners: np.ndarray | None,
) -> None:
    vectors = source if table is None else table
    lanes, (height, width) = vectors.shape[-1], source.shape[2:4]
    plane = aligned_zeros((1, 1, height if radii[0] else 0, width, lanes), vectors.dtype)
    rows = aligned_zeros((2, width + 2 * radii[2] + 1, lanes), vectors.dtype)
    rows[1, 0] = np.arange(lanes) * (winners is not None)
    geometry = (radii, start_of(block.core), block.core_shape)
    _running_sums(source, vectors, (0,) * lanes, *geometry, plane, *rows, index, sums, winners)


@helper
def _vector(source: np.ndarray, table: np.ndarray, lanes: Shape, channel: int, at: int) -> Any:
    row = channel * table.shape[1] + source.flat[at] if source.ndim == 4 else at
    return load(table, row * len(lanes), lanes)


@helper
def _slide(
    source: np.ndarray,
    table: np.ndarray,
    lanes: Shape,
    entering: int,
    leaving: int,
    target: np.ndarray,
    first: int,
) -> None:
    """Add one row of `source` to `target` and take another away. A row below 0 is left out."""
    n_channels, depth, height, width = source.shape[:4]
    for channel in range(n_channels):
        come = (channel * depth * height + entering) * width
        go = (channel * depth * height + leaving) * width
        for x in range(width):
            total = load(target, (first + x) * len(lanes), lanes)
            if entering >= 0:
                total += _vector(source, table, lanes, channel, come + x)
            if leaving >= 0:
                total -= _vector(source, table, lanes, channel, go + x)
            store(target, (first + x) * len(lanes), total)


@kernel
def _running_sums(
    source: np.ndarray,
    table: np.ndarray,
    lanes: Shape,
    radii: Shape,
    start: Shape,
    shape: Shape,
    plane: np.ndarray,
    columns: np.ndarray,
    row: np.ndarray,
    index: np.ndarray | None,
    sums: np.ndarray | None,
    winners: np.ndarray | None,
) -> None:
    """`plane` sums along z, `columns` sums that along y, and a register sums those along x."""
    depth, height, width = source.shape[1:4]
    rz, ry, rx = radii
    n_lanes, base, n_picked = len(lanes), load(row, 0, lanes), 0
    for z in range(start[0] - 2 * rz, start[0] + shape[0]):
        for i in range(len(columns)):
            store(columns, i * n_lanes, lanes_of(0, columns.dtype, lanes))
        for y in range(start[1] - 2 * ry, start[1] + shape[1]):
            entering = y + ry if 0 <= y + ry < height else -1
            leaving = y - ry - 1 if y > start[1] else -1
            if rz == 0:
                come = z * height + entering if entering >= 0 else -1
                go = z * height + leaving if leaving >= 0 else -1
                _slide(source, table, lanes, come, go, columns, rx + 1)
            else:
                if entering >= 0:
                    come = (z + rz) * height + entering if 0 <= z + rz < depth else -1
                    go = (z - rz - 1) * height + entering if z > start[0] else -1
                    _slide(source, table, lanes, come, go, plane, entering * width)
                if z < start[0]:
                    continue
                _slide(plane, plane, lanes, entering, leaving, columns, rx + 1)
            if y < start[1]:
                continue

            first = ((z - start[0]) * shape[1] + y - start[1]) * shape[2]
            if index is not None and (
                n_picked == len(index) or index[n_picked] >= first + shape[2]
            ):
                continue
            total = base
            for x in range(start[2], start[2] + 2 * rx + 1):
                total += load(columns, x * n_lanes, lanes)
            for x in range(shape[2]):
                behind = (start[2] + x) * n_lanes
                total += load(columns, behind + (2 * rx + 1) * n_lanes, lanes) - load(
                    columns, behind, lanes
                )
                if winners is not None:
                    winners[np.uint64(first + x)] = least(total)
                else:
                    store(row, x * n_lanes, total)
            if sums is not None and index is None:
                for lane in range(n_lanes):
                    for x in range(shape[2]):
                        sums[lane, np.uint64(first + x)] = row[x, lane]
            elif sums is not None and index is not None:
                while n_picked < len(index) and index[n_picked] < first + shape[2]:
                    for lane in range(n_lanes):
                        sums[lane, n_picked] = row[index[n_picked] - first, lane]
                    n_picked += 1


@kernel
def _add_up_windows(
    source: np.ndarray,
    table: np.ndarray,
    lanes: Shape,
    radii: Shape,
    index: np.ndarray,
    sums: np.ndarray,
) -> None:
    n_channels, depth, height, width = source.shape[:4]
    one = np.empty(len(lanes), sums.dtype)
    for i in range(len(index)):
        z, y, x = index[i] // (height * width), index[i] // width % height, index[i] % width
        left, right = max(x - radii[2], 0), min(x + radii[2] + 1, width)
        total = lanes_of(0, sums.dtype, lanes)
        for channel in range(n_channels):
            for at_z in range(max(z - radii[0], 0), min(z + radii[0] + 1, depth)):
                for at_y in range(max(y - radii[1], 0), min(y + radii[1] + 1, height)):
                    line = ((channel * depth + at_z) * height + at_y) * width
                    for at in range(line + left, line + right):
                        total += _vector(source, table, lanes, channel, at)
        store(one, 0, total)
        for lane in range(len(lanes)):
            sums[lane, i] = one[lane]
