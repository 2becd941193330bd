"""Find an image's textures: cut it into too many segments, sharpen their borders, and join them."""

from dataclasses import dataclass

import numpy as np

from voxmeans._clustering.evidence import Evidence
from voxmeans._texture.labelling import Labelling
from voxmeans._texture.merging import mergers
from voxmeans._texture.merging_rule import RULE
from voxmeans._texture.student_t import Moments
from voxmeans._texture.window_choice import TextureSurvey

MOST_TEXTURES = 32
_USUAL_K = 6  # with more, there must be more segments to start from
_SURELY_ALIKE = -1.5  # log odds
_HIGHEST_BAR = 3.0  # log odds
_SPARE = 2  # segments beyond k, for the second joining


@dataclass(frozen=True)
class Found:
    """An image's textures, in no order."""

    cells: Moments
    windows: Moments
    evidence: Evidence | None

    @property
    def k(self) -> int:
        return len(self.cells.counts)


def find_textures(survey: TextureSurvey, k: int | None) -> Found:
    """There may be fewer than k, if the image is tiny or nearly blank."""
    expected = k or _USUAL_K
    while True:
        last = settled_segments(survey, expected, k or 1, RULE)[-1]
        if k:
            return _polished(last, _joined(last, k, np.inf, RULE), None)
        stages = list(mergers(last.cells, last.segments))
        margins = _margins([stage.odds for stage in reversed(stages[:-1])])
        n = max((n for n, margin in margins.items() if margin > 0), default=1)
        if n <= expected + 1 or expected == MOST_TEXTURES:
            return _polished(last, stages[-n].members, Evidence.of_mergers(margins, n))
        expected = min(2 * expected + 2, MOST_TEXTURES)


def settled_segments(
    survey: TextureSurvey, expected: int, least: int, rule: np.ndarray
) -> list[Labelling]:
    """The first segments, and then those left by the surest joins, with borders placed anew."""
    count = max(3 * expected // 2 + 2, 10)
    views = (survey.view, survey.narrow_view())
    seeds = [Labelling.by_windows(survey, view, count).cells for view in views]
    first = Labelling.by_cells(survey, Moments.stacked(seeds))
    members = _joined(first, least + _SPARE, _SURELY_ALIKE, rule)
    second = Labelling.by_cells(survey, first.cells.merged(members))
    return [first, second] if second.k >= least else [first]


def _margins(odds: list[float]) -> dict[int, float]:
    """For each k from 2. Beside clear-cut textures, a doubtful split is a blemish or a shade."""
    bars = (np.clip(np.median(odds[:n] or [0]) / 4, 0, _HIGHEST_BAR) for n in range(len(odds)))
    return {k: float(one - bar) for k, (one, bar) in enumerate(zip(odds, bars, strict=True), 2)}


def _joined(labelling: Labelling, k: int, most_odds: float, rule: np.ndarray) -> np.ndarray:
    stages = mergers(labelling.cells, labelling.segments, rule)
    return next(one.members for one in stages if len(one.members) <= k or one.odds > most_odds)


def _polished(labelling: Labelling, members: np.ndarray, evidence: Evidence | None) -> Found:
    cells = labelling.cells.merged(members)
    if len(members) < labelling.k:
        last = Labelling.by_cells(labelling.survey, cells)
        if last.k == len(members):
            return Found(last.cells, last.segments.windows, evidence)
    return Found(cells, labelling.segments.windows.merged(members), evidence)
