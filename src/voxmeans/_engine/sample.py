"""An even sample of a volume's valid voxels."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner, Shape, shape_of, start_of
from voxmeans._engine.volume import NothingValidError, Volume

_JITTERS = 1 << 14
_MOST_TRIED = 1 << 24  # positions


@dataclass(frozen=True)
class Sample:
    """Where the sampled voxels lie, and their values."""

    places: list[tuple[Box, np.ndarray]]  # each box with flat positions in it
    values: np.ndarray  # (channel, n)
    share: float  # of the valid voxels that were taken

    @property
    def size(self) -> int:
        return self.values.shape[1]

    def tile_corners(self, sides: Shape, shape: Shape, unit: Shape = (1, 1, 1)) -> np.ndarray:
        """(n, 3): where the tiles start that hold a sampled voxel. Lengths are in `unit` voxels."""
        places = np.concatenate(
            [
                np.transpose(np.unravel_index(index, shape_of(box))) + start_of(box)
                for box, index in self.places
            ]
        )
        corners = np.minimum(places // unit // sides * sides, np.subtract(shape, sides))
        return np.unique(corners, axis=0)


def draw_sample(volume: Volume, boxes: list[Box], wanted: int, runner: Runner) -> Sample:
    """Take about `wanted` valid voxels, or all of them if there are few more.

    The positions follow from the shape and the mask alone. With no seed in them, the squared
    errors of fits from different seeds can be compared.
    """
    if not volume.is_deferred:  # too little work in each block to be worth threads
        runner = Runner(1, runner.progress)

    def draw_from(block: Block, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = block.core_values(index)
        if block.mask is not None or values.dtype.kind == "f":
            keep = np.isfinite(values).all(axis=0)
            if block.mask is not None:
                keep &= block.mask.reshape(-1)[block.with_halo(index)]
            index, values = index[keep], values.compress(keep, axis=1)
        return index, values

    share, n_voxels = wanted / volume.size, volume.size
    while True:
        share = 1.0 if share > 0.25 else share
        if share * n_voxels > _MOST_TRIED:
            # A pass finds the boxes that hold anything, so positions need not be held for all.
            is_used = volume.map(_has_valid, boxes, runner, "Searching")
            if not (boxes := list(itertools.compress(boxes, is_used))):
                raise NothingValidError
            n_voxels = 0
        indices = (
            spread_indices(math.prod(shape_of(box)), share, n) for n, box in enumerate(boxes)
        )
        used, items = zip(
            *(one for one in zip(boxes, indices, strict=True) if len(one[1])), strict=True
        )
        drawn = list(volume.map(draw_from, used, runner, "Sampling", items=items))
        size = sum(len(index) for index, _ in drawn)
        if share == 1 or size >= 0.7 * wanted:
            break
        share *= wanted / max(size, 8)
    if size == 0:
        raise NothingValidError
    places = [(box, index) for box, (index, _) in zip(used, drawn, strict=True) if len(index)]
    return Sample(places, np.concatenate([values for _, values in drawn], axis=1), share)


def _has_valid(block: Block) -> bool:
    return block.valid is None or bool(block.valid.any())


@lru_cache(maxsize=1)
def _jitter() -> np.ndarray:
    return np.random.default_rng(0).random(_JITTERS)


def spread_indices(size: int, share: float, phase: int = 0) -> np.ndarray:
    """One position from each run of `1 / share`, jittered so that no pattern aliases."""
    if share >= 1:
        return np.arange(size)
    index = np.empty(math.ceil(size * share), np.intp)
    return index[: _fill_runs(size, 1 / share, _jitter(), 4099 * phase, index)]


@kernel
def _fill_runs(size: int, run: float, jitter: np.ndarray, phase: int, index: np.ndarray) -> int:
    for i in range(len(index)):
        start, stop = np.ceil(i * run), np.ceil((i + 1) * run)
        index[i] = start + jitter[(i + phase) & (_JITTERS - 1)] * (stop - start)
        if index[i] >= size:
            return i
    return len(index)
