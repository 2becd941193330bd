"""Fit even phases and their blur to a few tiles: label them, regress on the labels, and again."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from voxmeans._base.quantiles import quantiles
from voxmeans._intensity.deblurring import Deblurring, PhaseParameters
from voxmeans._intensity.regression import Regression, Sums, regress
from voxmeans._intensity.score import Answer
from voxmeans._intensity.search import Search
from voxmeans._intensity.survey import Survey
from voxmeans._intensity.tiles import Tiles
from voxmeans._spatial.diffusion import Diffusion

_FIRST_BLUR, _HIDDEN_BLUR = 0.8, 0.5  # voxels
_VOXELS, _N_TILES = 1 << 17, 27
_N_PARTS = 2  # of the tiles, for as many threads
_GAP = 3  # voxels between tiles, across which hardly any smoothing reaches
_TOLERANCE = 0.01  # the gain in cost at which a fit has settled
# Uneven classes show in a misfit that neighbours share, beyond what the scanner's noise does.
_LIKENESS_COST = 9.0
_MOST_LIKENESS = 0.45  # beyond this, classes are too uneven for the sweeps to be worth a trial
_TWO_CLASS_COST = 0.03  # with no third class to mistake edges for, the sweeps have less to add
_MOST_LOSS = 0.15  # in misfit

Part = tuple[np.ndarray, np.ndarray]  # (plane, z, y, x) values and their (z, y, x) labels


@dataclass(frozen=True)
class EvenPhases:
    """What an answer's labels say of the image's blur, and the sweeps if they are earned."""

    phases: PhaseParameters
    is_even: bool = True  # whether the classes are even but for their noise
    deblurring: Deblurring | None = None
    n_iter: int = 0
    converged: bool = True


def fit_phases(search: Search, answer: Answer, levels: np.ndarray) -> EvenPhases:
    """Deblur if that explains the image better than the answer does, or if a blur was given."""
    survey, overrides = search.survey, search.overrides
    parts = _labelled_tiles(survey, answer)
    k, nearness = len(levels), np.sqrt(survey.conductances)
    steps = np.array(survey.volume.voxel_steps)
    blur = (
        _FIRST_BLUR * nearness if overrides.blur is None else overrides.blur * steps.min() / steps
    )
    misfits = np.hstack([_misfits(*part, levels) for part in parts])
    spreads = np.maximum(1.48 * quantiles(misfits, 0.5), 1)
    start = PhaseParameters(levels, np.diag(spreads**2), np.ones(k), tuple(blur.tolist()), 0.0)
    plain = _refitted(search, parts, start, np.zeros(k))
    # A log scale may only have joined the rims of even objects to them, which looks uneven.
    may_be_even = plain.likeness < _MOST_LIKENESS or answer.proposal.rule == "log"
    may_gain = may_be_even and survey.has_order and not answer.is_clear_cut
    if k == 1 or (not may_gain and not overrides.blur):
        return EvenPhases(plain.phases, may_be_even)
    plain = _refitted(search, parts, plain.phases, np.zeros(k))

    # Blur hides how far out the darkest and the brightest class lie, if they are thin. A class
    # between them would only drift, since the labels' own errors pull at it.
    trust = np.pad(np.full(k - 2, float(sum(labels.size for _, labels in parts))), 1)
    # The answer's labels call the grey on an edge a class, and so understate the blur.
    hidden = _HIDDEN_BLUR if overrides.blur is None else 0.0
    wider = tuple((plain.phases.blur + hidden * nearness).tolist())
    peaks = search.peak_levels(answer)
    found = Regression(
        replace(plain.phases, levels=levels if peaks is None else peaks, blur=wider), 0.0
    )
    n_iter, last, converged = 0, np.inf, False
    while n_iter < search.max_num_iter and not converged:
        deblurring = Deblurring.of(found.phases, survey.conductances, overrides.smoothing)
        found = _refitted(search, parts, found.phases, trust, deblurring)
        n_iter, last, converged = n_iter + 1, found.cost, found.cost > last - _TOLERANCE
    doubt = _LIKENESS_COST * max(found.likeness, 0) ** 3 + (_TWO_CLASS_COST if k == 2 else 0)
    # Giving up a class also shortens the borders, but leaves more unexplained.
    keeps_classes = found.misfit < plain.misfit + _MOST_LOSS and (
        peaks is not None or (found.phases.shares > 0.1 * plain.phases.shares).all()
    )
    if not (overrides.blur or (found.cost + doubt < plain.cost and keeps_classes)):
        return EvenPhases(plain.phases)
    deblurring = Deblurring.of(found.phases, survey.conductances, overrides.smoothing)
    return EvenPhases(found.phases, True, deblurring, n_iter, converged)


def _refitted(
    search: Search,
    parts: list[Part],
    start: PhaseParameters,
    trust: np.ndarray,
    deblurring: Deblurring | None = None,
) -> Regression:
    """On the parts' own labels, or on those that the deblurring gives."""

    def sums_of(part: Part) -> Sums:
        planes, labels = part
        return Sums.of(
            planes, deblurring.swept(planes).labels * (labels > 0) if deblurring else labels, start
        )

    sums = search.survey.runner.together(*(partial(sums_of, part) for part in parts))
    return regress(sums, start, search.overrides, search.survey.is_near, trust)


def _misfits(planes: np.ndarray, labels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    own = levels.T.astype(np.float32).take(labels - 1, axis=1, mode="clip")
    return np.abs(planes - own).reshape(len(planes), -1).compress(labels.ravel() > 0, axis=1)


def _labelled_tiles(survey: Survey, answer: Answer) -> list[Part]:
    """A few tiles side by side, without their background, and the answer's labels of them."""
    tiles = Tiles.draw(survey.volume, survey.channels, _VOXELS, survey.runner, _N_TILES)
    field = answer.view.field
    planes = survey.projection.planes(tiles.values, tiles.valid)
    denoised = Diffusion(answer.view.n_steps, survey.conductances).applied(planes, tiles.frame)
    if field:
        f = tiles.frame.framed(np.stack([field.over(box) for box in tiles.boxes], axis=1))
        planes, denoised = field.removed(planes, f), field.removed(denoised, f)
    labels = answer.proposal.classes.labels(denoised) * tiles.valid
    planes, labels = tiles.frame.tiles(planes), tiles.frame.tiles(labels[np.newaxis])
    parts = (np.array_split(one, min(_N_PARTS, one.shape[1]), axis=1) for one in (planes, labels))
    return [
        (_stacked(own, np.nan), _stacked(theirs, 0)[0]) for own, theirs in zip(*parts, strict=True)
    ]


def _stacked(tiles: np.ndarray, missing: float) -> np.ndarray:
    """(count, tile, z, y, x) as one (count, z, y, x) of long rows, with gaps between the tiles."""
    count, n_tiles, depth, height, width = tiles.shape
    spaced = np.full((count, depth, height, n_tiles, width + _GAP), missing, tiles.dtype)
    spaced[..., :width] = np.moveaxis(tiles, 1, 3)
    return spaced.reshape(count, depth, height, -1)[..., :-_GAP]
