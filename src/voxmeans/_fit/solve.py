"""From an image and checked options to a model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.choices import MAX_CLUSTERS
from voxmeans._clustering.valleys import count_peaks
from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Runner
from voxmeans._fit.methods.adaptive import fit_adaptive
from voxmeans._fit.methods.atlas import under_atlas
from voxmeans._fit.methods.grid_kmeans import fit_grid
from voxmeans._fit.methods.kmeans import fit_kmeans
from voxmeans._fit.methods.markers import MarkedLabeller, Strokes, Tutor, marks_of
from voxmeans._fit.methods.thresholds import fit_thresholds
from voxmeans._fit.options import Options
from voxmeans._fit.problem import Problem
from voxmeans._model.labeller import Labeller
from voxmeans._model.model import Model
from voxmeans._region.region import open_region
from voxmeans._texture.find_textures import find_textures

_METHODS = {"adaptive": fit_adaptive, "kmeans": fit_kmeans, "grid": fit_grid}


def open_problem(
    image: ArrayLike,
    mask: ArrayLike | None,
    spacing: ArrayLike | None,
    channel_axis: ChannelAxis,
    extras: dict[str, ArrayLike],
    options: Options,
    runner: Runner,
) -> Problem:
    """`extras` holds any "markers" or "priors"."""
    volume, padding = open_region(image, mask, spacing, channel_axis, options.skip_padding, runner)
    volume = volume.carrying(**extras)
    if "priors" in extras and np.ndim(extras["priors"]) != volume.ndim + 1:
        raise ValueError("priors need the image's axes, and then one with an entry for each class.")
    problem = Problem(volume.fitted, options, runner, padding, volume)
    is_ground_a_class = bool(padding) and "markers" in extras and _marks_padding(problem)
    if "markers" in extras and not is_ground_a_class:
        k = len(Strokes.of(problem.volume, volume.loose_boxes(1 << 22), runner).numbers)
        if options.k not in (None, k):
            raise ValueError(
                f"The markers have {k} classes, but n_clusters or names has {options.k}."
            )
        return replace(problem, options=replace(options, k=k))
    # One even object has no two classes but itself and its ground, as in a backlit silhouette.
    if is_ground_a_class or (
        padding and _wants_ground(problem, padding) and _is_one_class(problem)
    ):
        unpadded = replace(options, skip_padding=False)
        return open_problem(image, mask, spacing, channel_axis, extras, unpadded, runner)
    return problem


def _marks_padding(problem: Problem) -> bool:
    """Whether much of some class's paint lies on what looked like padding."""

    def count(block: Block) -> np.ndarray:
        marks = marks_of(replace(block, mask=None)), marks_of(block)
        return np.array([np.bincount(one[one > 0], minlength=MAX_CLUSTERS + 1) for one in marks])

    volume = problem.volume
    painted, kept = sum(
        volume.map(count, volume.loose_boxes(1 << 22), problem.runner, "Reading markers"),
        np.zeros((2, 1)),
    )
    return bool((2 * kept < painted).any())


def _wants_ground(problem: Problem, padding: tuple[float, ...]) -> bool:
    if (cuts := problem.options.thresholds) is not None:  # nothing else lies on its side of them
        values = problem.levels.values if problem.is_one_value else np.array(padding)
        return np.digitize(padding[0], cuts) not in np.digitize(values, cuts)
    if problem.options.k or not problem.is_intensity:
        return problem.options.k == 2
    return bool((problem.survey.projection.origin < padding).all())


def _is_one_class(problem: Problem) -> bool:
    if problem.options.thresholds is not None:
        return True
    if problem.is_texture:
        return find_textures(problem.texture_survey, None).k == 1
    return problem.is_intensity and count_peaks(problem.peaks) == 1


def solve(problem: Problem) -> tuple[Model, Callable[[], Labeller]]:
    """The model, and what makes its labeller for the fitted image from the work already done."""
    options, volume = problem.options, problem.volume
    model, taught = unaided(problem), None
    if volume.carries("priors"):
        model = under_atlas(problem, model)
    if volume.carries("markers"):
        model, taught = Tutor(problem, model).taught(volume)
    model = model.named(options.names) if options.names else model

    def labeller() -> Labeller:
        if taught:
            return MarkedLabeller(taught)
        # The survey is passed on only if the fit has made it.
        return model._labeller(volume, problem.runner, vars(problem).get("survey"))

    return model, labeller


def unaided(problem: Problem) -> Model:
    options = problem.options
    if options.thresholds is None:
        model = _METHODS[options.method](problem)
    else:
        model = fit_thresholds(problem, options.thresholds)
    return replace(
        model,
        evidence=problem.evidence and problem.evidence.revised(model.n_clusters),
        padding=problem.padding,
        unit=options.unit if problem.volume.spacing else None,
        _skips_padding=options.skip_padding,
    )
