"""The default start: many cheap runs on a coarse summary, the best of them finished in full."""

import math

import numpy as np

from voxmeans._clustering.exact import optimal_classes
from voxmeans._clustering.lloyd import Partition, Points, assign, lloyd, tally, try_starts
from voxmeans._clustering.seeding import plus_plus_starts

_TRIAL_ITERATIONS = 30


def search(
    points: Points,
    k: int,
    max_num_iter: int,
    thorough: bool = True,
    rng: np.random.Generator | None = None,
) -> Partition:
    """Find a good partition. With no `rng`, it is the same on every run.

    Unless `thorough`, a coarser summary and fewer finalists halve the time.
    """
    if len(points.table) == 1:
        return lloyd(points, _optimal_centers(points, k), max_num_iter)
    rng = rng or np.random.default_rng(0)
    summary = condense(points, max(128 if thorough else 64, 8 * k), rng)
    if len(summary) < k:
        summary = points
    n_starts = min(max(256 // k, 2), 32)
    starts = plus_plus_starts(summary, rng.random((n_starts, k, 2 + int(math.log(k)))))
    centers, errors = try_starts(summary, starts, _TRIAL_ITERATIONS)
    contends = (np.diff(errors, prepend=0) > 1e-3 * errors[0]) & (errors < 1.1 * errors[0])
    finalists = centers[contends][: 4 if thorough else 2]
    if len(finalists) > 1:
        centers, _ = try_starts(points, finalists, _TRIAL_ITERATIONS, 1e-3)
    return lloyd(points, centers[0], max_num_iter)


def _optimal_centers(points: Points, k: int) -> np.ndarray:
    """On a line there is no need to search. With too few values, some centres are the same."""
    values, level = np.unique(points.table[0].astype(np.float64), return_inverse=True)
    counts = np.bincount(level, points.weights)
    classes = optimal_classes(values, counts, min(k, len(values)))
    return np.resize(np.bincount(classes, counts * values) / np.bincount(classes, counts), (k, 1))


def condense(points: Points, size: int, rng: np.random.Generator) -> Points:
    """Replace the points by the weighted means of many small clusters."""
    if len(points) <= 2 * size:
        return points
    # Seed from a draw that favours far points, so that a small, distant cluster is not lost.
    middle = points.table[:, :: len(points) // size].mean(axis=1)
    errors = points.weights * assign(points, middle[np.newaxis])[1]
    odds = points.weights / points.weights.sum() + errors / (errors.sum() or 1)
    index = np.cumsum(odds).searchsorted(
        (np.arange(8 * size) + rng.random(8 * size)) * (odds.sum() / (8 * size))
    )
    index = index.clip(max=len(points) - 1)
    few = Points.of(points.table[:, index], points.weights[index] / odds[index])
    sums = tally(points, plus_plus_starts(few, rng.random((1, size, 1)))[0]).sums
    sums = sums[sums[:, -1] > 0].T
    return Points.of(sums[:-1] / sums[-1], sums[-1])
