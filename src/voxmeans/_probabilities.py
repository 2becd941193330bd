"""Class probabilities, block by block, and the labels that follow from them."""

import numpy as np

from voxmeans._adaptive.adaptation import BlockShares, on_grid
from voxmeans._adaptive.relax import Strengths, likeliest, smoothed_choices
from voxmeans._blocks import Box, Runner, Shape
from voxmeans._features.space import Space
from voxmeans._label import label_blocks
from voxmeans._volume import Block, Volume

_BLOCK_BYTES = 64 << 20


def distance_sharer(
    volume: Volume, space: Space, centers: np.ndarray, variance: float, prior: Strengths | None
) -> tuple[BlockShares, Shape]:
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

    return shares, tuple(map(sum, zip(space.halo(grid), strengths.halo, strict=True)))


def likeliest_labels(
    volume: Volume, shares: BlockShares, halo: Shape, k: int, runner: Runner
) -> np.ndarray:
    def label(block: Block, labels: np.ndarray) -> None:
        labels.reshape(block.core_shape)[:] = likeliest(shares(block))

    return label_blocks(volume, label, k, _block_size(volume, k, halo), halo, runner)


def all_shares(
    volume: Volume, shares: BlockShares, halo: Shape, k: int, runner: Runner
) -> np.ndarray:
    """(..., k) float32, from the same blocks as the labels."""
    probabilities = np.empty((*volume.shape, k), np.float32)

    def fill(box: Box) -> None:
        probabilities[box] = np.moveaxis(shares(volume.read(box, halo)), 0, -1)

    runner.run(fill, volume.boxes(_block_size(volume, k, halo), halo), "Finding probabilities")
    return probabilities.reshape(*volume.image_shape, k)


def _block_size(volume: Volume, k: int, halo: Shape) -> int:
    """Set by the shape and the model alone: a halo holds nearly all, not all, of the influence."""
    most = _BLOCK_BYTES // (8 * k + 28 * volume.n_channels + 8)
    return min(most, 1 << (20 if halo[0] else 16))
