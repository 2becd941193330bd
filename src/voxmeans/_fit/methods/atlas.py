"""Gaussian classes under an atlas, which says where each is likely."""

from dataclasses import replace

import numpy as np

from voxmeans._fit.problem import Problem
from voxmeans._intensity.classes import Gaussians
from voxmeans._intensity.classifier import Intensities
from voxmeans._intensity.doubt import UNBOUNDED, Doubt
from voxmeans._intensity.proposals import gaussians_of
from voxmeans._intensity.tiles import Tiles
from voxmeans._model.derived import priors_of
from voxmeans._model.labeller import as_probabilities
from voxmeans._model.model import Model
from voxmeans._spatial.diffusion import Diffusion

_MOST_STEPS = 4  # of denoising; the atlas does the rest
_TOLERANCE = 1e-3  # the mean change in a probability at which a fit has settled


def under_atlas(problem: Problem, unaided: Model) -> Model:
    """The unaided fit gives the background. The classes are fitted anew, in the atlas's order."""
    own, survey, k = unaided._classifier, problem.survey, unaided.n_clusters
    if not isinstance(own, Intensities):
        raise ValueError('priors need the "adaptive" method on values, and at most 32 classes.')
    given = problem.options.overrides.smoothing
    n_steps = min(max(own.diffusion.n_steps, 1), _MOST_STEPS) if given is None else round(given)
    tiles = Tiles.read(problem.volume, priors_of, survey.tiles.boxes, problem.runner)
    priors = tiles.values[:, survey.points]
    values = survey.denoised(n_steps).around[:, 0]
    for field in own.fields(survey, unaided.centers):
        values = field.removed(values, field.at(survey.places))
    bounds = survey.view(n_steps, None).fences
    values = values[:, : priors.shape[1]].clip(*bounds[..., np.newaxis]).astype(np.float64)

    shares, n_iter, converged = priors, 0, False
    while n_iter < problem.options.max_num_iter and not converged:
        classes = gaussians_of(values, shares, bounds)
        # The atlas stands in for the classes' sizes.
        sizes = np.log(shares.sum(axis=1) / shares.sum())
        classes = Gaussians(classes.means, classes.whitenings, classes.offsets + sizes, bounds)
        last, shares = shares, as_probabilities(classes.costs(values) - np.log(priors))
        n_iter, converged = n_iter + 1, bool(np.abs(shares - last).mean() < _TOLERANCE)
    doubt = own.doubt and Doubt(np.full((2, k), UNBOUNDED), np.zeros((2, k)))
    diffusion = Diffusion(n_steps, survey.conductances)
    return replace(
        unaided,
        centers=own.projection.origin + classes.means @ own.projection.loadings,
        n_iter=n_iter,
        converged=converged,
        _classifier=replace(own, diffusion=diffusion, rule="atlas", classes=classes, doubt=doubt),
    )
