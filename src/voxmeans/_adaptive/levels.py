"""First guesses at the level of each class."""

import numpy as np

from voxmeans._clustering.gaps import squared_gaps
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.search import search
from voxmeans._clustering.valleys import Peaks, best_for, count_peaks
from voxmeans._jit import kernel, summing_kernel
from voxmeans._probes import Probes
from voxmeans._quantiles import quantiles

_EDGE_WIDTHS = 2.0  # how far an edge can take a value from its phase, in slopes
_LEAST_SCORE = 0.7  # with k given, a peak needs less proof
_APART = 3.5  # spreads between two peaks that are two phases
_DECISIVE = 0.15  # the share of a loss that remains after a clear improvement


def first_levels(probes: Probes, peaks: list[Peaks], k: int) -> np.ndarray:
    """Take the density peaks, and add the levels that leave the least unexplained.

    Noise explains a small distance from a level, and a steep slope a large one. So splitting a
    phase, or giving a class to the edges between two, gains nothing; a rare phase gains much.
    """
    kept = np.flatnonzero(~probes.is_hot)
    kept = kept[:: 1 + len(kept) * k * len(probes.values) // (1 << 17)]
    means, values, flatness = (
        probes.means[:, kept],
        probes.values[:, kept],
        probes.flatness(8)[kept],
    )
    anchors, spread = _separate_peaks(peaks, means, flatness + 1e-6)
    pool = [anchors, _kmeans(values, np.ones(len(kept)), k), _kmeans(means, flatness, k)]
    if len(means) == 1:
        low, high = quantiles(means, [0.001, 0.999])
        pool.append(np.linspace(low, high, 24))
    candidates = np.concatenate(pool)

    slopes = _slopes(probes)[kept]
    # No edge between the known phases leads beyond them.
    slopes[
        (
            (means < anchors.min(axis=0)[:, None] - 4 * spread)
            | (means > anchors.max(axis=0)[:, None] + 4 * spread)
        ).any(axis=0)
    ] = 0
    # A row for each candidate: the loss of each probe, with and without the excuse of a slope.
    excused, plain = np.zeros((2, len(candidates), len(kept)), np.float32)
    unit = float(np.ptp(candidates, axis=0).max()) or 1.0
    excuses = np.minimum(_EDGE_WIDTHS / unit * slopes, 1e9).astype(np.float32)
    # Among sets that explain everything, the best is the nearest to the flat ground.
    pulls = (0.003 * flatness + 1e-6).astype(np.float32)
    for seen, noise, pull in (
        (means, 1.5 * probes.mean_noise, pulls),
        (values, 3 * probes.noise, 0 * pulls),
    ):
        allowed = np.float32(np.hypot(np.linalg.norm(noise), 2 * spread) / unit)
        _add_losses(squared_gaps(seen, candidates, unit), allowed, excuses, pull, excused, plain)

    chosen = _swapped(excused[: len(anchors)], list(range(min(k, len(anchors)))))
    mixtures = []
    while len(chosen) < k:
        # With no sign of another phase, the likeliest is one finer than the voxels: a mixture.
        best = _best_addition(excused, chosen)
        if _total(excused, [*chosen, best]) > _DECISIVE * _total(excused, chosen):
            best = _best_addition(plain, chosen)
            mixtures.append(len(chosen))
        chosen.append(best)
    # One broad peak can hide two phases, and a photograph's peaks say little.
    free = _swapped(excused, chosen)
    if _total(excused, free) < _DECISIVE * _total(excused, chosen):
        return candidates[free]
    levels = candidates[chosen]
    for _ in range(3):  # a mixture has no peak to stand on, so it takes the mean of its values
        nearest = squared_gaps(means, levels, unit).argmin(axis=0)
        for label in set(mixtures) & set(nearest.tolist()):
            levels[label] = means[:, nearest == label].mean(axis=1)
    return levels


def unexplained_share(probes: Probes, levels: np.ndarray) -> float:
    """Of the probes, those that are further from every level than noise or an edge allows."""
    unit = float(np.ptp(probes.means, axis=1).max()) or 1.0
    gaps = np.float64(unit) * np.sqrt(squared_gaps(probes.means, levels, unit).min(axis=0))
    return float((gaps > _EDGE_WIDTHS * _slopes(probes) + 3 * np.linalg.norm(probes.noise)).mean())


def _slopes(probes: Probes) -> np.ndarray:
    return np.sqrt(np.maximum(probes.activity / 2 - probes.calm, 0))


def peak_levels(probes: Probes, peaks: list[Peaks], k: int) -> np.ndarray:
    """For a drawing, or values in no spatial order: k distinct peaks, or else k-means centres."""
    values, found = probes.values[:, ~probes.is_hot], best_for(peaks, k)
    if not (found and count_peaks(peaks) <= k and found.scores[-1] >= _LEAST_SCORE):
        return (
            np.empty((0, len(values)))
            if probes.is_drawing
            else _kmeans(values, np.ones(values.shape[1]), k)
        )
    if probes.is_drawing:
        return found.centers
    nearest = squared_gaps(values, found.centers, float(np.ptp(values)) or 1.0).argmin(axis=0)
    members = [values[:, nearest == label] for label in np.unique(nearest)]
    return np.array([own[:, 0] + (own - own[:, :1]).mean(axis=1) for own in members])


def _separate_peaks(
    peaks: list[Peaks], means: np.ndarray, flatness: np.ndarray
) -> tuple[np.ndarray, float]:
    """The peaks that do not overlap, and the spread of the flat ground about them."""
    most = max(peaks, key=lambda one: one.n_distinct)
    centers = most.centers[: most.n_distinct]
    unit = float(np.ptp(means, axis=1).max()) or 1.0
    gaps = squared_gaps(means, centers, unit)
    nearest, gaps = gaps.argmin(axis=0), gaps.min(axis=0)
    spread = (
        1.48 * unit * float(np.quantile(gaps, 0.5, weights=flatness, method="inverted_cdf")) ** 0.5
    )
    groups = np.arange(len(centers))
    for rank, center in enumerate(centers):
        near = np.linalg.norm(centers[: rank + 1] - center, axis=1) <= _APART * spread
        groups[rank] = groups[near.argmax()]
    separate = []
    for group in np.unique(groups):
        own = (groups[nearest] == group) & (gaps < (3 * spread / unit) ** 2)
        is_merged = (groups == group).sum() > 1 and own.any()
        separate.append(means[:, own].mean(axis=1) if is_merged else centers[group])
    return np.array(separate), spread


def settled_levels(probes: Probes, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move each level onto any peak of flat probes near it. Also return how many those are."""
    flatness = probes.flatness(2)
    means, flatness = probes.means[:, flatness > 0.05], flatness[flatness > 0.05]
    width = 2 * (probes.mean_noise**2).sum() + 1e-4 * np.ptp(levels, axis=0).max() ** 2 + 1e-300
    first = levels
    for _ in range(3):
        offsets = means - levels[:, :, np.newaxis]
        gaps = np.minimum((offsets**2).sum(axis=1), 100 * width)
        weights = (
            flatness
            * np.exp(-0.5 * gaps / width)
            * (gaps <= gaps.min(axis=0))
            * (gaps < 25 * width)
        )
        support = weights.sum(axis=1)
        shifts = np.einsum("jcn,jn->jc", offsets, weights) / (support[:, np.newaxis] + 1)
        levels = levels + shifts
    # On a slope of the density, a level would slide on into the next phase.
    is_sliding = 4 * np.linalg.norm(shifts, axis=1) > np.linalg.norm(levels - first, axis=1)
    return np.where(is_sliding[:, np.newaxis], first, levels), support


def _total(loss: np.ndarray, chosen: list[int]) -> float:
    return float(loss[chosen].min(axis=0).sum())


def _best_addition(loss: np.ndarray, chosen: list[int]) -> int:
    totals = np.empty(len(loss))
    _total_with_each(loss, np.array(chosen, np.intp), np.full_like(loss[0], np.inf), totals)
    totals[chosen] = np.inf
    return int(totals.argmin())


def _swapped(loss: np.ndarray, chosen: list[int]) -> list[int]:
    """Replace one row after another by the best other, while the total loss falls."""
    for _ in range(3):
        before = chosen
        for row in before:
            others = [other for other in chosen if other != row]
            chosen = [*others, _best_addition(loss, others)]
        if set(chosen) == set(before):
            break
    return chosen


def _kmeans(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    values, weights = values[:, weights > 0], weights[weights > 0]
    if len(weights) == 0:
        return np.empty((0, len(values)))
    origin = values[:, :1]
    unit = np.abs(values - origin).max() or 1.0
    points = Points.of((values - origin) / unit, weights).thinned(2048)
    return search(points, points.count_distinct(k), 30, thorough=False).centers * unit + origin.T


@kernel
def _add_losses(
    squares: np.ndarray,
    allowed: np.float32,
    excuses: np.ndarray,
    pulls: np.ndarray,
    excused: np.ndarray,
    plain: np.ndarray,
) -> None:
    for j in range(len(squares)):
        for i in range(len(pulls)):
            beyond = max(np.sqrt(squares[j, i]) - allowed, np.float32(0))
            rest, pull = max(beyond - excuses[i], np.float32(0)), pulls[i] * squares[j, i]
            excused[j, i] += rest * rest + pull
            plain[j, i] += beyond * beyond + pull


@summing_kernel
def _total_with_each(
    loss: np.ndarray, chosen: np.ndarray, least: np.ndarray, totals: np.ndarray
) -> None:
    for j in chosen:
        for i in range(len(least)):
            least[i] = min(least[i], loss[j, i])
    for j in range(len(loss)):
        total = np.float32(0)
        for i in range(len(least)):
            total += min(least[i], loss[j, i])
        totals[j] = total
