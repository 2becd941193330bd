"""The counts in each bin of a window, one histogram a channel (Bryson, Eqs. 3 and 4)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from voxmeans._base.choices import MAX_BINS
from voxmeans._base.jit import kernel
from voxmeans._base.simd import SPARE
from voxmeans._engine.block import Block, BlockLabeller
from voxmeans._engine.boxes import Shape
from voxmeans._features.base import Feature, Setup, VoxelGrid, bulk_range
from voxmeans._features.window import least_window_sums, window_size, window_sums

_BINS_AT_ONCE = 16
_CLASSES_AT_ONCE = 8
_LEAST_SCORE_BITS = 18


@dataclass(frozen=True)
class Histogram(Feature):
    name = "histogram"
    windowed = True

    reach: float
    n_bins: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    total: int  # a window that an edge or the mask cuts is scaled up to this many voxels

    @classmethod
    def fit(cls, setup: Setup) -> Self:
        low, high = bulk_range(setup.values)
        if _fills_eight_bits(setup.values, low.min(), high.max()):
            low, high = np.zeros_like(low), np.full_like(high, 256)
        total = window_size(setup.grid.radii(setup.reach))
        return cls(setup.reach, setup.n_bins, tuple(low.tolist()), tuple(high.tolist()), total)

    def width(self, n_channels: int) -> int:
        return self.n_bins * len(self.low)

    def suits(self, n_channels: int) -> bool:
        fits = len(self.low) == len(self.high) == n_channels
        return fits and self.reach >= 0 and 2 <= self.n_bins <= MAX_BINS and self.total > 0

    def halo(self, grid: VoxelGrid) -> Shape:
        return grid.radii(self.reach)

    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        radii, codes = self.halo(grid), self._codes(block)
        rows = []
        for channel in range(len(codes)):
            for first in range(0, self.n_bins, _BINS_AT_ONCE):
                one_hot = np.eye(self.n_bins + 1, _BINS_AT_ONCE, -first, np.int32)[np.newaxis]
                sums = window_sums(block, radii, codes[channel : channel + 1], one_hot, index)
                rows.append(sums[: self.n_bins - first])
        counts = np.concatenate(rows, dtype=np.float32)
        counts *= self.total / np.maximum(counts[: self.n_bins].sum(axis=0), 1)
        return counts

    def labeller(self, grid: VoxelGrid, centers: np.ndarray) -> BlockLabeller:
        """A function that writes the nearest centre, from 1, with no histogram formed."""
        radii = self.halo(grid)
        scores, _ = self._scores(centers, window_size(radii))
        groups = {
            # Spare lanes repeat the last class, and lose the tie.
            first + 1: scores.take(range(first, first + _CLASSES_AT_ONCE), axis=-1, mode="clip")
            for first in range(0, len(centers), _CLASSES_AT_ONCE)
        }
        # With one group, only the lowest bits of a winner matter.
        winner_type = scores.dtype if len(groups) > 1 else np.dtype(np.uint8)

        def label(block: Block, labels: np.ndarray) -> None:
            codes, best = self._codes(block), None
            for first_label, group in groups.items():
                winners = np.empty(len(labels), winner_type)
                least_window_sums(block, radii, codes, group, winners)
                _keep_best(winners, first_label, best, labels)
                best = winners if best is None else best

        return label

    def distances(
        self, block: Block, grid: VoxelGrid, centers: np.ndarray, gain: float
    ) -> np.ndarray:
        """(k, n + SPARE) squared distances times `gain` squared, up to a term for each voxel."""
        radii, codes = self.halo(grid), self._codes(block)
        scores, unit = self._scores(centers, window_size(radii))
        distances = np.empty((len(centers), math.prod(block.core_shape) + SPARE), np.float32)
        step = _CLASSES_AT_ONCE - 1  # the last lane counts the valid voxels
        for first in range(0, len(centers), step):
            group = scores.take(range(first, first + step + 1), axis=-1, mode="clip")
            group[..., -1] = 0
            group[0, :-1, -1] = 1
            sums, rows = window_sums(block, radii, codes, group), distances[first : first + step]
            scale = np.divide(unit * gain**2, np.maximum(sums[-1], 1), dtype=np.float32)
            np.multiply(sums[: len(rows)], scale, out=rows[:, :-SPARE], dtype=np.float32)
        return distances

    def _scores(self, centers: np.ndarray, size: int) -> tuple[np.ndarray, float]:
        """A (channel, bin, class) table whose window mean is the distance to each centre.

        The distance from h to c is |c|^2 - 2 h.c plus a term of h alone, and h.c is a window sum
        of c[bin]. The entries are whole multiples of the returned unit.
        """
        per_bin = centers.reshape(len(centers), -1, self.n_bins).transpose(1, 2, 0)
        scores = (per_bin**2).sum(axis=1, keepdims=True) - 2 * self.total * per_bin
        scores -= scores.mean(axis=2, keepdims=True)
        terms = len(scores) * size * _CLASSES_AT_ONCE
        dtype = np.int32 if terms < 1 << (31 - _LEAST_SCORE_BITS) else np.int64
        unit = 1.01 * np.abs(scores).max() * terms / np.iinfo(dtype).max or 1.0
        table = np.zeros((len(scores), self.n_bins + 1, len(centers)), dtype)
        table[:, :-1] = np.rint(scores / unit)
        return table, float(unit)

    def _codes(self, block: Block) -> np.ndarray:
        """The bin of each (channel, z, y, x) value. Invalid voxels go to one bin past the last."""
        codes = np.empty(block.values.shape, np.min_scalar_type(self.n_bins))
        valid = None if block.valid is None else block.valid.reshape(-1)
        for values, low, high, out in zip(block.values, self.low, self.high, codes, strict=True):
            span = (high - low) or 1.0
            _to_bins(values.reshape(-1), valid, low, self.n_bins / span, self.n_bins, out.ravel())
        return codes


def _fills_eight_bits(values: np.ndarray, low: float, high: float) -> bool:
    """Whether the paper's bins, over 0..255, suit the values: judged by them, not by their type."""
    return (
        low >= 0
        and low + 64 <= high <= 255
        and (values.dtype.kind != "f" or np.array_equal(values, np.rint(values)))
    )


@kernel
def _to_bins(
    values: np.ndarray,
    valid: np.ndarray | None,
    low: float,
    gain: float,
    n_bins: int,
    codes: np.ndarray,
) -> None:
    for i in range(len(values)):
        place = (values[i] - low) * gain
        place = min(place, n_bins - 1.0) if place > 0 else 0.0
        codes[i] = np.int32(place if valid is None or valid[i] else n_bins)


@kernel
def _keep_best(
    winners: np.ndarray, first_label: int, best: np.ndarray | None, labels: np.ndarray
) -> None:
    for i in range(len(winners)):
        label = first_label + (winners[i] & (_CLASSES_AT_ONCE - 1))
        if best is None:
            labels[i] = label
        else:
            closer = winners[i] | (_CLASSES_AT_ONCE - 1) < best[i]
            labels[i] = label if closer else labels[i]
            best[i] = winners[i] if closer else best[i]
