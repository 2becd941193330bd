"""Values that were rounded lie on a lattice, whose teeth are not clusters."""

import numpy as np

_FEW_LEVELS = 5


def lattice_step(column: np.ndarray) -> float:
    """The usual step between levels: 1 for integers, more after a stretch, and 0 if continuous."""
    gaps = np.diff(np.unique(column))
    if len(gaps) < 2:
        return 0.0
    if len(gaps) < _FEW_LEVELS:  # a few values apart are groups; a few in a row are rounded noise
        return float(gaps.min() == 1 and np.median(gaps) == 1)
    gaps = np.sort(np.minimum(gaps[:-2] + gaps[1:-1], gaps[1:-1] + gaps[2:]) / 2)
    return float(gaps[len(gaps) * 3 // 4]) * bool(gaps[len(gaps) // 2] < 1.6 * gaps[len(gaps) // 5])
