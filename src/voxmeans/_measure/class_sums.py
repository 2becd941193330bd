"""Each class's size in every slice, and its mean and scatter in every channel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import bits_of, count_bits, lane_sum, lanes_of, load, lowest_bit, where
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import Lattice, each_box
from voxmeans._engine.arrays.tasks import loose_boxes
from voxmeans._engine.block import read_only
from voxmeans._engine.boxes import NO_HALO, Box, Runner, in_three_axes, shape_of
from voxmeans._engine.volume import Volume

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
    picked: list[np.ndarray]  # the labels on each lattice


def class_sums(
    labels: Array, volume: Volume | None, slice_axis: int, lattices: list[Lattice], runner: Runner
) -> ClassSums:
    """One pass, since lazy labels cost much to make. Voxels that are not valid add to no mean."""
    arrays = [labels, *(volume.arrays if volume else (None, None))]
    bare, n_channels = volume and volume.bare(), volume.n_channels if volume else 0

    def of_block(own: Box, part: np.ndarray, data: Any, mask: Any) -> tuple[Any, ...]:
        box, top = in_three_axes(own), int(part.max())
        if top > MAX_LABEL or (part.dtype.kind == "i" and part.min() < 0):
            raise ValueError(f"labels must run from 0 to at most {MAX_LABEL}; renumber them.")
        part = read_only(part, np.min_scalar_type(top)).reshape(shape_of(box))
        picked = [lattice.pick(box, part) for lattice in lattices]
        slices = read_only(part.swapaxes(0, slice_axis), part.dtype)
        counts = np.zeros((len(slices), top + 1), np.int64)
        _count(slices.reshape(len(slices), -1), counts)
        moments = np.zeros((n_channels, top + 1, 4))
        if bare:
            block = bare.block(box, NO_HALO, data, mask)
            if block.valid is not None:
                part = read_only(part * block.valid, part.dtype)
            for values, sums in zip(block.core_values(), moments, strict=True):
                _add_moments(part.reshape(-1), values, sums)
        return box[slice_axis], counts, moments.T, picked

    counts = np.zeros(((1, *labels.shape)[-3:][slice_axis], 1), np.int64)
    totals, all_picked = np.zeros((3, 1, n_channels)), []
    boxes = loose_boxes(arrays, labels.shape, _BLOCK_SIZE)
    for slices, part_counts, moments, picked in each_box(
        of_block, arrays, boxes, runner, "Measuring"
    ):
        n = part_counts.shape[1]
        if (more := n - counts.shape[1]) > 0:
            counts = np.pad(counts, [(0, 0), (0, more)])
            totals = np.pad(totals, [(0, 0), (0, more), (0, 0)])
        counts[slices, :n] += part_counts
        (sizes, means, scatter), (size, pivot, total, squares) = totals[:, :n], moments
        shift = total / np.maximum(size, 1)
        gap, share = pivot + shift - means, size / np.maximum(sizes + size, 1)
        scatter += squares - total * shift + gap * gap * sizes * share
        means += gap * share
        sizes += size
        all_picked.append([(at, one.astype(np.uint16)) for at, one in picked])
    sizes, means, scatter = totals
    means[sizes == 0] = scatter[sizes == 0] = np.nan
    grids = [
        one.joined(parts)
        for one, parts in zip(lattices, zip(*all_picked, strict=True), strict=True)
    ]
    return ClassSums(counts, means, np.maximum(scatter, 0) / np.maximum(sizes, 1), grids)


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
