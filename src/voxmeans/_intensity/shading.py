"""Smooth shading, estimated with no knowledge of the classes.

Two flat cells in one phase differ only by the shading between them. So a polynomial is fitted to
the differences of pairs, and pairs that differ by much more, being in two phases, get no weight.
Near pairs come first, since shading cannot yet hide their likeness.
"""

import itertools

import numpy as np
from numpy.polynomial.legendre import legvander

from voxmeans._base.jit import kernel
from voxmeans._base.quantiles import quantiles
from voxmeans._engine.boxes import Shape
from voxmeans._intensity.background import CellGrid, Field
from voxmeans._intensity.tiles import spread_starts

_DEGREES = (2, 4, 6)
_CELLS = 4096
_CELLS_PER_TERM = 10  # with fewer, a polynomial would follow the specimen
_LAGS = ((1, 2), (1, 2), (1, 3), (2, 5), (3, 8), (5, 13))  # in cells, for each round
_LEAST_GAIN = 0.04  # in entropy, for which degree 2 is worth proposing; higher ones need more


def shading_field(grid: CellGrid, moments: np.ndarray, degree: int | None) -> Field | None:
    """Of the given degree, or else the lowest that no higher one clearly beats; None if flat."""
    means, variances = moments
    stirring = variances.sum(axis=0)
    is_flat = stirring > 0  # a constant cell is clipped, and so is not shaded
    if degree == 0 or not is_flat.any():
        return None
    is_flat &= stirring < 2 * quantiles(stirring[is_flat], 0.15)
    kept = np.ix_(*spread_starts(is_flat.shape, (1, 1, 1), _CELLS / is_flat.mean()))
    places = [(at - at.mean()) / (np.ptp(at) / 2 or 1) for at in grid.coarse.places]  # from -1 to 1
    pairs = _Pairs(is_flat[kept], [at[own.ravel()] for at, own in zip(places, kept, strict=True)])
    values = np.zeros(means.shape, np.float32)
    (pivots, slopes, degrees, drops) = np.zeros((4, len(means)))
    for plane, (own, spread) in enumerate(zip(means, variances, strict=True)):
        levels = own[kept][is_flat[kept]].astype(np.float64)
        if len(levels) < _CELLS_PER_TERM:
            return None
        noise = max(np.sqrt(quantiles(spread[is_flat], 0.5)) / 3, 0.004 * levels.std(), 1e-3)
        pivots[plane] = levels.mean()
        levels = ((levels - pivots[plane]) / noise).astype(np.float32)
        f, slope, least = np.zeros_like(levels), 0.0, _entropy(levels)
        for trial in _DEGREES if degree is None else sorted({min(degree, 2), degree}):
            coefficients, f, slope = pairs.fit(levels, trial, f, slope)
            gains = np.maximum(1 + slope * f, 0.2)
            entropy = _entropy((levels - f) / gains) + np.log(gains).mean()
            if degree or entropy < least - _LEAST_GAIN * (trial - degrees[plane]) * trial / 4:
                for at, size in zip(places, coefficients.shape, strict=True):
                    coefficients = np.tensordot(coefficients, legvander(at, size - 1), (0, 1))
                # Polynomials swing where there are no cells to hold them.
                margin = 0.1 * np.ptp(f)
                field = coefficients.clip(f.min() - margin, f.max() + margin)
                # Its mean is 0 over the whole image, wherever the flat cells happen to lie.
                mean = field[np.isfinite(own)].mean()
                values[plane] = noise * (field - mean) / max(1 + slope * mean, 0.2)
                drops[plane] += least - entropy
                slopes[plane], degrees[plane], least = slope / noise, trial, entropy
            elif trial > _DEGREES[0]:
                break
    return (
        Field("shading", grid.coarse, values, pivots, slopes, degrees.sum() / 2, drops.mean())
        if values.any()
        else None
    )


def _entropy(values: np.ndarray) -> float:
    """Rényi's: minus the log of the share of pairs that lie within the noise of each other."""
    ordered = np.sort(values)
    near = sum(ordered.searchsorted(ordered + reach).sum() for reach in (0.5, 1.5))
    return float(-np.log(max(near / len(values) ** 2 - 1, 1e-9)))


class _Pairs:
    """The flat cells of a grid, paired along its axes."""

    def __init__(self, is_flat: np.ndarray, places: list[np.ndarray]) -> None:
        numbers = np.where(is_flat, is_flat.cumsum().reshape(is_flat.shape) - 1, -1)
        self.shape = is_flat.shape
        self.places = [at[own] for at, own in zip(places, np.nonzero(is_flat), strict=True)]
        self.rounds = [self._paired(numbers, lags) for lags in _LAGS]

    @staticmethod
    def _paired(numbers: np.ndarray, lags: Shape) -> np.ndarray:
        rows = [numbers.swapaxes(0, axis) for axis in range(3)]
        pairs = np.hstack([[row[n:].ravel(), row[:-n].ravel()] for row in rows for n in lags])
        return pairs.compress(np.minimum(*pairs) >= 0, axis=1)

    def fit(
        self, levels: np.ndarray, degree: int, f: np.ndarray, slope: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Legendre coefficients along z, y and x, the field at the cells, and its slope."""
        sizes = [min(degree, side // 3) + 1 for side in self.shape]
        terms = np.array([t for t in itertools.product(*map(range, sizes)) if 0 < sum(t) <= degree])
        coefficients = np.zeros(sizes)
        if not 0 < _CELLS_PER_TERM * len(terms) < min(pairs.shape[1] for pairs in self.rounds):
            return coefficients, 0 * f, 0.0
        z, y, x = (legvander(at, degree).astype(np.float32) for at in self.places)
        basis = z[:, terms[:, 0]] * y[:, terms[:, 1]] * x[:, terms[:, 2]]
        middle = basis.mean(axis=0)
        basis = np.ascontiguousarray(basis - middle)
        for pairs in self.rounds:
            weights, slope = _improve(levels, basis, f, slope, *pairs)
            f = basis @ weights
        coefficients[*terms.T], coefficients[0, 0, 0] = weights, -middle @ weights
        return coefficients, f, slope


def _improve(
    values: np.ndarray, basis: np.ndarray, f: np.ndarray, slope: float, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, float]:
    """One step of reweighted least squares for the field, then one for the slope."""
    levels = (values - f) / np.maximum(1 + slope * f, 0.2)
    level, steps = (levels.take(a) + levels.take(b)) / 2, values.take(a) - values.take(b)
    gains = 1 + slope * level
    misfit = np.abs(steps - gains * (f.take(a) - f.take(b)))
    width = max(2.0, 1.5 * float(quantiles(misfit, 1 / 6)))
    root = np.exp(-0.25 * np.minimum(misfit / width, 8) ** 2)
    design, target = np.empty((len(a), basis.shape[1]), np.float32), steps * root
    _fill_design(basis, a, b, root * gains, design)
    ridge = 2e-5 * len(values) * np.eye(basis.shape[1])
    weights = np.linalg.solve(design.T @ design + ridge, target @ design).astype(np.float32)

    trial = basis @ weights
    shaded = (trial.take(a) - trial.take(b)) * root
    lines = np.stack([shaded, shaded * level]).astype(np.float64)
    normal = lines @ lines.T
    # With one phase the slope cannot be told, and stays 0.
    scale, rise = np.linalg.solve(normal + np.diag([1e-9, normal[0, 0] + 1e-9]), lines @ target)
    if scale <= 0:
        return weights, slope
    steepest = 1.2 / max(-float(quantiles(levels, 0.01)), 1)  # a gain about the darkest values
    return weights * np.float32(scale), float(np.clip(rise / scale, 0, steepest))


@kernel
def _fill_design(
    basis: np.ndarray, a: np.ndarray, b: np.ndarray, weights: np.ndarray, design: np.ndarray
) -> None:
    """For each pair, the weighted difference of the polynomial's terms."""
    for pair in range(len(a)):
        first, second, weight = np.uint64(a[pair]), np.uint64(b[pair]), weights[pair]
        for term in range(basis.shape[1]):
            design[pair, term] = (basis[first, term] - basis[second, term]) * weight
