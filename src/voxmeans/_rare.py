"""Phases so rare that an even sample misses them: flat patches of a value that it does not hold."""

from functools import partial

import numpy as np

from voxmeans._blocks import Runner, Shape, start_of
from voxmeans._jit import helper, kernel
from voxmeans._probes import BLOCK_SIZE, Probes, joined, probe
from voxmeans._quantiles import quantiles
from voxmeans._volume import Volume
from voxmeans._volume_block import Block

_WELL_SAMPLED = 0.1  # with this share probed, any patch that counts has probes in it
_COMMON = 24  # flat probes, with which a phase shows by itself
_APART = 5.0  # in units of the noise: from every common value
_EVEN = 6.0  # and between the voxels of a patch
_SLACK = 0.06  # of the distance beyond the common values, which adds to the noise
_LEAST_HITS = 6  # on a lattice of every second voxel
_PER_BLOCK = 16
_PER_PHASE = 48
_MOST_PHASES = 4
_N_BINS = 4096


def with_rare_phases(volume: Volume, probes: Probes, runner: Runner) -> Probes | None:
    """Search every block, and add for each such phase enough probes to make it a density peak."""
    flat = probes.flatness(8) > 0.3
    if probes.share > _WELL_SAMPLED or not (any(probes.halo) and flat.any() and probes.noise.all()):
        return None
    means, noise = probes.means[:, flat], probes.noise
    low, high = quantiles(means, [0.0005, 0.9995]) + np.outer([-1, 1], 2 * _APART * noise)
    widths = np.maximum((high - low) / (_N_BINS - 2), noise / 8)
    is_common = np.array(
        [_common_bins(*one) for one in zip(means, low, widths, noise, strict=True)]
    )
    search = partial(_search, halo=probes.halo, table=(is_common, low, 1 / widths, high, noise))
    boxes = volume.boxes(BLOCK_SIZE, probes.halo)
    found = list(filter(None, volume.map(search, boxes, runner, "Searching", halo=probes.halo)))
    if not found:
        return None
    *seen, weights = joined(found)
    # Far beyond all else, a grain need not be as flat: its blurred rim is still unmistakable.
    beyond = np.maximum(low[:, np.newaxis] - seen[2], seen[2] - high[:, np.newaxis]).clip(0)
    spreads = noise[:, np.newaxis] + _SLACK * beyond
    activity = probes.balance**2 @ seen[4]
    weights *= (beyond.any(axis=0) & (activity < np.inf)) | (activity < 12 * probes.calm)
    groups = _phases(seen[2], spreads, weights)
    if not groups:
        return None
    seen[4] = np.minimum(seen[4], probes.calm / probes.balance[:, np.newaxis] ** 2 / len(noise))
    for group in groups:  # so that each makes a peak as narrow as any other
        middle = np.median(seen[2][:, group], axis=1, keepdims=True)
        for table in seen[1:3]:
            table[:, group] = middle + (table[:, group] - middle) * (
                noise[:, None] / spreads[:, group]
            )
    return probes.extended([one[..., np.concatenate(groups)] for one in seen])


def _common_bins(means: np.ndarray, low: float, width: float, noise: float) -> np.ndarray:
    ordered, middles = np.sort(means), low + width * (np.arange(_N_BINS) + 0.5)
    below, above = (
        ordered.searchsorted(middles + side * (_APART * noise + width)) for side in (-1, 1)
    )
    is_common = above - below >= _COMMON
    is_common[[0, -1]] = False  # these take all that lies beyond
    return is_common


def _phases(means: np.ndarray, spreads: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Which hits to keep: the same number from each of the largest groups of like value."""
    chosen = []
    for _ in range(_MOST_PHASES):
        left = np.flatnonzero(weights)
        if not len(left):
            break
        seeds = left[:: len(left) // 64 + 1]
        gaps = np.array(
            [np.abs((means - means[:, [seed]]) / spreads).max(axis=0) for seed in seeds]
        )
        gap = gaps[((gaps < 1.5) @ weights).argmax()]
        members = np.flatnonzero((gap < 1.5) & (weights > 0))
        # The flank of a wide phase, or the middles of blurred pores, make no tight group.
        if weights[members].sum() >= max(_LEAST_HITS, 0.6 * weights[gap < _APART].sum()):
            chosen.append(members[np.arange(_PER_PHASE) * len(members) // _PER_PHASE])
        weights = weights * (gap > _APART)
    return chosen


def _search(block: Block, halo: Shape, table: tuple[np.ndarray, ...]) -> list[np.ndarray] | None:
    """Probes at a few of the block's hits, and last how many hits each stands for."""
    hits = np.empty(np.prod(-(-np.array(block.core_shape) // 2)), np.intp)
    count = _find_hits(block.raw, start_of(block.core), block.core_shape, halo, *table, hits)
    index = hits[:count][:: count // _PER_BLOCK + 1]
    if block.valid is not None:
        index = index[block.valid.reshape(-1)[block.with_halo(index)]]
    if not len(index):
        return None
    return [*probe(block, index, halo), np.full(len(index), count // _PER_BLOCK + 1.0)]


@helper
def _is_common(
    raw: np.ndarray, at: int, is_common: np.ndarray, low: np.ndarray, gains: np.ndarray
) -> bool:
    common = True
    for channel in range(len(low)):
        place = (raw.flat[np.uint64(at + channel)] - low[channel]) * gains[channel]
        common &= is_common[channel, np.uint32(min(place, _N_BINS - 1) if place > 0 else 0)]
    return common


@kernel
def _find_hits(
    raw: np.ndarray,
    start: Shape,
    shape: Shape,
    halo: Shape,
    is_common: np.ndarray,
    low: np.ndarray,
    gains: np.ndarray,
    high: np.ndarray,
    noise: np.ndarray,
    hits: np.ndarray,
) -> int:
    """Flat positions in the core where a rare voxel is like those at the halo's reach."""
    count, (depth, height, width, n_channels) = 0, raw.shape
    reaches = (halo[0] * height * width, halo[1] * width, halo[2])
    for z in range(max(start[0], halo[0]), min(start[0] + shape[0], depth - halo[0]), 2):
        for y in range(max(start[1], halo[1]), min(start[1] + shape[1], height - halo[1]), 2):
            for x in range(max(start[2], halo[2]), min(start[2] + shape[2], width - halo[2]), 2):
                at = ((z * height + y) * width + x) * n_channels
                if _is_common(raw, at, is_common, low, gains):
                    continue
                is_hit = True
                for turn in range(6):
                    other = at + (2 * (turn % 2) - 1) * reaches[turn // 2] * n_channels
                    for channel in range(n_channels):
                        own = np.float64(raw.flat[at + channel])
                        beyond = max(low[channel] - own, own - high[channel], 0.0)
                        even = _EVEN * (noise[channel] + _SLACK * beyond)
                        is_hit &= abs(raw.flat[other + channel] - own) < even
                    if not is_hit:
                        break
                if is_hit:
                    hits[count] = (
                        ((z - start[0]) * shape[1] + y - start[1]) * shape[2] + x - start[2]
                    )
                    count += 1
    return count
