"""The density peaks of an image's values: one for each phase.

The values are looked at in several ways, and each can only miss a phase. So the view that shows
the most peaks counts.
"""

from dataclasses import replace

import numpy as np

from voxmeans._clustering.cells import Cells
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.valleys import Peaks, find_peaks
from voxmeans._probes import Probes

_TOLERANCES = (2.0, 8.0)  # the strict view parts close phases; the lax one finds small grains
_UNEVENNESS = 0.06
_MOST_SEEDS = 64
_FEW_LEVELS = 5
_CLEAN_LEVELS = 32


def find_phases(probes: Probes) -> list[Peaks]:
    levels = np.unique(probes.values[0])
    quantum = _quantum(levels) if len(levels) > _FEW_LEVELS else 0.0
    noise = float(probes.noise.max())
    # Probes that share voxels are not independent.
    independence = min(1.0, 0.25 / probes.share)

    # Means on flat ground: edges add nothing, and no two phases are nearer than the noise.
    found = []
    for tolerance in _TOLERANCES:
        weights = probes.flatness(tolerance) * independence
        found += _peaks(probes.means, weights, max(0.8 * noise, 2 * quantum), 0.0)

    # Exactly constant patches: a drawing or a label image has no noise to set a floor.
    constant = probes.activity == 0
    if constant.mean() > 0.2:
        found += _peaks(
            probes.values, constant * 1.0, 4 * quantum * (len(levels) > _CLEAN_LEVELS), 0.0
        )

    # Single voxels: a thin phase has no flat ground. Saturation piles up at the two ends.
    counted = ~probes.is_hot
    if len(levels) > _FEW_LEVELS:
        for row in probes.values:
            counted &= (row > row.min()) & (row < row.max()) | (row.min() == row.max())
    return found + _peaks(probes.values, counted * min(1.0, 2 * independence), 4 * quantum, quantum)


def find_image_peaks(cells: Cells, finest: float = 0.0) -> list[Peaks]:
    """Coarser than for a table of points, since labelling an image takes only milliseconds."""
    return find_peaks(cells, cells.ladder(finest)[::-2][:4], _UNEVENNESS, _MOST_SEEDS)


def _quantum(levels: np.ndarray) -> float:
    """The usual step between levels: 1 for integers, and more after a contrast stretch."""
    gaps = np.diff(levels)
    gaps = np.sort(np.minimum(gaps[:-2] + gaps[1:-1], gaps[1:-1] + gaps[2:]) / 2)
    return float(gaps[len(gaps) * 3 // 4])


def _peaks(values: np.ndarray, weights: np.ndarray, finest: float, softness: float) -> list[Peaks]:
    if not weights.any():
        return []
    origin = values[:, weights.argmax()]
    offsets = values - origin[:, np.newaxis]
    unit = float(np.abs(offsets[:, weights > 0]).max()) or 1.0
    points = Points.of((offsets / unit).clip(-2, 2), weights)
    cells = Cells.of(points, 256 if len(values) == 1 else 32)
    cells = replace(cells, quantum=max(cells.quantum, softness / unit))
    return [
        Peaks(peaks.size * unit, peaks.centers * unit + origin, peaks.scores)
        for peaks in find_image_peaks(cells, finest / unit)
    ]
