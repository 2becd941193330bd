"""Beam hardening: long paths absorb less than in proportion, which cups the image."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from voxmeans._base.checks import positive_number
from voxmeans._clustering.valleys import count_peaks
from voxmeans._engine.arrays.kinds import mapped
from voxmeans.ct._acquisition import Acquisition
from voxmeans.ct._fbp import filtered_back_projection
from voxmeans.ct._plateaus import LEAST_GAP, levels_for, nearest_level, plateaus
from voxmeans.ct._variation import total_variation

BeamHardening = float | Literal["auto"]

_SIZE = 128
_CUPPED_GAP = 0.12  # a cupped phase must not count as two
_LEAST_BEND = 0.03  # of the longest path; less is as likely to come from the labels' errors


def linearised(
    scan: Acquisition, factor: BeamHardening, k: int | None = None
) -> tuple[Acquisition, float]:
    if factor == "auto":
        factor = _estimate(scan.rows(2).whole_field(_SIZE), k or 2)
    factor = positive_number("beam_hardening", factor, or_zero=True)
    return bent(scan, factor), factor


def bent(scan: Acquisition, factor: float) -> Acquisition:
    if not factor:
        return scan

    def bend(paths: np.ndarray) -> np.ndarray:
        paths = paths.astype(np.float32)
        return paths + np.float32(factor) * paths * paths

    return replace(scan, sinogram=mapped(bend, scan.sinogram))


def _estimate(scan: Acquisition, least_k: int) -> float:
    """The factor with which the sinogram is most like that of a few even phases."""
    if scan.is_truncated or not scan.sinogram.max() > 0:
        return 0.0

    def phases(factor: float, least_gap: float) -> tuple[np.ndarray, np.ndarray]:
        now = bent(scan, factor)
        volume = (
            total_variation(now) if scan.has_few_views else filtered_back_projection(now, "hann")
        )
        found = plateaus(volume, scan, least_gap)
        return volume, levels_for(found, max(count_peaks(found), least_k, 2), volume)

    factor = 0.0
    for _ in range(3):
        fit = fitted_levels(scan, *phases(factor, _CUPPED_GAP), with_hardening=True)
        factor = max(fit.hardening, 0)
        if factor * np.quantile(scan.sinogram, 0.99) < _LEAST_BEND:
            return 0.0
    # A core that is a little lighter than its shell looks much like cupping.
    plain = fitted_levels(scan, *phases(0, LEAST_GAP), with_hardening=False)
    return factor if fit.misfit < plain.misfit else 0.0


class LevelFit(NamedTuple):
    levels: np.ndarray
    hardening: float
    misfit: float  # relative


def fitted_levels(
    scan: Acquisition, volume: np.ndarray, levels: np.ndarray, with_hardening: bool
) -> LevelFit:
    """The levels with which the phases best explain the sinogram."""
    k, labels = len(levels), nearest_level(volume, levels)
    paths = [
        np.stack([scan.projector.forward(one == label) for one in labels], axis=1).ravel()
        for label in range(1, k + 1)
    ]
    measured = scan.sinogram.ravel().astype(np.float64)
    design = np.array([*paths, *[-(measured**2)] * with_hardening])
    solution = np.linalg.lstsq(design @ design.T, design @ measured)[0]
    misfit = np.linalg.norm(solution @ design - measured) / (
        np.linalg.norm(solution[:k] @ design[:k]) or 1
    )
    return LevelFit(solution[:k], float(solution[k]) if with_hardening else 0.0, float(misfit))
