"""Clustering of a table of points, with k given or found."""

import numpy as np

from voxmeans._clustering.cells import Cells
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.grid import complete, packed_centers
from voxmeans._clustering.lloyd import Points, try_starts
from voxmeans._clustering.swaps import add_center, swap_centers
from voxmeans._clustering.valleys import Peaks, best_for, count_peaks

_PATIENCE = 8  # numbers of clusters tried beyond the best so far


def centers_for(
    cells: Cells, summary: Points, found: list[Peaks], k: int
) -> tuple[np.ndarray, float]:
    """k centres and their box size: the peaks if there are just k, else packed and swapped."""
    peaks = best_for(found, k)
    if peaks and count_peaks(found) == k:
        return complete(cells, summary, peaks.centers, k), peaks.size
    centers, size = packed_centers(cells, summary, k, found[0].size)
    starts = [centers] + ([complete(cells, summary, peaks.centers, k)] if peaks else [])
    swapped = np.array([swap_centers(summary, start, 2 * k) for start in starts])
    return try_starts(summary, swapped, 0)[0][0], size


def choose_k(cells: Cells, summary: Points, found: list[Peaks], most: int) -> Evidence:
    """Count the peaks. Overlapping clusters share one, so let the silhouette ask for more."""
    evidence = Evidence.of_valleys(found)
    best = k = evidence.n_clusters
    if k == 1 or k >= most:
        return evidence
    centers = swap_centers(summary, centers_for(cells, summary, found, k)[0], 0)
    few = summary.thinned(max(2048, 32 * k))
    scores = {k: _silhouette(few, centers)}
    while k < min(best + _PATIENCE, most):
        k += 1
        centers = swap_centers(summary, add_center(summary, centers), 2)
        scores[k] = _silhouette(few, centers)
        best = max(best, k, key=scores.__getitem__)
    return evidence if best == evidence.n_clusters else Evidence.of_silhouettes(scores, best)


def _silhouette(points: Points, centers: np.ndarray) -> float:
    """With a point's distance to a cluster taken as the root mean square over its members."""
    rows = points.table.T.astype(np.float64)
    squares = (rows**2).sum(axis=1, keepdims=True) + (centers**2).sum(axis=1) - 2 * rows @ centers.T
    own = np.arange(len(rows)), squares.argmin(axis=1)
    sizes = np.bincount(own[1], points.weights, len(centers))
    squares += np.bincount(own[1], points.weights * squares[own], len(centers)) / (sizes + 1e-300)
    near = squares[own].clip(0)
    squares[own] = np.inf
    far = np.maximum(squares.min(axis=1), np.maximum(near, 1e-300))
    return float(np.average((1 - np.sqrt(near / far)) * (near > 0), weights=points.weights))


def distant_groups(points: Points) -> list[Points]:
    """Split the points where nine tenths of their range is empty. The heaviest group is first."""
    for row in points.table if len(points) > 20 else ():
        low, high = row.min(), row.max()
        above = row > low / 2 + high / 2
        if 0 < above.sum() < len(row) and row[above].min() - row[~above].max() > 0.9 * (high - low):
            sides = [
                Points.of(points.table[:, side], points.weights[side]) for side in (above, ~above)
            ]
            widest = max(np.ptp(side.table, axis=1).max() for side in sides)
            if widest < 0.1 * (high - low):
                groups = [group for side in sides for group in distant_groups(side)]
                return sorted(groups, key=lambda group: -group.weights.sum())
    return [points]
