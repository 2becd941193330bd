"""Lloyd's algorithm and its nearest-centre step."""

from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._base.jit import helper, kernel, summing_kernel
from voxmeans._base.simd import SPARE, bits_of, lanes_of, load, lowest_bit, store, where

_LANES = 64  # points that stay in registers while every centre is tried
_BEYOND = 3e4  # in units of the spread
_GOLDEN = (5**0.5 - 1) / 2
_WORK_PER_CALL = 1 << 30  # kernels ignore Ctrl-C


@dataclass(frozen=True)
class Points:
    """Weighted points. Each coordinate is a contiguous row, so kernels vectorise over points."""

    table: np.ndarray  # (d, n) float32
    weights: np.ndarray  # (n,) float64

    @classmethod
    def of(cls, table: np.ndarray, weights: np.ndarray | None = None) -> "Points":
        weights = np.ones(table.shape[1]) if weights is None else weights
        return cls(
            np.ascontiguousarray(table, np.float32), np.ascontiguousarray(weights, np.float64)
        )

    def __len__(self) -> int:
        return len(self.weights)

    def thinned(self, size: int) -> "Points":
        """About `size` of the points, drawn by weight, with weights that add up as before."""
        if len(self) <= size:
            return self
        running = np.cumsum(self.weights)
        step = running[-1] / size
        marks = (np.arange(size) + np.arange(size) * _GOLDEN % 1) * step  # no period to alias
        index, counts = np.unique(running.searchsorted(marks, side="right"), return_counts=True)
        return Points.of(self.table[:, index], counts * step)

    def count_distinct(self, enough: int) -> int:
        """The number of distinct points, or `enough` if there are that many."""
        few = self.table[:, :: max(len(self) // (8 * enough), 1)]
        if len({column.tobytes() for column in (few + 0).T}) >= enough:  # -0 + 0 is 0
            return enough
        return min(np.unique(self.table, axis=1).shape[1], enough)

    def rows(self, index: np.ndarray) -> np.ndarray:
        """The chosen points as (m, d) centres."""
        return np.ascontiguousarray(self.table[:, index].T, np.float64)


@dataclass(frozen=True)
class Partition:
    """Centres, with the class of each point that was fitted."""

    centers: np.ndarray  # (k, d) float64
    labels: np.ndarray
    inertia: float
    n_iter: int
    converged: bool


class Nearest:
    """Finds the centre nearest to `(vector - offset) * gain`, for vectors in any type."""

    def __init__(self, offset: np.ndarray, gain: np.ndarray, centers: np.ndarray) -> None:
        self._offset, self._gain = offset, gain
        self._centers = np.array(centers, np.float32, order="C")
        # Any further, and single precision would find all the centres equally far.
        self._bounds = np.array([centers.min(axis=0) - _BEYOND, centers.max(axis=0) + _BEYOND])

    def label(self, planes: np.ndarray, head_start: np.ndarray | None, labels: np.ndarray) -> None:
        """Write labels from 1 for (d, n) planes.

        `head_start` is (k, n): squared distances along other coordinates, up to a term a point.
        """
        self._run(planes, head_start, labels, None)

    def distances(self, planes: np.ndarray, head_start: np.ndarray | None) -> np.ndarray:
        """The squared distances to every centre, as (k, n + SPARE)."""
        distances = np.empty((len(self._centers), planes.shape[1] + SPARE), np.float32)
        self._run(planes, head_start, None, distances)
        return distances

    def _run(self, planes: np.ndarray, head_start: Any, labels: Any, distances: Any) -> None:
        precision = np.result_type(planes, np.float32)
        scaling = np.array([self._offset, self._gain, *self._bounds], precision)
        # A tuple's length is compiled in, so that few coordinates stay in registers.
        axes = (0,) * len(planes) if len(planes) <= 4 else scaling[0]
        _compare(planes, axes, scaling, self._centers, head_start, labels, distances)


def assign(points: Points, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's nearest centre and its squared distance to it."""
    runs = _Runs(points, centers[np.newaxis], 0, 0.0)
    return runs.labels, runs.distances


def lloyd(points: Points, centers: np.ndarray, max_num_iter: int) -> Partition:
    """Iterate until no label changes."""
    per_call = max(_WORK_PER_CALL // (points.table.size * len(centers)), 2)
    n_iter, settled = 0, False
    while n_iter < max_num_iter and not settled:
        runs = _Runs(points, centers[np.newaxis], min(per_call, max_num_iter - n_iter), 0.0)
        centers, settled = runs.centers[0], runs.settled
        n_iter += runs.n_iter
    return Partition(centers, runs.labels, float(runs.errors[0]), n_iter, settled)


def try_starts(
    points: Points, starts: np.ndarray, max_num_iter: int, tolerance: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Run Lloyd from each of (m, k, d) starts. Return the centres and errors, best first.

    A run also ends when a step takes less than `tolerance` of the error away.
    """
    runs = _Runs(points, starts, max_num_iter, tolerance)
    order = runs.errors.argsort(kind="stable")
    return runs.centers[order], runs.errors[order]


@dataclass(frozen=True)
class Tally:
    """What one part of the points adds to a Lloyd step."""

    sums: np.ndarray  # (k, d + 1), the weight last
    inertia: float
    farthest: np.ndarray  # (d, 1) the point that is furthest from its centre
    reach: float  # its squared distance


def tally(points: Points, centers: np.ndarray) -> Tally:
    runs = _Runs(points, centers[np.newaxis], 0, 0.0)
    far = runs.distances.argmax()
    return Tally(runs.sums, runs.errors[0], points.table[:, [far]].copy(), runs.distances[far])


def lloyd_in_parts(
    tallies: Callable[[np.ndarray], Iterable[Tally]], centers: np.ndarray, max_num_iter: int
) -> Partition:
    """Lloyd's algorithm on points that are never held together. The result has no labels."""
    n_iter = 0
    while True:
        sums, inertia, reach = np.zeros((len(centers), centers.shape[1] + 1)), 0.0, -1.0
        for part in tallies(centers):
            sums += part.sums
            inertia += part.inertia
            if part.reach > reach:
                farthest, reach = part.farthest, part.reach
        moved = centers.copy()
        _move(sums, farthest, moved)
        converged = np.array_equal(moved, centers)
        if converged or n_iter == max_num_iter:
            return Partition(centers, np.empty(0, np.int32), inertia, n_iter, converged)
        centers, n_iter = moved, n_iter + 1


class _Runs:
    """Lloyd's iterations from each start. Labels, distances and sums are those of the last."""

    def __init__(
        self, points: Points, starts: np.ndarray, max_num_iter: int, tolerance: float
    ) -> None:
        n_starts, k, d = starts.shape
        padded = len(points) + _LANES
        self.centers = np.array(starts, np.float64, order="C")
        self.errors, self.sums = np.empty(n_starts), np.empty((k, d + 1))
        labels, distances = np.empty(padded, np.int32), np.empty(padded, np.float32)
        self.n_iter, self.settled = _iterate(
            *(points.table, points.weights, self.centers, max_num_iter, tolerance),
            *(self.errors, self.sums, labels, distances, np.empty((k + _LANES) * d, np.float32)),
        )
        self.labels, self.distances = labels[: len(points)], distances[: len(points)]


@helper
def _distance(strip: np.ndarray, centers: np.ndarray, j: int, d: int, head: Any) -> Any:
    """Squared, from a run of points to centre j. `head` is (k, lanes) or None."""
    total = lanes_of(0, np.float32, _LANES) if head is None else load(head, j * _LANES, _LANES)
    for axis in range(d):
        gap = load(strip, axis * _LANES, _LANES) - centers[np.uint64(j * d + axis)]
        total += gap * gap
    return total


@helper
def _nearest(strip: np.ndarray, centers: np.ndarray, k: int, d: int, head: Any) -> tuple[Any, Any]:
    """The nearest centre and squared distance of a run of points."""
    nearest, best = lanes_of(0, np.int32, _LANES), lanes_of(np.inf, np.float32, _LANES)
    for j in range(k):
        total = _distance(strip, centers, j, d, head)
        closer = total < best
        nearest, best = where(closer, j, nearest), where(closer, total, best)
    return nearest, best


@helper
def _copy_run(source: np.ndarray, first: int, count: int, target: np.ndarray) -> None:
    """Copy a run of columns into rows of whole lanes."""
    for row in range(len(source)):
        if count == _LANES:
            store(target, row * _LANES, load(source, row * source.shape[1] + first, _LANES))
        else:
            for i in range(count):
                target[row * _LANES + i] = source[row, first + i]


@kernel
def _compare(
    planes: np.ndarray,
    axes: Sized,
    scaling: np.ndarray,
    centers: np.ndarray,
    head_start: np.ndarray | None,
    labels: np.ndarray | None,
    distances: np.ndarray | None,
) -> None:
    k, d, n = len(centers), len(axes), planes.shape[1]
    strip, head = np.zeros(d * _LANES, np.float32), np.zeros(k * _LANES, np.float32)
    flat, last = centers.reshape(-1), np.zeros(_LANES, np.int32)
    tail = np.zeros(_LANES, scaling.dtype)
    for first in range(0, n, _LANES):
        count = min(n - first, _LANES)
        for axis in range(d):
            if count == _LANES:
                run = lanes_of(load(planes, axis * n + first, _LANES), scaling.dtype, _LANES)
            else:
                for i in range(count):
                    tail[i] = planes[axis, first + i]
                run = load(tail, 0, _LANES)
            run = (run - scaling[0, axis]) * scaling[1, axis]
            run = where(run > scaling[2, axis], run, scaling[2, axis])
            store(strip, axis * _LANES, where(run < scaling[3, axis], run, scaling[3, axis]))
        if head_start is not None:
            _copy_run(head_start, first, count, head)
        if distances is not None:
            for j in range(k):
                store(distances, j * (n + SPARE) + first, _distance(strip, flat, j, d, head))
        if labels is not None:
            if head_start is None:
                nearest, _ = _nearest(strip, flat, k, d, None)
            else:
                nearest, _ = _nearest(strip, flat, k, d, head)
            if count == _LANES:
                store(labels, first, nearest + 1)
            else:
                store(last, 0, nearest + 1)
                for i in range(count):
                    labels[first + i] = last[i]


@helper
def _first_empty(sums: np.ndarray) -> int:
    total = 0.0
    for j in range(len(sums)):
        total += sums[j, -1]
    for j in range(len(sums)):
        if sums[j, -1] <= 1e-14 * total:  # taking fractional weights away again leaves dust
            return j
    return -1


@helper
def _move_to_means(sums: np.ndarray, table: np.ndarray, far: int, centers: np.ndarray) -> None:
    """Move each centre to its mean, and the first empty one, if any, to the point `far`."""
    empty = _first_empty(sums)
    for j in range(len(centers)):
        for axis in range(len(table)):
            if j == empty:
                centers[j, axis] = table[axis, far]
            elif sums[j, -1] > 0:
                centers[j, axis] = sums[j, axis] / sums[j, -1]


@kernel
def _move(sums: np.ndarray, farthest: np.ndarray, centers: np.ndarray) -> None:
    _move_to_means(sums, farthest, 0, centers)


@helper
def _reassign(
    table: np.ndarray,
    weights: np.ndarray,
    centers: np.ndarray,
    sums: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Give each point its nearest centre. Only the points that change class touch the sums."""
    (d, n), k = table.shape, len(centers)
    strip, flat = scratch[: d * _LANES], scratch[d * _LANES :]
    for j in range(k):
        for axis in range(d):
            flat[j * d + axis] = centers[j, axis]
    any_changed = False
    for first in range(0, n, _LANES):
        count = min(n - first, _LANES)
        _copy_run(table, first, count, strip)
        nearest, best = _nearest(strip, flat, k, d, None)
        store(distances, first, best)
        changed = bits_of(nearest != load(labels, first, _LANES))
        changed &= np.uint64(2**64 - 1) >> np.uint64(_LANES - count)
        any_changed |= changed != 0
        for sign in (-1.0, 1.0):
            rest = changed if labels[first] >= 0 else np.uint64(0)
            while rest:
                i = np.uint64(lowest_bit(rest))
                rest &= rest - np.uint64(1)
                held = np.uint64(labels[np.uint64(first) + i])
                change = weights[np.uint64(first) + i]
                for axis in range(d):
                    sums[held, axis] += sign * change * strip[np.uint64(axis * _LANES) + i]
                sums[held, d] += sign * change
            store(labels, first, nearest)
    return any_changed


@summing_kernel
def _iterate(
    table: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    max_num_iter: int,
    tolerance: float,
    errors: np.ndarray,
    sums: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """From each start: assign, then move and assign again up to `max_num_iter` times."""
    d, n = table.shape
    n_iter, settled = 0, False
    for run in range(len(starts)):
        for i in range(len(labels)):
            labels[i] = -1
        for j in range(len(sums)):
            for axis in range(d + 1):
                sums[j, axis] = 0
        n_iter, previous = 0, np.inf
        while True:
            changed = _reassign(table, weights, starts[run], sums, labels, distances, scratch)
            error = 0.0
            for i in range(n):
                error += weights[i] * distances[i]
            settled = not changed or (tolerance > 0 and previous < error * (1 + tolerance))
            far = 0
            if _first_empty(sums) >= 0:
                for i in range(n):
                    far = i if distances[i] > distances[far] else far
                settled = distances[far] == 0  # fewer distinct points than centres
            if (settled and n_iter > 0) or n_iter == max_num_iter:
                break
            _move_to_means(sums, table, far, starts[run])
            n_iter, previous = n_iter + 1, error
        errors[run] = error
    return n_iter, settled
