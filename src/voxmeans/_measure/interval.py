"""An interval for each class's true fraction.

A fraction is off by its border's area times the distance by which that border is misplaced, and
by as much again as the answers that scored nearly as well would change it.
"""

import numpy as np

from voxmeans._engine.boxes import Shape, cube_within
from voxmeans._engine.sample import spread_indices
from voxmeans._intensity.classifier import Intensities
from voxmeans._model.derived import Regrouped
from voxmeans._model.model import Model
from voxmeans._texture.student_t import Textures

_PAIRS = 1 << 16
_HALF_RISE = 1.28  # standard deviations of a blur, from an edge's middle to 90% of its height
_ONE_VOXEL = 1.0  # where no blur was measured
_OF_A_WINDOW = 0.5  # the part of its radius by which a window can misplace a border


def pair_places(shape: Shape) -> list[np.ndarray]:
    """Along z, y and x, places that are each followed by their neighbour's."""
    count = max(cube_within(shape, _PAIRS))
    firsts = (spread_indices(side - 1, count / side) for side in shape)
    return [
        np.sort(np.append(one, one + 1)) if len(one) else np.zeros(1, np.intp) for one in firsts
    ]


def margins(
    pairs: np.ndarray, fractions: np.ndarray, model: Model, units: np.ndarray
) -> np.ndarray:
    """(2, k): what each fraction could lose and gain, given the labels at `pair_places`.

    They are NaN where the classes only cut up a range of colours, as in a photograph. `units` are
    those of `Doubt`, as fractions of the same region.
    """
    own, space = model._classifier, model._space
    borders = _borders(pairs, fractions)
    if isinstance(own, Regrouped) and model._beneath and len(set(own.labels)) == len(own.labels):
        inner = np.zeros(len(fractions) + 1, pairs.dtype)  # the classes were only renumbered
        inner[list(own.labels)] = np.arange(1, len(own.labels) + 1)
        found, order = np.zeros((2, len(fractions))), np.subtract(own.labels, 1)
        found[:, order] = margins(inner[pairs], fractions[order], model._beneath, units[order])
        return found
    if model._beneath:  # no rival answers are known for these classes
        return np.tile(
            borders * max(_HALF_RISE * model.estimates.get("blur", 0), _ONE_VOXEL), (2, 1)
        )
    if isinstance(own, Intensities):
        if own.doubt is None:
            return np.full((2, len(fractions)), np.nan)
        moved = np.minimum(borders * _HALF_RISE * own.blur, own.doubt.edges * units)
        return moved + own.doubt.rivals * units
    if isinstance(own, Textures):
        assert space.texture
        shift = float(max(space.texture.bank.size))  # the cell that one verdict is for
    elif reaches := [one.reach for one in space.features if hasattr(one, "reach")]:
        shift = _ONE_VOXEL + _OF_A_WINDOW * max(reaches) / min(space.spacing or (1,))
    else:
        shift = _ONE_VOXEL if space.is_one_value else np.nan
    return np.tile(borders * shift, (2, 1))


def _borders(pairs: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Each class's border, per voxel of the image, from how often a neighbour is of another."""
    n, own = len(fractions) + 1, pairs[::2, ::2, ::2]
    parted, seen = np.zeros(n), np.zeros(n)
    is_volume = len(pairs) > 6  # a few slices may lie far apart
    for axis in np.flatnonzero(np.array(pairs.shape) > (1 if is_volume else np.inf, 1, 1)):
        beside = pairs[tuple(slice(int(one == axis), None, 2) for one in range(3))]
        for first, other in ((own, beside), (beside, own)):
            seen += np.bincount(first[other > 0], minlength=n)
            parted += np.bincount(first[(other > 0) & (other != first)], minlength=n)
    # A class that the pairs have missed is all border. The factors are those of stereology.
    return fractions * ((parted + (n > 2)) / (seen + 1))[1:] * (4 if is_volume else np.pi)
