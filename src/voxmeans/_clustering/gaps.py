"""Distances between a few levels and many values."""

import numpy as np

from voxmeans._jit import kernel


def squared_gaps(values: np.ndarray, levels: np.ndarray, unit: float) -> np.ndarray:
    """(level, value) from (channel, n) and (k, channel), in single precision and in `unit`."""
    gaps, origin = np.zeros((len(levels), values.shape[1]), np.float32), levels[:1].T
    scaled = (((one - origin) / unit).clip(-1e6, 1e6) for one in (values, levels.T))
    _add_squares(*(one.astype(np.float32, order="C") for one in scaled), gaps)
    return gaps


@kernel
def _add_squares(values: np.ndarray, levels: np.ndarray, gaps: np.ndarray) -> None:
    for j in range(len(gaps)):
        for channel in range(len(values)):
            level = levels[channel, j]
            for i in range(values.shape[1]):
                gaps[j, i] += (values[channel, i] - level) * (values[channel, i] - level)
