"""Class probabilities, block by block, and the labels that follow from them."""

from dataclasses import dataclass

import numpy as np

from voxmeans._adaptive.adaptation import BlockShares, on_grid
from voxmeans._adaptive.relax import Strengths, likeliest
from voxmeans._adaptive.votes import Poll
from voxmeans._arrays.kinds import Array
from voxmeans._blocks import Runner, Shape
from voxmeans._features.space import Space, block_size
from voxmeans._label import label_blocks
from voxmeans._simd import SPARE
from voxmeans._texture.classes import Textures
from voxmeans._texture.interpolation import CellValues
from voxmeans._volume import Filler, Volume
from voxmeans._volume_block import Block, BlockLabeller

_BLOCK_BYTES = 64 << 20
_SUREST = 60  # log odds; beyond them, numbers are denormal and slow


@dataclass(frozen=True)
class Sharer:
    """Gives the probabilities of a block, and its labels.

    A halo may hold only nearly all of the influence. So the size of the blocks is set by the shape
    and the model alone.
    """

    shares: BlockShares
    label: BlockLabeller
    k: int
    halo: Shape
    size: int

    @classmethod
    def of(cls, shares: BlockShares, halo: Shape, k: int, n_channels: int) -> "Sharer":
        def label(block: Block, labels: np.ndarray) -> None:
            labels.reshape(block.core_shape)[:] = likeliest(shares(block))

        most = _BLOCK_BYTES // (8 * k + 28 * n_channels + 8)
        return cls(shares, label, k, halo, min(most, 1 << (20 if halo[0] else 16)))

    def labels(self, volume: Volume, runner: Runner) -> Array:
        return label_blocks(volume, self.label, self.k, self.size, self.halo, runner)

    def probabilities(self, volume: Volume, runner: Runner) -> Array:
        def fill(block: Block, out: np.ndarray) -> None:
            out[:] = np.moveaxis(self.shares(block), 0, -1)

        filler = Filler(fill, np.float32, self.size, self.halo, (self.k,))
        return volume.filled(filler, runner, "Finding probabilities")


def distance_sharer(
    volume: Volume, space: Space, centers: np.ndarray, variance: float, prior: Strengths | None
) -> Sharer:
    """Round Gaussian classes about k-means centres, with `variance` in the space's own scale."""
    grid, k, sharpness = space.grid(volume), len(centers), min(0.5 / variance, 1e30)
    strengths = on_grid(prior or Strengths((0.0,) * 3, (0.0,) * 3, 0.0), space.spacing, volume)
    poll = Poll(strengths.reach, strengths.smoothing / sharpness)
    measure = space.measurer(grid, centers)

    def label(block: Block, labels: np.ndarray) -> None:
        wider, core = block.widened(poll.halo)
        chosen = poll.labels(measure(wider), wider.core_shape, wider.core_valid)
        labels.reshape(block.core_shape)[:] = chosen[core]

    def shares(block: Block) -> np.ndarray:
        wider, core = block.widened(poll.halo)
        distances = measure(wider)
        lessened = np.empty_like(distances)
        poll.labels(distances, wider.core_shape, wider.core_valid, lessened)
        odds = lessened[:, :-SPARE].reshape(k, *wider.core_shape)[:, *core]
        odds -= odds.min(axis=0)
        odds = np.exp(np.minimum(odds, _SUREST / sharpness) * -sharpness)
        return odds * (block.valid is None or block.valid[block.core]) / odds.sum(axis=0)

    halo = tuple(map(sum, zip(space.halo(grid), poll.halo, strict=True)))
    # Each round reads all of a block's distances, so they should stay in the cache.
    cached = 1 << 18 if halo[0] else max((1 << 21) // (k + 14), 1 << 15)
    size = block_size(volume, space.halo(grid), 16 * k + 28 * volume.n_channels, cached)
    return Sharer(shares, label, k, halo, size)


def texture_sharer(volume: Volume, space: Space, textures: Textures) -> Sharer:
    space.halo(space.grid(volume))  # refuses an image that the filters do not suit
    assert space.texture
    bank = space.texture.bank

    def of_cells(block: Block) -> CellValues:
        return textures.soft_shares(bank.cells(block, (1, 1, 1)))

    def shares(block: Block) -> np.ndarray:
        values = of_cells(block).over(block.box)
        values /= np.maximum(values.sum(axis=0), np.float32(1e-9))
        return values if block.valid is None else values * block.valid[block.core]

    def label(block: Block, labels: np.ndarray) -> None:
        of_cells(block).label(block.box, labels)

    halo = bank.in_voxels(textures.reach)
    size = 1 << 21 if halo[0] else max(1 << 18, (12 * max(halo)) ** 2)
    return Sharer(shares, label, len(textures.means), halo, min(size, 1 << 22))
