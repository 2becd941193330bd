"""Classes from markers: the unaided fit, mended as far as the strokes show it to be wrong."""

from dataclasses import dataclass, replace

import numpy as np

from voxmeans._base.choices import MAX_CLUSTERS
from voxmeans._base.quantiles import quantiles
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner, start_of
from voxmeans._engine.sample import spread_indices
from voxmeans._engine.volume import Volume
from voxmeans._fit.problem import Problem
from voxmeans._intensity.projection import fences
from voxmeans._intensity.search import MOST_CLASSES
from voxmeans._intensity.survey import Survey
from voxmeans._markers.logistic import learn
from voxmeans._markers.planes import FeatureBank
from voxmeans._model.derived import (
    Features,
    RegroupedLabeller,
    Seeded,
    SeededLabeller,
    correction_under,
)
from voxmeans._model.labeller import Labeller
from voxmeans._model.model import Model

_MARKED = 700  # voxels of each class that a fit sees, at most
_UNMARKED = 4096
_MOST_BLOCKS = 32  # with markers
_FURTHER_BLOCKS = 4  # that show the sizes of the classes
_MOST_KEPT = 1 << 28  # bytes


@dataclass(frozen=True)
class Strokes:
    """Where a volume's "markers" are."""

    numbers: np.ndarray  # the user's, ascending
    counts: np.ndarray  # (box, class)

    @classmethod
    def of(cls, volume: Volume, boxes: list[Box], runner: Runner) -> "Strokes":
        def count(block: Block) -> np.ndarray:
            marks = marks_of(block)
            return np.bincount(marks[marks > 0], minlength=MAX_CLUSTERS + 1).astype(np.int32)

        counts = np.array(list(volume.map(count, boxes, runner, "Reading markers")))
        numbers = np.flatnonzero(counts.any(axis=0))
        if not 2 <= len(numbers) <= MOST_CLASSES:
            raise ValueError(
                f"The markers have {len(numbers)} class(es) in the region that is segmented; paint "
                f"2 to {MOST_CLASSES}, each with its own number, and leave the rest 0."
            )
        return cls(numbers, counts[:, numbers])


def marks_of(block: Block) -> np.ndarray:
    """Of the core; 0 where a voxel is not valid."""
    marks = np.ma.filled(block.extras["markers"], 0)[block.core]
    is_whole = marks.dtype.kind != "f" or np.array_equal(marks, np.rint(marks))
    if marks.ndim != 3 or not (is_whole and 0 <= marks.min() <= marks.max() <= MAX_CLUSTERS):
        raise ValueError(
            f"markers must be one whole number from 0 to {MAX_CLUSTERS} for each pixel; 0 is "
            "unmarked."
        )
    marks = marks.astype(np.uint16)
    return marks if block.valid is None else marks * block.valid[block.core]


class Tutor:
    """Holds all that does not depend on where the strokes lie, so that new ones cost little."""

    def __init__(self, problem: Problem, unaided: Model) -> None:
        volume, runner = problem.volume, problem.runner
        self._unaided, self._runner = unaided, runner
        if "blur" in unaided.estimates:
            survey = problem.survey
        else:
            survey = Survey(volume, lambda block: block.values, runner, seeks_rare=False)
        labeller = unaided._labeller(volume, runner, vars(problem).get("survey"))
        self._projection, values = survey.projection, survey.denoised(4).around[:, 0]
        span = quantiles(values[:1], [0.005, 0.995])[:, 0] + np.array([-1e-3, 1e-3])
        steps = np.array(volume.voxel_steps)
        # Values in no order may still differ in texture.
        nearness = np.sqrt(survey.conductances) if survey.has_order else steps.min() / steps
        n_widths = 3 if nearness[0] > 0.5 else 4  # a volume has enough voxels near by
        bank = FeatureBank(fences(values).astype(float), span, tuple(nearness.tolist()), n_widths)
        self._features = Features(labeller, correction_under(labeller, self._projection), bank)
        n_bytes = 4 * volume.size * len(self._features.kinds)
        self._keeps = n_bytes <= _MOST_KEPT and not volume.is_deferred

    def taught(self, volume: Volume) -> tuple[Model, Labeller]:
        """The model, and its labeller for this volume, which carries "markers"."""
        features, unaided = self._features, self._unaided
        boxes = volume.boxes(features.size, features.halo)
        strokes = Strokes.of(volume, boxes, self._runner)
        marked, classes, pieces, unmarked, values = self._samples(volume, boxes, strokes)
        lesson = learn(marked, classes, pieces, unmarked, features.kinds)
        if lesson.is_unaided_right:
            model, labeller, numbers = unaided, features.unaided, strokes.numbers[lesson.matching]
        else:
            centers = unaided.centers[lesson.matching.argsort()]
            if unaided.features == ("intensity",):
                centers = np.array(
                    [np.median(values[classes == j], 0) for j in range(len(centers))]
                )
            seeded = Seeded(self._projection, features.bank, lesson.weights)
            model = replace(unaided, centers=centers, _classifier=seeded, _beneath=unaided)
            labeller, numbers = SeededLabeller(features, lesson.weights), strokes.numbers
        labels = tuple(numbers.tolist())
        if labels == tuple(range(1, len(labels) + 1)):
            return model, labeller
        return model._regrouped(labels), RegroupedLabeller(labeller, labels)

    def _samples(self, volume: Volume, boxes: list[Box], strokes: Strokes) -> list[np.ndarray]:
        """Marked voxels' features, classes and strokes; others' features; and the marked values."""
        from scipy import ndimage

        features, keeps, numbers = self._features, self._keeps, strokes.numbers
        shape = volume.shape
        chosen = set(spread_indices(len(boxes), min(_FURTHER_BLOCKS / len(boxes), 1)).tolist())
        for counts in strokes.counts.T:
            richest = np.argsort(-counts, kind="stable")[: max(_MOST_BLOCKS // len(numbers), 2)]
            chosen |= set(richest[counts[richest] > 0].tolist())
        shares = np.minimum(_MARKED / strokes.counts[sorted(chosen)].sum(axis=0), 1)
        wanted = _UNMARKED / len(chosen)

        def of_block(block: Block) -> list[np.ndarray]:
            marks, table = marks_of(block), features.table(block, keeps)
            table, picked = table.reshape(len(table), -1), []
            pieces = ndimage.label(marks)[0].ravel() if marks.any() else marks.ravel()
            for number, share in zip(numbers, shares, strict=True):
                own = np.flatnonzero(marks.ravel() == number)
                picked.append(own[spread_indices(len(own), share)])
            index = np.concatenate(picked)
            others = table[:, spread_indices(marks.size, min(wanted / marks.size, 1))].T
            values = features.unaided.corrected(block)[block.core]
            return [
                table[:, index].T,
                np.repeat(np.arange(len(numbers)), list(map(len, picked))),
                pieces[index] + (np.ravel_multi_index(start_of(block.box), shape) << 20),
                others[np.isfinite(others).all(axis=1)],
                values[np.unravel_index(index, marks.shape)],
            ]

        own = [boxes[number] for number in sorted(chosen)]
        parts = volume.map(of_block, own, self._runner, "Learning", halo=features.halo)
        marked, classes, pieces, others, values = map(np.concatenate, zip(*parts, strict=True))
        return [marked, classes, pieces, others if len(others) > 16 else marked, values]


class MarkedLabeller(Labeller):
    """Marked voxels keep their class."""

    def __init__(self, beneath: Labeller) -> None:
        self._beneath, self.k, self.label_size = beneath, beneath.k, beneath.label_size
        self.take_blocks_of(beneath)

    def costs(self, block: Block) -> np.ndarray:
        return self._beneath.costs(block)

    def label(self, block: Block, out: np.ndarray) -> None:
        self._beneath.label(block, out)
        marks = marks_of(block).ravel()
        np.copyto(out, marks, "unsafe", where=marks > 0)
