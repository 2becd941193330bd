"""Each texture as a heavy-tailed Gaussian over single cells: the evidence that places borders."""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._base.jit import kernel
from voxmeans._base.simd import aligned_zeros, lanes_of, load, store
from voxmeans._engine.boxes import Shape
from voxmeans._spatial.relax import Strengths, smoothed_choices
from voxmeans._texture.bank import CellMap, weighted_means
from voxmeans._texture.interpolation import CellValues

SMOOTHING = 8.0
_REACH = 1.5  # of the neighbours that vote, in cells
_FREEDOM = 20  # degrees, of Student's t
_GAIN = 0.5  # cells overlap, and real textures are not Gaussian
_MOST_ODDS = 6.0  # that one cell can give, as a logarithm
_ABOUT = 0.7  # both the width, in windows, and the weight of the verdict about a cell
_MOST_MEMBERS = 12000  # of all classes
_LEAST_MEMBERS = 400
_BORROWED = 600  # cells' worth of the other classes' scatter
_LEAST_VARIANCE = 2e-4
_LANES = 64


@dataclass(frozen=True)
class Moments:
    """Of the points of each class. They merge by addition."""

    counts: np.ndarray  # (k,)
    sums: np.ndarray  # (k, d)
    products: np.ndarray  # (k, d, d)

    @classmethod
    def of(cls, planes: np.ndarray, labels: np.ndarray, weights: np.ndarray, k: int) -> "Moments":
        """For (d, z, y, x) planes and uint8 labels from 1, from a bounded part of each class."""
        table, labels, weights = planes.reshape(len(planes), -1), labels.ravel(), weights.ravel()
        counts = np.bincount(labels, weights, k + 1)[1:]
        labels = labels * (weights > 0)
        ends = np.cumsum(np.bincount(labels, minlength=k + 1))
        sums, products = np.zeros((k, len(table))), np.zeros((k, len(table), len(table)))
        for label, members in enumerate(np.split(np.argsort(labels, kind="stable"), ends)[1:-1]):
            if len(members):
                members = members[:: len(members) // max(_MOST_MEMBERS // k, _LEAST_MEMBERS) + 1]
                own = weights[members].astype(np.float64)
                roots = np.sqrt(own * (counts[label] / own.sum()))
                rows = table.take(members, axis=1) * roots
                sums[label], products[label] = rows @ roots, rows @ rows.T
        return cls(counts, sums, products)

    @classmethod
    def stacked(cls, parts: list["Moments"]) -> "Moments":
        columns = zip(*((one.counts, one.sums, one.products) for one in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def merged(self, members: np.ndarray) -> "Moments":
        """`members` has a row of 0 and 1 for each new class."""
        products = (members @ self.products.reshape(len(self.sums), -1)).reshape(
            -1, *self.products.shape[1:]
        )
        return Moments(members @ self.counts, members @ self.sums, products)

    @cached_property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.counts, 1e-9)[:, np.newaxis]

    @cached_property
    def scatters(self) -> np.ndarray:
        return self.products - self.sums[:, :, np.newaxis] * self.means[:, np.newaxis]

    @property
    def common(self) -> np.ndarray:
        """The covariance within classes, over all of them."""
        return self.scatters.sum(axis=0) / self.counts.sum()

    def covariances(self, common: np.ndarray) -> np.ndarray:
        """A small class leans on the scatter of the others."""
        own = (self.scatters + _BORROWED * common) / (self.counts + _BORROWED).reshape(-1, 1, 1)
        return own + np.diag(1e-3 * np.diag(common) + _LEAST_VARIANCE)


@dataclass(frozen=True)
class Textures:
    """What labels an image by texture, beside the filters."""

    means: np.ndarray  # (k, d)
    whitenings: np.ndarray  # (k, d, d), lower triangular
    aspect: tuple[float, ...]  # the cells along z, y and x that span one of the finest axis
    width: float  # of the window, in those
    smoothing: float

    description = "Each region takes the texture that best explains its filter responses."

    @property
    def estimates(self) -> dict[str, float]:
        return {"smoothing": self.smoothing}

    @classmethod
    def of(cls, cells: Moments, aspect: np.ndarray, width: float, smoothing: float) -> "Textures":
        whitenings = np.tril(np.linalg.inv(np.linalg.cholesky(cells.covariances(cells.common))))
        return cls(cells.means, whitenings, tuple(aspect.tolist()), width, smoothing)

    def check(self, k: int, d: int) -> None:
        if self.means.shape != (k, d) or self.whitenings.shape != (k, d, d):
            raise ValueError("the textures do not fit the filters")
        if self._diagonals.min() <= 0 or not 0 < self.width < 9:
            raise ValueError("a texture's scale is out of range")
        self._strengths.check()

    @property
    def reach(self) -> Shape:
        """In cells. As for any spatial prior, it holds nearly all of the influence."""
        return tuple(
            math.ceil((2 * _ABOUT * self.width + 2 * _REACH) * one + 2) if one > 0 else 0
            for one in self.aspect
        )

    def shares(self, cells: CellMap) -> np.ndarray:
        """The (k, z, y, x) class probabilities of the cells."""
        odds = self._log_odds(cells.features)
        # One cell says little, so the whole window's verdict keeps islands from forming.
        about = weighted_means(odds, cells.trust, self._widths(min(self.width * _ABOUT, 3)))
        odds *= cells.trust
        odds += np.float32(_ABOUT) * about
        return smoothed_choices(odds, cells.trust > 0, self._strengths)

    def probabilities(self, cells: CellMap) -> CellValues:
        """Smoothed a little, so that borders cut through cells and do not step about them."""
        shares = self.softened(self.shares(cells), cells.trust, 0.8)
        return CellValues(shares, cells.size, cells.start)

    def softened(self, shares: np.ndarray, trust: np.ndarray, width: float) -> np.ndarray:
        return weighted_means(shares, trust > 0, self._widths(width))

    @property
    def _diagonals(self) -> np.ndarray:
        return np.einsum("kdd->kd", self.whitenings)

    @property
    def _strengths(self) -> Strengths:
        return Strengths((0.0,) * 3, self._widths(_REACH), self.smoothing)

    def _widths(self, width: float) -> tuple[float, ...]:
        return tuple(width * one for one in self.aspect)

    def _log_odds(self, features: np.ndarray) -> np.ndarray:
        k, d = self.means.shape
        origin = self.means.mean(axis=0)
        shifts = np.einsum("kab,kb->ka", self.whitenings, origin - self.means)
        odds = np.empty((k, features[0].size), np.float32)
        _whitened_squares(
            features.reshape(d, -1),
            *(one.astype(np.float32, order="C") for one in (origin, self.whitenings, shifts)),
            aligned_zeros((d + 1, _LANES), np.float32),
            odds,
        )
        np.log(odds, out=odds)
        odds *= np.float32(-0.5 * _GAIN * (_FREEDOM + d))
        odds += (_GAIN * np.log(self._diagonals).sum(axis=1, keepdims=True)).astype(np.float32)
        odds -= odds.max(axis=0)
        return np.maximum(odds, np.float32(-_MOST_ODDS), out=odds).reshape(k, *features.shape[1:])


@kernel
def _whitened_squares(
    table: np.ndarray,
    origin: np.ndarray,
    whitenings: np.ndarray,
    shifts: np.ndarray,
    strip: np.ndarray,
    out: np.ndarray,
) -> None:
    """The degrees of freedom plus each point's squared Mahalanobis distance from each class."""
    d, n = table.shape
    for first in range(0, n, _LANES):
        count = min(_LANES, n - first)
        for a in range(d):
            for i in range(count):
                strip[a, i] = table[a, np.uint64(first + i)] - origin[a]
        for j in range(len(out)):
            total = lanes_of(_FREEDOM, np.float32, _LANES)
            for a in range(0, d, 2):  # two rows share each load
                other = min(a + 1, d - 1)
                upper = lanes_of(shifts[j, a], np.float32, _LANES)
                lower = lanes_of(shifts[j, other], np.float32, _LANES)
                for b in range(other + 1):
                    run = load(strip, b * _LANES, _LANES)
                    upper += run * whitenings[j, a, b]
                    lower += run * whitenings[j, np.uint64(other), b]
                total += upper * upper + lower * lower * (other - a)
            store(strip, d * _LANES, total)
            for i in range(count):
                out[j, np.uint64(first + i)] = strip[d, i]
