"""Starting centres for Lloyd's algorithm."""

import math

import numpy as np

from voxmeans._base.jit import helper, summing_kernel
from voxmeans._clustering.lloyd import Points

_CANDIDATES_PER_CENTER = 8


def random_start(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """Up to k distinct points, each drawn in proportion to its weight."""
    order = np.argsort(rng.exponential(size=len(points)) / points.weights)
    chosen: dict[bytes, int] = {}
    for index in order:
        chosen.setdefault((points.table[:, index] + 0).tobytes(), index)  # -0 + 0 is 0
        if len(chosen) == k:
            break
    return points.rows(np.array(list(chosen.values())))


def spread_start(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """Draw extra candidates, and keep one by one the furthest from those already kept."""
    candidates = random_start(points, _CANDIDATES_PER_CENTER * k, rng)
    gaps = ((candidates - candidates.mean(axis=0)) ** 2).sum(axis=1)
    kept = []
    for _ in range(k):
        kept.append(candidates[gaps.argmax()])
        to_newest = ((candidates - kept[-1]) ** 2).sum(axis=1)
        gaps = np.minimum(gaps, to_newest) if len(kept) > 1 else to_newest
    return np.array(kept)


def typical_start(points: Points, classes: np.ndarray) -> np.ndarray:
    """From each class of the points, the one nearest to the mean of that class."""
    chosen = []
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        rows = points.rows(members)
        mean = np.average(rows, axis=0, weights=points.weights[members])
        chosen.append(members[((rows - mean) ** 2).sum(axis=1).argmin()])
    return points.rows(np.array(chosen))


def plus_plus_start(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++: of a few points drawn by squared distance, keep the most useful."""
    return plus_plus_starts(points, rng.random((1, k, 2 + int(math.log(k)))))[0]


def plus_plus_starts(points: Points, draws: np.ndarray) -> np.ndarray:
    """(m, k, d) k-means++ starts, from (m, k, candidates) uniform random numbers."""
    chosen = np.empty(draws.shape[:2], np.int64)
    buffers = np.empty((3, len(points)), np.float32)
    _choose_by_distance(points.table, points.weights, draws, buffers, chosen)
    return points.rows(chosen.ravel()).reshape(*chosen.shape, -1)


@helper
def _draw(weights: np.ndarray, gaps: np.ndarray, remaining: float) -> int:
    for i in range(len(weights)):
        remaining -= weights[i] * gaps[i]
        if remaining < 0:
            return i
    return len(weights) - 1


@summing_kernel
def _choose_by_distance(
    table: np.ndarray,
    weights: np.ndarray,
    draws: np.ndarray,
    buffers: np.ndarray,
    chosen: np.ndarray,
) -> None:
    d, n = table.shape
    gaps, trial, kept = buffers[0], buffers[1], buffers[2]
    for run in range(len(chosen)):
        total = 0.0
        for i in range(n):
            gaps[i] = 1  # so the first centre is drawn by weight alone
            total += weights[i]
        for j in range(chosen.shape[1]):
            lowest = np.inf
            for attempt in range(draws.shape[2] if j else 1):
                pick = _draw(weights, gaps, draws[run, j, attempt] * total)
                for i in range(n):
                    trial[i] = 0
                for axis in range(d):
                    at = table[axis, pick]
                    for i in range(n):
                        trial[i] += (table[axis, i] - at) * (table[axis, i] - at)
                error = 0.0
                for i in range(n):
                    trial[i] = min(trial[i], gaps[i]) if j else trial[i]
                    error += weights[i] * trial[i]
                if attempt == 0 or error < lowest:
                    lowest, chosen[run, j] = error, pick
                    trial, kept = kept, trial
            total = lowest
            gaps, kept = kept, gaps
