"""Join the segments of each texture, after an image has been cut into too many classes.

Segments of one texture differ little, shade into each other and share a long border. A small rule
weighs these signs; `benchmarks/tune_merging.py` fits it on mosaics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._texture.merging_rule import RULE, log_odds
from voxmeans._texture.student_t import Moments


@dataclass(frozen=True)
class Divergences:
    """Kullback and Leibler's, between the classes' Gaussians over single cells."""

    means: np.ndarray
    covariances: np.ndarray
    precisions: np.ndarray
    volumes: np.ndarray  # log determinants

    @classmethod
    def of(cls, cells: Moments, common: np.ndarray) -> "Divergences":
        own = cells.covariances(common)
        return cls(cells.means, own, np.linalg.inv(own), np.linalg.slogdet(own)[1])

    def joined(self, kept: int, lost: int, both: "Divergences") -> "Divergences":
        columns = [np.delete(getattr(self, one.name), lost, axis=0) for one in fields(self)]
        for column, one in zip(columns, fields(self), strict=True):
            column[kept] = getattr(both, one.name)[0]
        return Divergences(*columns)

    @cached_property
    def shifts(self) -> np.ndarray:
        """The part that the means make."""
        steps = self.means[:, np.newaxis] - self.means
        return ((steps @ self.precisions) * steps).sum(axis=2)

    @property
    def losses(self) -> np.ndarray:
        k, d = self.means.shape
        traces = self.precisions.reshape(k, -1) @ self.covariances.reshape(k, -1).T
        return (traces - d + self.shifts + self.volumes[:, np.newaxis] - self.volumes).clip(0) / 2


@dataclass(frozen=True)
class Segments:
    """Classes as they lie in the image."""

    windows: Moments  # of the view's directions, counted in independent windows
    borders: np.ndarray  # (k, k): neighbouring cells in two classes; on the diagonal, in one
    window_width: float  # in cells
    clarity: float

    def merged(self, members: np.ndarray) -> "Segments":
        borders = members @ self.borders @ members.T
        return Segments(self.windows.merged(members), borders, self.window_width, self.clarity)

    def features(self, divergences: Divergences) -> np.ndarray:
        """(k, k, feature) for each pair; on the diagonal they mean nothing."""
        k, d = divergences.means.shape
        gaps = self.windows.means[:, np.newaxis] - self.windows.means
        squares = np.square(gaps).sum(axis=2) + 1e-3
        sizes, scatters = self.windows.counts + 1e-9, self.windows.scatters
        spreads = ((gaps @ scatters) * gaps).sum(axis=2) / squares / sizes[:, np.newaxis]
        inner = np.log(np.einsum("kdd->k", scatters) / sizes + 1)
        losses, shifts = divergences.losses, divergences.shifts
        areas = self.borders.sum(axis=1)
        rims = areas - np.diag(self.borders) + 1

        def of_smaller(table: np.ndarray) -> np.ndarray:
            table = table.reshape(k, -1)
            return np.where(areas[:, np.newaxis] <= areas, table, table.T)

        def of_larger(table: np.ndarray) -> np.ndarray:
            table = table.reshape(k, -1)
            return np.where(areas[:, np.newaxis] <= areas, table.T, table)

        columns = (
            1,
            np.log(squares),
            np.log(squares / ((spreads + spreads.T) / 2 + 0.5)),
            np.log(np.minimum(losses, losses.T) + 0.1),
            np.log(np.maximum(losses, losses.T) + 0.1),
            np.log(np.minimum(shifts, shifts.T) + 0.1),
            np.log(of_smaller(sizes).clip(0, 30) + 0.05),
            np.log(of_smaller(areas / rims / self.window_width).clip(0.1, 10)),
            self.borders / np.minimum.outer(rims, rims),
            np.sqrt(self.borders * self.window_width / of_smaller(areas)),
            np.log(of_smaller(areas) / areas.sum()),
            of_smaller(inner),
            of_larger(inner),
            np.log(of_larger(sizes).clip(0, 100) + 0.05),
            np.log(min(self.clarity, 40) + 0.1),
            np.log(d / 37),
            np.log(of_smaller(losses) + 0.1),
            np.log(squares / (of_larger(spreads) + 0.5)),
            of_smaller(self._novelty()),
            np.log(of_smaller(self.borders / rims[:, np.newaxis]) + 0.02),
        )
        features = np.empty((k, k, len(columns)))
        for place, column in enumerate(columns):
            features[..., place] = column
        return features

    def _novelty(self) -> np.ndarray:
        """From 0 for a mere blend of a segment's two chief neighbours, to 1 for anything else."""
        if len(self.borders) < 3:
            return np.ones(len(self.borders))
        beside = np.argsort(
            self.borders - np.diag(np.diag(self.borders) + 1), axis=1, kind="stable"
        )
        first, second = (self.windows.means[beside[:, -n]] - self.windows.means for n in (1, 2))
        lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1) + 1e-9
        return np.minimum(1 + (first * second).sum(axis=1) / lengths, 1)


def borders_of(labels: np.ndarray, k: int) -> np.ndarray:
    """For (z, y, x) labels from 1, with 0 outside."""
    counts = np.zeros((k + 1) ** 2)
    for axis in range(3):
        line = np.moveaxis(labels, axis, 0).astype(np.intp)
        counts += np.bincount((line[1:] * (k + 1) + line[:-1]).ravel(), minlength=len(counts))
    counts = counts.reshape(k + 1, -1)[1:, 1:]
    return counts + counts.T + np.eye(k)


@dataclass(frozen=True)
class Stage:
    members: np.ndarray  # a row of 0 and 1 for each class
    features: np.ndarray
    odds: float  # as a logarithm: that the two most alike are different textures


def mergers(cells: Moments, segments: Segments, rule: np.ndarray = RULE) -> Iterator[Stage]:
    """Join the two most alike, again and again, from all the segments down to one class."""
    members, common = np.eye(len(segments.borders)), cells.common
    divergences = Divergences.of(cells, common)
    while True:
        features = segments.merged(members).features(divergences)
        odds = log_odds(features, rule)
        np.fill_diagonal(odds, np.inf)
        yield Stage(members, features, float(odds.min()))
        if len(members) == 1:
            return
        kept, lost = sorted(divmod(int(odds.argmin()), len(odds)))
        row, members = members[lost], np.delete(members, lost, axis=0)
        members[kept] += row
        both = Divergences.of(cells.merged(members[[kept]]), common)
        divergences = divergences.joined(kept, lost, both)
