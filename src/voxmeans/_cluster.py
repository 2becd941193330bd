"""`cluster` and `gpi`, for tables of points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._checks import one_of, positive_number
from voxmeans._choices import MAX_CLUSTERS
from voxmeans._clustering.cells import Cells
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.gpi import FORMS, gpi_curve
from voxmeans._clustering.grid import Grid, GridSize, box_sizes, packed_centers
from voxmeans._clustering.lloyd import Points, assign, lloyd
from voxmeans._clustering.search import search
from voxmeans._clustering.swaps import swap_centers
from voxmeans._clustering.table import centers_for, choose_k
from voxmeans._clustering.valleys import find_peaks
from voxmeans._options import Seed, check_grid_size, check_k, check_seed, require_distinct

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
        A whole-number weight counts as that many repeats of its point.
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
    cells = Cells.of(Points(weighted.table, _as_observations(weighted.weights)))
    summary = weighted.thinned(max(_SUMMARY_SIZE, 64 * (k or 0)))
    sizes = box_sizes(cells, grid_size, gain)
    found = find_peaks(cells, sizes) if k is None or (method == "grid" and refine) else []
    evidence = size = None
    if k is None:
        evidence = choose_k(
            cells, cells.holding(summary), found, summary.count_distinct(MAX_CLUSTERS)
        )
        k = evidence.n_clusters

    if method == "kmeans":
        centers = swap_centers(summary, search(summary, k, _MAX_ITERATIONS, rng=random).centers, k)
    elif refine:
        centers, size = centers_for(cells, summary, found, k)
    else:
        centers, size = packed_centers(cells, summary, k, sizes[0])
    if refine or method == "kmeans":
        centers = lloyd(weighted, centers, _MAX_ITERATIONS).centers
    centers = centers[np.lexsort(centers.T[::-1])]
    labels, distances = assign(table.points, centers)
    return Clustering(
        labels.astype(np.intp),
        centers / gain + table.offset,
        float((table.points.weights * distances).sum()) / gain / gain,
        evidence,
        None if size is None else Grid.about(cells, centers, size, gain, weighted.weights.sum()),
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
        self.gain = math.ldexp(1, -math.frexp(np.abs(columns).max())[1])
        self.points = Points.of(columns * self.gain, weights)
        self.weighted = Points.of(self.points.table[:, used], weights[used])


def _as_observations(weights: np.ndarray) -> np.ndarray:
    """Whole weights are repeats. Others are scaled to their effective number (Kish's)."""
    if not (weights % 1).any():
        return weights
    weights = weights / weights.max()
    return weights * weights.sum() / (weights**2).sum()
