"""The optimal k-means partition of weighted values on a line, by dynamic programming."""

import numpy as np

from voxmeans._base.jit import helper, kernel

_COARSE_STEPS = 512
_STEPS_PER_CLASS = 48


def optimal_classes(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Return the class, 0..k-1, of each of at least k ascending values."""
    values = _narrow_vast_gaps(values, weights, k)
    moments, n_steps = _running_moments(values, weights), max(_COARSE_STEPS, _STEPS_PER_CLASS * k)
    ranges = None
    if k > 2 and len(values) > 6 * n_steps:
        ranges = _possible_ends(moments, k, _even_steps(values, weights, n_steps))
    starts, ends = _solve(moments, k, ranges)[1], [len(values)]
    for layer in range(k, 0, -1):
        ends.append(int(starts[layer, ends[-1]]))
    return np.repeat(np.arange(k), np.diff(ends[::-1]))


def _solve(
    moments: np.ndarray, k: int, ranges: np.ndarray | None, *, are_single: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For j classes that end at each place: their least cost, and where the last one starts.

    `ranges` has, for each j, the first and the last place to try. With `are_single`, a step is one
    value, and only the last row of costs is kept.
    """
    n = moments.shape[1] - 1
    costs = np.full((2 if are_single else k + 1, n + 1), np.inf)
    starts = np.zeros((k + 1, n + 1), np.int32)
    costs[0, 0] = 0
    is_whole = ranges is None
    if ranges is None:
        ranges = np.array([(j, n * bool(j)) for j in range(k + 1)])
    _add_classes(moments, ranges, is_whole, int(are_single), costs, starts)
    return costs, starts


def _even_steps(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Places that cut the values into steps of about equal weight times width."""
    lengths = np.cumsum(np.sqrt(np.diff(values) * (weights[1:] + weights[:-1])))
    cuts = lengths.searchsorted(np.linspace(0, lengths[-1], count)) + 1
    return np.union1d(cuts, [0, len(values)])


def _possible_ends(moments: np.ndarray, k: int, places: np.ndarray) -> np.ndarray:
    """For each number of classes, the range in which so many of the best k can end.

    The problem is first solved on coarse steps, from both sides. Holding the cuts to those steps
    adds at most `slack` to any cost: a cut between centres a and b, moved out of its step, adds no
    more than b - a times the step's absolute deviation, and the centres span at most 2.
    """
    coarse = moments.take(places, axis=1)
    weight, total, squares = np.diff(coarse)
    slack = 2 * np.sqrt((weight * squares - total * total).clip(0).max())
    before, after = (
        np.minimum.accumulate(_solve(one, k, None, are_single=False)[0])
        for one in (coarse, np.ascontiguousarray(-coarse[:, ::-1]))
    )
    most = (before[k, -1] + slack) * (1 + 1e-6) + 1e-9
    can_end = before[:, :-1] + after[::-1, -2::-1] <= most
    firsts, lasts = places[can_end.argmax(axis=1)], places[-1 - can_end[:, ::-1].argmax(axis=1)]
    ranges = np.column_stack([firsts, lasts])
    ranges[0], ranges[k] = 0, places[-1]
    return ranges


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
def _add_classes(
    moments: np.ndarray,
    ranges: np.ndarray,
    is_whole: bool,
    single: int,
    costs: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Class by class, find for each end where one more best starts.

    The best start never moves left as the end moves right. So ends are solved at ever finer
    strides, each between the answers of its two solved neighbours: n log n steps in all. Where
    every place is tried, nor does it lie left of the last class's start with one class fewer.
    """
    first_end = last_end = 0
    for j in range(1, len(ranges)):
        first_start, last_start = first_end, last_end
        first_end, last_end, stride = max(ranges[j, 0], first_start + 1), ranges[j, 1], 1
        if single and j == len(ranges) - 1:
            first_end = last_end
        cost, extended, own = costs[(j - 1) % len(costs)], costs[j % len(costs)], starts[j]
        while 2 * stride <= last_end - first_end + 1:
            stride *= 2
        while stride:
            for end in range(first_end + stride - 1, last_end + 1, 2 * stride):
                first = own[end - stride] if end - stride >= first_end else first_start
                last = min(own[end + stride] if end + stride <= last_end else last_start, end - 1)
                if is_whole:
                    first = min(max(first, starts[j - 1, end]), last)
                own[end], extended[end] = _best_start(moments, cost, end, first, last, single)
            stride //= 2
