"""Label the cells of a survey: first by k-means on windows, then by the evidence of each cell."""

from dataclasses import dataclass

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._clustering.lloyd import Points, assign, try_starts
from voxmeans._clustering.seeding import plus_plus_starts
from voxmeans._spatial.relax import likeliest
from voxmeans._texture.bank import box_means
from voxmeans._texture.merging import Segments, borders_of
from voxmeans._texture.pooling import PooledCells
from voxmeans._texture.student_t import SMOOTHING, Moments, Textures
from voxmeans._texture.window_choice import TextureSurvey

_LEAST_CELLS = 12
_FIRMER = 1.5  # than the final smoothing: segments are to be regions, not flecks


@dataclass(frozen=True)
class Labelling:
    survey: TextureSurvey
    labels: np.ndarray  # (z, y, x), from 1; 0 where a cell is in no class
    sure: np.ndarray  # the weight of each cell as an example of its class

    @classmethod
    def by_windows(cls, survey: TextureSurvey, view: PooledCells, count: int) -> "Labelling":
        """Windows across a border count for little, so they seed no false band."""
        table, flatness = view.planes.reshape(len(view.planes), -1), view.flatness
        points = Points.of(table.take(view.places, axis=1), flatness.flat[view.places] + 1e-9)
        draws = np.random.default_rng(0).random((1, points.count_distinct(count), 4))
        centers = try_starts(points, plus_plus_starts(points, draws), 10)[0][0]
        labels = assign(Points.of(table), centers)[0].reshape(flatness.shape).astype(np.uint8) + 1
        for axis, times in enumerate(view.window.group):
            labels, flatness = labels.repeat(times, axis), flatness.repeat(times, axis)
        return cls(survey, labels, flatness * (survey.cells.trust > 0))

    @classmethod
    def by_cells(cls, survey: TextureSurvey, classes: Moments) -> "Labelling":
        """Classes that keep too few cells drop out."""
        used = classes.counts >= min(_LEAST_CELLS / 3, classes.counts.max())
        classes = classes.merged(np.eye(len(used))[used])
        textures = Textures.of(classes, survey.aspect, survey.width, _FIRMER * SMOOTHING)
        shares, trust = textures.shares(survey.cells), survey.cells.trust
        labels = likeliest(shares) * (trust > 0)
        # The coarsest filters of the first few cells still see the image's edge.
        inner = tuple(np.s_[3:-3] if side > 24 else np.s_[:] for side in trust.shape)
        inner = inner if trust[inner].any() else ()
        sizes = (
            np.bincount(labels[inner].ravel(), trust[inner].ravel(), len(shares) + 1) / trust.max()
        )
        kept = sizes >= min(_LEAST_CELLS, sizes.max())
        labels = (np.cumsum(kept) * kept).astype(np.uint8)[labels]
        # Cells on a border are mixtures: a class that learnt from them would take them all.
        sure = (textures.softened(shares, trust, 1.0).max(axis=0) > 0.85) + np.float32(0.01)
        return cls(survey, labels, sure * trust * (labels > 0))

    @property
    def k(self) -> int:
        return int(self.labels.max())

    @cached_property
    def cells(self) -> Moments:
        return Moments.of(self.survey.cells.features, self.labels, self.sure, self.k)

    @cached_property
    def segments(self) -> Segments:
        view, group = self.survey.view, self.survey.view.window.group
        labels = self.labels[*(slice(None, None, side) for side in group)]
        weights = (view.flatness + 0.01) * box_means(self.sure, group) / view.window.size
        windows = Moments.of(view.planes, labels, weights, self.k)
        borders = borders_of(self.labels, self.k)
        return Segments(windows, borders, self.survey.width, view.clarity)
