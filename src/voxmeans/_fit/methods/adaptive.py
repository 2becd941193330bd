"""The adaptive method on an image."""

from dataclasses import replace

import numpy as np

from voxmeans._fit.methods.adaptive_texture import fit_textures
from voxmeans._fit.methods.kmeans import fit_kmeans
from voxmeans._fit.problem import Problem
from voxmeans._fit.summary import dark_to_bright
from voxmeans._intensity.classes import Classes, Cuts
from voxmeans._intensity.classifier import Background, Intensities
from voxmeans._intensity.deblurring import Deblurring
from voxmeans._intensity.doubt import Doubt
from voxmeans._intensity.even_phases import fit_phases
from voxmeans._intensity.overrides import Overrides
from voxmeans._intensity.proposals import Proposal, levels_of, nearest_level
from voxmeans._intensity.score import Answer
from voxmeans._intensity.search import MOST_CLASSES
from voxmeans._model.model import Model
from voxmeans._spatial.diffusion import Diffusion
from voxmeans._spatial.votes import Votes
from voxmeans._texture.find_textures import MOST_TEXTURES

_VOTE_WEIGHT = 3.0  # the log odds that unanimous neighbours add to a window's class


def fit_adaptive(problem: Problem) -> Model:
    if _has_textures(problem):
        return fit_textures(problem)
    if not problem.has_values or problem.k > MOST_CLASSES:
        if replace(problem.options.overrides, smoothing=None) != Overrides():
            raise ValueError(f"blur, noise and shading need at most {MOST_CLASSES} classes.")
        return _with_votes(problem)
    return _fit_intensities(problem)


def _fit_intensities(problem: Problem) -> Model:
    search, options, init = problem.search, problem.options, problem.options.init
    answer = search.best(problem.k) if options.named_init == "auto" else None
    if answer is None:
        problem.require_distinct()
        is_given = isinstance(init, np.ndarray) and init.shape[1] == len(search.gains)
        answer = search.from_levels(np.asarray(init) if is_given else fit_kmeans(problem).centers)
    survey, proposal = search.survey, answer.proposal
    levels = levels_of(answer.view, proposal.classes, proposal.levels)
    even = fit_phases(search, answer, levels)
    classes: Classes | Deblurring
    if even.deblurring:
        levels, rule, classes, n_steps = even.phases.levels, "deblurred", even.deblurring, 0
    else:
        rule, classes, n_steps = proposal.rule, proposal.classes, answer.view.n_steps
    last_fit = even if even.deblurring else proposal

    projection, space = survey.projection, problem.value_space
    centers = projection.origin + levels @ projection.loadings
    if even.deblurring:  # which explained the image better than any of the search's answers
        midway = nearest_level(levels, answer.reference, search.metric)
        plain = Answer(Proposal(rule, midway), answer.reference, answer.reference)
        doubt = Doubt.of(plain, []).with_rival(plain, even.phases.shares)
    else:
        doubt = Doubt.of(answer, search.compared(len(levels)))
    if not isinstance(classes, Cuts):
        order = dark_to_bright(space, centers, lambda: problem.summary)
        centers, classes, doubt = centers[order], classes.reordered(order), doubt.reordered(order)
    variances = np.einsum(
        "ac,ab,bc->c", projection.loadings, even.phases.covariance, projection.loadings
    )
    classifier = Intensities(
        projection,
        Background.of(answer.view.field, survey, search.overrides.shading, search.windows),
        Diffusion(n_steps, survey.conductances),
        rule,
        classes,
        max(even.phases.blur),
        options.overrides.noise or float(np.sqrt(variances.mean())),
        doubt if problem.is_intensity and (even.is_even or len(survey.planes) == 1) else None,
    )
    n_pixels = survey.tiles.n_pixels
    inertia = space.natural_error(n_pixels * float(variances @ space.gain**2))
    return Model(
        "adaptive",
        centers,
        inertia,
        last_fit.n_iter,
        last_fit.converged,
        n_pixels,
        space,
        _classifier=classifier,
    )


def _has_textures(problem: Problem) -> bool:
    """A chosen start, very many classes or a nearly blank image leave k-means on the windows."""
    if not (problem.is_texture and problem.options.named_init == "auto"):
        return False
    return problem.k <= MOST_TEXTURES and problem.textures.k == problem.k


def _with_votes(problem: Problem) -> Model:
    """k-means classes, with the neighbours' votes added to the distances."""
    steps, smoothing = problem.volume.voxel_steps, problem.options.overrides.smoothing
    if smoothing is None:
        smoothing = _VOTE_WEIGHT if problem.options.windowed and problem.k <= MOST_CLASSES else 0.0
    votes = Votes(tuple(min(steps) / step for step in steps), smoothing)
    return replace(fit_kmeans(problem), method="adaptive", _classifier=votes)
