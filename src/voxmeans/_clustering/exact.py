"""The optimal k-means partition of weighted values on a line, by dynamic programming."""

import numpy as np

from voxmeans._jit import helper, kernel


def optimal_classes(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Return the class, 0..k-1, of each of at least k ascending values."""
    n = len(values)
    moments = _running_moments(_narrow_vast_gaps(values, weights, k), weights)
    cost = np.full(n + 1, np.inf)
    cost[0] = 0
    starts = np.zeros((k, n + 1), np.int32)
    for layer in range(k):
        # Each class needs a value of its own; the last class ends at the last value.
        last_end = n - (k - 1 - layer)
        first_end = n if layer == k - 1 else layer + 1
        last_start = last_end - 1 if layer else 0
        extended = np.full(n + 1, np.inf)
        _add_class(moments, cost, first_end, last_end, layer, last_start, extended, starts[layer])
        cost = extended
    ends = [n]
    for layer in reversed(range(k)):
        ends.append(int(starts[layer, ends[-1]]))
    return np.repeat(np.arange(k), np.diff(ends[::-1]))


def _narrow_vast_gaps(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Close up gaps that no optimal class can span, such as the one to a no-data value.

    The partition stays the same, and the sums keep their precision.
    """
    gaps = np.diff(values)
    if not 1 < k < len(values) or gaps.max() * 2 * k < values[-1] - values[0]:
        return values
    lasts = np.append(np.sort(gaps.argpartition(1 - k)[1 - k :]), len(gaps))
    firsts = np.append(0, lasts[:-1] + 1)
    # Cutting at the widest gaps costs less than this, and spanning a gap of `vast` costs more.
    bound = (np.add.reduceat(weights, firsts) * (values[lasts] - values[firsts]) ** 2).sum()
    vast = np.sqrt(bound * (1 / weights[:-1] + 1 / weights[1:]))
    return np.append(0, np.cumsum(np.minimum(gaps, vast)))


def _running_moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sums run outwards from the median, so that a far outlier cannot swamp the rest."""
    middle = int(np.searchsorted(np.cumsum(weights), weights.sum() / 2))
    offsets = values - values[middle]
    offsets /= np.abs(offsets).max() or 1.0
    terms = np.stack([weights, weights * offsets, weights * offsets * offsets])
    moments = np.zeros((3, len(values) + 1))
    moments[:, middle + 1 :] = np.cumsum(terms[:, middle:], axis=1)
    moments[:, :middle] = -np.cumsum(terms[:, :middle][:, ::-1], axis=1)[:, ::-1]
    return moments


@helper
def _best_start(
    moments: np.ndarray, cost: np.ndarray, end: int, first: int, last: int
) -> tuple[int, float]:
    weight, total, squares = moments[0, end], moments[1, end], moments[2, end]
    best, lowest = first, np.inf
    for start in range(first, last + 1):
        at = np.uint64(start)
        run = total - moments[1, at]
        scatter = squares - moments[2, at] - run * run / (weight - moments[0, at])
        candidate = cost[at] + (scatter if start < end - 1 else 0.0)
        best = start if candidate < lowest else best
        lowest = min(candidate, lowest)
    return best, lowest


@kernel
def _add_class(
    moments: np.ndarray,
    cost: np.ndarray,
    first_end: int,
    last_end: int,
    first_start: int,
    last_start: int,
    extended: np.ndarray,
    starts: np.ndarray,
) -> None:
    """For each end, find where one more class best starts.

    The best start never moves left as the end moves right. So ends are solved at ever finer
    strides, each between the answers of its two solved neighbours: n log n steps in all.
    """
    stride = 1
    while 2 * stride <= last_end - first_end + 1:
        stride *= 2
    while stride:
        for end in range(first_end + stride - 1, last_end + 1, 2 * stride):
            first = starts[end - stride] if end - stride >= first_end else first_start
            last = starts[end + stride] if end + stride <= last_end else last_start
            starts[end], extended[end] = _best_start(moments, cost, end, first, min(last, end - 1))
        stride //= 2
