"""The physical coordinates of each voxel (Bryson, Eq. 1)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._features.base import Feature, Setup, VoxelGrid


@dataclass(frozen=True)
class Position(Feature):
    name = "position"

    ndim: int

    @classmethod
    def fit(cls, setup: Setup) -> Self:
        return cls(setup.grid.ndim)

    def width(self, n_channels: int) -> int:
        return self.ndim

    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        if grid.ndim != self.ndim:
            raise ValueError(
                f"The model holds positions in {self.ndim}-D, but the image is {grid.ndim}-D; "
                "fit a model without the position feature."
            )
        shape = block.core_shape
        places = np.indices(shape, sparse=True) if index is None else np.unravel_index(index, shape)
        planes = np.empty((self.ndim, *(shape if index is None else index.shape)), np.float32)
        for axis in range(-self.ndim, 0):
            planes[axis] = (places[axis] + block.box[axis].start) * grid.steps[axis]
        return planes.reshape(self.ndim, -1)
