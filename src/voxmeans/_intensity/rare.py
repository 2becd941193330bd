"""Phases so rare that the sample misses them: flat patches of a value that it does not hold."""

from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._base.quantiles import weighted_median
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Shape, start_of
from voxmeans._spatial.diffusion import TileFrame

_N_BINS = 2048
_APART = 5.0  # in units of the noise: from every common value, and at most within a patch
_SLACK = 0.3  # of the distance beyond the common values, by which a far patch may be less even
_EVENNESS = 0.05  # of that distance, within which most voxels of one phase lie
_COMMON = 12  # flat points, with which a phase shows by itself
_PER_BLOCK = 2048
_LEAST_PATCH = 4  # voxels; fewer may be chance
_PER_PHASE = 48  # points, with which a rare phase makes a density peak


@dataclass(frozen=True)
class Patches:
    """Some voxels of rare patches."""

    values: np.ndarray  # (plane, n)
    places: np.ndarray  # (3, n)
    weights: np.ndarray  # how many voxels each stands for

    @classmethod
    def joined(cls, parts: list["Patches"]) -> "Patches":
        columns = zip(*((one.values, one.places, one.weights) for one in parts), strict=True)
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    @classmethod
    def of_phases(cls, parts: list["Patches"], middle: np.ndarray) -> "Patches":
        """Enough points of a tight group below the middle, and of one above, to make peaks."""
        found, phases = cls.joined(parts), []
        for is_on_side in (found.values[0] < middle[0], found.values[0] >= middle[0]):
            weights = found.weights * is_on_side
            weights *= tight_group(found.values, weights, middle)
            count = _PER_PHASE if weights.sum() >= _LEAST_PATCH else 0
            phases.append(cls(found.values, found.places, weights).thinned(count))
        return cls.joined(phases)

    def thinned(self, count: int) -> "Patches":
        """So many voxels, evenly spread in value."""
        order, weight = np.lexsort(self.values[::-1]), self.weights.sum() / max(count, 1)
        drawn = order[self.weights[order].cumsum().searchsorted((np.arange(count) + 0.5) * weight)]
        return Patches(self.values[:, drawn], self.places[:, drawn], np.full(count, weight))


@dataclass(frozen=True)
class CommonValues:
    """For each plane, which bins of value the sample's flat points hold."""

    is_common: np.ndarray  # (plane, bin)
    bounds: np.ndarray  # (plane, 2)

    @classmethod
    def of(cls, flat_values: np.ndarray) -> "CommonValues":
        ordered = np.sort(flat_values).astype(np.float64)
        trim = min(_COMMON, ordered.shape[1] // 2)
        bounds = ordered[:, [trim, -1 - trim]] + 2 * _APART * np.array([-1, 1])
        is_common = np.zeros((len(ordered), _N_BINS), bool)
        for row, values, (low, high) in zip(is_common, ordered, bounds, strict=True):
            middles, width = np.linspace(low, high, _N_BINS, retstep=True)
            below, above = (values.searchsorted(middles + s * (_APART + width)) for s in (-1, 1))
            row[1:-1] = (above - below >= trim)[1:-1]  # the end bins take all that lies beyond
        return cls(is_common, np.ascontiguousarray(bounds))

    def patches(self, planes: np.ndarray, frame: TileFrame, block: Block) -> Patches:
        """The voxels of a block's core that are rare, and like all of their neighbours."""
        is_hit = np.zeros((1, planes.shape[1]), bool)
        for plane, is_common, (low, high) in zip(planes, self.is_common, self.bounds, strict=True):
            _mark_patches(plane, frame.strides, is_common, low, high, is_hit[0])
        in_core = frame.tiles(is_hit)[0, 0][block.core]
        places = np.array(np.nonzero(in_core) if is_hit.any() else [[]] * 3, np.intp)
        values = frame.tiles(planes)[:, 0][:, *block.core][:, places[0], places[1], places[2]]
        found = Patches(values, (places.T + start_of(block.box)).T, np.ones(places.shape[1]))
        return found.thinned(min(places.shape[1], _PER_BLOCK))


def tight_group(values: np.ndarray, weights: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Which of some far (plane, n) values lie close to their median, if most of them do."""
    if not weights.any():
        return np.zeros(len(weights), bool)
    median = np.array([weighted_median(row, weights) for row in values])
    reach = _APART / 2 + _EVENNESS * np.abs(median - middle).max()
    is_near = (np.abs(values.T - median) < reach).all(axis=1)
    return is_near & (weights[is_near].sum() > 0.6 * weights.sum())


@kernel
def _mark_patches(
    plane: np.ndarray,
    strides: Shape,
    is_common: np.ndarray,
    low: float,
    high: float,
    is_hit: np.ndarray,
) -> None:
    gain = (_N_BINS - 1) / (high - low)
    for at in range(len(plane)):
        value = plane[at]
        if (
            np.isnan(value)
            or is_common[np.uint32(min(max((value - low) * gain + 0.5, 0), _N_BINS - 1))]
        ):
            continue
        most = _APART + _SLACK * max(low - value, value - high, 0)
        is_even = True
        for stride in strides:
            is_even &= abs(plane[at - stride] - value) < most > abs(plane[at + stride] - value)
        is_hit[at] |= is_even
