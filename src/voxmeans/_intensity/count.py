"""The density peaks of a sample's values, one for each phase.

Edges are left out, and the values are looked at after several amounts of denoising. Each look can
only miss a phase, so the one that shows the most peaks counts.
"""

import numpy as np

from voxmeans._clustering.cells import Cells
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.restarts import search
from voxmeans._clustering.valleys import Peaks, count_peaks, find_peaks
from voxmeans._intensity.background import Field
from voxmeans._intensity.rare import tight_group
from voxmeans._intensity.survey import Survey
from voxmeans._intensity.views import View
from voxmeans._spatial.diffusion import Diffusion

_LOOKS = (0, 2, 8, 32)  # steps of denoising
_FINEST = 0.03  # of the bulk's range: closer peaks are one phase
_UNEVENNESS = 0.1  # the share by which counts vary within one real phase
_MOST_SEEDS = 64
_MOST_PATCH_VALUES = 64  # more are the steps of a slope
_LAG = 4  # voxels, beyond the reach of noise
_LEAST_CORRELATION = 0.25


def find_phases(survey: Survey, field: Field | None) -> list[Peaks]:
    """In the planes' units, once a background is taken out."""
    raw = survey.denoised(0)
    if raw.is_drawing:
        levels, counts = np.unique(raw.around[:, 0, raw.slopes == 0], axis=1, return_counts=True)
        if len(counts) <= _MOST_PATCH_VALUES:
            order = np.argsort(-counts, kind="stable")
            scores = np.append(np.inf, np.sqrt(counts[order[1:]]))
            return [Peaks(survey.rounding or 1.0, levels.T[order].astype(np.float64), scores)]
    looks = _LOOKS if survey.has_order else (0,)
    found = [one for n_steps in looks for one in _peaks(survey, survey.view(n_steps, field))]
    return found if count_peaks(found) > 1 else found + _two_sides(survey, field)


def find_image_peaks(cells: Cells, finest: float = 0.0) -> list[Peaks]:
    """Coarser than for a table of points, since labelling an image takes only milliseconds."""
    return find_peaks(cells, cells.ladder(finest)[::-2][:4], _UNEVENNESS, _MOST_SEEDS)


def _peaks(survey: Survey, view: View) -> list[Peaks]:
    # Denoising averages over so many voxels, which are then no longer independent.
    rates = Diffusion(view.n_steps, survey.conductances).rates
    window = float(np.sqrt(1 + 8 * np.pi * view.n_steps * rates).prod())
    weights = view.flattest_counts * min(survey.n_sampled / window / view.counts.sum(), 1)
    # Beyond the fences, debris has any value. Only a tight group there is a phase.
    values, is_wild = view.values, (view.values != view.tame_values).any(axis=0)
    weights[is_wild] *= tight_group(values[:, is_wild], weights[is_wild], view.fences.mean(axis=0))
    # Such a group is drawn in, so that it does not coarsen the cells.
    bounds = view.fences + np.outer([-0.15, 0.15], np.ptp(view.fences, axis=0))
    points = Points.of(values.clip(*bounds[..., np.newaxis]), weights if weights.any() else None)
    rounding, noise = survey.rounding / window, max(3 / window**0.5, 0.4) if survey.has_order else 0
    finest = max(noise, 4 * rounding, _FINEST * np.ptp(view.fences, axis=0).max() / 2)
    found = find_image_peaks(Cells.of(points, 256 if len(values) == 1 else 20, rounding), finest)
    if weights[is_wild].any():
        far = np.average(values[:, is_wild], axis=1, weights=weights[is_wild])
        for peaks in found:
            peaks.centers[(abs(peaks.centers - far.clip(*bounds)) < peaks.size / 2).all(1)] = far
    return found


def _two_sides(survey: Survey, field: Field | None) -> list[Peaks]:
    """Strokes, membranes or unequal objects make no second peak, but noise has no shapes."""
    view = survey.view(2, field)
    score = survey.correlation(2, field, _LAG) / _LEAST_CORRELATION
    points = Points.of(view.tame_values, view.counts)
    if field and field.kind != "shading":  # it is taken out only where there are objects on it
        score = max(score, 1)
    if score < 1 or points.count_distinct(2) < 2:
        return []
    centers = search(points, 2, 30, thorough=False).centers
    return [Peaks(float(np.ptp(centers, axis=0).max()), centers, np.array([np.inf, score]))]
