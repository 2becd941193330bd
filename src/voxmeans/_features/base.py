"""What every feature provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import NO_HALO, Shape
from voxmeans._engine.volume import Spacing
from voxmeans._texture.window_choice import TextureSurvey


@dataclass(frozen=True)
class VoxelGrid:
    """The voxel grid that a feature is computed on."""

    shape: Shape  # (z, y, x)
    ndim: int
    steps: Spacing  # (z, y, x), in the length unit of the fit

    @property
    def finest(self) -> float:
        spatial = list(zip(self.steps, self.shape, strict=True))[-self.ndim :]
        return min([step for step, length in spatial if length > 1] or [self.steps[-1]])

    def radii(self, reach: float) -> Shape:
        """The half-widths, in voxels, of a window that reaches this far along each axis."""
        return tuple(
            min(math.floor(reach / step + 0.5), length - 1)
            for step, length in zip(self.steps, self.shape, strict=True)
        )


@dataclass(frozen=True)
class Setup:
    """What a feature may fix its bins and scales from."""

    values: np.ndarray  # (channel, n): a sample of the image
    grid: VoxelGrid
    reach: float  # of a window, in the grid's unit
    n_bins: int
    survey: Callable[[], TextureSurvey]


@dataclass(frozen=True)
class Feature(ABC):
    """A vector for each voxel. Its fields are fixed by the fit, and saved with the model."""

    name: ClassVar[str]
    windowed: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, setup: Setup) -> Self: ...

    @abstractmethod
    def width(self, n_channels: int) -> int:
        """The length of the vector."""

    def suits(self, n_channels: int) -> bool:
        """Whether the fields, as loaded from a file, make sense for so many channels."""
        return True

    def halo(self, grid: VoxelGrid) -> Shape:
        return NO_HALO

    @abstractmethod
    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        """The (d, n) vectors of a block's core, or of the given flat positions in it."""


def bulk_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's range less the outer 0.1% at each end, so that hot pixels do not stretch it."""
    ordered = np.sort(values.astype(np.result_type(values, np.float32), order="C"), axis=1)
    trim = ordered.shape[1] // 1000
    low, high = ordered[:, trim], ordered[:, -1 - trim]
    flat = low == high
    ends = np.where(flat, ordered[:, [0, -1]].T, [low, high]).astype(np.float64)
    return ends[0], ends[1]
