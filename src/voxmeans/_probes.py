"""A sample of voxels, each with its surroundings: how noisy they are, and how flat.

Away from edges, a small mean shows a phase's own level with little noise and no partial volume.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from voxmeans._blocks import Runner, Shape, start_of
from voxmeans._cached import cached_property
from voxmeans._calm import calm_of_flat_ground, usual_calm
from voxmeans._jit import helper, kernel
from voxmeans._quantiles import quantiles
from voxmeans._sample import draw_sample
from voxmeans._volume import Volume
from voxmeans._volume_block import Block, read_only

BLOCK_SIZE = 1 << 22
_REACH = 2


@dataclass(frozen=True)
class Probes:
    """Arrays have a last axis of probes, after any axis of channels."""

    places: np.ndarray  # (3, n)
    values: np.ndarray
    means: np.ndarray  # over 3 voxels along each axis
    steps: np.ndarray  # to a voxel two further on, whose noise is nearly independent
    activity: np.ndarray  # how far the means beside it differ, squared; inf by an edge or a mask
    isolation: np.ndarray  # how far the second most similar neighbour differs, squared
    turns: np.ndarray  # whether it is above or below both neighbours along an axis
    windows: np.ndarray  # the voxels in each mean
    share: float  # of the valid voxels
    halo: Shape  # how far a probe reads along z, y and x
    balance: np.ndarray  # (channel,) factors that make their noise alike

    def __len__(self) -> int:
        return len(self.activity)

    @property
    def n_clear(self) -> int:
        """How many have all of their surroundings."""
        return int(np.count_nonzero(self.activity < np.inf))

    def extended(self, seen: list[np.ndarray]) -> "Probes":
        """With more probes, as `probe` gives them."""
        *plain, activity, isolation, turns, windows = seen
        weighed = (self.balance**2 @ one for one in (activity, isolation))
        names = ("places", "values", "means", "steps", "activity", "isolation", "turns", "windows")
        pairs = zip(names, (*plain, *weighed, turns, windows), strict=True)
        more: Any = {
            name: np.concatenate([getattr(self, name), one], axis=-1) for name, one in pairs
        }
        return replace(self, **more)

    @cached_property
    def calm(self) -> float:
        """The activity that noise alone often gives."""
        return calm_of_flat_ground(self.activity, self.isolation) or 1.0

    @cached_property
    def balanced(self) -> "Probes":
        """With every channel multiplied by its balance, so that distances count each alike."""
        if (self.balance == 1).all():
            return self
        values, means, steps = (
            one * self.balance[:, np.newaxis] for one in (self.values, self.means, self.steps)
        )
        return replace(self, values=values, means=means, steps=steps, balance=np.ones(len(values)))

    def flatness(self, tolerance: float = 1.5) -> np.ndarray:
        """From 1 where only noise stirs, to 0 where the activity is well over `tolerance` calms."""
        ratio = np.minimum(self.activity / (tolerance * self.calm), 16)
        return (ratio < 16) / (1 + ratio * ratio * ratio)

    @cached_property
    def noise(self) -> np.ndarray:
        """The standard deviation of a voxel about its phase, for each channel."""
        weights = self.flatness() * (self.activity > 0) * (not self.is_noiseless)
        return np.sqrt((self.steps**2 * weights).sum(axis=1) / (2 * weights.sum() or 1))

    @cached_property
    def mean_noise(self) -> np.ndarray:
        """About that of `means`: scanners' noise is correlated, so averaging gains less."""
        return self.noise * (0.35 if all(self.halo) else 0.5)

    @cached_property
    def is_hot(self) -> np.ndarray:
        """Whether each probe is unlike all of its neighbours, or all but one."""
        noise = 0.0 if self.is_noiseless else ((self.balance * self.noise) ** 2).sum() or np.inf
        hot = self.isolation > np.maximum(25 * noise, 6 * self.activity)  # more than on a slope
        # By an edge or a mask there are no neighbours to go by, only the other values.
        low, high = quantiles(self.values, [0.005, 0.995])[..., np.newaxis]
        is_far = (np.abs(self.values - (low + high) / 2) > 3 * (high - low)) & (low < high)
        hot |= is_far.any(axis=0) & (self.activity == np.inf)
        # Where nothing has a shape, a phase may consist of single voxels.
        return hot & (self.is_structured or hot.mean() < 0.005)

    @cached_property
    def is_saturated(self) -> np.ndarray:
        """Whether each probe lies in a pile at either end of a channel's values."""
        ends = np.stack([self.values.min(axis=1), self.values.max(axis=1)])[..., np.newaxis]
        at_end = self.values == ends
        piled = at_end & (at_end.sum(axis=2, keepdims=True) > 3) & (ends[0] < ends[1])
        return piled.any(axis=(0, 1))

    @cached_property
    def is_noiseless(self) -> bool:
        """Whether the image is constant patches, with nothing but edges between them."""
        constant, stirring = self.activity == 0, (self.activity > 0) & (self.activity < np.inf)
        n_turns = np.count_nonzero(self.turns & stirring)
        return 4 * constant.sum() > stirring.sum() >= 5 * n_turns

    @cached_property
    def is_drawing(self) -> bool:
        """Whether the image is noiseless, and its edges are sharp too."""
        if not self.is_noiseless:
            return False
        in_patches = np.isin(self.values[0], self.values[0, self.activity == 0])
        return len(np.unique(self.values[0, ~in_patches & ~self.is_hot])) <= 1

    @cached_property
    def is_structured(self) -> bool:
        """Whether neighbours are more alike than voxels far apart."""
        if self.n_clear < 100:
            return False
        clear = self.activity < np.inf
        values, means = self.values.compress(clear, axis=1), self.means.compress(clear, axis=1)
        low, high = quantiles(values, [0.001, 0.999])[..., np.newaxis]
        spread = values.clip(low, high).var(axis=1).sum()
        usual = means.compress(((means >= low) & (means <= high)).all(axis=0), axis=1)
        by_chance = spread * (1 / self.windows[clear]).mean()
        return bool(usual.size and usual.var(axis=1).sum() >= 1.25 * by_chance)


def take_probes(volume: Volume, wanted: int, runner: Runner) -> Probes:
    halo = tuple(_REACH * int(used) for used in _axes_in_focus(volume))
    boxes = volume.boxes(BLOCK_SIZE, halo)
    sample = draw_sample(volume, boxes, wanted, runner, partial(probe, halo=halo), halo)
    places, values, means, steps, activity, isolation, turns, windows = joined(sample.seen)
    calms = np.array([usual_calm(row) for row in activity])
    balance = (
        np.sqrt(calms.max() / calms)
        if calms.min() > 0 and calms.max() > 4 * calms.min()
        else np.ones(len(calms))
    )
    activity, isolation = (np.einsum("c,cn->n", balance**2, one) for one in (activity, isolation))
    return Probes(
        places,
        values,
        means,
        steps,
        activity,
        isolation,
        turns,
        windows,
        sample.share,
        halo,
        balance,
    )


def _axes_in_focus(volume: Volume) -> np.ndarray:
    """The axes along which a neighbour is near: not one across thick or unrelated slices."""
    used = np.array(volume.shape) > 4 * _REACH
    if not used.all():
        return used
    middle = volume.read(
        tuple(slice(max(side // 2 - 16, 0), min(side // 2 + 16, side)) for side in volume.shape)
    )
    values = middle.values.astype(np.float64)
    if middle.valid is not None:
        values[:, ~middle.valid] = np.nan
    steps = [np.abs(np.diff(values, axis=axis)) for axis in (1, 2, 3)]
    roughness = np.array([np.nansum(step) / max(np.isfinite(step).sum(), 1) for step in steps])
    spacing = np.array(volume.spacing or (1, 1, 1))
    known = values[np.isfinite(values)]
    unrelated = max(1.5 * np.median(roughness), 0.5 * known.std() if known.size else 0)
    return (roughness <= unrelated) & (spacing <= 2.5 * np.median(spacing))


def joined(seen: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(part, axis=-1) for part in zip(*seen, strict=True)]


def probe(block: Block, index: np.ndarray, halo: Shape) -> tuple[np.ndarray, ...]:
    seen = _probed(block, block.valid, index, halo)
    # One missing voxel in fifty, if they are scattered, lies beside most probes of a volume.
    if block.valid is not None and 2 * np.isinf(seen[4][0]).sum() > len(index):
        return _probed(_without_pinholes(block, block.valid, halo), block.valid, index, halo)
    return seen


def _without_pinholes(block: Block, valid: np.ndarray, halo: Shape) -> Block:
    """A missing voxel between two valid ones takes the value of the first."""
    raw, valid = block.raw.copy(), valid.copy()
    for axis in np.flatnonzero(halo):
        values, known = raw.swapaxes(0, axis), valid.swapaxes(0, axis)
        is_pinhole = known[:-2] & ~known[1:-1] & known[2:]
        values[1:-1][is_pinhole] = values[:-2][is_pinhole]
        known[1:-1] |= is_pinhole
    return replace(block, raw=read_only(raw, raw.dtype), mask=read_only(valid, np.bool_))


def _probed(
    block: Block, measured: np.ndarray | None, index: np.ndarray, halo: Shape
) -> tuple[np.ndarray, ...]:
    """A voxel that is valid but not `measured` is a copy: no evidence that neighbours are alike."""
    places = np.empty((3, len(index)), np.int64)
    means, steps, activity, isolation = np.zeros((4, block.raw.shape[-1], len(index)))
    spans = tuple(min(reach, 1) for reach in halo)
    turns, windows = np.zeros(len(index), bool), np.ones(len(index), np.uint8)
    found = (places, means, steps, activity, isolation, turns, windows)
    height, width = block.raw.shape[1:3]
    reads = _footprint(halo) @ (height * width, width, 1)
    _look_around(block.raw, block.valid, measured, block.with_halo(index), spans, reads, *found)
    places += np.subtract(start_of(block.box), start_of(block.core))[:, np.newaxis]
    return places, block.core_values(index).astype(np.float64), *found[1:]


@cache
def _footprint(halo: Shape) -> np.ndarray:
    """The (n, 3) steps to all that a probe reads: its full reach along one axis at most."""
    steps = np.array(list(itertools.product(*(range(-reach, reach + 1) for reach in halo))))
    return steps[(np.abs(steps) == _REACH).sum(axis=1) < 2]


@helper
def _is_clear(
    valid: np.ndarray | None, at: int, reads: np.ndarray, shape: Shape, place: Shape, spans: Shape
) -> bool:
    """Whether all that a probe reads is within the block, and valid."""
    for axis in range(3):
        if not _REACH * spans[axis] <= place[axis] < shape[axis] - _REACH * spans[axis]:
            return False
    clear = spans[0] + spans[1] + spans[2] > 0
    if valid is not None:
        for offset in reads:
            clear &= valid.flat[at + offset]
    return clear


@kernel
def _look_around(
    raw: np.ndarray,
    valid: np.ndarray | None,
    measured: np.ndarray | None,
    index: np.ndarray,
    spans: Shape,
    reads: np.ndarray,
    places: np.ndarray,
    means: np.ndarray,
    steps: np.ndarray,
    activity: np.ndarray,
    isolation: np.ndarray,
    turns: np.ndarray,
    windows: np.ndarray,
) -> None:
    depth, height, width, n_channels = raw.shape
    strides = (height * width * n_channels, width * n_channels, n_channels)
    size = (2 * spans[0] + 1) * (2 * spans[1] + 1) * (2 * spans[2] + 1)
    for i in range(len(index)):
        place = index[i] // (height * width), index[i] // width % height, index[i] % width
        places[0, i], places[1, i], places[2, i] = place
        clear = _is_clear(valid, index[i], reads, (depth, height, width), place, spans)
        for channel in range(n_channels):
            at = index[i] * n_channels + channel
            own, total, count = np.float64(raw.flat[at]), 0.0, 1
            activity[channel, i] = 0 if clear else np.inf
            nearest = next_nearest = np.inf
            for axis in range(3):
                if not (clear and spans[axis]):
                    continue
                # Five layers across this axis give the mean here, and one voxel to each side.
                first, second, along = (axis + 1) % 3, (axis + 2) % 3, strides[axis]
                a = b = c = d = e = 0.0
                for p in range(-spans[first], spans[first] + 1):
                    for q in range(-spans[second], spans[second] + 1):
                        j = at + p * strides[first] + q * strides[second]
                        before, after = raw.flat[j - along] - own, raw.flat[j + along] - own
                        a += raw.flat[j - 2 * along] - own
                        e += raw.flat[j + 2 * along] - own
                        b, c, d = b + before, c + (raw.flat[j] - own), d + after
                        if axis == 2 or (p == 0 and (axis == 1 or q == 0)):  # each one once
                            for gap, there in ((before, j - along), (after, j + along)):
                                if measured is None or measured.flat[there // n_channels]:
                                    total, count = total + gap, count + 1
                                    next_nearest = min(next_nearest, max(abs(gap), nearest))
                                    nearest = min(nearest, abs(gap))
                activity[channel, i] += (
                    (a - d) ** 2 + (e - b) ** 2 + (c - (b + d) / 2) ** 2 / 2
                ) / size**2
                turns[i] |= (raw.flat[at - along] - own) * (raw.flat[at + along] - own) > 0
                steps[channel, i] = raw.flat[at + 2 * along] - own
            means[channel, i], windows[i] = own + total / count, count
            isolation[channel, i] = next_nearest * next_nearest if count > 2 else 0
