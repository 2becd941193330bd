"""`cluster` and `gpi`, for tables of points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import (
    Seed,
    check_grid_size,
    check_k,
    check_seed,
    one_of,
    positive_number,
    require_distinct,
)
from voxmeans._base.choices import MAX_CLUSTERS
from voxmeans._clustering.cells import Cells
from voxmeans._clustering.choose_k import centers_for, choose_k, distant_groups
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.gpi import FORMS, gpi_curve
from voxmeans._clustering.grid import Grid, GridSize, box_sizes, packed_centers
from voxmeans._clustering.lattice import lattice_step
from voxmeans._clustering.lloyd import Points, assign, lloyd
from voxmeans._clustering.restarts import search
from voxmeans._clustering.swaps import swap_centers
from voxmeans._clustering.valleys import find_peaks

MAX_COORDINATES = 4096

_MAX_ITERATIONS = 300
_SUMMARY_SIZE = 1 << 14


@dataclass(frozen=True, eq=False)
class Clustering:
    """The result of `voxmeans.cluster`.

    Attributes
    ----------
    labels : (n,) ndarray of int
        The nearest centre of each point, from 0.
    centers : (k, d) ndarray
        In ascending order of their coordinates.
    inertia : float
        The weighted sum of squared distances to the centres.
    evidence : Evidence or None
        For the number of clusters, if it was automatic.
    grid : Grid or None
        The box size and the objective of the grid method.
    """

    labels: np.ndarray
    centers: np.ndarray
    inertia: float
    evidence: Evidence | None
    grid: Grid | None

    @property
    def n_clusters(self) -> int:
        return len(self.centers)


@dataclass(frozen=True, eq=False)
class GPICurve:
    """The partitioning index, `values`, at each of the grid `sizes`."""

    sizes: np.ndarray
    values: np.ndarray

    @property
    def best_size(self) -> float:
        return float(self.sizes[self.values.argmax()])


def cluster(
    points: ArrayLike,
    n_clusters: int | Literal["auto"] = "auto",
    *,
    method: str = "grid",
    sample_weight: ArrayLike | None = None,
    grid_size: GridSize = "auto",
    refine: bool = True,
    rng: Seed = 0,
) -> Clustering:
    """Cluster a table of points.

    Parameters
    ----------
    points : (n, d) or (n,) array_like
        Distances are Euclidean, so give the columns comparable scales.
    n_clusters : int or "auto"
        "auto" gives 1 for points with no structure.
    method : {"grid", "kmeans"}
        Grid-based k-means, or the best of many k-means++ starts.
    sample_weight : (n,) array_like, optional
        A weight counts as that many repeats of its point. For automatic k, only whole weights on
        evenly spaced values, which are a histogram, count as more observations.
    grid_size : float, "auto" or "gpi"
        The side of a box. "auto" tries a ladder of sizes, and "gpi" takes the size with the
        largest partitioning index. It shrinks if `n_clusters` boxes do not fit.
    refine : bool
        False leaves the centres where the paper's boxes settle, with no k-means after them.
    rng : int or numpy.random.Generator
        The seed of the "kmeans" starts. The grid method has no random step.

    Returns
    -------
    Clustering

    Examples
    --------
    >>> import numpy as np, voxmeans
    >>> noise = np.random.default_rng(0).normal(size=(300, 2))
    >>> found = voxmeans.cluster(noise + np.repeat([[0, 0], [9, 0], [20, 9]], 100, axis=0))
    >>> found.n_clusters, np.bincount(found.labels).tolist()
    (3, [100, 100, 100])
    """
    k, method = check_k(n_clusters), one_of("method", method, ("grid", "kmeans"))
    grid_size, random = check_grid_size(grid_size), np.random.default_rng(check_seed(rng))
    table = _Table(points, sample_weight)
    weighted, gain = table.weighted, table.gain
    if k is not None:
        require_distinct(weighted.count_distinct(k), k, "points has", "row")
    solve = partial(_solve, method=method, grid_size=grid_size, refine=refine, random=random)
    if k is None:
        # On one grid, a far outlier or a no-data value would crowd all else into a single cell.
        main, *rest = (solve(table, group, None) for group in distant_groups(weighted))
        centers = np.concatenate([part[0] for part in (main, *rest)])
        evidence, grid = main[1] and main[1].beside(len(centers) - len(main[0])), main[2]
    else:
        centers, evidence, grid = solve(table, weighted, k)
    centers = centers[np.lexsort(centers.T[::-1])]
    labels, distances = assign(table.points, centers)
    return Clustering(
        labels.astype(np.intp),
        centers / gain + table.offset,
        float((table.points.weights * distances).sum()) / gain / gain,
        evidence,
        grid,
    )


def _solve(
    table: "_Table",
    points: Points,
    k: int | None,
    method: str,
    grid_size: GridSize,
    refine: bool,
    random: np.random.Generator,
) -> tuple[np.ndarray, Evidence | None, Grid | None]:
    counts = _as_observations(points.weights, on_lattice=table.step > 0)
    cells = Cells.of(Points(points.table, counts), step=table.step * table.gain)
    summary = points.thinned(max(_SUMMARY_SIZE, 64 * (k or 0)))
    sizes = box_sizes(cells, grid_size, table.gain)
    ladder = cells.ladder(4 * table.step * table.gain)
    peaks = cache(lambda: find_peaks(cells, ladder))
    evidence = None
    if k is None:
        evidence = choose_k(
            cells, cells.holding(summary), peaks(), summary.count_distinct(MAX_CLUSTERS)
        )
        k = evidence.n_clusters

    if method == "kmeans":
        centers = swap_centers(summary, search(summary, k, _MAX_ITERATIONS, rng=random).centers, k)
        return lloyd(points, centers, _MAX_ITERATIONS).centers, evidence, None
    if refine:
        found = peaks() if grid_size == "auto" else find_peaks(cells, sizes)
        centers, size = centers_for(cells, summary, found, k)
        centers = lloyd(points, centers, _MAX_ITERATIONS).centers
    else:
        centers, size = packed_centers(cells, summary, k, sizes[0])
    return (
        centers,
        evidence,
        Grid.about(cells, centers, size, table.gain, float(points.weights.sum())),
    )


def gpi(
    points: ArrayLike,
    sizes: Sequence[float] | None = None,
    *,
    form: str = "grid",
    sample_weight: ArrayLike | None = None,
) -> GPICurve:
    """The general partitioning index: how sharply a grid size tells dense places from sparse ones.

    Parameters
    ----------
    points, sample_weight
        As for `voxmeans.cluster`. Past three columns, the leading principal components are used.
    sizes : sequence of float, optional
        By default, from half the extent of the points down to 1/128 of it.
    form : {"grid", "neighborhood"}
        Count points in the cubes of a fixed grid, or in a cube about each of up to 1024 points.

    Returns
    -------
    GPICurve

    Examples
    --------
    >>> import voxmeans
    >>> curve = voxmeans.gpi([0, 0.1, 0.2, 0.3, 1.4, 2.5], sizes=[1, 10])
    >>> curve.values.tolist(), curve.best_size
    ([4.0, 1.0], 1.0)
    """
    form, table = one_of("form", form, FORMS), _Table(points, sample_weight)
    cells = Cells.of(table.weighted, resolution=0)
    if sizes is None:
        scaled = cells.ladder()
    else:
        scaled = [positive_number("Each of sizes", size) * table.gain for size in np.ravel(sizes)]
        if not scaled or min(scaled) < 2e-6 * cells.extent:
            raise ValueError(f"sizes needs numbers above {2e-6 * cells.extent / table.gain:.3g}.")
    return GPICurve(np.array(scaled) / table.gain, gpi_curve(cells, scaled, form))


class _Table:
    """The user's points, checked, and shifted and scaled to suit single precision."""

    def __init__(self, points: ArrayLike, sample_weight: ArrayLike | None) -> None:
        rows = np.asarray(points)
        if rows.dtype.kind not in "biuf":
            raise TypeError(f"points must be real numbers, not {rows.dtype}.")
        if rows.ndim not in (1, 2) or rows.size == 0 or rows[0].size > MAX_COORDINATES:
            raise ValueError(
                f"points must have shape (n, d), with d up to {MAX_COORDINATES}, not {rows.shape}."
            )
        if np.ma.is_masked(points) or not np.isfinite(rows).all():
            raise ValueError("points holds NaN, infinite or masked values; drop those rows.")
        weights = np.ones(len(rows)) if sample_weight is None else np.array(sample_weight, float)
        if weights.shape != (len(rows),) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError("sample_weight needs a number from 0 up for each point, not all 0.")
        columns, used = np.array(rows.reshape(len(rows), -1).T, np.float64, order="C"), weights > 0
        few = columns[:, np.flatnonzero(used)[:: max(int(used.sum()) // 256, 1)]]
        self.offset = np.sort(few, axis=1)[:, few.shape[1] // 2]
        columns -= self.offset[:, np.newaxis]
        self.gain = math.ldexp(1, -math.frexp(np.abs(columns).max(where=used, initial=0))[1])
        self.step = max(
            map(lattice_step, columns[:8, np.flatnonzero(used)[:: len(rows) // 4096 + 1]])
        )
        self.points = Points.of((columns * self.gain).clip(-1e12, 1e12), weights)
        self.weighted = Points.of(self.points.table[:, used], weights[used])


def _as_observations(weights: np.ndarray, on_lattice: bool) -> np.ndarray:
    """Whole weights on a lattice are a histogram. Others count as their effective number."""
    if on_lattice and not (weights % 1).any():
        return weights
    weights = weights / weights.max()
    return weights * weights.sum() / (weights**2).sum()
