"""Beam hardening: long paths absorb less than in proportion, which cups the image."""

from dataclasses import replace
from typing import Literal

import numpy as np

from voxmeans._checks import positive_number
from voxmeans._clustering.valleys import count_peaks
from voxmeans.ct._fbp import filtered_back_projection
from voxmeans.ct._levels import levels_for, nearest_level, plateaus
from voxmeans.ct._scan import Scan
from voxmeans.ct._variation import total_variation

BeamHardening = float | Literal["auto"]

_SIZE = 128
_LEAST_GAP = 0.12  # a cupped phase must not count as two
_LEAST_BEND = 0.03  # of the longest path; less is as likely to come from the labels' errors


def linearised(scan: Scan, factor: BeamHardening) -> tuple[Scan, float]:
    if factor == "auto":
        factor = _estimate(scan.rows(2).resized(min(scan.size, _SIZE)))
    factor = positive_number("beam_hardening", factor, or_zero=True)
    return bent(scan, factor), factor


def bent(scan: Scan, factor: float) -> Scan:
    if not factor:
        return scan
    sinogram = scan.sinogram.astype(np.float32)
    return replace(scan, sinogram=sinogram + np.float32(factor) * sinogram * sinogram)


def _estimate(scan: Scan) -> float:
    """The factor with which the sinogram is most like that of a few even phases."""
    if scan.is_truncated or not scan.sinogram.max() > 0:
        return 0.0
    factor, highest = 0.0, float(np.quantile(scan.sinogram, 0.99))
    for _ in range(3):
        current = bent(scan, factor)
        volume = (
            total_variation(current)
            if scan.has_few_views
            else filtered_back_projection(current, "hann")
        )
        found = plateaus(volume, scan.projector.support, _LEAST_GAP)
        levels = levels_for(found, max(count_peaks(found), 2), volume)
        factor = max(fitted_levels(scan, volume, levels, with_hardening=True)[1], 0)
    return factor * (factor * highest > _LEAST_BEND)


def fitted_levels(
    scan: Scan, volume: np.ndarray, levels: np.ndarray, with_hardening: bool
) -> tuple[np.ndarray, float]:
    """The levels with which the phases best explain the sinogram, and the hardening factor."""
    k, labels = len(levels), nearest_level(volume, levels)
    paths = [
        np.stack([scan.projector.forward(one == label) for one in labels], axis=1).ravel()
        for label in range(1, k + 1)
    ]
    measured = scan.sinogram.ravel().astype(np.float64)
    design = np.array([*paths, *[-(measured**2)] * with_hardening])
    solution = np.linalg.lstsq(design @ design.T, design @ measured)[0]
    return solution[:k], float(solution[k]) if with_hardening else 0.0
