"""Distances between a few levels and many values."""

import numpy as np


def squared_gaps(values: np.ndarray, levels: np.ndarray, unit: float) -> np.ndarray:
    """(level, value) from (channel, n) and (k, channel), in single precision and in `unit`."""
    gaps = np.zeros((len(levels), values.shape[1]), np.float32)
    for row, column in zip(values, levels.T, strict=True):
        row, column = (((one - column[0]) / unit).clip(-1e6, 1e6) for one in (row, column))
        gaps += np.subtract.outer(column.astype(np.float32), row.astype(np.float32)) ** 2
    return gaps
