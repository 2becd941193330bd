"""The levels of the phases in a reconstruction whose faults are smooth, and not noise."""

import numpy as np
from scipy import ndimage

from voxmeans._clustering.cells import Cells
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.valleys import Peaks, best_for, find_peaks
from voxmeans._fit.segment import fit
from voxmeans.ct._acquisition import Acquisition

LEAST_GAP = 0.06  # of the highest level, between phases that few views can tell apart

_OBSERVATIONS = 6000  # so a phase needs about 0.3% of the image to count
_MOST_ROWS = 16
_FLAT = 0.03  # of the highest level, in each pixel


def plateaus(volume: np.ndarray, scan: Acquisition, least_gap: float) -> list[Peaks]:
    """The density peaks of the flat ground, at least `least_gap` of the highest level apart."""
    support = scan.projector.support
    rows = volume[:: len(volume) // _MOST_ROWS + 1].astype(np.float64)
    smoothed = ndimage.uniform_filter(rows, 3, axes=(1, 2))
    is_inner = ndimage.binary_erosion(support, iterations=2)
    means = smoothed[:, support].ravel()
    # A mean differs from those on both sides of it, even on the crest of a thin ridge.
    steps = (np.roll(smoothed, side, axis) - smoothed for axis in (1, 2) for side in (-1, 1))
    slopes = np.sqrt(np.where(is_inner, sum(step**2 for step in steps), np.inf))[:, support].ravel()
    top = float(np.quantile(means, 0.995)) or 1.0
    slopes *= (support.shape[0] / 128) ** 0.5 / (_FLAT * top)
    weights = (1 / (1 + np.minimum(slopes, 1e3) ** 4) + 1e-9) * _OBSERVATIONS / len(means)
    # There is air about an object that the detector holds, however thin a ring of it is in view.
    air = 0.05 * _OBSERVATIONS * (not scan.is_truncated)
    cells = Cells.of(Points.of(np.append(means / top, 0)[np.newaxis], np.append(weights, air)), 256)
    found = find_peaks(cells, [least_gap, 1.5 * least_gap], unevenness=0.15)
    return [peaks.scaled(np.array([top])) for peaks in found]


def levels_for(found: list[Peaks], k: int, volume: np.ndarray) -> np.ndarray:
    peaks = best_for(found, k)
    if peaks and peaks.scores[-1] >= 0.5:
        return np.sort(peaks.centers[:, 0])
    return fit(volume, k, method="kmeans", channel_axis=None).centers[:, 0]


def nearest_level(volume: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return 1 + np.searchsorted((levels[1:] + levels[:-1]) / 2, volume)
