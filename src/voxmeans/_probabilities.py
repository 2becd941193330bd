"""Class probabilities, block by block, and the labels that follow from them."""

from dataclasses import dataclass

import numpy as np

from voxmeans._adaptive.adaptation import BlockShares, on_grid
from voxmeans._adaptive.relax import Strengths, likeliest, smoothed_choices
from voxmeans._arrays.kinds import Array
from voxmeans._block import Block, BlockLabeller
from voxmeans._blocks import Runner, Shape
from voxmeans._features.space import Space
from voxmeans._label import label_blocks
from voxmeans._texture.classes import Textures
from voxmeans._texture.interpolation import CellValues
from voxmeans._volume import Filler, Volume

_BLOCK_BYTES = 64 << 20


@dataclass(frozen=True)
class Sharer:
    """Gives the probabilities of a block, and its labels.

    A halo holds nearly all, not all, of the influence. So the size of the blocks is set by the
    shape and the model alone.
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
    grid = space.grid(volume)
    strengths = on_grid(prior or Strengths((0.0,) * 3, (0.0,) * 3, 0.0), space.spacing, volume)

    def shares(block: Block) -> np.ndarray:
        wider, core = block.widened(strengths.halo)
        distances = space.distances(wider, grid, centers).reshape(-1, *wider.core_shape)
        with np.errstate(over="ignore", invalid="ignore"):
            log_odds = (distances.min(axis=0) - distances) * np.float32(0.5 / variance)
        valid = None if block.valid is None else block.valid[wider.core]
        return smoothed_choices(np.fmax(log_odds, -1e6), valid, strengths)[:, *core]

    halo = tuple(map(sum, zip(space.halo(grid), strengths.halo, strict=True)))
    return Sharer.of(shares, halo, len(centers), volume.n_channels)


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
