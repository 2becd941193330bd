"""Smoothing that keeps pace with a pass through the slices, and so works within the cache.

A ring holds the few slices that the taps span along z, each already smoothed along y and x. It has
the shape (plane, slot, slice), and its last slot stays 0 for what lies beyond the block.
"""

from typing import Any

import numpy as np

from voxmeans._base.jit import helper
from voxmeans._base.simd import aligned_zeros, load, weighted
from voxmeans._spatial.buffer import LANES, PaddedBuffer, Taps, smooth_within


def empty_ring(buffer: PaddedBuffer, count: int, taps: Taps) -> np.ndarray:
    return aligned_zeros((count, 2 * len(taps[0]), buffer.slice), buffer.dtype)


@helper
def enter(
    ring: np.ndarray, planes: np.ndarray, z: int, taps: Taps, row: int, scratch: np.ndarray
) -> None:
    """Take in slice z of each plane, in place of the oldest; or nothing, if there is no such."""
    count, depth, size = planes.shape
    for plane in range(count if 0 <= z < depth else 0):
        start = (plane * depth + z) * size
        smooth_within(planes, start, ring, slot_of(ring, plane, z), size, taps, row, scratch)


@helper
def slot_of(ring: np.ndarray, plane: int, z: int) -> int:
    """Where a slice starts in the flat ring."""
    _, n_slots, size = ring.shape
    return (plane * n_slots + z % (n_slots - 1)) * size


@helper
def find_slots(ring: np.ndarray, z: int, depth: int, slots: np.ndarray) -> None:
    """Where the slices about z start, in the first plane."""
    for i in range(len(slots)):
        other = z + i - len(slots) // 2
        slots[i] = slot_of(ring, 0, other) if 0 <= other < depth else len(slots) * ring.shape[2]


@helper
def across(ring: np.ndarray, plane: int, at: int, slots: np.ndarray, taps: Taps) -> Any:
    """A run of the slice that `slots` lie about, smoothed along z too."""
    at, middle = at + plane * ring.shape[1] * ring.shape[2], len(slots) // 2
    total = weighted(load(ring, at + slots[middle], LANES), taps[0][0])
    for tap in range(1, middle + 1):
        before, after = slots[np.uint64(middle - tap)], slots[middle + tap]
        pair = load(ring, at + before, LANES) + load(ring, at + after, LANES)
        total += weighted(pair, taps[0][tap])
    return total
