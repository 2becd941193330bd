"""Label every voxel by its nearest centre, block by block."""

import numpy as np

from voxmeans._arrays.kinds import Array
from voxmeans._blocks import NO_HALO, Runner, Shape
from voxmeans._features.space import Space, block_size
from voxmeans._intensity.classes import count_cuts_below
from voxmeans._volume import Filler, Volume
from voxmeans._volume_block import Block, BlockLabeller


def label_volume(volume: Volume, space: Space, centers: np.ndarray, runner: Runner) -> Array:
    k = len(centers)
    if space.is_one_value:
        cuts = _cuts_as(volume.dtype, centers[:-1, 0] / 2 + centers[1:, 0] / 2)

        def by_cuts(block: Block, out: np.ndarray) -> None:
            count_cuts_below(block.raw.reshape(-1), *cuts, out)

        return label_blocks(volume, by_cuts, k, 1 << 21, NO_HALO, runner)

    grid = space.grid(volume)
    halo = space.halo(grid)
    size = block_size(volume, halo, 16 * volume.n_channels + space.window_bytes(k))
    return label_blocks(volume, space.labeller(grid, centers), k, size, halo, runner)


def label_blocks(
    volume: Volume, label: BlockLabeller, k: int, size: int, halo: Shape, runner: Runner
) -> Array:
    """Run a labeller over the volume, with 0 wherever a voxel is not valid."""

    def fill(block: Block, target: np.ndarray) -> None:
        if block.core_valid is not None and not block.core_valid.any():
            target[:] = 0
            return
        out = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
        label(block, out.reshape(-1))
        if block.core_valid is not None:
            np.multiply(out, block.core_valid.reshape(out.shape), out=target)
        elif out is not target:
            target[:] = out

    return volume.filled(
        Filler(fill, np.min_scalar_type(k), size, halo, top=k), runner, "Labelling"
    )


def _cuts_as(dtype: np.dtype, cuts: np.ndarray) -> tuple[np.ndarray, int]:
    """Round cuts down to the image's type, so comparing in it is exact; and the lowest label."""
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    reachable = np.minimum(cuts[cuts >= limits.min], limits.max)
    if dtype.kind == "f":
        rounded = reachable.astype(dtype)
        rounded = np.where(rounded > reachable, np.nextafter(rounded, limits.min), rounded)
    else:
        rounded = np.floor(reachable).astype(dtype)
    return rounded, 1 + len(cuts) - len(reachable)
