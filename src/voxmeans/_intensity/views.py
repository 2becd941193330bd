"""The sample as one candidate would see it: denoised so far, and with a background taken out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._base.jit import helper, kernel
from voxmeans._intensity.background import Field
from voxmeans._intensity.classes import Classes
from voxmeans._intensity.projection import fences

_GENTLE = 0.035  # of the bulk's range in each voxel: a slope that is no edge, whatever the noise
_CLIPPED_WEIGHT = 0.1
_STRIP = 64
_N_BINS = 768  # between the fences
_WILD_BINS = 128  # beyond each fence, ever wider


@dataclass(frozen=True)
class Denoised:
    n_steps: int
    around: np.ndarray  # (plane, 1 + 2 axes, n): each point, and then its neighbours or NaN
    is_clipped: np.ndarray  # (n,) whether a point lay at an end of the range, before denoising
    has_order: bool  # without it there are no edges, and all is flat

    @cached_property
    def slopes(self) -> np.ndarray:
        """The root mean square step from each point to its neighbours."""
        slopes = np.empty(self.around.shape[2], np.float32)
        _find_slopes(self.around, slopes)
        return slopes

    @cached_property
    def fences(self) -> np.ndarray:
        return fences(self.around[:, 0])

    @property
    def is_drawing(self) -> bool:
        """Whether there are constant patches, and no noise: few points jut out along two axes."""
        steps = self.around[:, 1:] - self.around[:, :1]
        juts = (steps[:, ::2] * steps[:, 1::2] > 0).any(axis=0).sum(axis=0) > 1
        n_stirring = np.count_nonzero(self.slopes)
        return bool(4 * (len(juts) - n_stirring) > n_stirring >= 20 * np.count_nonzero(juts))

    @cached_property
    def flatness(self) -> np.ndarray:
        """(2, n): from 1 on flat ground to 0 on an edge; leniently, and then strictly.

        The strict weights are for density peaks. Clipping piles up the tail of a phase, which is
        no peak, so a clipped point counts for little in them.
        """
        ordered = np.sort(self.slopes)
        stirring = ordered[ordered.searchsorted(np.float32(0), "right") :]
        usual = stirring[len(stirring) // np.array([2, 4])] if len(stirring) else np.ones(2)
        # Where all is constant but the edges, the usual slope is an edge's; noise bounds it.
        if 2 * len(stirring) < len(self.slopes):
            usual = usual.clip(max=np.sqrt(2 * len(self.around) / (1 + self.n_steps)))
        limits = usual * [2, 1.5]
        # A bright phase is often noisier than a dark ground, yet flat beside the edges.
        limits[1] = max(limits[1], _GENTLE * np.ptp(self.fences, axis=0).max() / 2)
        flatness = np.empty((2, len(self.slopes)), np.float32)
        gains = (self.has_order / limits).astype(np.float32)
        if not self.n_steps:  # here a phase too thin to be flat anywhere gets its chance
            gains[1] = gains.min()
        _weigh_slopes(self.slopes, gains, self.is_clipped, flatness)
        return flatness


class Border(NamedTuple):
    """Means over all pairs of a point and one neighbour. A pair in one class counts as 0."""

    length: float
    contrast: float  # each pair that the border parts counts with the point's slope
    thinness: float  # only pairs count whose point differs from its opposite neighbour too


@dataclass(frozen=True)
class View(ABC):
    """Weighted values that stand for the sampled points."""

    n_steps: int
    field: Field | None
    log_gain: float  # the mean log of the factor by which the correction stretches values
    fences: np.ndarray  # (2, plane)
    values: np.ndarray  # (plane, m)
    counts: np.ndarray  # (m,)
    flat_counts: np.ndarray  # (m,) with each point weighted by its flatness
    flattest_counts: np.ndarray  # (m,) the same, strictly

    @cached_property
    def tame_values(self) -> np.ndarray:
        return self.values.clip(*self.fences[..., np.newaxis])

    @abstractmethod
    def border(self, classes: Classes) -> Border: ...


@dataclass(frozen=True)
class HistogramView(View):
    """For one plane: the mean value of each bin that is not empty."""

    borders: np.ndarray  # (3, m): the `Border` of a cut after each bin

    def border(self, classes: Classes) -> Border:
        return Border(*self.borders[:, np.flatnonzero(np.diff(classes.labels(self.values)))].sum(1))


@dataclass(frozen=True)
class PointView(View):
    """For several planes: the points themselves."""

    around: np.ndarray
    slopes: np.ndarray

    def border(self, classes: Classes) -> Border:
        labels = classes.labels(self.around.reshape(len(self.around), -1))
        labels = labels.reshape(self.around.shape[1:])
        parted = (labels[1:] != labels[0]) & np.isfinite(self.around[0, 1:])
        return Border(
            parted.mean(), (parted * self.slopes).mean(), (parted[::2] & parted[1::2]).mean()
        )


def view_of(points: Denoised, field: Field | None, f: np.ndarray | None) -> View:
    """`f` is the field at the points."""
    around, log_gain = points.around, 0.0
    if field and f is not None:
        shift, gain = field.correction(f)
        around = (around - shift[:, np.newaxis]) * gain[:, np.newaxis]
        log_gain = float(np.log(gain).mean(dtype=np.float64))
    bounds = (fences(around[:, 0]) if field else points.fences).astype(np.float64) + np.array(
        [[-1e-3], [1e-3]]
    )
    common = points.n_steps, field, log_gain, bounds
    slopes = np.minimum(points.slopes, np.float32(np.ptp(bounds, axis=0).max()))  # as of hot pixels
    if len(around) > 1:
        order = around[0, 0].argsort()  # so that the order of storage cannot matter
        around, flatness = around.take(order, axis=2), points.flatness[:, order].astype(np.float64)
        values, counts = around[:, 0].astype(np.float64), np.ones(len(order))
        return PointView(*common, values, counts, flatness[0], flatness[1], around, slopes[order])
    sums = np.zeros((_N_BINS + 2 * _WILD_BINS, 7))
    _fill_bins(around[0], points.flatness, slopes, bounds[0, 0], _N_BINS / np.ptp(bounds), sums)
    sums[:, 4:] = sums[:, 4:].cumsum(axis=0) / around[0, 1:].size
    counts, totals, flat, flattest, *borders = np.ascontiguousarray(sums[sums[:, 0] > 0].T)
    return HistogramView(
        *common, np.array([totals / counts]), counts, flat, flattest, np.array(borders)
    )


@kernel
def _find_slopes(around: np.ndarray, slopes: np.ndarray) -> None:
    counts = np.zeros(len(slopes), np.float32)
    slopes[:] = 0
    for plane in range(len(around)):
        for other in range(1, around.shape[1]):
            for i in range(len(slopes)):
                step = around[plane, other, i] - around[plane, 0, i]
                slopes[i] += np.float32(0) if np.isnan(step) else step * step
                counts[i] += np.float32(0 if np.isnan(step) else 1)
    for i in range(len(slopes)):
        slopes[i] = np.sqrt(slopes[i] * len(around) / max(counts[i], 1))


@kernel
def _weigh_slopes(
    slopes: np.ndarray, gains: np.ndarray, is_clipped: np.ndarray, flatness: np.ndarray
) -> None:
    one = np.float32(1)
    for row in range(2):
        out, gain, clipped = flatness[row], gains[row], np.float32(_CLIPPED_WEIGHT if row else 1)
        for i in range(len(slopes)):
            ratio = min(slopes[i] * gain, np.float32(1e3))
            out[i] = (clipped if is_clipped[i] else one) / (one + (ratio * ratio) * (ratio * ratio))


@helper
def _find_bins(
    values: np.ndarray, low: float, gain: float, own: np.ndarray, bins: np.ndarray
) -> None:
    """A NaN takes the bin in `own`."""
    n_wild = 0
    for i in range(len(values)):
        place = (values[i] - low) * gain
        is_tame = (place >= 0) & (place < _N_BINS)
        bins[i] = np.int32((place if is_tame else 0.0) + _WILD_BINS)
        n_wild += 0 if is_tame else 1
    for i in range(len(values) if n_wild else 0):
        place = (values[i] - low) * gain
        if np.isnan(place):
            bins[i] = own[i]
        elif not 0 <= place < _N_BINS:
            beyond = min(16 * np.log1p(max(-place, place - _N_BINS) / 16), _WILD_BINS - 1)
            bins[i] = np.int32((-beyond if place < 0 else _N_BINS + beyond) + _WILD_BINS)


@kernel
def _fill_bins(
    around: np.ndarray,
    flatness: np.ndarray,
    slopes: np.ndarray,
    low: float,
    gain: float,
    sums: np.ndarray,
) -> None:
    """The columns are the count, the total, the flat counts and the parts of a `Border`.

    Those are summed cumulatively later, so a pair adds at its lower bin and takes at its upper one.
    """
    bins = np.zeros((len(around), _STRIP), np.uint32)
    for first in range(0, len(slopes), _STRIP):
        for row in range(len(around)):
            _find_bins(around[row, first : first + _STRIP], low, gain, bins[0], bins[row])
        for i in range(min(_STRIP, len(slopes) - first)):
            at, own = np.uint64(first + i), bins[0, i]
            slope, n_above, n_thin = np.float64(slopes[at]), 0.0, 0.0
            for side in range(1, len(around), 2):
                a, b = bins[np.uint64(side), i], bins[np.uint64(side + 1), i]
                for other in (a, b):
                    sign = 2.0 * (other > own) - 1.0
                    sums[other, 4] -= sign
                    sums[other, 5] -= sign * slope
                    n_above += sign
                nearest = max(min(a, b), min(max(a, b), own))
                sign = 4.0 * (nearest > own) - 2.0
                sums[nearest, 6] -= sign
                n_thin += sign
            sums[own, 0] += 1
            sums[own, 1] += around[0, at]
            sums[own, 2] += flatness[0, at]
            sums[own, 3] += flatness[1, at]
            sums[own, 4] += n_above
            sums[own, 5] += n_above * slope
            sums[own, 6] += n_thin
