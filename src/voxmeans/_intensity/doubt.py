"""How far each class's size could be off, by what the fit has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxmeans._intensity.classes import Cuts
from voxmeans._intensity.proposals import levels_of
from voxmeans._intensity.score import Answer

UNBOUNDED = 1e9

_NEARLY_AS_GOOD = 0.5  # in score
_OTHER_READING = 0.1  # a rival that moves a fraction by more means other phases


@dataclass(frozen=True)
class Doubt:
    """What each class could lose and gain, as (2, k) multiples of f (1 - f) for its fraction f.

    In that unit, the figures carry over to an image with other fractions.
    """

    edges: np.ndarray  # if each cut moved across the middle half of its edge
    rivals: np.ndarray  # under the answers that scored nearly as well

    @classmethod
    def of(cls, chosen: Answer, rounds: Sequence[Sequence[Answer]]) -> "Doubt":
        """Each round holds answers that were compared with each other."""
        own = _fractions(chosen)
        changes = [np.zeros(len(own))]
        for answers in filter(None, rounds):
            best = min(answers, key=lambda one: one.score)
            rivals = [one for one in answers if one.score < best.score + _NEARLY_AS_GOOD]
            changes += [_fractions(one) - _fractions(best) for one in rivals]
        alike = np.array([one for one in changes if np.abs(one).max() < _OTHER_READING])
        unit = np.maximum(own * (1 - own), 1e-6)
        return cls(_on_edges(chosen) / unit, np.abs([alike.min(axis=0), alike.max(axis=0)]) / unit)

    def with_rival(self, chosen: Answer, fractions: np.ndarray) -> "Doubt":
        """For labels with these fractions, to which the answer is itself a rival."""
        change = (_fractions(chosen) - fractions) / np.maximum(fractions * (1 - fractions), 1e-6)
        return Doubt(self.edges, np.array([-change, change]).clip(0))

    def reordered(self, order: np.ndarray) -> "Doubt":
        return Doubt(self.edges[:, order], self.rivals[:, order])


def _fractions(answer: Answer) -> np.ndarray:
    view, classes = answer.view, answer.proposal.classes
    sizes = np.bincount(classes.labels(view.values), view.counts, classes.k + 1)[1:]
    return sizes / sizes.sum()


def _on_edges(answer: Answer) -> np.ndarray:
    view, classes = answer.view, answer.proposal.classes
    if not isinstance(classes, Cuts):
        return np.full((2, classes.k), UNBOUNDED)
    levels, cuts = levels_of(view, classes)[:, 0], classes.cuts
    dark, bright, middle = levels[:-1], levels[1:], (levels[:-1] + levels[1:]) / 2
    ends = (dark + np.minimum(cuts, middle)) / 2, cuts, (bright + np.maximum(cuts, middle)) / 2
    below = np.append(0, view.counts.cumsum())[view.values[0].searchsorted(ends, "right")]
    down, up = np.abs(np.diff(below, axis=0)) / view.counts.sum()
    return np.array([np.r_[down, 0] + np.r_[0, up], np.r_[up, 0] + np.r_[0, down]])
