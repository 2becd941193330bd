"""Grid-based k-means (G-K-means; Shi et al., sections 2.2 and 3.1)."""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._clustering.cells import Cells
from voxmeans._clustering.gpi import gpi_curve
from voxmeans._clustering.lloyd import Points, tally
from voxmeans._clustering.mean_shift import objective, pack
from voxmeans._clustering.swaps import add_center

GridSize = float | str  # a size, "auto" or "gpi"


@dataclass(frozen=True)
class Grid:
    """The boxes of a grid-based fit.

    Attributes
    ----------
    size : float
        The side of a box.
    objective : float
        The paper's Eq. 4: the weight that boxes about the centres cover, over a box's volume.
    """

    size: float
    objective: float

    @classmethod
    def about(
        cls, cells: Cells, centers: np.ndarray, size: float, gain: float, weight: float
    ) -> "Grid":
        """In the user's units, in which the cells are smaller by `gain` and add up to `weight`."""
        covered = objective(cells, cells.project(centers), size) / cells.weight * weight
        return cls(size / gain, covered * math.prod([gain] * cells.ndim))


def box_sizes(cells: Cells, grid_size: GridSize, gain: float) -> list[float]:
    """The sizes to try, largest first."""
    if not isinstance(grid_size, str):
        if grid_size * gain < cells.quantum:
            raise ValueError(
                f"grid_size is {grid_size:g}, but must be at least {cells.quantum / gain:.3g} for "
                "data of this extent."
            )
        return [min(grid_size * gain, 4 * cells.extent)]
    ladder = cells.ladder()
    return ladder if grid_size == "auto" else [ladder[gpi_curve(cells, ladder, "grid").argmax()]]


def packed_centers(cells: Cells, points: Points, k: int, size: float) -> tuple[np.ndarray, float]:
    """k centres by the paper's algorithm, and the size at which that many boxes first fit."""
    while True:
        seeds = cells.seeds(size)
        last = size / math.sqrt(2) < cells.quantum
        if len(seeds) >= k or last:
            places = pack(cells, k, size, seeds)
            if len(places) == k or last:
                break
        size /= math.sqrt(2)
    return complete(cells, points, cells.restore(places), k), size


def complete(cells: Cells, points: Points, centers: np.ndarray, k: int) -> np.ndarray:
    """Give centres the coordinates that the cells lack, and add any that found no cell."""
    if cells.ndim < len(points.table):
        sums = tally(points, centers).sums  # the missing coordinates shift every distance alike
        sums = sums[sums[:, -1] > 0]
        centers = sums[:, :-1] / sums[:, -1:]
    while len(centers) < k:
        centers = add_center(points, centers)
    return centers
