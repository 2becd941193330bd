"""Phases so rare that the sample misses them: flat patches of a value that it does not hold."""

from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._base.quantiles import weighted_median
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Shape, start_of
from voxmeans._spatial.diffusion import TileFrame

_N_BINS = 2048
_STRIP = 512
_APART = 5.0  # in units of the noise: from every common value, and at most within a patch
_JUT = 3.0  # from the mean of its neighbours, beyond which a voxel is only the tail of the noise
_SLACK = 0.3  # of the distance beyond the common values, by which a far patch may be less even
_EVENNESS = 0.05  # of that distance, within which most voxels of one phase lie
_COMMON = 12  # flat points, with which a phase shows by itself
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
        phases = []
        for side in cls.joined(parts).sides(middle):
            weights = side.weights * tight_group(side.values, side.weights, middle)
            count = _PER_PHASE if weights.sum() >= _LEAST_PATCH else 0
            phases.append(cls(side.values, side.places, weights).thinned(count))
        return cls.joined(phases)

    def sides(self, middle: np.ndarray) -> list["Patches"]:
        """The voxels below the middle, and those above."""
        is_below = self.values[0] < middle[0]
        return [
            Patches(self.values[:, own], self.places[:, own], self.weights[own])
            for own in (is_below, ~is_below)
        ]

    def condensed(self, middle: np.ndarray, most: int) -> "Patches":
        """At most so many voxels a side, so that a large group cannot crowd out a small one."""
        if len(self.weights) <= most:
            return self
        return self.joined(
            [one.thinned(most) if len(one.weights) > most else one for one in self.sides(middle)]
        )

    def thinned(self, count: int) -> "Patches":
        """So many voxels, evenly spread in value."""
        order, weight = np.lexsort(self.values[::-1]), self.weights.sum() / max(count, 1)
        drawn = order[self.weights[order].cumsum().searchsorted((np.arange(count) + 0.5) * weight)]
        return Patches(self.values[:, drawn], self.places[:, drawn], np.full(count, weight))


@dataclass(frozen=True)
class CommonValues:
    """For each plane, the ranges of value that the sample's flat points hold."""

    ranges: list[np.ndarray]  # (n, 2) for each plane
    bounds: np.ndarray  # (plane, 2)

    @classmethod
    def of(cls, flat_values: np.ndarray) -> "CommonValues":
        ordered = np.sort(flat_values).astype(np.float64)
        trim = min(_COMMON, ordered.shape[1] // 2)
        bounds = ordered[:, [trim, -1 - trim]] + 2 * _APART * np.array([-1, 1])
        ranges = []
        for values, (low, high) in zip(ordered, bounds, strict=True):
            middles, width = np.linspace(low, high, _N_BINS, retstep=True)
            below, above = (values.searchsorted(middles + s * (_APART + width)) for s in (-1, 1))
            is_common = np.pad((above - below >= trim)[1:-1], 1)
            ends = middles[:-1][np.diff(is_common)] + width / 2
            ranges.append(ends.reshape(-1, 2).astype(np.float32))
        return cls(ranges, bounds.astype(np.float32))

    def patches(self, planes: np.ndarray, frame: TileFrame, block: Block) -> Patches:
        """The voxels of a block's core that are rare, and like all of their neighbours."""
        is_hit = np.zeros((1, planes.shape[1]), bool)
        for plane, ranges, (low, high) in zip(planes, self.ranges, self.bounds, strict=True):
            _mark_patches(plane, frame.strides, ranges, low, high, is_hit[0])
        in_core = np.flatnonzero(frame.tiles(is_hit)[0, 0][block.core] if is_hit.any() else [])
        places = np.array(np.unravel_index(in_core, block.core_shape))
        values = frame.tiles(planes)[:, 0][:, *block.core][:, places[0], places[1], places[2]]
        return Patches(values, (places.T + start_of(block.box)).T, np.ones(places.shape[1]))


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
    common: np.ndarray,
    low: np.float32,
    high: np.float32,
    is_hit: np.ndarray,
) -> None:
    is_rare, rim = np.empty(_STRIP, np.bool_), max(strides)
    slack, drift = np.empty(_STRIP, np.float32), np.empty(_STRIP, np.float32)
    n_neighbours = np.float32(6 if strides[0] else 4)
    for first in range(rim, len(plane) - rim, _STRIP):
        own, n_rare = plane[first : min(first + _STRIP, len(plane) - rim)], 0
        for i in range(len(own)):
            is_rare[i] = own[i] == own[i]
        for number in range(len(common)):
            start, stop = common[number, 0], common[number, 1]
            for i in range(len(own)):
                is_rare[i] &= (own[i] < start) | (own[i] >= stop)
        for i in range(len(own)):
            n_rare += is_rare[i]
        if not n_rare:
            continue
        for i in range(len(own)):
            slack[i] = np.float32(_SLACK) * max(low - own[i], own[i] - high, np.float32(0))
            drift[i] = 0
        for stride in strides:
            before, after = plane[first - stride :], plane[first + stride :]
            for i in range(len(own)):
                back, on = before[i] - own[i], after[i] - own[i]
                most = np.float32(_APART) + slack[i]
                is_rare[i] &= (abs(back) < most) & (abs(on) < most)
                drift[i] += back + on
        out = is_hit[first:]
        for i in range(len(own)):
            out[i] |= is_rare[i] & (abs(drift[i]) < n_neighbours * (np.float32(_JUT) + slack[i]))
