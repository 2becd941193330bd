"""Oriented filter energies at several scales, with brightness and colour, over a window."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from voxmeans._engine.block import Block, BlockLabeller
from voxmeans._engine.boxes import Shape, start_of
from voxmeans._features.base import Feature, Setup, VoxelGrid
from voxmeans._texture.bank import Bank
from voxmeans._texture.interpolation import CellValues
from voxmeans._texture.pooling import N_DIRECTIONS, Window, projected
from voxmeans._texture.window_choice import TextureSurvey


@dataclass(frozen=True)
class Texture(Feature):
    name = "texture"
    windowed = True

    bank: Bank
    window: Window
    projection: np.ndarray

    @classmethod
    def fit(cls, setup: Setup) -> Self:
        return cls.of(setup.survey())

    @classmethod
    def of(cls, survey: TextureSurvey) -> Self:
        return cls(survey.bank, survey.view.window, survey.view.projection)

    def width(self, n_channels: int) -> int:
        return self.projection.shape[1]

    def suits(self, n_channels: int) -> bool:
        if not (self.bank.suits(n_channels) and self.window.is_sound):
            return False
        d = self.bank.n_features
        return self.projection.shape == (d, min(d, N_DIRECTIONS))

    def halo(self, grid: VoxelGrid) -> Shape:
        if len(self.bank.axes) > 1 and any(grid.shape[axis] == 1 for axis in self.bank.axes):
            raise ValueError(
                f"The model holds textures in {len(self.bank.axes)}-D, but the image has the shape "
                f"{grid.shape[-grid.ndim :]}; fit a model on this kind of image."
            )
        return self.bank.in_voxels(self.window.reach)

    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        found = self._on_cells(block, self.projection)
        if index is None:
            return found.over(block.box).reshape(len(found.planes), -1)
        places = np.array(np.unravel_index(index, block.core_shape))
        return found.at(places + np.reshape(start_of(block.box), (3, 1)))

    def labeller(self, grid: VoxelGrid, centers: np.ndarray) -> BlockLabeller:
        """The nearest centre has the greatest of these linear scores, which cells can hold."""
        middle = centers.mean(axis=0)
        offsets = ((centers + middle) * (centers - middle)).sum(axis=1) / 2

        def label(block: Block, labels: np.ndarray) -> None:
            scores = self._on_cells(block, self.projection @ (centers - middle).T)
            scores.planes[:] -= offsets.reshape(-1, 1, 1, 1)
            scores.label(block.box, labels)

        return label

    def _on_cells(self, block: Block, projection: np.ndarray) -> CellValues:
        pooled = self.window.over(self.bank.cells(block, self.window.group))
        return CellValues(projected(pooled.features, projection), pooled.size, pooled.start)
