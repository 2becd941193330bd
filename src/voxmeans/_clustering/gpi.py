"""The general partitioning index (Shi et al., Eq. 14)."""

import numpy as np

from voxmeans._clustering.cells import PADDING, Cells
from voxmeans._clustering.mean_shift import box_counts

FORMS = ("grid", "neighborhood")

_QUERIES = 1024


def gpi_curve(cells: Cells, sizes: list[float], form: str) -> np.ndarray:
    """For each size, the counts of the densest third of the subsets over the sparsest third's."""
    places, weights = cells.table[:3, :-PADDING].T, cells.table[3, :-PADDING]
    if form == "grid":
        subsets = (cells.cubes(size)[1] for size in sizes)
    else:
        n_queries = int(min(_QUERIES, max(len(weights), weights.sum())))
        running = np.cumsum(weights, dtype=np.float64)
        queries = places[
            running.searchsorted((np.arange(n_queries) + 0.5) / n_queries * running[-1])
        ]
        subsets = (box_counts(cells, queries, size) for size in sizes)
    return np.array([ratio_of_thirds(counts) for counts in subsets])


def ratio_of_thirds(counts: np.ndarray) -> float:
    counts, third = np.sort(counts), len(counts) // 3
    return float(counts[-third:].sum() / counts[:third].sum()) if third else 1.0
