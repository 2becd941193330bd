"""The bounded summary that a fit works on: a value histogram, or a sample of feature vectors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from voxmeans._clustering.lloyd import Partition, Points, assign
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner
from voxmeans._engine.sample import draw_sample, spread_indices
from voxmeans._engine.volume import Volume
from voxmeans._features.base import Setup
from voxmeans._features.space import Space, block_size, grid_of
from voxmeans._features.texture import Texture
from voxmeans._fit.options import DEFAULT_RADIUS, Options
from voxmeans._fit.value_histogram import Levels
from voxmeans._model.model import Model
from voxmeans._texture.window_choice import TextureSurvey

_LEAST_SAMPLE = 4096
_MOST_SAMPLE = 16384


@dataclass(frozen=True)
class Summary:
    """Weighted points that stand for the valid voxels: the weights add up to their number."""

    space: Space
    points: Points
    brightness: np.ndarray  # of each point: the mean of its channels
    whole: bool  # whether every voxel is among the points

    @property
    def n_pixels(self) -> int:
        return round(float(self.points.weights.sum()))

    def brightness_of(self, centers: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """The mean brightness of the points that are nearest to each scaled centre."""
        points, k = self.points, len(centers)
        labels = assign(points, centers)[0] if labels is None else labels
        sizes = np.bincount(labels, points.weights, k)
        totals = np.bincount(labels, points.weights * self.brightness, k)
        for label in np.flatnonzero(sizes == 0):
            nearest = assign(points, centers[label : label + 1])[1].argmin()
            totals[label], sizes[label] = self.brightness[nearest], 1
        return totals / sizes

    def model(self, method: str, found: Partition) -> Model:
        """Number the classes from dark to bright."""
        space = self.space
        centers = space.natural(found.centers)
        order = dark_to_bright(space, centers, lambda: self, found.labels)
        inertia = space.natural_error(found.inertia)
        return Model(
            method, centers[order], inertia, found.n_iter, found.converged, self.n_pixels, space
        )


def dark_to_bright(
    space: Space,
    centers: np.ndarray,
    summary: Callable[[], Summary],
    labels: np.ndarray | None = None,
) -> np.ndarray:
    """The order of the classes. A summary is made only if the centres do not hold intensity."""
    if space.features[0].name == "intensity":
        brightness = space.brightness(centers.T[: space.n_channels])
    else:
        brightness = summary().brightness_of(space.scaled(centers), labels)
    return np.lexsort((*centers.T[::-1], brightness))


def summarise_levels(volume: Volume, levels: Levels) -> Summary:
    values = levels.values
    low, middle, high = values[
        np.searchsorted(np.cumsum(levels.counts), levels.counts.sum() * np.array([0.25, 0.5, 0.75]))
    ]
    space = Space.of_values(volume, float(middle), (high - low) or values[-1] - values[0])
    return Summary(space, space.points(values[np.newaxis], levels.counts), values, whole=True)


def summarise_sample(
    volume: Volume,
    options: Options,
    survey: Callable[[], TextureSurvey],
    channel_gains: tuple[float, ...] | None,
    runner: Runner,
) -> Summary:
    grid, k = grid_of(volume, volume.spacing), options.k or 1
    reach = (DEFAULT_RADIUS if options.radius is None else options.radius) * grid.finest
    halo = grid.radii(reach * options.windowed)
    if "texture" in options.weights:
        halo = Texture.of(survey()).halo(grid)
    wanted = max(int(np.clip(volume.size // 256, _LEAST_SAMPLE, _MOST_SAMPLE)), 64 * k)
    boxes = volume.boxes(block_size(volume, halo, 8 * volume.n_channels + 32 * any(halo)), halo)
    sample = draw_sample(volume, boxes, wanted, runner)
    values = sample.values
    if options.windowed and sample.share < 1 and (values == values[:, :1]).all():
        values = np.concatenate([values, *_extremes(volume, boxes, runner)], axis=1)
    setup = Setup(values, grid, reach, options.n_bins, survey)
    space, points = Space.fit(options.weights, setup, volume, sample, runner, channel_gains)
    points.weights[:] = 1 / sample.share
    brightness = space.brightness(sample.values)
    summary = Summary(space, points, brightness, whole=sample.share == 1)
    if points.count_distinct(k) < k and not summary.whole:
        return _with_unsampled_vectors(summary, volume, runner)
    return summary


def table_boxes(volume: Volume, space: Space) -> list[Box]:
    """Boxes that are small enough to hold a vector for every voxel."""
    halo = space.halo(space.grid(volume))
    return volume.boxes(block_size(volume, halo, 64 + 20 * len(space.offset)), halo)


def _extremes(volume: Volume, boxes: list[Box], runner: Runner) -> Iterator[np.ndarray]:
    """Each block's least and greatest values, for when a sample shows no range to bin."""

    def of_block(block: Block) -> np.ndarray:
        values = block.core_values()
        values = values if block.core_valid is None else values[:, block.core_valid]
        return np.stack([values.min(axis=1), values.max(axis=1)], axis=1) if values.size else values

    return volume.map(of_block, boxes, runner, "Searching")


def _with_unsampled_vectors(summary: Summary, volume: Volume, runner: Runner) -> Summary:
    """A nearly blank image: search all of it for the few vectors that the sample missed."""
    space, grid = summary.space, summary.space.grid(volume)
    known = np.unique(summary.points.table, axis=1).T
    boxes = table_boxes(volume, space)
    most = max(_MOST_SAMPLE / len(boxes), 64)

    def unknown(block: Block) -> tuple[np.ndarray, ...]:
        points, index = space.valid_points(block, grid)
        found = np.flatnonzero(assign(points, known)[1])
        share = min(most / max(len(found), 1), 1)
        found = found[spread_indices(len(found), share)]
        brightness = space.brightness(block.core_values(index[found]))
        return points.table[:, found], np.full(len(found), 1 / share), brightness

    found = volume.map(unknown, boxes, runner, "Searching", halo=space.halo(grid))
    parts = [(summary.points.table, summary.points.weights, summary.brightness)]
    table, weights, brightness = (
        np.concatenate(column, axis=-1) for column in zip(*parts, *found, strict=True)
    )
    return Summary(space, Points.of(table, weights), brightness, whole=False)
