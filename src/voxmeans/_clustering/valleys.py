"""The valley test: which density peaks stand clear of their neighbours, at any box size."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._clustering.cells import Cells
from voxmeans._clustering.mean_shift import modes

_FALSE_ALARMS = 0.003  # a tuning constant, not a guaranteed rate
_LEAST_COUNT = 3


@dataclass(frozen=True)
class Peaks:
    """The peaks at one box size, from the most distinct down.

    A score is the depth of a peak's valley over the depth that chance might give it. The densest
    peak has no valley, and scores infinity.
    """

    size: float
    centers: np.ndarray  # (m, d)
    scores: np.ndarray

    def scaled(self, factors: np.ndarray) -> "Peaks":
        return Peaks(self.size, self.centers * factors, self.scores)

    @cached_property
    def n_distinct(self) -> int:
        return int(np.flatnonzero(self.scores >= 1)[-1]) + 1


def find_peaks(
    cells: Cells, sizes: list[float], unevenness: float = 0.02, most_seeds: int = 2000
) -> list[Peaks]:
    """Find the peaks at each size. Weights count as independent observations.

    A valley must also beat `unevenness`: the share by which counts may vary for other reasons.
    """
    found = []
    for size in sizes:
        places, counts, saddles = modes(cells, size, most_seeds)
        depths = (counts - saddles) / np.sqrt(counts + saddles + (unevenness * counts) ** 2)
        # On a plateau, a peak is the highest of many counts and its saddle the lowest.
        depths = np.maximum(depths - saddles / counts, 0.1 * depths)
        depths[counts < _LEAST_COUNT] = 0
        depths[0] = np.inf
        order = np.argsort(-depths, kind="stable")
        found.append(Peaks(size, cells.restore(places[order]), depths[order] / _bars(len(order))))
    return found


@lru_cache(maxsize=256)
def _bars(n_peaks: int) -> np.ndarray:
    """Benjamini and Hochberg's: the more peaks have passed, the lower the bar for the next."""
    shares = (_FALSE_ALARMS * rank / (n_peaks - 1) for rank in range(1, n_peaks))
    return np.array([1.0, *(-NormalDist().inv_cdf(share) for share in shares)])


def best_for(found: list[Peaks], k: int) -> Peaks | None:
    """The size at which the k-th peak is most distinct, cut to k peaks; None if none has k."""
    able = [peaks for peaks in found if len(peaks.scores) >= k]
    if not able:
        return None
    best = max(able, key=lambda peaks: peaks.scores[k - 1])
    return Peaks(best.size, best.centers[:k], best.scores[:k])


def count_peaks(found: list[Peaks]) -> int:
    return max(peaks.n_distinct for peaks in found)
