"""Classes between cuts that the user has fixed."""

import numpy as np

from voxmeans._fit.problem import Problem
from voxmeans._model.derived import Thresholds
from voxmeans._model.model import Model


def fit_thresholds(problem: Problem, cuts: np.ndarray) -> Model:
    """Only the classes' means are left to find."""
    if not problem.is_one_value:
        raise ValueError(
            f"thresholds need one channel, but the image has {problem.volume.n_channels}; pick one."
        )
    levels, k = problem.levels, len(cuts) + 1
    classes = np.digitize(levels.values, cuts)
    sizes = np.bincount(classes, levels.counts, k)
    means = np.bincount(classes, levels.counts * levels.values, k) / np.maximum(sizes, 1)
    means = np.where(sizes > 0, means, np.append(cuts[0], cuts))  # an empty class is at its cut
    inertia = float(levels.counts @ (levels.values - means[classes]) ** 2)
    space, n_pixels = problem.value_space, int(sizes.sum())
    return Model(
        "adaptive", means[:, None], inertia, 1, True, n_pixels, space, _classifier=Thresholds(cuts)
    )
