"""Weighted points gathered into the sparse cells of a fine grid."""

from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._clustering.lloyd import Points

MAX_DIMENSIONS = 3  # in more, a box holds too few points to tell dense from sparse
PADDING = 16  # empty cells at the end of a table, so that kernels can read whole lanes

_TRIM = 5e-4  # of the weight at each end of an axis, which outliers may hold


@dataclass(frozen=True)
class Cells:
    """The centroid and weight of each cell, measured from the corner of the data.

    `table` has three coordinates (0 where the data has fewer) and the weight as its rows, and is
    sorted by the first coordinate.
    """

    table: np.ndarray  # (4, n + PADDING) float32
    ndim: int
    extent: float  # the longest side of the data
    quantum: float  # the side of a cell, and the softness of a box's edge
    weight: float  # of all the cells
    origin: np.ndarray  # (d,) the corner, in the space of the points
    axes: np.ndarray  # (ndim, d)

    @classmethod
    def of(cls, points: Points, resolution: int | None = None, step: float = 0.0) -> "Cells":
        """Gather points into cells, `resolution` along the longest side. 0 keeps every point.

        `step` is that of any lattice that the points lie on.
        """
        axes = _leading_axes(points)
        ndim, table = len(axes), points.table
        if ndim < len(table):
            table = np.einsum("ad,dn->an", axes.astype(np.float32), table)
        low, high = _bounds(table, points.weights)
        extent = float((high - low).max()) or 1.0
        if resolution == 0:
            quantum, rows = 0.0, np.zeros((len(points), 4))
            rows[:, :ndim], rows[:, 3] = table.T - low, points.weights
        else:
            quantum = extent / (resolution or (512 if ndim < 3 else 64))
            sides = np.ones(3, np.int64)
            sides[:ndim] += ((high - low) / quantum).astype(np.int64)
            slots = np.zeros(sides.prod(), np.int32)
            rows = np.zeros((min(len(points), len(slots)), 4))
            rows = rows[: _gather(table, points.weights, low, 1 / quantum, sides, slots, rows)]
        weight = float(points.weights.sum())
        if not 1e-9 < weight < 1e20:  # only their ratios can matter then
            rows[:, 3] *= len(rows) / weight
        padded = np.zeros((4, len(rows) + PADDING), np.float32)
        padded[:, :-PADDING] = rows[rows[:, 0].argsort()].T
        return cls(
            padded, ndim, extent, max(quantum, step), float(rows[:, 3].sum()), low @ axes, axes
        )

    def ladder(self, finest: float = 0.0) -> list[float]:
        """Box sizes, from half the extent down by factors of the root of 2."""
        sizes = [self.extent * 2 ** (-step / 2) for step in range(2, 15)]
        return [size for size in sizes if size >= max(finest, 2 * self.quantum)] or sizes[:1]

    def cubes(self, size: float) -> tuple[np.ndarray, np.ndarray]:
        """The (m, 3) middles and the weights of the occupied cubes of a grid of this size."""
        places = self.table[:3, :-PADDING]
        cubes = np.floor(places.clip(-self.extent, 2 * self.extent) / np.float32(size))
        first = cubes.min(axis=1)
        cubes = (cubes - first[:, np.newaxis]).astype(np.int64)
        side = int(cubes.max()) + 1
        keys, cube = np.unique((cubes[0] * side + cubes[1]) * side + cubes[2], return_inverse=True)
        middles = (keys[:, np.newaxis] // [side * side, side, 1] % side + first + 0.5) * size
        middles[:, self.ndim :] = 0
        return middles, np.bincount(cube, self.table[3, :-PADDING])

    def seeds(self, size: float) -> np.ndarray:
        """The middles of the occupied cubes, densest first."""
        middles, weights = self.cubes(size)
        return middles[np.argsort(-weights, kind="stable")]

    def holding(self, points: Points) -> Points:
        """The points, less any outliers that were left out of the cells."""
        places = self.project(points.table.T)
        kept = ((places > -self.quantum) & (places < self.extent + self.quantum)).all(axis=1)
        return Points.of(points.table[:, kept], points.weights[kept])

    def as_points(self) -> Points:
        """The cells as points in the space that they came from."""
        return Points.of(self.restore(self.table[:3, :-PADDING].T).T, self.table[3, :-PADDING])

    def restore(self, places: np.ndarray) -> np.ndarray:
        return places[:, : self.ndim] @ self.axes + self.origin

    def project(self, centers: np.ndarray) -> np.ndarray:
        places = np.zeros((len(centers), 3))
        places[:, : self.ndim] = (centers - self.origin) @ self.axes.T
        return places


def _leading_axes(points: Points) -> np.ndarray:
    """The coordinate axes if there are few; else the leading principal components."""
    if len(points.table) <= MAX_DIMENSIONS:
        return np.eye(len(points.table))
    few = points.thinned(2048)
    spread = few.table - np.average(few.table, axis=1, weights=few.weights)[:, np.newaxis]
    return np.linalg.eigh((spread * few.weights) @ spread.T)[1].T[: -MAX_DIMENSIONS - 1 : -1]


def _bounds(table: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounding box, less any few outliers that lie far beyond the rest."""
    low, high = table.min(axis=1).astype(np.float64), table.max(axis=1).astype(np.float64)
    stride = max(len(weights) // 2048, 1)
    few, weights = table[:, ::stride], weights[::stride]
    if not weights.any():
        return low, high
    order = few.argsort(axis=1)
    shares = np.cumsum(weights[order], axis=1) / weights.sum()
    ends = np.stack([(shares < _TRIM).sum(axis=1), (shares < 1 - _TRIM).sum(axis=1)], axis=1)
    first, last = np.take_along_axis(few, np.take_along_axis(order, ends, 1), 1).T
    margin = float((last - first).max()) or np.inf
    return np.maximum(low, first - margin), np.minimum(high, last + margin)


@kernel
def _gather(
    table: np.ndarray,
    weights: np.ndarray,
    low: np.ndarray,
    gain: float,
    sides: np.ndarray,
    slots: np.ndarray,
    rows: np.ndarray,
) -> int:
    n_cells = 0
    for i in range(len(weights)):
        key, inside = 0, weights[i] > 0
        for axis in range(len(table)):
            place = (table[axis, i] - low[axis]) * gain
            inside &= 0 <= place < sides[axis]
            key = key * sides[axis] + (int(place) if inside else 0)
        if inside:
            if slots[key] == 0:
                n_cells += 1
                slots[key] = n_cells
            cell = slots[key] - 1
            for axis in range(len(table)):
                rows[cell, axis] += weights[i] * (table[axis, i] - low[axis])
            rows[cell, 3] += weights[i]
    for cell in range(n_cells):
        for axis in range(3):
            rows[cell, axis] /= rows[cell, 3]
    return n_cells
