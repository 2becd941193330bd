"""Each class's size in every slice, and its mean and scatter in every channel."""

from dataclasses import dataclass

import numpy as np

from voxmeans._blocks import Box, Runner, split
from voxmeans._jit import helper, kernel
from voxmeans._simd import bits_of, count_bits, lane_sum, lanes_of, load, lowest_bit, where
from voxmeans._volume import Volume, read_only

MAX_LABEL = 65535

_BLOCK_SIZE = 1 << 22
_LANES = 32
_STRIP = 2048
_FEW_CLASSES = 12


@dataclass(frozen=True)
class ClassSums:
    """Indexed by label, 0 included."""

    counts: np.ndarray  # (slice, label)
    means: np.ndarray  # (label, channel); NaN for a class with no valid voxel
    variances: np.ndarray  # (label, channel)


def class_sums(labels: np.ndarray, volume: Volume | None, runner: Runner) -> ClassSums:
    """`labels` is (z, y, x) integers. Voxels that are not valid count, but add to no mean."""
    top = int(labels.max())
    if top > MAX_LABEL or (labels.dtype.kind == "i" and labels.min() < 0):
        raise ValueError(f"labels must run from 0 to at most {MAX_LABEL}; renumber them.")
    n_channels = 0 if volume is None else volume.n_channels

    def of_block(box: Box) -> tuple[Box, np.ndarray, np.ndarray]:
        part = read_only(labels[box], np.min_scalar_type(top))
        counts = np.zeros((len(part), top + 1), np.int64)
        _count(part.reshape(len(part), -1), counts)
        moments = np.zeros((n_channels, top + 1, 4))
        if volume is not None:
            block = volume.read(box)
            if block.valid is not None:
                part = read_only(part * block.valid, part.dtype)
            for values, sums in zip(block.core_values(), moments, strict=True):
                _add_moments(part.reshape(-1), values, sums)
        return box, counts, moments.T

    counts = np.zeros((len(labels), top + 1), np.int64)
    sizes, means, scatter = np.zeros((3, top + 1, n_channels))
    for box, part_counts, (size, pivot, total, squares) in runner.map(
        of_block, split(labels.shape, _BLOCK_SIZE), "Measuring"
    ):
        counts[box[0]] += part_counts
        shift = total / np.maximum(size, 1)
        gap, share = pivot + shift - means, size / np.maximum(sizes + size, 1)
        scatter += squares - total * shift + gap * gap * sizes * share
        means += gap * share
        sizes += size
    means[sizes == 0] = scatter[sizes == 0] = np.nan
    return ClassSums(counts, means, np.maximum(scatter, 0) / np.maximum(sizes, 1))


@kernel
def _count(labels: np.ndarray, counts: np.ndarray) -> None:
    for z in range(len(labels)):
        few = counts.shape[1] <= _FEW_CLASSES
        whole = labels.shape[1] // _STRIP * _STRIP if few else 0
        for first in range(z * labels.shape[1], z * labels.shape[1] + whole, _STRIP):
            for label in range(counts.shape[1]):
                for at in range(first, first + _STRIP, 64):
                    counts[z, label] += count_bits(bits_of(load(labels, at, 64) == label))
        for label in labels[z, whole:]:
            counts[z, label] += 1


@helper
def _add_strip(
    labels: np.ndarray, values: np.ndarray, first: int, label: int, sums: np.ndarray
) -> None:
    size = 0
    for at in range(first, first + _STRIP, 64):
        members = bits_of(load(labels, at, 64) == label)
        if members and sums[0] + size == 0:
            sums[1] = values[at + lowest_bit(members)]
        size += count_bits(members)
    if size == 0:
        return
    total = squares = lanes_of(0, np.float64, _LANES)
    pivot = sums[1]
    for at in range(first, first + _STRIP, _LANES):
        run = lanes_of(load(values, at, _LANES), np.float64, _LANES)
        gap = where(load(labels, at, _LANES) == label, run - pivot, 0)
        total += gap
        squares += gap * gap
    sums[0] += size
    sums[2] += lane_sum(total)
    sums[3] += lane_sum(squares)


@kernel
def _add_moments(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """For each label but 0: its size, a value of its own, and the sum and squares about that."""
    whole = len(labels) // _STRIP * _STRIP if len(sums) <= _FEW_CLASSES else 0
    for first in range(0, whole, _STRIP):
        for label in range(1, len(sums)):
            _add_strip(labels, values, first, label, sums[label])
    for i in range(whole, len(labels)):
        row = sums[labels[i]]
        if labels[i]:
            if row[0] == 0:
                row[1] = values[i]
            gap = values[i] - row[1]
            row[0] += 1
            row[2] += gap
            row[3] += gap * gap
