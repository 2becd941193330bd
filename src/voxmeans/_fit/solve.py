"""From an image and checked options to a model."""

from dataclasses import replace

from numpy.typing import ArrayLike

from voxmeans._clustering.valleys import count_peaks
from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.boxes import Runner
from voxmeans._fit.methods.adaptive import fit_adaptive
from voxmeans._fit.methods.grid_kmeans import fit_grid
from voxmeans._fit.methods.kmeans import fit_kmeans
from voxmeans._fit.options import Options
from voxmeans._fit.problem import Problem
from voxmeans._model.model import Model
from voxmeans._region.region import open_region
from voxmeans._texture.find_textures import find_textures

_METHODS = {"adaptive": fit_adaptive, "kmeans": fit_kmeans, "grid": fit_grid}


def open_problem(
    image: ArrayLike,
    mask: ArrayLike | None,
    spacing: ArrayLike | None,
    channel_axis: ChannelAxis,
    options: Options,
    runner: Runner,
) -> Problem:
    volume, padding = open_region(image, mask, spacing, channel_axis, options.skip_padding, runner)
    problem = Problem(volume.fitted, options, runner, padding, volume)
    # One even object has no two classes but itself and its ground, as in a backlit silhouette.
    if padding and _wants_ground(problem, padding) and _is_one_class(problem):
        return open_problem(
            image, mask, spacing, channel_axis, replace(options, skip_padding=False), runner
        )
    return problem


def _wants_ground(problem: Problem, padding: tuple[float, ...]) -> bool:
    if problem.options.k or not problem.is_intensity:
        return problem.options.k == 2
    return bool((problem.survey.projection.origin < padding).all())


def _is_one_class(problem: Problem) -> bool:
    if problem.is_texture:
        return find_textures(problem.texture_survey, None).k == 1
    return problem.is_intensity and count_peaks(problem.peaks) == 1


def solve(problem: Problem) -> Model:
    model, skips = _METHODS[problem.options.method](problem), problem.options.skip_padding
    evidence = problem.evidence and problem.evidence.revised(model.n_clusters)
    unit = problem.options.unit if problem.volume.spacing else None
    return replace(
        model, evidence=evidence, padding=problem.padding, unit=unit, _skips_padding=skips
    )
