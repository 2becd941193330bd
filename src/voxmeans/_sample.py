"""An even sample of a volume's valid voxels."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from voxmeans._blocks import Box, Runner, shape_of
from voxmeans._jit import kernel
from voxmeans._volume import NothingValidError, Volume

_JITTERS = 1 << 14


@dataclass(frozen=True)
class Sample:
    """Where the sampled voxels lie, and their values."""

    places: list[tuple[Box, np.ndarray]]  # each box with flat positions in it
    values: np.ndarray  # (channel, n)
    share: float  # of the valid voxels that were taken

    @property
    def size(self) -> int:
        return self.values.shape[1]


def draw_sample(volume: Volume, boxes: list[Box], wanted: int, runner: Runner) -> Sample:
    """Take about `wanted` valid voxels, or all of them if there are few more.

    The positions follow from the shape and the mask alone. With no seed in them, the squared
    errors of fits from different seeds can be compared.
    """
    share = wanted / volume.size
    while True:
        sample = _draw(volume, boxes, 1.0 if share > 0.25 else share, runner)
        if sample.share == 1 or sample.size >= 0.7 * wanted:
            break
        share *= wanted / max(sample.size, 8)
    if sample.size == 0:
        raise NothingValidError
    return sample


def _draw(volume: Volume, boxes: list[Box], share: float, runner: Runner) -> Sample:
    def draw_from(numbered: tuple[int, Box]) -> tuple[np.ndarray, np.ndarray]:
        number, box = numbered
        block = volume.read(box)
        index = spread_indices(math.prod(shape_of(box)), share, number)
        values = block.core_values(index)
        if block.mask is None and values.dtype.kind != "f":
            return index, values
        keep = np.isfinite(values).all(axis=0)
        if block.mask is not None:
            keep &= block.mask.reshape(-1)[index]
        return index[keep], values.compress(keep, axis=1)

    # Too little work in each block to be worth threads.
    drawn = list(Runner(1, runner.progress).map(draw_from, list(enumerate(boxes)), "Sampling"))
    places = [(box, index) for box, (index, _) in zip(boxes, drawn, strict=True) if len(index)]
    return Sample(places, np.concatenate([values for _, values in drawn], axis=1), share)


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
