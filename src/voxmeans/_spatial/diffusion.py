"""Denoising by diffusion whose flux is limited: the gradient flow of Huber's total variation.

Small differences diffuse as under a Gaussian. Across an edge no more flows than across noise, so
the edge stays sharp. Every voxel is updated at once, so no direction is preferred.
"""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._engine.boxes import Shape, box_at

# In units of the noise. A step between two noisy voxels is below this three times in four.
_FLUX_LIMIT = np.float32(1.6)


@dataclass(frozen=True)
class TileFrame:
    """Tiles of one shape in a flat array, each with a rim of one missing voxel.

    Every voxel then has its neighbours at fixed offsets, and a kernel needs no test for edges.
    """

    shape: Shape  # of a tile

    @property
    def rim(self) -> Shape:
        return 1 if self.shape[0] > 1 else 0, 1, 1

    @property
    def outer_shape(self) -> Shape:
        return tuple(side + 2 * rim for side, rim in zip(self.shape, self.rim, strict=True))

    @property
    def strides(self) -> Shape:
        """To the next voxel along z, y and x; 0 along z for a single slice."""
        _, height, width = self.outer_shape
        return height * width * self.rim[0], width, 1

    def framed(self, tiles: np.ndarray) -> np.ndarray:
        """From (count, ..., z, y, x) to (count, n), with zeros in the rims."""
        flat = np.zeros(
            (len(tiles), math.prod((*tiles.shape[1:-3], *self.outer_shape))), tiles.dtype
        )
        self.tiles(flat)[:] = tiles.reshape(len(tiles), -1, *self.shape)
        return flat

    def tiles(self, flat: np.ndarray) -> np.ndarray:
        """A (count, tile, z, y, x) view of (count, n) values, without the rims."""
        z, y, x = box_at(self.rim, self.shape)
        return flat.reshape(len(flat), -1, *self.outer_shape)[..., z, y, x]


@dataclass(frozen=True)
class Diffusion:
    n_steps: int
    conductances: tuple[float, ...]  # along z, y and x, from 0 to 1

    @property
    def rates(self) -> np.ndarray:
        """A voxel keeps the weight of two neighbours, so that the finest pattern dies out too."""
        return np.divide(self.conductances, 2 * sum(self.conductances) + 2).astype(np.float32)

    @property
    def halo(self) -> Shape:
        """Influence spreads as a Gaussian at most, so three widths hold nearly all of it."""
        widths = np.sqrt(2 * self.n_steps * self.rates)
        return tuple(min(math.ceil(3 * width), self.n_steps) for width in widths)

    def applied(self, planes: np.ndarray, frame: TileFrame) -> np.ndarray:
        """Denoise (count, n) framed values, in units of the noise. NaN marks a missing voxel."""
        if not self.n_steps:
            return planes
        denoised, spare = np.empty(planes.shape, np.float32), np.empty(planes.shape[1], np.float32)
        for source, target in zip(planes, denoised, strict=True):
            _diffuse(source, self.n_steps, frame.strides, self.rates, spare, target)
        return denoised


@helper
def _flux(step: np.float32) -> np.float32:
    """Nothing flows to or from a missing voxel."""
    return np.float32(0) if np.isnan(step) else min(max(step, -_FLUX_LIMIT), _FLUX_LIMIT)


@kernel
def _diffuse(
    source: np.ndarray,
    n_steps: int,
    strides: Shape,
    rates: np.ndarray,
    spare: np.ndarray,
    target: np.ndarray,
) -> None:
    for left in range(n_steps - 1, -1, -1):
        out = spare if left % 2 else target
        _step(source, strides, rates, out)
        source = out


@helper
def _step(source: np.ndarray, strides: Shape, rates: np.ndarray, target: np.ndarray) -> None:
    dz, dy, _ = strides
    first = max(dz, dy)
    for i in range(first):
        target[i] = target[-1 - i] = np.nan
    own, out = source[first:-first], target[first:-first]
    left, right = source[first - 1 :], source[first + 1 :]
    above, below = source[first - dy :], source[first + dy :]
    before, after = source[first - dz :], source[first + dz :]
    rate_z, rate_y, rate_x = rates[0], rates[1], rates[2]
    for i in range(len(own)):
        value = own[i]
        change = rate_x * (_flux(left[i] - value) + _flux(right[i] - value))
        change += rate_y * (_flux(above[i] - value) + _flux(below[i] - value))
        if dz:
            change += rate_z * (_flux(before[i] - value) + _flux(after[i] - value))
        out[i] = value + change
