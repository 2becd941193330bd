"""Propose complete answers, and let the score choose: first the background, then all the rest."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._clustering.lloyd import Points, lloyd
from voxmeans._clustering.valleys import Peaks, best_for, count_peaks
from voxmeans._intensity.background import ENVELOPES, WINDOW, Field
from voxmeans._intensity.count import find_phases
from voxmeans._intensity.overrides import Overrides
from voxmeans._intensity.proposals import (
    CUT_RULES,
    Proposal,
    cuts_by,
    gaussians,
    nearest_level,
    weighed_by_size,
)
from voxmeans._intensity.score import Answer
from voxmeans._intensity.survey import Survey
from voxmeans._intensity.views import View

DENOISING = (0, 1, 2, 4, 8, 16, 32)  # the numbers of steps that are tried
REFERENCE_STEPS = 4
MOST_CLASSES = 32  # more are a quantisation, not phases


@dataclass(frozen=True)
class Search:
    survey: Survey
    overrides: Overrides
    gains: np.ndarray  # (channel,) to the units in which k-means measures distance
    max_num_iter: int
    keeps_metric: bool = False  # whether distances have a meaning of their own, as in Lab
    tries_envelopes: bool = True
    _peaks: dict[Field | None, list[Peaks]] = field(default_factory=dict)
    _firsts: dict[int, list[Answer]] = field(default_factory=dict)
    _seconds: dict[int, list[Answer]] = field(default_factory=dict)

    @cached_property
    def windows(self) -> tuple[float, ...]:
        """Of an opening or closing, in voxels along z, y and x."""
        steps = np.array(self.survey.volume.voxel_steps)
        return tuple((WINDOW * steps.min() / steps).tolist())

    @cached_property
    def backgrounds(self) -> list[Field | None]:
        survey, degree = self.survey, self.overrides.shading
        if degree is not None:
            return [survey.shading(degree)]
        if not survey.has_order:
            return [None]
        kinds = ENVELOPES if self.tries_envelopes else ()

        def fields() -> list[Any]:
            envelopes = (survey.envelope(one, self.windows, None) for one in kinds)
            return list(filter(None, [survey.shading(None), *envelopes]))

        def views() -> list[Any]:
            """Most images keep no background, so a second thread gets those views ready."""
            return [survey.view(n_steps, None) for n_steps in DENOISING]

        if survey.runner.n_workers == 1 or self.overrides.smoothing is not None:
            return [None, *fields()]
        survey.read_all()  # from here on, the two calls fill different caches of the survey
        return [None, *survey.runner.together(views, fields)[1]]

    @cached_property
    def counted(self) -> list[Peaks]:
        """The peaks that set an automatic k: those of the background that the score prefers."""
        most = max(map(self.peaks, self._smooth_backgrounds), key=count_peaks)
        k = count_peaks(most)
        return self.peaks(self.background(k)) if 1 < k <= MOST_CLASSES else most

    def peaks(self, background: Field | None) -> list[Peaks]:
        if background not in self._peaks:
            self._peaks[background] = find_phases(self.survey, background)
        return self._peaks[background]

    def peak_levels(self, answer: Answer) -> np.ndarray | None:
        """(k, plane): the most distinct peaks on an answer's background, if there are enough."""
        peaks = best_for(self.peaks(answer.view.field), answer.proposal.classes.k)
        if answer.proposal.levels is not None or not peaks or peaks.scores[-1] < 1:
            return None
        return peaks.centers[peaks.centers[:, 0].argsort()]

    def background(self, k: int) -> Field | None:
        first = self._first(k) if len(self.backgrounds) > 1 else None
        return first.view.field if first else self.backgrounds[0]

    def best(self, k: int) -> Answer | None:
        """None if the sample has too few distinct values."""
        if Points.of(self.survey.view(0, None).values).count_distinct(k) < k:
            return None
        first = self._first(k)
        if not first or self.overrides.smoothing is not None or k == 1:
            return first
        if not self.survey.has_order:
            return replace(first, proposal=weighed_by_size(first.proposal, first.view))
        answers = self._seconds[k] = list(self.denoisings(first))
        raw = min((one for one in answers if not one.view.n_steps), key=_score, default=first)
        return raw if raw.is_clear_cut else min(answers, key=_score)

    def compared(self, k: int) -> list[list[Answer]]:
        """The answers of each round that `best` has run."""
        return [self._firsts.get(k, []), self._seconds.get(k, [])]

    def from_levels(self, start: np.ndarray) -> Answer:
        """From (k, channel) levels. They have no say in the background or the denoising."""
        levels = self.survey.projection.projected(start)
        best, n_iter, converged = self.best(len(start)), 1, True
        if best:
            view, metric = best.view, self.metric
            found = lloyd(
                Points.of(metric @ view.values, view.counts), levels @ metric.T, self.max_num_iter
            )
            levels = found.centers @ np.linalg.inv(metric).T
            n_iter, converged = found.n_iter, found.converged
        else:
            view = self.survey.view(math.ceil(self.overrides.smoothing or 0), None)
        levels = np.sort(levels, axis=0) if len(view.values) == 1 else levels
        classes = nearest_level(levels, view, self.metric)
        return Answer(Proposal("given", classes, n_iter, converged, levels), view, view)

    def answers(self, k: int, n_steps: int, background: Field | None) -> Iterator[Answer]:
        view, reference = (
            self.survey.view(n, background) for n in (n_steps, self._reference_steps)
        )
        answers = (Answer(one, view, reference) for one in self._proposals(view, k))
        return (answer for answer in answers if answer.is_complete)

    def denoisings(self, first: Answer) -> Iterator[Answer]:
        """Cuts are found anew for each amount. Gaussians take long, and hardly move."""
        for n_steps in DENOISING:
            if len(first.view.values) == 1:
                answers = self.answers(first.proposal.classes.k, n_steps, first.view.field)
                # Much denoising gives any cut through a wide phase short borders, so it may only
                # refine the classes.
                yield from (
                    one for one in answers if n_steps <= REFERENCE_STEPS or one.is_like(first)
                )
            else:
                yield replace(first, view=self.survey.view(n_steps, first.view.field))

    @cached_property
    def metric(self) -> np.ndarray:
        """(plane, plane): from the planes to the units of `gains`."""
        metric = np.linalg.qr((self.survey.projection.loadings * self.gains).T, "r")
        return metric / np.abs(metric).max()

    @property
    def _smooth_backgrounds(self) -> list[Field | None]:
        return [one for one in self.backgrounds if not one or one.kind not in ENVELOPES]

    @property
    def _reference_steps(self) -> int:
        if self.overrides.smoothing is not None:
            return math.ceil(self.overrides.smoothing)
        return REFERENCE_STEPS if self.survey.has_order else 0

    def _first(self, k: int) -> Answer | None:
        if k not in self._firsts:
            # One class has no objects to stand on an envelope.
            fields = self.backgrounds if k > 1 else self._smooth_backgrounds
            n_steps = self._reference_steps
            self._firsts[k] = [one for f in fields for one in self.answers(k, n_steps, f)]
        return min(self._firsts[k], key=_score, default=None)

    def _proposals(self, view: View, k: int) -> Iterator[Proposal]:
        if len(view.values) == 1:
            yield from filter(None, (cuts_by(rule, view, k) for rule in CUT_RULES))
        else:
            found = gaussians(view, k, self.metric, self.max_num_iter)
            yield from itertools.islice(found, 1 if self.keeps_metric else None)


def _score(answer: Answer) -> float:
    return answer.score
