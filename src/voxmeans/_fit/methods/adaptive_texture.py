"""The adaptive method on textures."""

import numpy as np

from voxmeans._features.space import Space
from voxmeans._features.texture import Texture
from voxmeans._fit.problem import Problem
from voxmeans._model.model import Model
from voxmeans._texture.student_t import SMOOTHING, Textures


def fit_textures(problem: Problem) -> Model:
    problem.options.refuse_iterations("textures are found in a fixed number of steps")
    survey, volume = problem.texture_survey, problem.volume
    cells, windows = problem.textures.cells, problem.textures.windows
    order = np.argsort(survey.bank.brightness(cells.means), kind="stable")
    smoothing = problem.options.overrides.smoothing
    textures = Textures.of(
        cells.merged(np.eye(len(order))[order]),
        survey.aspect,
        survey.width,
        SMOOTHING if smoothing is None else smoothing,
    )
    origin = (0.0,) * windows.sums.shape[1]
    space = Space((Texture.of(survey),), volume.n_channels, volume.spacing, origin, (1.0,))
    variance = max(np.einsum("kdd", windows.scatters).sum() / (windows.counts.sum() or 1), 0)
    inertia = float(variance * survey.n_valid)
    return Model(
        "adaptive",
        windows.means[order],
        inertia,
        n_iter=3,
        converged=True,
        n_pixels=survey.n_valid,
        _space=space,
        _classifier=textures,
    )
