"""Class probabilities, block by block, and the labels that follow from them."""

from dataclasses import dataclass

import numpy as np

from voxmeans._adaptive.adaptation import BlockShares, on_grid
from voxmeans._adaptive.relax import Strengths, likeliest, smoothed_choices
from voxmeans._arrays.kinds import Array
from voxmeans._blocks import Runner, Shape
from voxmeans._features.space import Space
from voxmeans._jit import kernel
from voxmeans._label import label_blocks
from voxmeans._texture.classes import Textures
from voxmeans._texture.interpolation import CellValues
from voxmeans._volume import Filler, Volume
from voxmeans._volume_block import Block, BlockLabeller

_BLOCK_BYTES = 64 << 20
_PRIOR_SWEEPS = 2  # the votes are weak: ten more sweeps change about one label in a thousand
_STRIP = 1024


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
        log_odds = space.distances(wider, grid, centers)
        _to_log_odds(log_odds, np.float32(min(0.5 / variance, 1e30)), np.empty(_STRIP, np.float32))
        valid = None if block.valid is None else block.valid[wider.core]
        return smoothed_choices(
            log_odds.reshape(-1, *wider.core_shape), valid, strengths, _PRIOR_SWEEPS
        )[:, *core]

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


@kernel
def _to_log_odds(distances: np.ndarray, sharpness: np.float32, least: np.ndarray) -> None:
    """In place, against the nearest class."""
    for first in range(0, distances.shape[1], _STRIP):
        least[:] = np.inf
        for j in range(len(distances)):
            row = distances[j, first : first + _STRIP]
            for i in range(len(row)):
                least[i] = row[i] if row[i] < least[i] else least[i]
        for j in range(len(distances)):
            row = distances[j, first : first + _STRIP]
            for i in range(len(row)):
                odds = (least[i] - row[i]) * sharpness
                row[i] = odds if odds > np.float32(-1e6) else np.float32(-1e6)
