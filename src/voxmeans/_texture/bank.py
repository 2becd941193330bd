"""A bank of filters at several scales, and what it finds in the cells of a block."""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Shape, shape_of, start_of
from voxmeans._spatial.buffer import PaddedBuffer, gaussian_taps
from voxmeans._texture.filters import MAX_CELL, halved, mirror_into_gaps, n_energies, responses

MAX_CHANNELS = 16
_MOST_LEVELS = 4
LEAST_ENERGY = 2e-3  # of the span: a flat patch has a finite logarithm
_RIM_TRUST = 0.05


@dataclass(frozen=True)
class CellMap:
    """Filter energies, then signed features, each as a mean over a box of voxels."""

    means: np.ndarray  # (d, z, y, x)
    trust: np.ndarray  # (z, y, x): 1 where the filters saw only valid voxels, 0 with none valid
    n_energies: int
    size: Shape  # of a cell, in voxels
    start: Shape  # the first cell's corner, in voxels of the volume

    @cached_property
    def features(self) -> np.ndarray:
        """The means, with energies as logarithms: contrast then adds, where it multiplied."""
        features, n = self.means.copy(), self.n_energies
        features[:n] *= np.float32(1 / LEAST_ENERGY)
        features[:n] += 1
        np.log(features[:n], out=features[:n])
        return features

    def coarsened(self, factors: Shape) -> "CellMap":
        """Cells so many times as large, where the map's sides are multiples of that."""
        if max(factors) == 1:
            return self
        trust = box_means(self.trust, factors)
        means = box_means(self.means * self.trust, factors) / np.maximum(trust, np.float32(1e-9))
        size = tuple(np.multiply(self.size, factors).tolist())
        return CellMap(means, trust, self.n_energies, size, self.start)

    def pooled(self, widths: tuple[float, ...]) -> "CellMap":
        means = weighted_means(self.means, self.trust, widths)
        return CellMap(means, self.trust, self.n_energies, self.size, self.start)


@dataclass(frozen=True)
class Bank:
    """Filters on a pyramid, whose coarsest level has one value for each cell."""

    middle: tuple[float, ...]  # for each channel
    span: tuple[float, ...]  # of the bulk of its values
    limit: float  # in spans from the middle: values are clipped there, so a hot pixel is no texture
    axes: tuple[int, ...]  # of z, y and x, those that the filters run along
    size: tuple[int, ...]  # of a cell along z, y and x: powers of two

    def suits(self, n_channels: int) -> bool:
        return (
            len(self.middle) == len(self.span) == n_channels <= MAX_CHANNELS
            and min(*self.span, self.limit) > 0
            and self.axes in [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
            and len(self.size) == 3
            and all(0 < side <= MAX_CELL and side.bit_count() == 1 for side in self.size)
        )

    @property
    def n_levels(self) -> int:
        return min(max(self.size).bit_length(), _MOST_LEVELS)

    @property
    def n_energies(self) -> int:
        return self.n_levels * n_energies(len(self.axes), len(self.span))

    @property
    def n_features(self) -> int:
        return self.n_energies + self.n_levels + len(self.span)

    def in_voxels(self, cells: Shape) -> Shape:
        return tuple(np.multiply(cells, self.size).tolist())

    def cells(self, block: Block, group: Shape) -> CellMap:
        """The block's cells, in whole groups that are counted from the volume's corner."""
        units = np.multiply(self.size, group)
        skipped = np.minimum(-np.array(start_of(block.outer)) % units, start_of(block.core))
        box = tuple(slice(int(n), side) for n, side in zip(skipped, block.raw.shape, strict=False))
        margins = [(0, int(n)) for n in -np.array(shape_of(box)) % units]
        valid = np.ones(shape_of(box), bool) if block.valid is None else block.valid[box]
        level = self._standardised(block.values[:, *box])
        if block.valid is not None:
            mirror_into_gaps(level, valid, 2 * max(self.size))
        if np.any(margins):
            level, valid = np.pad(level, [(0, 0), *margins], "symmetric"), np.pad(valid, margins)

        found, size = [], self.size
        while True:
            if max(size).bit_length() <= _MOST_LEVELS:
                found.append(responses(level, self.axes, size))
            if max(size) == 1:
                break
            # Thick slices join in only when the other axes have become as coarse as they are.
            for axis in (axis for axis in range(3) if size[axis] == max(size)):
                level = halved(level, 1 + axis)
            size = tuple(side // 2 if side == max(size) else side for side in size)
        means = np.concatenate([*(one[:-1] for one in found), *(one[-1:] for one in found), level])
        start = tuple((skipped + start_of(block.outer)).tolist())
        return CellMap(means, self._trust(valid), self.n_energies, self.size, start)

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """Brightness first, and then the opponent colours."""
        level = np.empty(values.shape, np.float32)
        precision = np.result_type(values, np.float32).type
        with np.errstate(over="ignore", invalid="ignore"):
            for out, own, middle, span in zip(level, values, self.middle, self.span, strict=True):
                np.multiply(own - precision(middle), precision(1 / span), out=out, casting="unsafe")
        level.clip(-self.limit, self.limit, out=level)
        if len(level) == 1:
            return level
        return np.einsum("ab,b...->a...", self._opponents.astype(np.float32), level)

    @property
    def _opponents(self) -> np.ndarray:
        """The mean of the channels, and each next one's difference from those before it."""
        n = len(self.span)
        rows = np.tri(n, k=-1) - np.diag(np.arange(n))
        rows[0] = 1
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) / math.sqrt(n)

    def brightness(self, features: np.ndarray) -> np.ndarray:
        """Of (n, d) features, up to a constant."""
        return np.linalg.solve(self._opponents, features[:, -len(self.span) :].T).T @ self.span

    def _trust(self, valid: np.ndarray) -> np.ndarray:
        share = box_means(valid.view(np.uint8), self.size)
        whole = share > 0.3
        for axis in (axis for axis in self.axes if share.shape[axis] > 4):
            line = np.moveaxis(whole, axis, 0)
            line[1:-1] &= line[2:] & line[:-2]
            line[[0, -1]] = False
        return np.where(whole, np.float32(1), np.float32(_RIM_TRUST) * share)


def box_means(planes: np.ndarray, factors: Shape) -> np.ndarray:
    """Means over boxes of the last three axes, whose sides are powers of two."""
    for axis, factor in enumerate(factors):
        for _ in range(factor.bit_length() - 1):
            along = planes.swapaxes(axis - 3, -1)
            planes = np.add(along[..., ::2], along[..., 1::2], dtype="f4").swapaxes(axis - 3, -1)
    return planes * np.float32(1 / math.prod(factors))


def weighted_means(
    planes: np.ndarray, weights: np.ndarray, widths: tuple[float, ...]
) -> np.ndarray:
    """(n, z, y, x) planes under a Gaussian window; 0 where there is no weight within reach."""
    taps = gaussian_taps(widths)
    buffer = PaddedBuffer(weights.shape, taps)
    stack = buffer.planes(len(planes) + 1)
    np.multiply(planes, weights, out=buffer.view(stack)[:-1])
    buffer.view(stack)[-1] = weights
    sums = buffer.view(buffer.smoothed(stack, taps))
    return sums[:-1] * (1 / np.maximum(sums[-1], np.float32(1e-9)))
