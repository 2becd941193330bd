"""The optical densities of haematoxylin, eosin and DAB in a brightfield picture."""

from dataclasses import dataclass

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._features.base import VoxelGrid
from voxmeans._features.lab import Lab

# What each stain absorbs of red, green and blue, as Ruifrok and Johnston measured it in
# "Quantification of histochemical staining by color deconvolution".
_ABSORBED = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_UNMIXING = np.linalg.inv(_ABSORBED).T.astype(np.float32)
_DARKEST = 1 / 255  # of the light; less is not measured


@dataclass(frozen=True)
class Stains(Lab):
    """It shares with Lab the need for red, green and blue of a known white."""

    name = "stains"

    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        light = block.core_values(index).astype(np.float32) / np.float32(self.white)
        return _UNMIXING @ -np.log10(light.clip(_DARKEST, 1))
