"""The value of each channel (Bryson, Eq. 2)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._features.base import Feature, Setup, VoxelGrid


@dataclass(frozen=True)
class Intensity(Feature):
    name = "intensity"

    @classmethod
    def fit(cls, setup: Setup) -> Self:
        return cls()

    def width(self, n_channels: int) -> int:
        return n_channels

    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        return block.core_values(index)
