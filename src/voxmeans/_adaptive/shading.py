"""Smooth shading, estimated with no knowledge of the classes.

Two probes in one phase differ only by the shading between them. So the field is fitted to the
differences of pairs, and pairs that differ by much more, being in two phases, get no weight. Near
pairs come first, since shading cannot yet hide their likeness.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from voxmeans._blocks import Box, Shape
from voxmeans._probes import Probes
from voxmeans._quantiles import quantiles

_DEGREES = (2, 4, 6)
_VOXELS_PER_DEGREE = 10
_PROBES = 4096
_LEAST_PROBES = 200
_LAGS = ((1, 2, 5), (1, 3, 9), (2, 8, 32), (4, 24, 150), (8, 64, 700), (16, 200, 1500))
# A ramp can also sharpen the flat ground by merging layers; but it tilts each of them.
_LEAST_GAINS = np.array([1.06, 1.02, 0.97])
# A supple field gains a little by following the specimen itself, such as a brain's white core.
_SURE_GAIN = 1.2
_LEAST_BRIGHT_SHIFT = 0.7  # over that of the dark values
_RIDGE = 2e-4


@dataclass(frozen=True)
class Field:
    """One channel's shading: a value x is seen as `x + f * (1 + slope * (x - pivot))`.

    That covers added light (slope 0), and gain about any dark level.
    """

    shape: Shape
    coefficients: np.ndarray  # of Legendre polynomials along z, y and x
    low: float  # f is held within these, since polynomials swing at their ends
    high: float
    pivot: float
    slope: float

    @classmethod
    def constant(
        cls, shape: Shape, f: float = 0.0, pivot: float = 0.0, slope: float = 0.0
    ) -> "Field":
        return cls(shape, np.full((1, 1, 1), f), f, f, pivot, slope)

    @property
    def is_flat(self) -> bool:
        return self.low == self.high == 0

    def at(self, places: np.ndarray) -> np.ndarray:
        z, y, x = (p.T for p in map(_polynomials, places, self.shape, self.coefficients.shape))
        f = np.einsum("abn,an,bn->n", self.coefficients @ x, z, y)
        return f.clip(self.low, self.high)

    def over(self, box: Box) -> np.ndarray:
        places = [np.arange(part.start, part.stop) for part in box]
        z, y, x = map(_polynomials, places, self.shape, self.coefficients.shape)
        rows = np.einsum("za,yb,abc->zyc", z, y, self.coefficients).astype(np.float32)
        f = np.einsum("zyc,cx->zyx", rows, x.T.astype(np.float32, order="C"))
        return f.clip(self.low, self.high, out=f)

    def removed(self, offsets: np.ndarray, f: np.ndarray | float) -> np.ndarray:
        """Take the shading out of values that are measured from the pivot."""
        return (offsets - f) / np.maximum(1 + self.slope * f, 0.2)


def estimate_field(probes: Probes, channel: int, shape: Shape, degree: int | None) -> Field:
    """The simplest field that sharpens the histogram clearly, or one of the given degree."""
    best = Field.constant(shape)
    usable = np.flatnonzero((probes.flatness(4) > 0.3) & ~probes.is_saturated)
    if degree == 0 or len(usable) < _LEAST_PROBES or max(shape) < 2 * _VOXELS_PER_DEGREE:
        return best
    usable = usable[np.linspace(0, len(usable) - 1, min(_PROBES, len(usable))).astype(int)]
    usable = usable[_z_order(probes.places[:, usable], shape)]
    values = probes.means[channel]
    noise = max(probes.mean_noise[channel], 0.004 * values[usable].std())
    if not noise or probes.is_noiseless or not probes.is_structured:
        return best
    everywhere = probes.places[:, :: max(len(probes) // 1024, 1)]
    pairs = _Pairs(values[usable], probes.places[:, usable], everywhere, shape, noise)
    judged = ~probes.is_hot & ~probes.is_saturated

    def sharpness(field: Field) -> np.ndarray:
        """Of the flat ground, of the whole image, and between near neighbours."""
        corrected = field.removed(values - field.pivot, field.at(probes.places))
        flats = corrected[usable]
        near = np.exp(-0.25 * np.minimum(np.diff(flats) / noise, 9) ** 2).mean()
        return np.array([_sharpness(flats, noise), _sharpness(corrected[judged], 2 * noise), near])

    so_far = sharpness(best)
    trial = best
    for candidate in _DEGREES if degree is None else sorted({min(degree, 2), degree}):
        trial = pairs.fit(candidate, trial)
        if degree is not None:
            best = trial
        elif ((found := sharpness(trial)) > _LEAST_GAINS * so_far).all() and (
            candidate == _DEGREES[0]
            or found[0] > _SURE_GAIN * so_far[0]
            or _acts_like_light(trial, best, values[judged], probes.places[:, judged])
        ):
            best, so_far = trial, found
        elif candidate > _DEGREES[0]:
            break
    return best


def _acts_like_light(new: Field, old: Field, values: np.ndarray, places: np.ndarray) -> bool:
    """Added light or gain moves bright values no less than dark ones. A dark rim does not."""
    before = old.at(places)
    levels, rise = old.removed(values - old.pivot, before), new.at(places) - before
    low, high = quantiles(rise, [0.25, 0.75])
    lit, shaded = (quantiles(levels[side], [0.1, 0.9]) for side in (rise >= high, rise <= low))
    dark, bright = lit - shaded
    return bool(bright >= _LEAST_BRIGHT_SHIFT * dark)


def rematched(fitted: Field, probes: Probes, channel: int, levels: np.ndarray) -> Field:
    """A field has no mean of its own, but a crop of the fitted image may lie in its shade.

    Return the constant field, within the fitted one's range, that brings the values to `levels`.
    """
    stride = max(len(probes) // 2048, 1)
    weights = probes.flatness(4)[::stride]
    values = probes.means[channel, ::stride]
    width = max(2 * probes.mean_noise[channel], 0.01 * (fitted.high - fitted.low))
    shifts = np.append(0, np.linspace(fitted.low, fitted.high, 64))
    moved = fitted.removed(values - fitted.pivot, shifts[:, np.newaxis]) + fitted.pivot
    gaps = np.min([np.abs(moved - level) for level in levels], axis=0) / width
    fits = np.exp(-0.5 * np.minimum(gaps, 9) ** 2) @ weights
    fits[0] *= _LEAST_GAINS[0]
    # A crop with one phase fits any class alike; then the smaller shift is the likelier.
    shift = shifts[(fits * (1 - 0.1 * np.abs(shifts) / np.abs(shifts).max())).argmax()]
    return Field.constant(fitted.shape, float(shift), fitted.pivot, fitted.slope)


class _Pairs:
    """Probes in an order that keeps neighbours near, so that a lag along it is a distance."""

    def __init__(
        self,
        values: np.ndarray,
        places: np.ndarray,
        everywhere: np.ndarray,
        shape: Shape,
        noise: float,
    ) -> None:
        self.pivot, self.noise = float(values.mean()), noise
        self.values = ((values - self.pivot) / noise).astype(np.float32)
        self.places, self.everywhere, self.shape = places, everywhere, shape

    def fit(self, degree: int, start: Field) -> Field:
        sizes = tuple(min(degree, side // _VOXELS_PER_DEGREE) + 1 for side in self.shape)
        terms = np.array(
            [t for t in itertools.product(*map(range, sizes)) if 0 < sum(t) <= degree]
        ).T
        basis, cover = (
            self._basis(places, sizes, terms) for places in (self.places, self.everywhere)
        )
        middle = basis.mean(axis=1)
        basis, cover = basis - middle[:, np.newaxis], cover - middle[:, np.newaxis]
        # The ridge holds the field down wherever there are no flat probes to hold it.
        ridge = cover @ cover.T / cover.shape[1] + 1e-3 * np.eye(len(middle))
        ridge *= _RIDGE * len(self.values)
        f = (start.at(self.places) / self.noise).astype(np.float32)
        slope = start.slope * self.noise
        for lags in _LAGS:
            weights, slope = self._improve(basis, ridge, f, slope, lags)
            f = weights @ basis
        coefficients = np.zeros(sizes)
        coefficients[*terms] = weights
        coefficients[0, 0, 0] = -middle @ weights
        margin = 0.1 * float(np.ptp(f))
        low, high = self.noise * (float(f.min()) - margin), self.noise * (float(f.max()) + margin)
        return Field(
            self.shape, self.noise * coefficients, low, high, self.pivot, slope / self.noise
        )

    def _basis(self, places: np.ndarray, sizes: Shape, terms: np.ndarray) -> np.ndarray:
        z, y, x = (p.T.astype(np.float32) for p in map(_polynomials, places, self.shape, sizes))
        return z[terms[0]] * y[terms[1]] * x[terms[2]]

    def _improve(
        self, basis: np.ndarray, ridge: np.ndarray, f: np.ndarray, slope: float, lags: Shape
    ) -> tuple[np.ndarray, float]:
        """One step of reweighted least squares for the field, then one for the slope."""
        n = len(f)
        apart = np.array([max(lag * n // _PROBES, min(lag, 3)) for lag in lags])
        levels = (self.values - f) / np.maximum(1 + slope * f, 0.2)
        steps, rises, falls = _differences(np.stack([self.values, f, levels]), apart)
        level = np.tile(levels, len(lags)) - falls / 2
        gains = 1 + slope * level
        misfit = np.abs(steps - gains * rises)
        width = max(2.0, 1.5 * float(np.partition(misfit, len(misfit) // 6)[len(misfit) // 6]))
        root = np.exp(-0.25 * np.minimum(misfit / width, 3) ** 2) * (misfit < 3 * width)
        gaps = _differences(basis, apart)
        design, target = gaps * (root * gains), steps * root
        weights = np.linalg.solve(design @ design.T + ridge, design @ target).astype(np.float32)

        shaded = weights @ gaps * root
        lines = np.stack([shaded, shaded * level]).astype(np.float64)
        normal = lines @ lines.T
        # With one phase the slope cannot be told, and stays 0.
        normal += np.diag([1e-9, 9 * normal[0, 0] * 0.1 + 1e-9])
        scale, rise = np.linalg.solve(normal, lines @ target)
        if scale <= 0:
            return weights, slope
        steepest = 1.2 / max(-float(np.partition(levels, n // 100)[n // 100]), 1)
        return weights * np.float32(scale), float(np.clip(rise / scale, 0, steepest))


def _differences(rows: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """For one lag after another, each column less the one that is so far on, round the end."""
    n = rows.shape[1]
    differences = np.empty((len(rows), len(lags), n), rows.dtype)
    for out, lag in zip(differences.swapaxes(0, 1), lags, strict=True):
        np.subtract(rows[:, :-lag], rows[:, lag:], out=out[:, :-lag])
        np.subtract(rows[:, -lag:], rows[:, :lag], out=out[:, -lag:])
    return differences.reshape(len(rows), -1)


def _polynomials(places: np.ndarray, side: int, count: int) -> np.ndarray:
    return legvander((2 * places + 1) / side - 1, count - 1)


def _z_order(places: np.ndarray, shape: Shape) -> np.ndarray:
    cells = places * 1024 // max(shape)
    codes = np.sum([(cells >> bit & 1) << 3 * bit for bit in range(10)], axis=0)
    return np.argsort(codes[0] * 4 + codes[1] * 2 + codes[2], kind="stable")


def _sharpness(values: np.ndarray, width: float) -> float:
    """The share of pairs of values that lie within a width or so of each other."""
    ordered = np.sort(values)
    near = sum(ordered.searchsorted(ordered + reach * width).sum() for reach in (0.5, 1.5))
    return float(near / len(values) ** 2 - 1)
