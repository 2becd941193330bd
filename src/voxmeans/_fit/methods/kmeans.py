"""Plain k-means on an image."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from voxmeans._clustering import seeding
from voxmeans._clustering.exact import optimal_classes
from voxmeans._clustering.lloyd import Partition, Tally, assign, lloyd, lloyd_in_parts, tally
from voxmeans._clustering.restarts import search
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Runner
from voxmeans._engine.volume import Volume
from voxmeans._fit.methods.grid_kmeans import grid_start
from voxmeans._fit.problem import Problem
from voxmeans._fit.summary import Summary, summarise_levels, table_boxes
from voxmeans._fit.value_histogram import Levels
from voxmeans._model.model import Model

# Binning costs at most three times the scatter within bins, and 1e-4 is promised.
_MOST_SCATTER = 3e-5
_DRAWN_STARTS = {
    "random": seeding.random_start,
    "k-means++": seeding.plus_plus_start,
    "spread": seeding.spread_start,
}


def fit_kmeans(problem: Problem) -> Model:
    problem.require_distinct()
    if not problem.is_one_value:
        return problem.summary.model("kmeans", _iterate(problem, problem.summary))
    for levels in itertools.chain([problem.levels], problem.finer_levels):
        model = _solve_levels(problem, levels)
        if levels.scatter.sum() <= _MOST_SCATTER * model.inertia:
            break
    return model


def _solve_levels(problem: Problem, levels: Levels) -> Model:
    summary = summarise_levels(problem.volume, levels)
    if problem.options.named_init not in ("auto", "intensity"):
        model = summary.model("kmeans", _iterate(problem, summary))
        return replace(model, inertia=model.inertia + float(levels.scatter.sum()))
    if problem.options.method == "kmeans":
        problem.options.refuse_iterations("one channel of intensity is solved exactly")
    values, counts = levels.values, levels.counts
    classes = optimal_classes(values, counts, problem.k)
    # Measured from each class's first value, the mean of a one-valued class is exact.
    firsts = values[np.searchsorted(classes, range(problem.k))]
    offsets = values - firsts[classes]
    means = np.bincount(classes, counts * offsets) / np.bincount(classes, counts)
    inertia = float((counts * (offsets - means[classes]) ** 2).sum()) + float(levels.scatter.sum())
    return Model(
        "kmeans", (firsts + means)[:, np.newaxis], inertia, 1, True, summary.n_pixels, summary.space
    )


def _iterate(problem: Problem, summary: Summary) -> Partition:
    volume, options, runner = problem.volume, problem.options, problem.runner
    points, k, init = summary.points, problem.k, options.init
    if isinstance(init, np.ndarray):
        return _iterate_on_every_voxel(volume, summary, init, options.max_num_iter, runner)
    if init == "auto":
        # On a small image, a thorough search in many dimensions would take most of the time.
        thorough = volume.size > 1 << 20 or len(points.table) <= 4
        return search(points, k, options.max_num_iter, thorough)
    rng = np.random.default_rng(options.rng)
    if init == "grid":
        start = summary.space.scaled(problem.summary.space.natural(grid_start(problem)[0]))
    elif init == "intensity":
        start = _intensity_start(summary, k, rng)
    else:
        start = _DRAWN_STARTS[init](points, k, rng)
    return lloyd(points, start, options.max_num_iter)


def _intensity_start(summary: Summary, k: int, rng: np.random.Generator) -> np.ndarray:
    values, level = np.unique(summary.brightness, return_inverse=True)
    classes = optimal_classes(
        values, np.bincount(level, summary.points.weights), min(k, len(values))
    )
    typical = seeding.typical_start(summary.points, classes[level])
    # Two-valued textures have fewer intensity classes than k.
    return np.concatenate([typical, seeding.random_start(summary.points, k, rng)])[:k]


def _iterate_on_every_voxel(
    volume: Volume, summary: Summary, start: np.ndarray, max_num_iter: int, runner: Runner
) -> Partition:
    space = summary.space
    if start.shape[1] != len(space.offset):
        raise ValueError(
            f"init needs {len(space.offset)} number(s) for each centre with these features, "
            f"not {start.shape[1]}."
        )
    if summary.whole:
        return lloyd(summary.points, space.scaled(start), max_num_iter)
    grid, boxes = space.grid(volume), table_boxes(volume, space)

    def tallies(centers: np.ndarray) -> Iterator[Tally]:
        def of_block(block: Block) -> Tally | None:
            points, _ = space.valid_points(block, grid)
            return tally(points, centers) if len(points) else None

        return filter(None, volume.map(of_block, boxes, runner, "Iterating", halo=space.halo(grid)))

    found = lloyd_in_parts(tallies, space.scaled(start), max_num_iter)
    return replace(found, labels=assign(summary.points, found.centers)[0])
