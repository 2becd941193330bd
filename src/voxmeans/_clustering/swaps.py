"""Moves that Lloyd's algorithm cannot make: merge two clusters here, and split one there."""

import numpy as np

from voxmeans._clustering.lloyd import Points, assign, try_starts

_ITERATIONS = 30
_TOLERANCE = 1e-3
_MERGES = 2
_SPLITS = 3


def swap_centers(points: Points, centers: np.ndarray, most_rounds: int) -> np.ndarray:
    """Run Lloyd, then move centres from where they are least needed while the error falls."""
    (centers,), (error,) = try_starts(points, centers[np.newaxis], _ITERATIONS, _TOLERANCE)
    for _ in range(most_rounds if len(centers) > 2 else 0):
        sizes, splits = _survey(points, centers)
        starts = []
        for kept, freed in _cheapest_merges(centers, sizes):
            share = sizes[freed] / (sizes[kept] + sizes[freed])
            for split, place in splits:
                start = centers.copy()
                if split not in (kept, freed):
                    start[kept] += share * (centers[freed] - centers[kept])
                start[freed] = place
                starts.append(start)
        found, errors = try_starts(points, np.array(starts), _ITERATIONS, _TOLERANCE)
        if errors[0] >= error * (1 - _TOLERANCE):
            break
        centers, error = found[0], errors[0]
    return centers


def add_center(points: Points, centers: np.ndarray) -> np.ndarray:
    """Split the cluster whose split helps most."""
    starts = [np.vstack([centers, place]) for _, place in _survey(points, centers)[1]]
    return try_starts(points, np.array(starts), _ITERATIONS, _TOLERANCE)[0][0]


def _survey(points: Points, centers: np.ndarray) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    """Each cluster's weight; and for the most scattered ones, a far point to split them with."""
    labels, distances = assign(points, centers)
    errors = points.weights * distances
    splits = []
    for label in np.argsort(-np.bincount(labels, errors, len(centers)))[:_SPLITS]:
        splits.append((int(label), points.table[:, (errors * (labels == label)).argmax()]))
    return np.bincount(labels, points.weights, len(centers)) + 1e-300, splits


def _cheapest_merges(centers: np.ndarray, sizes: np.ndarray) -> list[tuple[int, int]]:
    """By Ward's cost."""
    squares = (centers**2).sum(axis=1)
    gaps = squares[:, np.newaxis] + squares - 2 * centers @ centers.T
    costs = gaps / np.add.outer(1 / sizes, 1 / sizes)
    costs[np.tri(len(centers), dtype=bool)] = np.inf
    return [divmod(int(at), len(centers)) for at in costs.ravel().argpartition(_MERGES)[:_MERGES]]
