"""Plain k-means on an image."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from voxmeans._blocks import Box, Runner
from voxmeans._clustering import seeding
from voxmeans._clustering.exact import optimal_classes
from voxmeans._clustering.lloyd import Partition, Tally, assign, lloyd, lloyd_in_parts, tally
from voxmeans._clustering.search import search
from voxmeans._levels import Levels, count_levels
from voxmeans._model import Model
from voxmeans._options import Options
from voxmeans._summary import (
    Summary,
    summarise_levels,
    summarise_sample,
    table_boxes,
)
from voxmeans._volume import Volume

# Binning costs at most three times the scatter within bins, and 1e-4 is promised.
_MOST_SCATTER = 3e-5
_DRAWN_STARTS = {
    "random": seeding.random_start,
    "k-means++": seeding.plus_plus_start,
    "spread": seeding.spread_start,
}


def fit_kmeans(volume: Volume, options: Options, runner: Runner) -> Model:
    if volume.n_channels == 1 and list(options.weights) == ["intensity"]:
        return _fit_levels(volume, options, runner)
    summary = summarise_sample(volume, options, runner)
    _require_distinct(summary.points.count_distinct(options.k), options.k, "feature vector")
    return _model(summary, _iterate(volume, summary, options, runner))


def _fit_levels(volume: Volume, options: Options, runner: Runner) -> Model:
    for levels in count_levels(volume, runner):
        if len(levels.values) >= options.k:
            model = _solve_levels(volume, levels, options, runner)
            if float(levels.scatter.sum()) <= _MOST_SCATTER * model.inertia:
                break
    _require_distinct(len(levels.values), options.k, "value")
    return model


def _solve_levels(volume: Volume, levels: Levels, options: Options, runner: Runner) -> Model:
    summary = summarise_levels(volume, levels)
    if not (isinstance(options.init, str) and options.init in ("auto", "intensity")):
        model = _model(summary, _iterate(volume, summary, options, runner))
        return replace(model, inertia=model.inertia + float(levels.scatter.sum()))
    values, counts = levels.values, levels.counts
    classes = optimal_classes(values, counts, options.k)
    # Measured from each class's first value, the mean of a one-valued class is exact.
    firsts = values[np.searchsorted(classes, range(options.k))]
    offsets = values - firsts[classes]
    means = np.bincount(classes, counts * offsets) / np.bincount(classes, counts)
    inertia = float((counts * (offsets - means[classes]) ** 2).sum()) + float(levels.scatter.sum())
    return Model("kmeans", (firsts + means)[:, np.newaxis], inertia, 1, True, summary.space)


def _iterate(volume: Volume, summary: Summary, options: Options, runner: Runner) -> Partition:
    points, k, init = summary.points, options.k, options.init
    if isinstance(init, np.ndarray):
        return _iterate_on_every_voxel(volume, summary, init, options.max_num_iter, runner)
    if init == "auto":
        # On a small image, a thorough search in many dimensions would take most of the time.
        thorough = volume.size > 1 << 20 or len(points.table) <= 4
        return search(points, k, options.max_num_iter, thorough)
    rng = np.random.default_rng(options.rng)
    if init == "intensity":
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
        def of_block(box: Box) -> Tally | None:
            points, _ = space.valid_points(volume.read(box, space.halo(grid)), grid)
            return tally(points, centers) if len(points) else None

        return filter(None, runner.map(of_block, boxes, "Iterating"))

    found = lloyd_in_parts(tallies, space.scaled(start), max_num_iter)
    return replace(found, labels=assign(summary.points, found.centers)[0])


def _model(summary: Summary, found: Partition) -> Model:
    """Number the classes from dark to bright."""
    space, points, k = summary.space, summary.points, len(found.centers)
    centers = space.natural(found.centers)
    if space.features[0].name == "intensity":
        brightness = centers[:, : space.n_channels].mean(axis=1)
    else:
        sizes = np.bincount(found.labels, points.weights, k)
        brightness = np.bincount(found.labels, points.weights * summary.brightness, k)
        for label in np.flatnonzero(sizes == 0):
            nearest = assign(points, found.centers[label : label + 1])[1].argmin()
            brightness[label], sizes[label] = summary.brightness[nearest], 1
        brightness = brightness / sizes
    order = np.lexsort((*centers.T[::-1], brightness))
    inertia = space.natural_error(found.inertia)
    return Model("kmeans", centers[order], inertia, found.n_iter, found.converged, space)


def _require_distinct(n_distinct: int, k: int, what: str) -> None:
    if n_distinct < k:
        raise ValueError(
            f"The image has only {n_distinct} distinct {what}{'s' * (n_distinct > 1)}, too few for "
            f"{k} classes; set n_clusters to {n_distinct}{' or fewer' * (n_distinct > 1)}."
        )
