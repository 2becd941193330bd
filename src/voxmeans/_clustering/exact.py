"""The optimal k-means partition of weighted values on a line, by dynamic programming."""

import numpy as np

from voxmeans._jit import helper, kernel

_COARSENING = 32


def optimal_classes(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Return the class, 0..k-1, of each of at least k ascending values."""
    n = len(values)
    moments = _running_moments(_narrow_vast_gaps(values, weights, k), weights)
    # No part of the best partition costs more than the whole of a coarser one.
    few = np.append(np.arange(0, n - 1, _COARSENING), n)
    most = (
        _partition(moments[:, few].copy(), k, np.inf, False)[1] if len(few) > 8 * k > 16 else np.inf
    )
    return np.repeat(np.arange(k), np.diff(_partition(moments, k, 1.001 * most + 1e-9, True)[0]))


def _partition(
    moments: np.ndarray, k: int, most: float, are_single: bool
) -> tuple[list[int], float]:
    """The ends of the classes after a 0, and their cost. With `are_single`, a step is one value."""
    n = moments.shape[1] - 1
    cost = np.full(n + 1, np.inf)
    cost[0] = 0
    starts = np.zeros((k + 1, n + 1), np.int32)
    for layer in range(k):
        # Each class needs a value of its own; the last class ends at the last value.
        last_end = n - (k - 1 - layer)
        ends = (n if layer == k - 1 else layer + 1, last_end)
        extended = np.full(n + 1, np.inf)
        bounds = (layer, last_end - 1 if layer else 0)
        _add_class(
            moments,
            cost,
            ends,
            bounds,
            most,
            int(are_single),
            starts[layer],
            extended,
            starts[layer + 1],
        )
        cost = extended
    found = [n]
    for layer in range(k, 0, -1):
        found.append(int(starts[layer, found[-1]]))
    return found[::-1], float(cost[n])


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
    moments: np.ndarray, cost: np.ndarray, end: int, first: int, last: int, single: int
) -> tuple[int, float]:
    weight, total, squares = moments[0, end], moments[1, end], moments[2, end]
    best, lowest = first, np.inf
    for start in range(first, last + 1):
        at = np.uint64(start)
        run = total - moments[1, at]
        scatter = squares - moments[2, at] - run * run / (weight - moments[0, at])
        candidate = cost[at] + (scatter if start < end - single else 0.0)
        best = start if candidate < lowest else best
        lowest = min(candidate, lowest)
    return best, lowest


@kernel
def _add_class(
    moments: np.ndarray,
    cost: np.ndarray,
    ends: tuple[int, int],
    bounds: tuple[int, int],
    most: float,
    single: int,
    before: np.ndarray,
    extended: np.ndarray,
    starts: np.ndarray,
) -> None:
    """For each end, find where one more class best starts.

    The best start never moves left as the end moves right. So ends are solved at ever finer
    strides, each between the answers of its two solved neighbours: n log n steps in all. Nor
    does it lie left of the last class's start with one class fewer, which `before` holds.
    """
    (first_end, last_end), (first_start, last_start), stride = ends, bounds, 1
    while 2 * stride <= last_end - first_end + 1:
        stride *= 2
    while stride:
        for end in range(first_end + stride - 1, last_end + 1, 2 * stride):
            first = starts[end - stride] if end - stride >= first_end else first_start
            last = starts[end + stride] if end + stride <= last_end else last_start
            last = min(last, end - 1)
            if end - stride >= first_end and extended[end - stride] > most:
                starts[end] = last
                continue
            if cost[end] <= most and cost[end] < np.inf:
                first = min(max(first, before[end]), last)
            starts[end], extended[end] = _best_start(moments, cost, end, first, last, single)
            if extended[end] > most:  # found among costs that were left out, so no bound on others
                starts[end] = last
        stride //= 2
