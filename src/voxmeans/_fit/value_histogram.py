"""The value histogram of a one-channel volume: exact where it can be, else finely binned."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._base.simd import bits_of, lanes_of, load, lowest_bit, store, where
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner
from voxmeans._engine.sample import draw_sample
from voxmeans._engine.volume import NothingValidError, Volume

MAX_DISTINCT = 1 << 16

_BLOCK_SIZE = 1 << 21
_HASH_BITS = 18
_MOST_SPLITS = 16
_STEPS = 256  # within a bin
_ONE_COUNT = 1 << 32
_LANES = 64
_STRIP = 512
_TAIL_BINS_PER_OCTAVE = 16
_TAIL_BINS = 128 * _TAIL_BINS_PER_OCTAVE


@dataclass(frozen=True)
class Levels:
    """Ascending values with their counts. A binned level stands at the mean of its bin."""

    values: np.ndarray
    counts: np.ndarray
    scatter: np.ndarray = field(default_factory=lambda: np.zeros(1))  # squared error in each bin


def count_levels(volume: Volume, runner: Runner) -> Iterator[Levels]:
    """Count each value if there are at most 65,536 distinct ones; else bin them, ever finer."""
    boxes = volume.loose_boxes(_BLOCK_SIZE)
    count = _distinct_levels if volume.dtype.kind == "f" else _integer_levels
    if (levels := count(volume, boxes, runner)) is not None:
        if len(levels.values) == 0:
            raise NothingValidError
        yield levels
        return
    yield _even_levels(volume, boxes, 1 << 12, runner)  # these fit the fastest cache
    yield _even_levels(volume, boxes, 1 << 16, runner)
    # For classes far narrower than the whole range: bin at the quantiles of a sample, and keep
    # splitting the bins that scatter most.
    edges = np.unique(_sampled(volume, 1 << 15, runner))
    for _ in range(_MOST_SPLITS):
        yield (levels := _levels_between(volume, edges, runner))
        edges = np.union1d(edges, levels.values[np.argsort(levels.scatter)[-2048:]])


def _sampled(volume: Volume, size: int, runner: Runner) -> np.ndarray:
    return draw_sample(volume, volume.boxes(_BLOCK_SIZE), size, runner).values[0].astype(np.float64)


def _even_levels(volume: Volume, boxes: list[Box], n_bins: int, runner: Runner) -> Levels:
    sample = _sampled(volume, 4096, runner)
    low, high = np.sort(sample)[[len(sample) // 1000, -1 - len(sample) // 1000]]
    span = (high - low) or np.ptp(sample) or abs(low) or 1.0
    origin = float(volume.dtype.type(max(low - 0.125 * span, float(np.finfo(volume.dtype).min))))
    width = 1.25 * span / n_bins

    def bin_moments(block: Block) -> np.ndarray:
        values = block.raw.reshape(-1)
        mask = None if block.mask is None else block.mask.reshape(-1)
        packed, outliers = np.zeros(n_bins + _LANES, np.int64), np.empty_like(values)
        with np.errstate(over="ignore"):
            scaling = np.array([origin, _STEPS / width], values.dtype)
        n_outliers = _add_evenly_binned(values, mask, *scaling, packed, outliers)
        counts, steps = np.divmod(packed[:n_bins], _ONE_COUNT)
        moments = np.zeros((3, n_bins + 2 * _TAIL_BINS))
        even = moments[:, _TAIL_BINS:-_TAIL_BINS]
        even[0], even[1] = counts, steps
        # Beyond the bulk of the values, bins widen; so outliers coarsen nothing.
        places = (outliers[:n_outliers].astype(np.float64) - origin) / width
        below = places < n_bins / 2
        beyond = np.where(below, -places, places - n_bins).clip(0)
        tail = np.minimum(_TAIL_BINS_PER_OCTAVE * np.log2(1 + beyond / 32), _TAIL_BINS - 1)
        tail = tail.astype(np.intp)
        bins = np.where(below, _TAIL_BINS - 1 - tail, _TAIL_BINS + n_bins + tail)
        for power in range(3):
            np.add.at(moments[power], bins, places**power)
        return moments

    moments = _total(bin_moments, volume, boxes, runner)
    counts, sums, squares = moments[:, _TAIL_BINS:-_TAIL_BINS]
    sums[:] = (sums + counts / 2) / _STEPS + counts * np.arange(n_bins)
    squares[:] = sums * sums / np.maximum(counts, 1) + counts / 12  # taken as evenly filled
    return _binned_levels(moments, origin, width)


def _levels_between(volume: Volume, edges: np.ndarray, runner: Runner) -> Levels:
    boxes = volume.loose_boxes(_BLOCK_SIZE // 4)
    origins = np.concatenate([edges[:1], edges])

    def bin_moments(block: Block) -> np.ndarray:
        values = block.raw.reshape(-1)
        values = np.sort(values if block.core_valid is None else values[block.core_valid])
        bins = np.searchsorted(edges, values, side="right")
        offsets = values - origins[bins]
        return np.stack([np.bincount(bins, offsets**p, len(origins)) for p in range(3)])

    return _binned_levels(_total(bin_moments, volume, boxes, runner), origins, 1.0)


def _total(
    count: Callable[[Block], np.ndarray], volume: Volume, boxes: list[Box], runner: Runner
) -> np.ndarray:
    return reduce(
        operator.iadd, volume.map(count, boxes, runner, "Counting values", merge=operator.iadd)
    )


def _binned_levels(moments: np.ndarray, origin: float | np.ndarray, width: float) -> Levels:
    used = np.flatnonzero(moments[0])
    counts, sums, squares = moments[:, used]
    means = sums / counts
    # Less what rounding alone can leave, so that a far outlier adds none.
    scatter = np.maximum(squares * (1 - 1e-14) - sums * means, 0) * width * width
    origins = np.broadcast_to(origin, moments.shape[1])[used]
    return Levels(origins + width * means, counts, scatter)


def _integer_levels(volume: Volume, boxes: list[Box], runner: Runner) -> Levels:
    unsigned = np.dtype(f"u{volume.dtype.itemsize}")
    n_codes = 1 << 8 * unsigned.itemsize
    # Runs of one value stall a single table; four 16-bit tables would not stay in the cache.
    n_tables = 4 if n_codes == 256 else 1

    def count(block: Block) -> np.ndarray:
        tables = np.zeros((n_tables, n_codes), np.uint32)
        _count_codes(block.raw.reshape(-1).view(unsigned), block.core_valid, tables)
        return tables.sum(axis=0, dtype=np.int64)

    lowest = np.iinfo(volume.dtype).min
    counts = np.roll(_total(count, volume, boxes, runner), -lowest)
    used = np.flatnonzero(counts)
    return Levels((used + lowest).astype(np.float64), counts[used].astype(np.float64))


def _distinct_levels(volume: Volume, boxes: list[Box], runner: Runner) -> Levels | None:
    bits = np.dtype(f"u{volume.dtype.itemsize}")

    def count(block: Block) -> Levels | None:
        values, valid = block.raw.reshape(-1), block.core_valid
        if len(values) <= MAX_DISTINCT:  # sorting so few is quicker than clearing the table
            return Levels(
                *np.unique(values if valid is None else values[valid], return_counts=True)
            )
        table = np.zeros((1 << _HASH_BITS, 2), bits)
        if not _count_patterns(values.view(bits), valid, table):
            return None
        patterns, counts = table[table[:, 1] > 0].T
        return Levels(np.ascontiguousarray(patterns).view(block.raw.dtype), counts)

    total: Levels | None = Levels(np.empty(0), np.empty(0))
    # Most images show in their first block that they have too many values.
    for some in (boxes[:1], boxes[1:]):
        for part in volume.map(count, some, runner, "Counting values", merge=_joined_levels):
            if (total := _joined_levels(total, part)) is None:
                return None
    return total


def _joined_levels(first: Levels | None, second: Levels | None) -> Levels | None:
    if first is None or second is None:
        return None
    values, level = np.unique(np.concatenate([first.values, second.values]), return_inverse=True)
    counts = np.bincount(level, np.concatenate([first.counts, second.counts])).astype(np.float64)
    return Levels(values, counts) if len(values) <= MAX_DISTINCT else None


@kernel
def _count_codes(codes: np.ndarray, valid: np.ndarray | None, tables: np.ndarray) -> None:
    last = len(tables) - 1
    a, b, c, d = tables[0], tables[1 & last], tables[2 & last], tables[last]
    whole = len(codes) // 4
    for i in range(whole):
        a[codes[4 * i]] += 1 if valid is None else valid[4 * i]
        b[codes[4 * i + 1]] += 1 if valid is None else valid[4 * i + 1]
        c[codes[4 * i + 2]] += 1 if valid is None else valid[4 * i + 2]
        d[codes[4 * i + 3]] += 1 if valid is None else valid[4 * i + 3]
    for i in range(4 * whole, len(codes)):
        a[codes[i]] += 1 if valid is None else valid[i]


@kernel
def _count_patterns(patterns: np.ndarray, valid: np.ndarray | None, table: np.ndarray) -> bool:
    """Fill a hash table of (bit pattern, count); give up past MAX_DISTINCT and a signed zero."""
    n_distinct = 0
    for i in range(len(patterns)):
        if valid is not None and not valid[i]:
            continue
        pattern = patterns[i]
        slot = (np.uint64(pattern) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _HASH_BITS)
        while table[slot, 0] != pattern and table[slot, 1] != 0:
            slot = (slot + np.uint64(1)) & np.uint64((1 << _HASH_BITS) - 1)
        if table[slot, 1] == 0:
            table[slot, 0] = pattern
            n_distinct += 1
            if n_distinct > MAX_DISTINCT + 1:
                return False
        table[slot, 1] += 1
    return True


@kernel
def _add_evenly_binned(
    values: np.ndarray,
    mask: np.ndarray | None,
    origin: float,
    gain: float,
    packed: np.ndarray,
    outliers: np.ndarray,
) -> int:
    """Add to each bin a count and a place within it, in one word. Set other finite values aside."""
    end, n_outliers = (len(packed) - _LANES) * _STEPS, 0
    fixed, last = np.empty(_STRIP, np.uint32), np.empty(_LANES, values.dtype)
    for i in range(_LANES):
        fixed[i] = end + i * _STEPS
    spare = load(fixed, 0, _LANES)  # these bins take the rest in turn: a run into one bin stalls
    for first in range(0, len(values), _LANES):
        if first + _LANES <= len(values):
            run = load(values, first, _LANES)
            if mask is not None:
                run = where(load(mask, first, _LANES) != 0, run, np.nan)
        else:
            for i in range(_LANES):
                wanted = first + i < len(values) and (mask is None or mask[first + i])
                last[i] = values[first + i] if wanted else np.nan
            run = load(last, 0, _LANES)
        place = (run - origin) * gain
        inside = where(place < end, place, -1) > -1
        store(fixed, first % _STRIP, where(inside, lanes_of(place, np.uint32, _LANES), spare))
        filled = first % _STRIP + _LANES
        for i in range(filled if filled == _STRIP or first + _LANES >= len(values) else 0):
            packed[fixed[i] // np.uint32(_STEPS)] += _ONE_COUNT + (fixed[i] & (_STEPS - 1))
        rest = bits_of(run - run < 1) & ~bits_of(inside)
        while rest:
            outliers[n_outliers] = values[first + lowest_bit(rest)]
            rest &= rest - np.uint64(1)
            n_outliers += 1
    return n_outliers
