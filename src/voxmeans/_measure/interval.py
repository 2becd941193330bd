"""An interval for each class's true fraction.

A fraction is wrong by as much as its class's border is misplaced. That grows with the length of the
border, and with noise, blur and speckle. `benchmarks/intervals.py` fits how much, and checks it.
"""

import numpy as np

from voxmeans._engine.boxes import Shape, cube_within
from voxmeans._engine.sample import spread_indices
from voxmeans._model.model import Model

_PAIRS = 1 << 16

# The logarithm of the half-width is linear in these predictors of a class.
RULES = {
    "adaptive": (0.64, 0.59, 0.31, -1.98, 1.67, 0.17, 0.07, 0.58),
    "nearest": (1.93, 0.28, 0.22, -1.87, 0.0, 0.18, -0.34, 0.14),
}


def pair_places(shape: Shape) -> list[np.ndarray]:
    """Along z, y and x, places that are each followed by their neighbour's."""
    count = max(cube_within(shape, _PAIRS))
    firsts = (spread_indices(side - 1, count / side) for side in shape)
    return [
        np.sort(np.append(one, one + 1)) if len(one) else np.zeros(1, np.intp) for one in firsts
    ]


def intervals(pairs: np.ndarray, fractions: np.ndarray, model: Model) -> np.ndarray:
    """(2, k) bounds for the fractions of labels 1..k, given the labels at `pair_places`."""
    rule = RULES["adaptive" if "blur" in model.estimates else "nearest"]
    half_widths = np.exp(predictors_of(pairs, fractions, model) @ rule) * (len(fractions) > 1)
    half_widths[fractions.argmax()] = half_widths.max()  # it gains what any other loses
    return np.clip([fractions - half_widths, fractions + half_widths], 0, 1)


def predictors_of(pairs: np.ndarray, fractions: np.ndarray, model: Model) -> np.ndarray:
    k = model.n_clusters
    own = pairs[::2, ::2, ::2]
    on_border, seen = np.full(k + 1, 0.5), np.ones(k + 1)
    is_volume = len(pairs) > 6  # a few slices may lie far apart
    for axis in np.flatnonzero(np.array(pairs.shape) > (1 if is_volume else np.inf, 1, 1)):
        beside = pairs[tuple(slice(int(one == axis), None, 2) for one in range(3))]
        for first, other in ((own, beside), (beside, own)):
            seen += np.bincount(first[other > 0], minlength=k + 1)
            on_border += np.bincount(first[(other > 0) & (other != first)], minlength=k + 1)
    border = (on_border / seen)[1:]

    centers = model._space.scaled(model.centers)
    gaps = np.linalg.norm(centers[:, np.newaxis] - centers, axis=2) if k <= 64 else np.ones((k, k))
    np.fill_diagonal(gaps, np.inf)
    noise = model._space.unit * np.sqrt(model.inertia / max(model.n_pixels, 1)) or 1e-300
    columns = (
        1,
        np.log(border),
        np.log(fractions.clip(1e-3)),
        np.log(np.clip(gaps.min(axis=1), noise, 30 * noise) / noise),
        model.estimates.get("blur", 0),
        np.log(border @ fractions + 1e-9),
        (np.arange(k) > 0) & (np.arange(k) < k - 1),
        is_volume,
    )
    return np.column_stack(np.broadcast_arrays(*columns))
