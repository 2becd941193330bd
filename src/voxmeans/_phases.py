"""The density peaks of an image's values: one for each phase.

The values are looked at in several ways, and each can only miss a phase. So the view that shows
the most peaks counts.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voxmeans._clustering.cells import Cells
from voxmeans._clustering.gaps import squared_gaps
from voxmeans._clustering.lattice import lattice_step
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.valleys import Peaks, count_peaks, find_peaks
from voxmeans._levels import Levels
from voxmeans._probes import Probes
from voxmeans._quantiles import quantiles

_TOLERANCES = (2.0, 8.0)  # the strict view parts close phases; the lax one finds small grains
_UNEVENNESS = 0.06
_MOST_SEEDS = 64
_MOST_PATCH_VALUES = 64


def find_phases(probes: Probes, census: Callable[[], Levels] | None = None) -> list[Peaks]:
    """`census` counts the values of every voxel, for an image of one channel."""
    if probes.balanced is not probes:
        return [peaks.scaled(1 / probes.balance) for peaks in find_phases(probes.balanced)]
    step = max(map(lattice_step, probes.values))
    if probes.is_noiseless:
        return _constant_patches(probes, step, census)
    if (groups := groups_of(probes)) and groups.need_no_neighbours:
        return [groups.peaks]
    # Probes that share voxels are not independent.
    independence = min(1.0, 0.25 / probes.share)

    # Single voxels, since a thin phase has no flat ground. Saturation piles up at the two ends.
    counted = ~probes.is_hot
    if len(np.unique(probes.values[0, :256])) > 8:
        counted &= ~probes.is_saturated
    found = _peaks(probes.values, counted * min(1.0, 2 * independence), 4 * step, step)

    # Means on flat ground: edges add nothing, and no two phases are nearer than the noise.
    finest = max(0.8 * float(probes.noise.max()), 2 * step)
    for tolerance in _TOLERANCES if probes.is_structured else ():
        found += _peaks(probes.means, probes.flatness(tolerance) * independence, finest, 0.0)
    found = found or _peaks(probes.values, np.ones(len(probes)), np.inf, 0.0)
    return found + _tail(probes) if probes.is_structured and count_peaks(found) == 1 else found


@dataclass(frozen=True)
class Groups:
    """Two or more peaks that single voxels show, and what their width says of the image."""

    peaks: Peaks
    are_unshaded: bool  # no wider than the noise
    need_no_neighbours: bool


def groups_of(probes: Probes) -> Groups | None:
    if "groups" not in vars(probes):  # kept as `cached_property` would
        vars(probes)["groups"] = _find_groups(probes)
    return vars(probes)["groups"]


def _find_groups(probes: Probes) -> Groups | None:
    balanced = probes.balanced
    values = balanced.values[:, ~probes.is_hot]
    values = values[:, :: values.shape[1] // 8192 + 1]
    step = max(map(lattice_step, values))
    views = _peaks(values, np.ones(values.shape[1]), 4 * step, step)
    peaks = max(views, key=lambda one: one.n_distinct, default=None)
    if peaks is None or peaks.n_distinct == 1:
        return None
    centers = peaks.centers[: peaks.n_distinct]
    unit = float(np.ptp(centers, axis=0).max())
    nearest = squared_gaps(values, centers, unit).argmin(axis=0)
    members = [values[:, nearest == label] for label in range(len(centers))]
    if not all(own.size for own in members):
        return None
    means = np.array([own[:, 0] + (own - own[:, :1]).mean(axis=1) for own in members])
    gaps = np.float64(unit) * np.sqrt(squared_gaps(values, means, unit).min(axis=0))
    least = np.float64(unit) * np.sqrt(
        np.sort(squared_gaps(means.T, means, unit), axis=1)[:, 1].min()
    )
    usual, noise = float(quantiles(gaps, 0.5)), float(np.linalg.norm(balanced.noise))
    spread = usual * (1.48 if len(values) == 1 else 1.15)
    # Partial volume leaves values just beyond the noise, long before it fills the gaps.
    n_between = (gaps > min(7 * usual + (step + 1e-3 * unit) / 2, least / 3)).sum()
    is_tight = 10 * usual < least and n_between <= 1 + len(gaps) // 5000
    # In a pattern too fine for any flat ground, the edges pass for noise.
    is_fine = noise > 2 * spread and least > 4 * spread and not probes.is_saturated.mean() > 0.3
    found = Peaks(peaks.size, means / probes.balance, peaks.scores[: len(means)])
    return Groups(found, is_tight or spread < 1.1 * noise, is_tight or is_fine)


def _tail(probes: Probes) -> list[Peaks]:
    """Strokes, fine pores or a few small blobs make no peak, but a long tail of the means."""
    kept = ~probes.is_hot & (probes.activity < np.inf)
    means, values = probes.means[:, kept], probes.values[:, kept]
    middle = quantiles(means, [0.5]).T
    gaps, own = (np.linalg.norm(one - middle, axis=0) for one in (means, values))
    reach = 9 * quantiles(gaps, 0.5) + lattice_step(values[0])
    in_tail = (gaps > reach) & (own > reach) & (own < 2 * gaps + 5 * np.linalg.norm(probes.noise))
    score = in_tail.sum() / max(0.002 * len(gaps), 8)
    if score < 1:
        return []
    centers = np.array([middle[:, 0], np.median(values[:, in_tail], axis=1)])
    return [Peaks(float(reach), centers, np.array([np.inf, np.sqrt(score)]))]


def _constant_patches(
    probes: Probes, step: float, census: Callable[[], Levels] | None
) -> list[Peaks]:
    """With no noise, each value that fills a patch is a phase; unless they step up a slope."""
    constant = probes.activity == 0
    levels, counts = np.unique(probes.values[:, constant], axis=1, return_counts=True)
    if levels.shape[1] > _MOST_PATCH_VALUES:
        return _peaks(probes.values, constant * 1.0, 4 * step, step)
    if probes.is_drawing:  # then a value that fills no patch is a small region, not an edge
        levels, counts = np.unique(probes.values[:, ~probes.is_hot], axis=1, return_counts=True)
        if census and len((whole := census()).values) <= _MOST_PATCH_VALUES:
            unseen = whole.values[(whole.counts > 8) & ~np.isin(whole.values, probes.values)]
            levels, counts = (
                np.append(levels, unseen)[np.newaxis],
                np.append(counts, unseen * 0 + 1),
            )
    order = np.argsort(-counts, kind="stable")
    scores = np.append(np.inf, np.sqrt(counts[order[1:]]))
    return [Peaks(step or 1.0, levels.T[order], scores)]


def find_image_peaks(cells: Cells, finest: float = 0.0) -> list[Peaks]:
    """Coarser than for a table of points, since labelling an image takes only milliseconds."""
    return find_peaks(cells, cells.ladder(finest)[::-2][:4], _UNEVENNESS, _MOST_SEEDS)


def _peaks(values: np.ndarray, weights: np.ndarray, finest: float, softness: float) -> list[Peaks]:
    if not weights.any():
        return []
    origin = values[:, weights.argmax()]
    offsets = values - origin[:, np.newaxis]
    unit = float(np.abs(offsets[:, weights > 0]).max()) or 1.0
    points = Points.of((offsets / unit).clip(-2, 2), weights)
    cells = Cells.of(points, 256 if len(values) == 1 else 32, softness / unit)
    return [
        Peaks(peaks.size * unit, peaks.centers * unit + origin, peaks.scores)
        for peaks in find_image_peaks(cells, finest / unit)
    ]
