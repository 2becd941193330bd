"""The levels, the blur and the noise that best explain an image by its labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxmeans._base.jit import kernel, summing_kernel
from voxmeans._intensity.deblurring import MAX_WIDTH, PhaseParameters
from voxmeans._intensity.overrides import Overrides
from voxmeans._spatial.buffer import PaddedBuffer, gaussian_taps

_NEIGHBOURS = gaussian_taps((0.5, 0.5, 0.5))  # so that a gap follows each row and slice
_STRIP = 512
_ANCHOR = 20.0  # voxels' worth of trust in a level's last value
_PURE = np.float32(0.98)
_BORDER_COST = 0.6  # a halftone explains any grey, but at the price of long borders


@dataclass(frozen=True)
class Regression:
    """The phases that best explain an image by its blurred labels, and how well they do."""

    phases: PhaseParameters
    likeness: float  # the correlation of the misfit two voxels apart

    @property
    def misfit(self) -> float:
        """The log of the standard deviation that remains."""
        return float(np.linalg.slogdet(self.phases.covariance)[1] / 2 / len(self.phases.covariance))

    @property
    def cost(self) -> float:
        entropy = 1e-6 - self.phases.shares @ np.log(self.phases.shares)
        return float(self.misfit + _BORDER_COST * np.log(self.phases.borders / entropy))


class Sums(NamedTuple):
    """All that a regression needs of one part of the sample."""

    products: np.ndarray  # of the blurred classes, the curvature along each axis, and the misfit
    pairs: np.ndarray  # (2, 3): the neighbours along each axis, and those that differ
    # Inside the classes: the products of misfits two voxels apart, their squares, and their number.
    inner: np.ndarray

    @classmethod
    def of(cls, planes: np.ndarray, labels: np.ndarray, start: PhaseParameters) -> "Sums":
        """Labels run from 1, and 0 is missing."""
        (k, n_planes), taps = start.levels.shape, gaussian_taps(start.blur)
        # On the buffer every array is flat, and the gaps count as missing.
        buffer = PaddedBuffer(labels.shape, taps, _NEIGHBOURS)
        laid_out = buffer.planes(1 + n_planes)
        buffer.view(laid_out)[0] = labels
        np.copyto(buffer.view(laid_out)[1:], planes, where=labels > 0)
        flat_labels, values = laid_out[0].ravel(), laid_out[1:].reshape(n_planes, -1)
        terms, pairs = buffer.planes(k + 4 * n_planes), np.zeros((2, 3))
        for label in range(k):
            np.equal(laid_out[0], label + 1, out=terms[k])
            buffer.smoothed(terms[k : k + 1], taps, out=terms[label : label + 1])

        terms, steps = terms.reshape(len(terms), -1), (buffer.slice, buffer.row, 1)
        levels, bounds = (
            start.levels.astype("f4"),
            4 * np.sqrt(start.covariance.diagonal(), dtype="f4"),
        )
        misfit, n_inner = _fill_terms(flat_labels, values, levels, bounds, steps, terms, pairs)
        flat = misfit.ravel()
        alike = sum(flat[2 * step :] @ flat[: -2 * step] for step in (1, buffer.row)) / 2
        inner = np.array([alike, flat @ flat, n_planes * n_inner])
        products = np.zeros((len(terms), len(terms)))
        _add_products(terms, products)
        return cls(products, pairs, inner)


def regress(
    parts: Sequence[Sums],
    start: PhaseParameters,
    overrides: Overrides,
    is_near: np.ndarray,
    trust: np.ndarray,
) -> Regression:
    """One Gauss-Newton step on the levels and the blur. `trust` holds levels where they start."""
    products, pairs, inner = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    (k, n_planes), fits_blur = start.levels.shape, overrides.blur is None
    shifts = np.linalg.solve(products[:k, :k] + np.diag(_ANCHOR + trust), products[:k, k:])
    rest = (products[k:, k:] - products[k:, :k] @ shifts).reshape(4, n_planes, 4, n_planes)
    of_blur = np.einsum("acbc->ab", rest) / start.covariance.diagonal().mean()
    widening = np.linalg.solve(of_blur[:3, :3] + np.eye(3), of_blur[:3, 3]) * fits_blur
    # The step is linear, and would overshoot to no blur at all.
    narrowest = (0.3 * np.square(start.blur) - 0.03).clip(0)
    variances = np.clip(np.square(start.blur) + widening, narrowest, MAX_WIDTH**2)
    # With no edge across an axis, its blur cannot be seen; it is then no more than the others'.
    is_crossed = pairs[1] > 0.1 * pairs[1].max()
    if fits_blur and is_crossed.any():
        variances = np.minimum(variances, variances[is_crossed].max())
    mix, sizes = np.append(np.square(start.blur) - variances, 1), products[:k, :k].sum(axis=0)
    covariance = np.einsum("a,acbd,b->cd", mix, rest, mix) / sizes.sum()
    # Labels that follow the noise would hide it, and channels that move together have their own.
    own = 0.05 * covariance.diagonal() if n_planes > 1 else 0
    covariance += np.diag(np.maximum(0.9 - covariance.diagonal(), own))
    phases = PhaseParameters(
        start.levels + np.einsum("jac,a->jc", shifts.reshape(k, 4, n_planes), mix),
        np.eye(n_planes) if overrides.noise else covariance,
        (sizes + 1) / (sizes.sum() + k),
        tuple(np.sqrt(variances).tolist()),
        (pairs[1, is_near].sum() + 1) / (pairs[0, is_near].sum() + 1),
    )
    return Regression(phases, float(inner[0] / max(*inner[1:], 1)))


@summing_kernel
def _add_products(rows: np.ndarray, products: np.ndarray) -> None:
    """`rows @ rows.T`. BLAS is several times slower for so few rows."""
    for first in range(0, rows.shape[1], _STRIP):
        for a in range(len(rows)):
            own = rows[a, first : first + _STRIP]
            for b in range(a + 1):
                other, total = rows[b, first:], np.float32(0)
                for i in range(len(own)):
                    total += own[i] * other[i]
                products[b, a] = products[a, b] = products[a, b] + total


@kernel
def _fill_terms(
    labels: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    bounds: np.ndarray,
    steps: tuple[int, int, int],
    terms: np.ndarray,
    pairs: np.ndarray,
) -> tuple[np.ndarray, int]:
    """From the blurred classes in its first rows: their shares, the curvatures, and the misfit.

    A wider blur would add curvature to the fitted image. `pairs` counts the neighbours along each
    axis, and those that differ. The result is the misfit inside the classes alone, since on an edge
    the labels' own errors are alike; and the number of such voxels.
    """
    (k, n_planes), n, zero = levels.shape, len(labels), np.float32(0)
    scale, purest, fitted = (
        np.zeros(n, np.float32),
        np.zeros(n, np.float32),
        np.empty(n, np.float32),
    )
    for j in range(k):
        scale += terms[j]
    for i in range(n):
        scale[i] = np.float32(1) / max(scale[i], np.float32(1e-9)) if labels[i] > 0 else zero
    for j in range(k):
        share = terms[j]
        for i in range(n):
            share[i] *= scale[i]
            purest[i] = max(purest[i], share[i])
    inner = np.empty((n_planes, n), np.float32)
    for plane in range(n_planes):
        fitted[:] = 0
        for j in range(k):
            share, level = terms[j], levels[j, plane]
            for i in range(n):
                fitted[i] += level * share[i]
        misfit, own, most = terms[k + 3 * n_planes + plane], values[plane], bounds[plane]
        for i in range(n):
            misfit[i] = min(max(own[i] - fitted[i], -most), most)
            inner[plane, i] = misfit[i] if purest[i] > _PURE else zero
        for axis, step in enumerate(steps):
            curvature = terms[k + axis * n_planes + plane]
            beyond, further, later = labels[step:], fitted[step:], curvature[step:]
            curvature[:] = 0
            for i in range(len(beyond)):
                is_pair = (labels[i] > 0) & (beyond[i] > 0)
                scale[i] = np.float32(0.5) * (further[i] - fitted[i]) if is_pair else zero
                curvature[i] = scale[i]
            for i in range(len(beyond)):
                later[i] -= scale[i]
    for axis, step in enumerate(steps):
        beyond, n_pairs, n_parted = labels[step:], 0, 0
        for i in range(len(beyond)):
            is_pair = (labels[i] > 0) & (beyond[i] > 0)
            n_pairs += 1 if is_pair else 0
            n_parted += 1 if is_pair & (labels[i] != beyond[i]) else 0
        pairs[0, axis], pairs[1, axis] = n_pairs, n_parted
    return inner, int(np.count_nonzero(purest > _PURE))
