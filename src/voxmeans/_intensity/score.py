"""The one score by which complete answers are compared. Lower is better."""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._intensity.classes import Cuts, nearest_gaps
from voxmeans._intensity.proposals import LEAST_SPREAD, LogScale, Proposal, levels_of
from voxmeans._intensity.views import View

# `benchmarks/tune.py` fits these weights.
WEIGHTS = {
    # Classes should be tight and far apart.
    "spread": 1.0,  # the mean log of each class's own absolute deviation, on the answer's scale
    "linear spread": 1.151,  # the same on the image's scale, so that a log scale gains only half
    "gap": -0.479,  # the mean log of the distance from each class to the nearest other
    "sharpening": -0.644,  # how far taking out the shading lowers the entropy of flat ground
    # Borders should be short, follow edges, and leave no speckle.
    "length": 0.626,  # the log of their length over the entropy of the labels
    "contrast": -0.604,  # the log of the mean slope on them
    "thinness": 0.307,  # the log of the part of them that lies about single voxels
    # What each departure from plain k-means must earn.
    "denoising": 0.143,  # for each doubling of the steps
    "flat ground": -0.015,  # for a rule that leaves out the edges, which the spreads count
    "log": 1.195,
    "dimness": -0.634,  # takes that back where there are dim objects
    "gaussians": -0.527,
    "shading": 0.486,
    "opening": 0.72,
    "closing": 0.586,
}
_FEW_STRAYS = 1e-3
_ALIKE = 0.8  # of the values keep their class when a cut moves, but not when a phase is halved
_PRICED_AS = {
    "balanced": "flat ground",
    "medians": "flat ground",
    "log": "log",
    "gaussians": "gaussians",
}


@dataclass(frozen=True)
class Answer:
    """A background, an amount of denoising, and the classes of the values that those leave."""

    proposal: Proposal
    view: View
    # Denoising alone makes classes tighter, so every answer's are measured after the same amount.
    reference: View

    @property
    def is_complete(self) -> bool:
        """Whether every class has a member."""
        return bool(self._members.any(axis=1).all())

    def is_like(self, other: "Answer") -> bool:
        """Whether the two put most of the reference's values in the same classes."""
        return bool(np.minimum(self._members, other._members).sum() > _ALIKE * self._members.sum())

    @cached_property
    def is_clear_cut(self) -> bool:
        """Whether nearly every value lies close to its class's level, so neighbours add nothing."""
        view, classes = self.view, self.proposal.classes
        levels, labels = levels_of(view, classes), classes.labels(view.values) - 1
        distances = np.linalg.norm(view.values.T - levels[labels], axis=1)
        strays = view.counts[distances > nearest_gaps(levels)[labels] / 3].sum()
        return not view.n_steps and strays <= _FEW_STRAYS * view.counts.sum()

    @cached_property
    def _members(self) -> np.ndarray:
        return self._members_of(self.reference)

    def _members_of(self, view: View) -> np.ndarray:
        """(k, m): a view's counts, in the row of their class."""
        classes = self.proposal.classes
        return (classes.labels(view.values) == np.arange(1, classes.k + 1)[:, None]) * view.counts

    @cached_property
    def terms(self) -> dict[str, float]:
        """What `WEIGHTS` multiplies."""
        rule, view, field = self.proposal.rule, self.reference, self.view.field
        members = self._members[is_present := self._members.any(axis=1)]
        sizes = members.sum(axis=1)
        shares, members = sizes / sizes.sum(), members / sizes[:, np.newaxis]
        means, spreads = _moments(view.tame_values, members, LEAST_SPREAD)
        own_spread = shares @ np.log(spreads)
        if rule == "log":
            scale = LogScale.of(self.view)
            slopes = scale.slope(view.tame_values[0])
            on_scale = _moments(scale.applied(view.tame_values), members, LEAST_SPREAD * slopes)[1]
            own_spread = shares @ (np.log(on_scale) - members @ np.log(slopes))
        # The gaps are the answer's own, since too much denoising shows in them.
        own = self._members_of(self.view)[is_present]
        own_means = (own @ self.view.tame_values.T + means) / (1 + own.sum(axis=1, keepdims=True))
        border, one_pair = self.view.border(self.proposal.classes), 1 / view.counts.sum()
        length = border.length + one_pair
        terms = dict.fromkeys(WEIGHTS, 0.0) | {
            "spread": own_spread - view.log_gain,
            "linear spread": shares @ np.log(spreads) - view.log_gain,
            "gap": np.log(nearest_gaps(own_means) + LEAST_SPREAD).mean() - view.log_gain,
            "length": math.log(length / (one_pair - shares @ np.log(shares))),
            "contrast": math.log(max(border.contrast, 0) / length + 1e-3),
            "thinness": math.log(max(border.thinness, 0) / length + 0.004),
            "denoising": float(self.view.n_steps.bit_length()),
            "dimness": self._dimness(means[:, 0]) if rule == "log" else 0.0,
        }
        if field:
            terms |= {field.kind: field.complexity, "sharpening": field.sharpening}
        return terms | ({_PRICED_AS[rule]: 1.0} if rule in _PRICED_AS else {})

    def _dimness(self, means: np.ndarray) -> float:
        """The log of how many voxels lie about a log scale's cuts, for their borders' length.

        That scale is for dim objects, which lie close to the ground's own values. If all objects
        are bright, its cut only runs along the foot of their edges, where few voxels lie. Nor
        can objects be dim and bright if they vary no more than the ground.
        """
        view, classes = self.reference, self.proposal.classes
        if not (isinstance(classes, Cuts) and self.is_complete):
            return 0.0
        widths = (np.diff(means) + LEAST_SPREAD)[:, np.newaxis] / 8
        nearness = (
            np.exp(-0.5 * ((view.values - classes.cuts[:, np.newaxis]) / widths) ** 2) / widths
        )
        density = nearness.sum(axis=0) @ view.counts
        length = view.border(classes).length * view.counts.sum() + 1
        # On flat ground, since the greys of edges and of small pores are no objects.
        flat = (self._members > 0) * (view.flattest_counts + 1e-9)
        dark, bright = _moments(view.tame_values, flat / flat.sum(axis=1)[:, None], LEAST_SPREAD)[1]
        return math.log(np.clip(density * widths.mean() / length, 0.02, (bright / dark / 2) ** 2))

    @cached_property
    def score(self) -> float:
        return float(sum(WEIGHTS[name] * term for name, term in self.terms.items()))


def _moments(
    values: np.ndarray, members: np.ndarray, floor: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean, and its mean distance from that. `members` has rows that add up to 1.

    With several planes, distance is measured on a class's own axes, stretched to keep its volume.
    """
    means = members @ values.T
    offsets = values - means[:, :, np.newaxis]
    if len(values) > 1:
        covariances = (offsets * members[:, np.newaxis]) @ offsets.swapaxes(1, 2)
        roots = np.linalg.cholesky(covariances + floor**2 * np.eye(len(values)))
        sizes = np.exp(np.log(roots.diagonal(0, 1, 2)).mean(axis=1))
        offsets = np.linalg.inv(roots) * sizes[:, np.newaxis, np.newaxis] @ offsets
    return means, (members * np.sqrt((offsets**2).mean(axis=1) + floor**2)).sum(axis=1)
