"""From an image's channels to a few planes, each in units of its own noise."""

from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._base.quantiles import quantiles

MOST_PLANES = 5  # beyond these, the principal components of a spectrum are mostly noise

_BULK = (0.005, 0.995)  # the quantiles between which values are never wild
_LEAST_NOISE = 0.01  # of the bulk's range: a clean image has no noise to divide by
_TURN_OF_WHITE_NOISE = 0.567  # what `noise_of` averages, in standard deviations
_CHANCE = 4.0  # standard errors, within which neighbours are no more alike than any two voxels
_LIKE_STEPS = 1.5  # times the usual step between neighbours, up to which an axis counts in full
_ROUND_OFF = 1e-12  # of the largest variance: a component with less is not in the data
_FARTHEST = 1e12  # in units of the noise; its square still fits in single precision


@dataclass(frozen=True)
class Projection:
    """`planes = matrix @ (values - origin)`, and `values = origin + planes @ loadings`."""

    origin: np.ndarray  # (channel,)
    matrix: np.ndarray  # (plane, channel)
    loadings: np.ndarray  # (plane, channel)

    @classmethod
    def fit(cls, around: np.ndarray, noise: float | None) -> "Projection":
        """From (channel, 1 + 2 axes, n) values: each point, and then its neighbours or NaN.

        A channel that is constant or repeats another is dropped, so grey stored as RGB is grey.
        """
        origin, sources = np.sort(around[:, 0])[:, around.shape[2] // 2], sources_of(around[:, 0])
        used = np.unique(sources[sources >= 0])
        around = around[used] - origin[used, np.newaxis, np.newaxis]
        noises = np.full(len(used), noise) if noise else noise_of(around)
        axes, scales, middle = np.eye(len(used)), np.ones(len(used)), np.zeros(len(used))
        if len(used) > MOST_PLANES:
            planes = around[:, 0] / noises[:, np.newaxis]
            planes = planes.clip(*fences(planes)[..., np.newaxis])
            variances, axes = np.linalg.eigh(np.cov(planes))
            axes = axes[:, variances > _ROUND_OFF * variances[-1]][:, : -MOST_PLANES - 1 : -1].T
            axes *= np.copysign(1, axes.sum(axis=1, keepdims=True))
            # The components span the values only about their mean.
            middle = planes.mean(axis=1) * noises
            projected = np.tensordot(axes / noises, around, 1)
            scales = np.ones(len(axes)) if noise else noise_of(projected)
        # A last column of zeros serves the constant channels.
        matrix = np.zeros((len(axes), len(origin)))
        loadings = np.zeros((len(axes), len(origin) + 1))
        matrix[:, used] = axes / noises / scales[:, np.newaxis]
        loadings[:, used] = axes * noises * scales[:, np.newaxis]
        shifts = np.zeros(len(origin) + 1)
        shifts[used] = middle
        return cls(origin + shifts[sources], matrix, loadings[:, sources])

    def planes(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """(plane, n) from (channel, n), with NaN where a voxel is not valid."""
        planes = np.empty((len(self.matrix), len(valid)), np.float32)
        _project(values, valid, self.origin, np.ascontiguousarray(self.matrix), planes)
        return planes

    def projected(self, levels: np.ndarray) -> np.ndarray:
        """(k, plane) from (k, channel)."""
        return ((levels - self.origin) @ self.matrix.T).clip(-_FARTHEST, _FARTHEST)


def sources_of(values: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it, or -1 if it is constant. One row is always kept."""
    firsts = {row.tobytes(): number for number, row in reversed(list(enumerate(values)))}
    sources = np.array([firsts[row.tobytes()] for row in values])
    varies = np.ptp(values, axis=1) > 0
    return np.where(varies if varies.any() else sources == 0, sources, -1)


def fences(values: np.ndarray) -> np.ndarray:
    """(2, row): half of the bulk's range beyond each of its ends. Values outside are wild."""
    low, high = quantiles(values, _BULK)
    is_flat = low == high
    low, high = np.where(is_flat, [values.min(axis=1), values.max(axis=1)], [low, high])
    return np.array([low - (high - low) / 2, high + (high - low) / 2])


def noise_of(around: np.ndarray) -> np.ndarray:
    """The standard deviation of each row's noise, from how far voxels jut out along an axis.

    An edge rises steadily, so it adds nothing. Constant patches, as where values are clipped, say
    nothing about the noise of the rest.
    """
    found = []
    for own, (low, high) in zip(around, fences(around[:, 0]).T, strict=True):
        before, after = own[0] - own[1::2], own[0] - own[2::2]
        turns = np.maximum(np.minimum(before, after), -np.maximum(before, after)).clip(0)
        counted = np.isfinite(turns) & ((before != 0) | (after != 0))
        # A few hot pixels must not count for more than the tail of the noise.
        means = [
            np.minimum(one, 6 * one.clip(max=high - low).mean()).mean()
            for one in map(np.compress, counted, turns)
            if len(one)
        ]
        noise = np.median(means or 0) / _TURN_OF_WHITE_NOISE
        found.append(max(noise, _LEAST_NOISE * (high - low) / 2) or 1)
    return np.array(found)


def conductances_of(around: np.ndarray, steps: tuple[float, ...]) -> tuple[float, ...]:
    """How much a neighbour counts along z, y and x, from (plane, 1 + 2 axes, n) values.

    It counts less where it lies further off, or is less like the voxel, as across thick slices.
    Where the values lie in no spatial order, it does not count at all.
    """
    around = around.clip(*fences(around[:, 0])[..., np.newaxis, np.newaxis]).astype(np.float64)
    around -= around[:, :1].mean(axis=2, keepdims=True)
    # The cubes show a few small objects, which add little to the variance.
    (likeness, counts), (of_cubes, _) = _likeness(around), _likeness(around * around * around)
    if (np.maximum(likeness, of_cubes) * np.sqrt(counts / 2) < _CHANCE).all():
        return (0.0,) * 3
    jumps = _median_steps(around)
    # Only one axis of three can run across slices. In a plane, an unlike neighbour is an edge.
    likeness = (likeness.clip(0) + 0.1) * (counts > 0)
    usual = np.median(likeness) or likeness.max()
    nearness = np.minimum((likeness / usual).clip(max=1), min(steps) / np.array(steps))
    # Slices far apart still share the specimen's shape, but differ at most of their voxels.
    nearness *= (_LIKE_STEPS * max(np.median(jumps), 1) / jumps.clip(1)).clip(max=1) ** 2
    return tuple((nearness**2).round(4).tolist())


def _median_steps(around: np.ndarray) -> np.ndarray:
    """Along z, y and x, between neighbours. An axis that has none gets the largest."""
    steps, medians = np.abs(around[:, 1:] - around[:, :1]), np.full(3, np.nan)
    for axis in range(steps.shape[1] // 2):
        own = steps[:, 2 * axis : 2 * axis + 2]
        medians[2 - axis] = quantiles(own, 0.5) if len(own := own[np.isfinite(own)]) else np.nan
    return np.nan_to_num(medians, nan=np.nanmax(medians))


def _likeness(around: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along z, y and x, the correlation of neighbours, and how many pairs there are."""
    is_pair = np.isfinite(around[0, 1:])
    own, others = around[:, :1] * is_pair, np.where(is_pair, around[:, 1:], 0)
    sums = np.zeros((3, 3))
    for row, terms in zip(
        sums, (2 * own * others, own * own + others * others, is_pair[np.newaxis]), strict=True
    ):
        row[: len(is_pair) // 2] = terms.sum(axis=(0, 2)).reshape(-1, 2).sum(axis=1)
    products, squares, counts = sums[:, ::-1]
    return products / np.maximum(squares, 1e-300), counts


@kernel
def _project(
    values: np.ndarray,
    valid: np.ndarray,
    origin: np.ndarray,
    matrix: np.ndarray,
    planes: np.ndarray,
) -> None:
    sums = np.empty(2048)
    for first in range(0, len(valid), len(sums)):
        is_valid = valid[first : first + len(sums)]
        for plane in range(len(planes)):
            sums[:] = 0
            for channel in range(len(values)):
                gain, zero, row = matrix[plane, channel], origin[channel], values[channel, first:]
                for i in range(len(is_valid) if gain else 0):
                    sums[i] += gain * (row[i] - zero)
            out = planes[plane, first:]
            for i in range(len(is_valid)):
                out[i] = min(max(sums[i], -_FARTHEST), _FARTHEST) if is_valid[i] else np.nan
