"""Class probabilities, block by block, and the labels that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voxmeans._arrays.kinds import Array
from voxmeans._blocks import Runner, Shape
from voxmeans._features.space import Space, block_size
from voxmeans._intensity.classifier import IntensityLabeller
from voxmeans._intensity.deblurring import MAX_WIDTH, Deblurring
from voxmeans._label import label_blocks
from voxmeans._simd import SPARE
from voxmeans._spatial.votes import Poll, Votes
from voxmeans._texture.classes import Textures
from voxmeans._texture.interpolation import CellValues
from voxmeans._volume import Filler, Volume
from voxmeans._volume_block import Block, BlockLabeller

# Gives the (k, z, y, x) class probabilities of a block's core.
BlockShares = Callable[[Block], np.ndarray]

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

    def labels(self, volume: Volume, runner: Runner) -> Array:
        return label_blocks(volume, self.label, self.k, self.size, self.halo, runner)

    def probabilities(self, volume: Volume, runner: Runner) -> Array:
        def fill(block: Block, out: np.ndarray) -> None:
            out[:] = np.moveaxis(self.shares(block), 0, -1)

        filler = Filler(fill, np.float32, self.size, self.halo, (self.k,))
        return volume.filled(filler, runner, "Finding probabilities")


def intensity_sharer(labeller: IntensityLabeller) -> Sharer:
    def label(block: Block, labels: np.ndarray) -> None:
        labels.reshape(block.core_shape)[:] = labeller.labels(block)

    own, halo = labeller.intensities, labeller.halo
    k, n_planes = own.classes.k, len(own.projection.matrix)
    most = _BLOCK_BYTES // (12 * k + 28 * n_planes + 8 * len(own.projection.origin))
    usual = 1 << 20 if halo[0] else 1 << (16 if isinstance(own.classes, Deblurring) else 17)
    return Sharer(labeller.probabilities, label, k, halo, min(most, usual))


def distance_sharer(
    volume: Volume, space: Space, centers: np.ndarray, variance: float, votes: Votes
) -> Sharer:
    """Round Gaussian classes about k-means centres, with `variance` in the space's own scale."""
    grid, k, sharpness = space.grid(volume), len(centers), min(0.5 / variance, 1e30)
    reach = np.minimum(space.voxel_ratios(volume) * votes.reach, MAX_WIDTH)
    poll = Poll(tuple(reach.tolist()), votes.smoothing / sharpness)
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
