"""Quantiles of a sample."""

import numpy as np
from numpy.typing import ArrayLike


def quantiles(values: np.ndarray, shares: ArrayLike) -> np.ndarray:
    """As `numpy.quantile` on the last axis. A vectorised sort beats its selection several times."""
    ordered = np.sort(values).T
    places = np.multiply(shares, len(ordered) - 1)
    low, high = (ordered[end(places).astype(np.intp)].T for end in (np.floor, np.ceil))
    return (low + places % 1 * (high - low)).T


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = values.argsort()
    running = weights[order].cumsum()
    return float(values[order[running.searchsorted(running[-1] / 2)]])
