"""Grid-based k-means on an image."""

from dataclasses import replace

import numpy as np

from voxmeans._clustering.grid import Grid, box_sizes, packed_centers
from voxmeans._clustering.lloyd import Points, lloyd, tally
from voxmeans._clustering.restarts import condense
from voxmeans._clustering.swaps import swap_centers
from voxmeans._clustering.valleys import best_for, count_peaks
from voxmeans._fit.problem import Problem
from voxmeans._model.model import Model

_SWAP_ROUNDS = 4


def fit_grid(problem: Problem) -> Model:
    problem.require_distinct()
    summary = problem.summary
    space, points = summary.space, summary.points
    centers, size, on_peaks = grid_start(problem)
    if on_peaks:
        # Lloyd's iterations would draw a rare phase's centre into its large neighbour.
        inertia = space.natural_error(float(tally(points, centers).inertia))
        model = Model(
            "grid",
            space.natural(np.sort(centers, axis=0)),
            inertia,
            1,
            True,
            summary.n_pixels,
            space,
        )
    else:
        centers = swap_centers(_swapping_points(problem), centers, _SWAP_ROUNDS)
        model = summary.model("grid", lloyd(points, centers, problem.options.max_num_iter))
    scaled = space.scaled(model.centers)
    return replace(
        model, grid=Grid.about(problem.cells, scaled, size, space.unit, problem.cells.weight)
    )


def _swapping_points(problem: Problem) -> Points:
    """Fewer than the summary has. Cells will do, unless they leave coordinates out."""
    points, k = problem.summary.points, problem.k
    if problem.cells.ndim == len(points.table):
        return problem.cells.as_points()
    return condense(points, max(256, 16 * k), np.random.default_rng(0)) if k > 2 else points


def grid_start(problem: Problem) -> tuple[np.ndarray, float, bool]:
    """Centres and box size in the summary's space, and whether the centres are density peaks."""
    summary, k, grid_size = problem.summary, problem.k, problem.options.grid_size
    space = summary.space
    if problem.is_one_value and grid_size == "auto" and 1 < k < len(summary.points):
        peaks = best_for(problem.peaks, k)
        if peaks and k == count_peaks(problem.peaks):
            return space.scaled(peaks.centers), peaks.size * space.unit, True
    size = box_sizes(problem.cells, grid_size, space.unit)[0]
    return *packed_centers(problem.cells, summary.points, k, size), False
