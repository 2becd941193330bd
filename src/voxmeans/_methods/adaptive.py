"""The adaptive method on an image."""

from dataclasses import replace

import numpy as np

from voxmeans._adaptive.adaptation import Adaptation
from voxmeans._adaptive.appearance import Appearance
from voxmeans._adaptive.fit import N_ROUNDS, Pilot, voxel_by_voxel, voxel_steps
from voxmeans._adaptive.levels import first_levels, peak_levels, unexplained_share
from voxmeans._adaptive.relax import Strengths
from voxmeans._adaptive.rules import classifier_for
from voxmeans._features.intensity import Intensity
from voxmeans._features.space import Space
from voxmeans._methods.kmeans import fit_kmeans
from voxmeans._methods.texture import fit_textures
from voxmeans._model import Model
from voxmeans._probes import take_probes
from voxmeans._problem import Problem
from voxmeans._texture.fit import MOST_TEXTURES

MOST_CLASSES = 32  # more are a quantisation, not phases

_FEATURE_SMOOTHING = 3.0
_FEW_PROBES = 2048
_PHOTOGRAPH = 0.1  # with more of it unexplained, a colour image is not made of even phases


def fit_adaptive(problem: Problem) -> Model:
    if _has_textures(problem):
        return fit_textures(problem)
    if not problem.is_intensity or problem.k > MOST_CLASSES:
        return _with_spatial_prior(problem)
    scene, overrides, steps = (
        problem.full_scene,
        problem.options.overrides,
        voxel_steps(problem.volume),
    )
    probes, levels = scene.level_probes, _first_levels(problem)
    if _is_photograph(problem, levels):
        return _with_spatial_prior(problem)
    levels = levels[np.lexsort((*levels.T[::-1], levels.mean(axis=1)))]
    if problem.k == 1 or scene.is_plain:
        look, classifier = voxel_by_voxel(probes, levels, steps, overrides)
    else:
        look = _piloted(problem, levels)
        classifier = classifier_for(look, steps, overrides)

    noise = overrides.noise or float(np.sqrt(np.diag(look.covariance).mean()))
    n_pixels, volume = round(len(probes) / probes.share), problem.volume
    space = Space(
        (Intensity(),), volume.n_channels, volume.spacing, tuple(classifier.origin.tolist()), (1.0,)
    )
    adaptation = Adaptation(
        classifier,
        tuple(own for (own,) in scene.fields),
        problem.options.shading,
        max(look.blur),
        noise,
    )
    inertia = n_pixels * noise**2 * volume.n_channels
    return Model(
        "adaptive", look.levels, inertia, N_ROUNDS, True, n_pixels, space, _adaptation=adaptation
    )


def _piloted(problem: Problem, levels: np.ndarray) -> Appearance:
    overrides, runner = problem.options.overrides, problem.runner

    def look_from(start: np.ndarray) -> Appearance:
        pilot = Pilot.of(problem.full_scene, start, overrides.blur, runner)
        return pilot.appearance(overrides, runner)

    look = look_from(levels)
    if problem.evidence and 0 < len(look.spurious) < len(levels) - 1:
        # With little noise, partial volume makes peaks of its own.
        look = look_from(np.delete(levels, look.spurious, axis=0))
    return look.reordered(np.argsort(look.levels.mean(axis=1), kind="stable"))


def _has_textures(problem: Problem) -> bool:
    """A chosen start, very many classes or a nearly blank image leave k-means on the windows."""
    init = problem.options.init
    if not (problem.is_texture and isinstance(init, str) and init == "auto"):
        return False
    return problem.k <= MOST_TEXTURES and problem.textures.k == problem.k


def _is_photograph(problem: Problem, levels: np.ndarray) -> bool:
    options, scene = problem.options, problem.full_scene
    is_asked_for = (options.overrides.blur, options.overrides.noise, options.shading) != (None,) * 3
    if problem.volume.n_channels == 1 or scene.is_plain or is_asked_for:
        return False
    probes = scene.level_probes
    return unexplained_share(probes.balanced, levels * probes.balance) > _PHOTOGRAPH


def _first_levels(problem: Problem) -> np.ndarray:
    probes, k, init = problem.full_scene.level_probes, problem.k, problem.options.init
    if isinstance(init, str) and init == "auto":
        choose = peak_levels if problem.full_scene.is_plain else first_levels
        peaks = [one.scaled(probes.balance) for one in problem.peaks]
        levels = choose(probes.balanced, peaks, k) / probes.balance
        if len(np.unique(levels, axis=0)) == k:
            return levels
    # This also counts the values of the whole image, and says so if they are too few.
    return fit_kmeans(problem).centers


def _with_spatial_prior(problem: Problem) -> Model:
    """k-means classes, with the neighbours' votes added to the distances."""
    model, steps = fit_kmeans(problem), voxel_steps(problem.volume)
    smoothing = problem.options.overrides.smoothing
    if smoothing is None:
        smoothing = _FEATURE_SMOOTHING * (problem.k <= MOST_CLASSES and _has_shapes(problem))
    reach = tuple(min(steps) / step for step in steps)
    prior = Strengths((0.0,) * 3, reach, smoothing) if smoothing else None
    return replace(model, method="adaptive", _prior=prior)


def _has_shapes(problem: Problem) -> bool:
    """Whether neighbours have anything to add."""
    if problem.options.windowed:
        return True
    probes = take_probes(problem.volume, _FEW_PROBES, problem.runner)
    if probes.n_clear < _FEW_PROBES / 4:  # a mask or NaNs lie beside most of them
        probes = problem.probes
    return probes.is_structured and not probes.is_drawing
