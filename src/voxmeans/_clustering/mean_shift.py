"""Boxes that climb to the mean of the cells that they hold (Shi et al., Eq. 5)."""

import math
from typing import Any

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import lane_sum, lanes_of, load, where
from voxmeans._clustering.cells import PADDING, Cells

_LANES = PADDING
_STILL = 1e-3  # of a box's size
_NEIGHBOURS = 8


def box_counts(cells: Cells, places: np.ndarray, size: float) -> np.ndarray:
    """The weight in a box about each of (m, 3) places."""
    boxes = _as_boxes(places)
    _climb(cells.table, boxes, size, cells.quantum, 1, 0.0)
    return boxes[:, 3]


def pack(cells: Cells, k: int, size: float, seeds: np.ndarray) -> np.ndarray:
    """The paper's algorithm: up to k boxes that do not overlap, as (m, 3) places.

    The first k seeds are online. Of two boxes that overlap, the lighter goes, and the next offline
    seed takes its place.
    """
    boxes = _as_boxes(seeds)
    return boxes[: _pack(cells.table, boxes, k, size, cells.quantum), :3]


def modes(cells: Cells, size: float, most_seeds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Density peaks, densest first: their (m, 3) places, counts, and counts at their saddles."""
    boxes = _as_boxes(cells.seeds(size)[:most_seeds])
    _climb(cells.table, boxes, size, cells.quantum, 100, 10 * _STILL * size)
    boxes = boxes[: _merge(boxes, size / 2)]
    saddles = np.zeros(len(boxes))
    _find_saddles(cells.table, boxes, size, cells.quantum, saddles)
    return boxes[:, :3], boxes[:, 3], saddles


def objective(cells: Cells, places: np.ndarray, size: float) -> float:
    """Eq. 4: the weight that the boxes cover, counted once, over the volume of a box."""
    coordinates, covered = cells.table[:3], np.zeros(cells.table.shape[1], bool)
    for place in places.astype(np.float32):
        covered |= (np.abs(coordinates - place[:, np.newaxis]) <= size / 2).all(axis=0)
    return float(cells.table[3, covered].sum(dtype=np.float64)) / (size**cells.ndim or math.inf)


def _as_boxes(places: np.ndarray) -> np.ndarray:
    """A row for each box: its place and its count."""
    boxes = np.zeros((len(places), 4))
    boxes[:, :3] = places
    return boxes


@helper
def _first_beyond(table: np.ndarray, limit: float) -> int:
    low, high = 0, table.shape[1] - _LANES
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table[0, middle] < limit else (low, middle)
    return low


@helper
def _share(gap: Any, reach: float, sharpness: float) -> Any:
    """How much of a cell lies within the box along one axis."""
    share = (reach - where(gap < 0, 0 - gap, gap)) * sharpness
    return where(share < 0, 0, where(share < 1, share, 1))


@helper
def _look(
    table: np.ndarray, x: float, y: float, z: float, size: float, quantum: float
) -> tuple[float, float, float, float]:
    """The count of the box about a place, and the shift to its mean."""
    quantum = max(quantum, 1e-6 * size)
    reach, sharpness, n = (size + max(quantum, 2e-6 * size)) / 2, 1 / quantum, table.shape[1]
    count = along_x = along_y = along_z = lanes_of(0, np.float32, _LANES)
    for at in range(_first_beyond(table, x - reach), n - _LANES, _LANES):
        if table[0, at] > x + reach:
            break
        dx, dy = load(table, at, _LANES) - x, load(table, n + at, _LANES) - y
        dz, weight = load(table, 2 * n + at, _LANES) - z, load(table, 3 * n + at, _LANES)
        weight *= _share(dx, reach, sharpness) * _share(dy, reach, sharpness)
        weight *= _share(dz, reach, sharpness)
        count, along_x = count + weight, along_x + weight * dx
        along_y, along_z = along_y + weight * dy, along_z + weight * dz
    total = float(lane_sum(count))
    scale = 1 / total if total > 0 else 0.0
    return total, scale * lane_sum(along_x), scale * lane_sum(along_y), scale * lane_sum(along_z)


@helper
def _update(table: np.ndarray, box: np.ndarray, size: float, quantum: float) -> float:
    """Move a box to its mean, and return how far it went."""
    box[3], dx, dy, dz = _look(table, box[0], box[1], box[2], size, quantum)
    box[0], box[1], box[2] = box[0] + dx, box[1] + dy, box[2] + dz
    return max(abs(dx), abs(dy), abs(dz))


@helper
def _gap(boxes: np.ndarray, i: int, j: int) -> float:
    dx, dy = abs(boxes[i, 0] - boxes[j, 0]), abs(boxes[i, 1] - boxes[j, 1])
    return max(dx, dy, abs(boxes[i, 2] - boxes[j, 2]))


@helper
def _swap(boxes: np.ndarray, i: int, j: int) -> None:
    for column in range(4):
        boxes[i, column], boxes[j, column] = boxes[j, column], boxes[i, column]


@helper
def _keep_apart(boxes: np.ndarray, least_gap: float) -> int:
    """Bring to the front, densest first, each box that is clear of denser ones. Count those."""
    for i in range(1, len(boxes)):  # they come nearly in order
        while i and boxes[i, 3] > boxes[i - 1, 3]:
            _swap(boxes, i, i - 1)
            i -= 1
    n_kept = 0
    for i in range(len(boxes)):
        j = 0
        while j < n_kept and _gap(boxes, i, j) >= least_gap:
            j += 1
        if j == n_kept and boxes[i, 3] > 0:
            _swap(boxes, n_kept, i)
            n_kept += 1
    return n_kept


@kernel
def _merge(boxes: np.ndarray, least_gap: float) -> int:
    return _keep_apart(boxes, least_gap)


@kernel
def _climb(
    table: np.ndarray, boxes: np.ndarray, size: float, quantum: float, n_steps: int, still: float
) -> None:
    for box in boxes:
        for _ in range(n_steps):
            if _update(table, box, size, quantum) <= still:
                break


@kernel
def _pack(table: np.ndarray, boxes: np.ndarray, k: int, size: float, quantum: float) -> int:
    n_online = offline = min(k, len(boxes))
    for step in range(3000):
        moved = 0.0
        for i in range(n_online):
            moved = max(moved, _update(table, boxes[i], size, quantum))
        n_kept = _keep_apart(boxes[:n_online], size)
        if n_kept == n_online and (moved < _STILL * size or step >= 300):
            break
        n_online = n_kept
        while n_online < k and offline < len(boxes):
            _swap(boxes, n_online, offline)
            n_online, offline = n_online + 1, offline + 1
    return n_online


@kernel
def _find_saddles(
    table: np.ndarray, boxes: np.ndarray, size: float, quantum: float, saddles: np.ndarray
) -> None:
    """The highest of the lowest counts on the straight ways to the nearest denser peaks."""
    gaps = np.empty(len(boxes), np.float64)
    for i in range(1, len(boxes)):
        for j in range(i):
            gaps[j] = _gap(boxes, i, j)
        for _ in range(min(i, _NEIGHBOURS)):
            near = 0
            for j in range(i):
                near = j if gaps[j] < gaps[near] else near
            n_steps, lowest = math.ceil(4 * gaps[near] / size), boxes[i, 3]
            gaps[near] = np.inf
            for step in range(1, n_steps):
                part = step / n_steps
                x = boxes[i, 0] + part * (boxes[near, 0] - boxes[i, 0])
                y = boxes[i, 1] + part * (boxes[near, 1] - boxes[i, 1])
                z = boxes[i, 2] + part * (boxes[near, 2] - boxes[i, 2])
                lowest = min(lowest, _look(table, x, y, z, size, quantum)[0])
                if lowest <= saddles[i]:
                    break
            saddles[i] = max(saddles[i], lowest)
            if saddles[i] == boxes[i, 3]:
                break
