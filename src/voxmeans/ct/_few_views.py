"""The joint route: reconstruct by total variation, while drawing pixels to the phases' levels."""

from functools import partial

import numpy as np
from scipy import ndimage

from voxmeans._clustering.evidence import Evidence
from voxmeans.ct._acquisition import Acquisition
from voxmeans.ct._hardening import fitted_levels
from voxmeans.ct._plateaus import LEAST_GAP, levels_for, nearest_level, plateaus
from voxmeans.ct._variation import Solver, total_variation

_SURE, _POSSIBLE = 1.5, 0.2  # valley scores
_CLEARLY_LESS = 0.8
_PULLS = (0.01, 0.02, 0.04)
_STEPS_PER_PULL = 30


def jointly(scan: Acquisition, k: int | None) -> tuple[np.ndarray, np.ndarray, Evidence | None]:
    volume = total_variation(scan)
    found = plateaus(volume, scan, LEAST_GAP)
    if k:
        return *_drawn(scan, volume, levels_for(found, k, volume)), None
    # A doubtful peak is a phase if the sinogram is fitted clearly better with it.
    evidence = Evidence.of_valleys(found)
    scores = np.array(evidence.scores)
    k, most = (1 + int((scores >= bar).sum()) for bar in (_SURE, _POSSIBLE))
    k = max(k, min(evidence.n_clusters, 2))
    best = _drawn(scan, volume, levels_for(found, k, volume))
    while k < most:
        trial = _drawn(scan, volume, levels_for(found, k + 1, volume))
        # Two levels close together would only be fitting what is left of beam hardening.
        is_close = np.diff(trial[1]).min() < 2 * LEAST_GAP * trial[1][-1] and scores[k - 1] < 1
        if is_close or _misfit(scan, *trial) > _CLEARLY_LESS * _misfit(scan, *best):
            break
        k, best = k + 1, trial
    return *best, evidence.revised(k)


def _drawn(
    scan: Acquisition, volume: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the pixels ever harder to the levels, and refit those."""
    solver = Solver(scan, scan.rows(8).sinogram)

    def of_row(row: int, pull: float) -> np.ndarray:
        return solver.improve(volume[row], scan.sinogram[:, row], _STEPS_PER_PULL, levels, pull)

    for pull in _PULLS if len(levels) > 1 else ():
        levels = np.sort(fitted_levels(scan, volume, levels, with_hardening=False).levels).clip(0)
        rows = scan.row_runner.map(
            partial(of_row, pull=pull), range(len(volume)), "Drawing to the phases"
        )
        volume = np.stack(list(rows))
    return volume, levels


def _misfit(scan: Acquisition, volume: np.ndarray, levels: np.ndarray) -> float:
    """Of the phases alone. Edge pixels are mixtures, and keep their values."""
    phases = levels[nearest_level(volume, levels) - 1]
    on_edge = ndimage.morphological_gradient(phases, (1, 3, 3)) > 0
    views = [scan.projector.forward(one) for one in np.where(on_edge, volume, phases)]
    return float(((np.stack(views, axis=1) - scan.sinogram) ** 2).sum())
