"""The mean of each channel over a window (Bryson, section 2.2)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Shape
from voxmeans._features.base import Feature, Setup, VoxelGrid, bulk_range
from voxmeans._features.window import window_size, window_sums

_STEPS_BITS = 24


@dataclass(frozen=True)
class Mean(Feature):
    name = "mean"
    windowed = True

    reach: float
    # Floats are summed as whole steps from an origin, for each channel.
    origin: tuple[float, ...]
    step: tuple[float, ...]

    @classmethod
    def fit(cls, setup: Setup) -> Self:
        low, high = bulk_range(setup.values)
        steps = [math.ldexp(1, math.frexp(span)[1] - _STEPS_BITS) for span in high - low]
        return cls(setup.reach, tuple(low.tolist()), tuple(steps))

    def width(self, n_channels: int) -> int:
        return len(self.origin)

    def suits(self, n_channels: int) -> bool:
        fits = len(self.origin) == len(self.step) == n_channels
        return fits and self.reach >= 0 and min(self.step) > 0

    def halo(self, grid: VoxelGrid) -> Shape:
        return grid.radii(self.reach)

    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        radii = self.halo(grid)
        means = np.empty(
            (len(self.origin), math.prod(block.core_shape) if index is None else len(index))
        )
        pairs = np.empty((1, *block.raw.shape[:3], 2), np.int64)
        valid = None if block.valid is None else block.valid.reshape(-1)
        limit = 2.0**62 / window_size(radii)
        for values, origin, step, mean in zip(
            block.values, self.origin, self.step, means, strict=True
        ):
            _to_steps(values.reshape(-1), valid, origin, 1 / step, limit, pairs.reshape(-1))
            _to_means(*window_sums(block, radii, pairs, None, index), origin, step, mean)
        return means


@kernel
def _to_steps(
    values: np.ndarray,
    valid: np.ndarray | None,
    origin: float,
    gain: float,
    limit: float,
    pairs: np.ndarray,
) -> None:
    """Write (steps, 1) for a valid value, and (0, 0) for any other."""
    for i in range(len(values)):
        counts = valid is None or valid[i]
        place = (values[i] - origin) * gain if counts else 0.0
        pairs[2 * i] = np.int64(np.rint(min(max(place, -limit), limit)))
        pairs[2 * i + 1] = counts


@kernel
def _to_means(
    sums: np.ndarray, counts: np.ndarray, origin: float, step: float, means: np.ndarray
) -> None:
    for i in range(len(sums)):
        means[i] = origin + step * sums[i] / max(counts[i], 1)
