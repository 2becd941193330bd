"""The ways in which the values of a view are divided into k classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from voxmeans._base.quantiles import weighted_median
from voxmeans._clustering.exact import optimal_classes
from voxmeans._clustering.lloyd import Points, lloyd
from voxmeans._clustering.restarts import search
from voxmeans._intensity.classes import Classes, Cuts, Gaussians
from voxmeans._intensity.views import View

CUT_RULES = ("k-means", "medians", "balanced", "log")

_LOG_OFFSET = 0.05  # of the bulk's range, so that the darkest noise is not stretched without end
_EM_TOLERANCE = 2e-3  # the gain in mean log likelihood at which a fit has settled
LEAST_SPREAD = 0.1  # in units of the noise: a clipped class has none of its own


@dataclass(frozen=True)
class LogScale:
    """Logarithmic above `dark`, and linear below it."""

    dark: float
    offset: float

    @classmethod
    def of(cls, view: View) -> "LogScale":
        low, high = view.fences[:, 0]
        return cls(low + (high - low) / 4, _LOG_OFFSET * (high - low) / 2)

    def applied(self, values: np.ndarray) -> np.ndarray:
        excess = (values - self.dark) / self.offset
        return np.log1p(excess.clip(0)) + excess.clip(max=0)

    def undone(self, values: np.ndarray) -> np.ndarray:
        return self.dark + self.offset * (np.expm1(values.clip(0)) + values.clip(max=0))

    def slope(self, values: np.ndarray) -> np.ndarray:
        return 1 / (self.offset + (values - self.dark).clip(0))


@dataclass(frozen=True)
class Proposal:
    rule: str  # how the classes were found
    classes: Classes
    n_iter: int = 1
    converged: bool = True
    levels: np.ndarray | None = None  # that were given: a class with no member keeps its own


def nearest_level(levels: np.ndarray, view: View, metric: np.ndarray) -> Classes:
    """Each value goes to the nearest of these (k, plane) levels."""
    if len(view.values) == 1:
        return _cuts_between(np.sort(levels[:, 0]), view)
    gaps = metric @ (view.tame_values - levels[:, :, np.newaxis])
    variance = np.average((gaps**2).mean(axis=1).min(axis=0), weights=view.counts)
    whitening = metric / (np.sqrt(variance) + LEAST_SPREAD * np.abs(metric).max())
    bounds = np.array(
        [np.minimum(view.fences[0], levels.min(0)), np.maximum(view.fences[1], levels.max(0))]
    )
    return Gaussians(levels, np.array([whitening] * len(levels)), np.zeros(len(levels)), bounds)


def levels_of(view: View, classes: Classes, fallback: np.ndarray | None = None) -> np.ndarray:
    """(k, plane): the median of each class on flat ground, where edges do not pull at it."""
    labels, weights = classes.labels(view.values), view.flat_counts + 1e-6 * view.counts
    levels = np.zeros((classes.k, len(view.values))) if fallback is None else fallback.copy()
    for label in np.unique(labels):
        own = labels == label
        levels[label - 1] = [weighted_median(row[own], weights[own]) for row in view.values]
    return levels


def cuts_by(rule: str, view: View, k: int) -> Proposal | None:
    """For one plane. None if the rule would add nothing, or there are too few distinct values."""
    values = view.values[0] if rule in ("k-means", "medians") else view.tame_values[0]
    if len(np.unique(values)) < k or (rule == "medians" and k < 3) or (rule == "log" and k != 2):
        return None
    if rule == "log":  # of a ground and objects. A third class would be their rims
        scale = LogScale.of(view)
        logs = _exact_levels(scale.applied(values), view.counts, k)
        cuts = scale.undone((logs[1:] + logs[:-1]) / 2)
        return Proposal(rule, _cuts_between(scale.undone(logs), view, cuts))
    # The root of the counts lets a small class weigh nearly as much as a large one, and the flat
    # counts leave out the greys on edges.
    weights = (view.counts * view.flat_counts) ** 0.25 if rule == "balanced" else view.counts
    classes = _cuts_between(_exact_levels(values, weights, k), view)
    if rule == "medians":
        classes = _cuts_between(levels_of(view, classes)[:, 0], view)
    return Proposal(rule, classes)


def weighed_by_size(proposal: Proposal, view: View) -> Proposal:
    """With no neighbours to go by, the classes' sizes are the only prior: Bayes' cuts."""
    classes = proposal.classes
    if not isinstance(classes, Cuts):
        return proposal
    levels = levels_of(view, classes)[:, 0]
    even = _cuts_between(levels, view)
    sizes = 1 + np.bincount(classes.labels(view.values), view.counts, classes.k + 1)[1:]
    reach = np.diff(levels) / 4  # or a large class would swallow one that overlaps it
    shifts = (np.diff(np.log(sizes)) / np.maximum(even.slopes, 1e-9)).clip(-reach, reach)
    return replace(proposal, classes=Cuts(even.cuts - shifts, even.slopes))


def _exact_levels(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    values, level = np.unique(values, return_inverse=True)
    weights = np.bincount(level, weights)
    classes = optimal_classes(values, weights, k)
    return np.bincount(classes, weights * values) / np.bincount(classes, weights)


def _cuts_between(levels: np.ndarray, view: View, cuts: np.ndarray | None = None) -> Cuts:
    """The slopes are those of Gaussians as wide as the two classes that meet at each cut."""
    cuts = (levels[1:] + levels[:-1]) / 2 if cuts is None else cuts
    labels = cuts.searchsorted(view.values[0])
    misfits = view.tame_values[0] - levels.clip(*view.fences)[labels]
    squares, sizes = (
        np.bincount(labels, one, len(levels)) for one in (view.counts * misfits**2, view.counts)
    )
    variances = (squares[1:] + squares[:-1]) / np.maximum(sizes[1:] + sizes[:-1], 1)
    return Cuts(cuts, np.diff(levels) / (variances + LEAST_SPREAD**2))


def gaussians(view: View, k: int, metric: np.ndarray, max_num_iter: int) -> Iterator[Proposal]:
    """For several planes. Plain k-means comes first, in the units that `metric` takes them to."""
    points = Points.of(metric @ view.tame_values)
    if points.count_distinct(k) < k:
        return
    # The drawn starts depend on the order of the points, so they count only if clearly better.
    along = np.linalg.eigh(np.cov(points.table))[1][:, -1] @ points.table
    slices = np.array_split(view.tame_values[:, along.argsort()], k, axis=1)
    levels = np.array([own.mean(axis=1) for own in slices])
    found, drawn = lloyd(points, levels @ metric.T, max_num_iter), search(points, k, max_num_iter)
    found = drawn if drawn.inertia < 0.98 * found.inertia else found
    round_ones = nearest_level(found.centers @ np.linalg.inv(metric).T, view, metric)
    yield Proposal("k-means", round_ones, found.n_iter, found.converged)
    if k > 1:
        yield _own_covariances(view, round_ones, max_num_iter)
        # k-means may give a class to a small, far group. Equal slices along the main axis do not.
        yield _own_covariances(view, nearest_level(levels, view, metric), max_num_iter)
    if (view.values != view.tame_values).any():
        # The fences hide how far off rare phases lie. Hot pixels are not flat, so weigh nothing.
        centers = search(Points.of(view.values, view.flat_counts), k, max_num_iter).centers
        if (centers != centers.clip(*view.fences)).any():
            yield Proposal("medians", nearest_level(centers, view, np.eye(len(metric))))
    if k > 1 and np.linalg.cond(metric) > 2:  # in unlike units, one channel would decide alone
        centers = search(Points.of(view.tame_values), k, max_num_iter).centers
        start = nearest_level(centers, view, np.eye(len(metric)))
        yield _own_covariances(view, start, max_num_iter)


def gaussians_of(values: np.ndarray, shares: np.ndarray, bounds: np.ndarray) -> Gaussians:
    """From (plane, n) values, and each class's (k, n) share of them."""
    sizes, floor = shares.sum(axis=1), LEAST_SPREAD**2 * np.eye(len(values))
    means = shares @ values.T / sizes[:, np.newaxis]
    offsets = values - means[:, :, np.newaxis]
    scatters = (offsets * shares[:, np.newaxis]) @ offsets.swapaxes(1, 2)
    whitenings = np.linalg.inv(np.linalg.cholesky(scatters / sizes[:, None, None] + floor))
    log_odds = np.log(whitenings.diagonal(0, 1, 2)).sum(axis=1) + np.log(sizes / sizes.sum())
    return Gaussians(means, whitenings, -log_odds, bounds)


def _own_covariances(view: View, classes: Classes, most_steps: int) -> Proposal:
    """Expectation maximisation for a mixture of Gaussians."""
    values, costs = view.tame_values, classes.costs(view.values)
    last = np.inf
    for step in range(1, most_steps + 1):
        least = costs.min(axis=0)
        odds = np.exp(np.maximum(least - costs, -30), dtype=np.float64)
        totals = odds.sum(axis=0)
        cost = float((least - np.log(totals)).mean()) if step > 1 else np.inf
        if cost > last - _EM_TOLERANCE and step > 2:
            return Proposal("gaussians", classes, step - 1)
        shares, last = odds / totals, cost
        classes = gaussians_of(values, shares, view.fences)
        costs = classes.costs(view.values)
    return Proposal("gaussians", classes, most_steps, converged=False)
