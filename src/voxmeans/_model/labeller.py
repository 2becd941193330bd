"""Label a volume block by block: class costs, then any spatial prior, then the cheapest class."""

from abc import ABC, abstractmethod

import numpy as np

from voxmeans._base.simd import SPARE
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import NO_HALO, ROW_COST, Runner, Shape
from voxmeans._engine.volume import Filler, Volume
from voxmeans._features.space import Space, block_size
from voxmeans._intensity.classes import count_cuts_below
from voxmeans._intensity.classifier import Correction, Intensities
from voxmeans._intensity.deblurring import MAX_WIDTH, Deblurring
from voxmeans._spatial.relax import likeliest
from voxmeans._spatial.votes import Poll, Votes
from voxmeans._texture.student_t import Textures

_BLOCK_BYTES = 64 << 20
_SUREST = 60  # log odds; beyond them, numbers are denormal and slow


class Labeller(ABC):
    """For the blocks of one volume. It may be sent to a worker, so it holds no array of that.

    A halo may hold only nearly all of the influence. So the size of the blocks is set by the shape
    and the model alone.
    """

    k: int
    halo: Shape
    size: int  # of a block, in voxels
    label_size: int | None = None  # where labels alone need far less memory than the costs
    row_cost = ROW_COST

    def take_blocks_of(self, other: "Labeller") -> None:
        self.halo, self.size, self.row_cost = other.halo, other.size, other.row_cost

    @abstractmethod
    def costs(self, block: Block) -> np.ndarray:
        """(k, z, y, x) for a block's core, with any spatial prior: minus the log probability."""

    def label(self, block: Block, out: np.ndarray) -> None:
        """Write the core's cheapest classes, flat and from 1, by the fastest way."""
        out[:] = likeliest(-self.costs(block).astype(np.float32, copy=False)).ravel()

    def block_probabilities(self, block: Block) -> np.ndarray:
        """The core's (k, z, y, x) probabilities."""
        return as_probabilities(self.costs(block))

    def corrected(self, block: Block) -> np.ndarray:
        """The block's (z, y, x, channel) values, without any background."""
        return block.raw

    def labels(self, volume: Volume, runner: Runner) -> Array:
        """With 0 wherever a voxel is not valid."""

        def fill(block: Block, target: np.ndarray) -> None:
            if block.core_valid is not None and not block.core_valid.any():
                target[:] = 0
                return
            out = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
            self.label(block, out.reshape(-1))
            if block.core_valid is not None:
                np.multiply(out, block.core_valid.reshape(out.shape), out=target)
            elif out is not target:
                target[:] = out

        size = self.label_size or self.size
        filler = Filler(
            fill, np.min_scalar_type(self.k), size, self.halo, top=self.k, row_cost=self.row_cost
        )
        return volume.filled(filler, runner, "Labelling")

    def probabilities(self, volume: Volume, runner: Runner) -> Array:
        def fill(block: Block, out: np.ndarray) -> None:
            odds = self.block_probabilities(block)
            out[:] = np.moveaxis(
                odds if block.valid is None else odds * block.valid[block.core], 0, -1
            )

        filler = Filler(fill, np.float32, self.size, self.halo, (self.k,), row_cost=self.row_cost)
        return volume.filled(filler, runner, "Finding probabilities")


class CenterLabeller(Labeller):
    """Round Gaussian classes about k-means centres, with `variance` in the space's own scale."""

    def __init__(
        self, volume: Volume, space: Space, centers: np.ndarray, variance: float, votes: Votes
    ) -> None:
        grid, self.k, self._sharpness = space.grid(volume), len(centers), min(0.5 / variance, 1e30)
        reach = np.minimum(space.voxel_ratios(volume) * votes.reach, MAX_WIDTH)
        self._poll = Poll(tuple(reach.tolist()), votes.smoothing / self._sharpness)
        self._distances, window = space.measurer(grid, centers), space.halo(grid)
        self.halo = tuple(map(sum, zip(window, self._poll.halo, strict=True)))
        # Each round reads all of a block's distances, so they should stay in the cache.
        cached = 1 << 18 if self.halo[0] else max((1 << 21) // (self.k + 14), 1 << 15)
        self.size = block_size(volume, window, 16 * self.k + 28 * volume.n_channels, cached)
        self._nearest = self._cuts = None
        if votes.smoothing:
            return
        if space.is_one_value:
            self._cuts = _cuts_as(volume.dtype, centers[:-1, 0] / 2 + centers[1:, 0] / 2)
            self.label_size = 1 << 21
        else:
            self._nearest = space.labeller(grid, centers)
            self.label_size = block_size(
                volume, window, 16 * volume.n_channels + space.window_bytes(self.k)
            )

    def costs(self, block: Block) -> np.ndarray:
        wider, core = block.widened(self._poll.halo)
        distances = self._distances(wider)
        after_votes = np.empty_like(distances)
        self._poll.labels(distances, wider.core_shape, wider.core_valid, after_votes)
        own = after_votes[:, :-SPARE].reshape(self.k, *wider.core_shape)[:, *core]
        return np.fmin(own - own.min(axis=0), _SUREST / self._sharpness) * self._sharpness

    def label(self, block: Block, out: np.ndarray) -> None:
        if self._cuts:
            count_cuts_below(block.core_values()[0], *self._cuts, out)
        elif self._nearest:
            self._nearest(block, out)
        else:
            wider, core = block.widened(self._poll.halo)
            chosen = self._poll.labels(self._distances(wider), wider.core_shape, wider.core_valid)
            out.reshape(block.core_shape)[:] = chosen[core]


class ThresholdLabeller(Labeller):
    halo, size = NO_HALO, 1 << 20

    def __init__(self, dtype: np.dtype, cuts: np.ndarray) -> None:
        self.k, self._cuts = len(cuts) + 1, _cuts_as(dtype, np.nextafter(cuts, -np.inf))

    def costs(self, block: Block) -> np.ndarray:
        labels = np.empty(block.core_shape, np.min_scalar_type(self.k))
        self.label(block, labels.reshape(-1))
        return np.float32(_SUREST) * (labels != np.arange(1, self.k + 1).reshape(-1, 1, 1, 1))

    def label(self, block: Block, out: np.ndarray) -> None:
        count_cuts_below(block.core_values()[0], *self._cuts, out)


class IntensityLabeller(Labeller):
    def __init__(self, fitted: Intensities, correction: Correction) -> None:
        self._classes = fitted.classes
        self._diffusion = fitted.diffusion
        self.correction = correction
        self.k, (n_planes, n_channels) = fitted.classes.k, fitted.projection.matrix.shape
        self.halo, in_a_slice = fitted.diffusion.halo, 1 << 18
        if isinstance(fitted.classes, Deblurring):
            self.halo, in_a_slice = fitted.classes.strengths.halo, 1 << 17
            self.row_cost = 4 if self.halo[0] else ROW_COST  # small slices stay in the cache
        most = _BLOCK_BYTES // (12 * self.k + 28 * n_planes + 8 * n_channels)
        self.size = min(most, 1 << 19 if self.halo[0] else in_a_slice)

    def costs(self, block: Block) -> np.ndarray:
        if isinstance(self._classes, Deblurring):
            return _as_costs(self.block_probabilities(block))
        costs = self._classes.costs(np.nan_to_num(self._denoised(block)))
        return costs.reshape(-1, *block.core_shape)

    def block_probabilities(self, block: Block) -> np.ndarray:
        if not isinstance(self._classes, Deblurring):
            return super().block_probabilities(block)
        odds = self._classes.swept(self.correction.planes(block)).probabilities[:, *block.core]
        odds += np.float32(1e-9)  # they were rounded, some to 0, which has no logarithm
        return odds / odds.sum(axis=0)

    def label(self, block: Block, out: np.ndarray) -> None:
        if isinstance(self._classes, Deblurring):
            swept = self._classes.swept(self.correction.planes(block))
            out.reshape(block.core_shape)[:] = swept.labels[block.core]
        else:
            out[:] = self._classes.labels(self._denoised(block))

    def corrected(self, block: Block) -> np.ndarray:
        is_corrected = self.correction.fields and len(self.correction.projection.origin) == len(
            block.values
        )
        return block.raw + self.correction.change(block) if is_corrected else block.raw

    def _denoised(self, block: Block) -> np.ndarray:
        planes = self.correction.planes(block, self._diffusion)
        return np.ascontiguousarray(planes).reshape(len(planes), -1)


class TextureLabeller(Labeller):
    def __init__(self, volume: Volume, space: Space, textures: Textures) -> None:
        space.halo(space.grid(volume))  # refuses an image that the filters do not suit
        assert space.texture
        self._bank, self._textures, self.k = space.texture.bank, textures, len(textures.means)
        self.halo = self._bank.in_voxels(textures.reach)
        self.size = min(
            1 << 21 if self.halo[0] else max(1 << 18, (12 * max(self.halo)) ** 2), 1 << 22
        )

    def costs(self, block: Block) -> np.ndarray:
        probabilities = self._textures.probabilities(self._bank.cells(block, (1, 1, 1)))
        return _as_costs(probabilities.over(block.box))

    def label(self, block: Block, out: np.ndarray) -> None:
        self._textures.probabilities(self._bank.cells(block, (1, 1, 1))).label(block.box, out)


def as_probabilities(costs: np.ndarray) -> np.ndarray:
    odds = np.exp(-np.fmin(costs - costs.min(axis=0), _SUREST), dtype=np.float32)
    return np.divide(odds, odds.sum(axis=0), out=odds)


def _as_costs(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities, 1e-30), dtype=np.float64)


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
