"""How a denoised value gets its class: by cuts along one plane, or by Gaussians in several."""

from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._engine.boxes import Shape
from voxmeans._spatial.relax import likeliest

_STRIP = 1024


@dataclass(frozen=True)
class Cuts:
    """At each cut, the log odds of the brighter class are 0, and rise by its slope."""

    cuts: np.ndarray  # (k - 1,) ascending
    slopes: np.ndarray  # (k - 1,)

    @property
    def k(self) -> int:
        return len(self.cuts) + 1

    def shapes(self, k: int, d: int) -> list[tuple[np.ndarray, Shape]]:
        """Each array, with the shape that it must have for k classes in d planes."""
        return [(self.cuts, (k - 1,) * d), (self.slopes, (k - 1,))]

    def labels(self, planes: np.ndarray) -> np.ndarray:
        """From 1, for (1, n) values."""
        labels = np.empty(planes.shape[1], np.uint8)
        count_cuts_below(planes[0], self.cuts.astype(planes.dtype), 1, labels)
        return labels

    def costs(self, planes: np.ndarray) -> np.ndarray:
        """(k, n): minus the log probability, up to a term for each voxel."""
        cuts, slopes = (one.astype(np.float32)[:, np.newaxis] for one in (self.cuts, self.slopes))
        rises = (planes - cuts) * slopes
        costs = np.zeros((len(cuts) + 1, planes.shape[1]), np.float32)
        # Summing outwards from the likeliest class keeps its neighbours' costs exact.
        costs[:-1] += rises.clip(min=0)[::-1].cumsum(axis=0)[::-1]
        costs[1:] -= rises.clip(max=0).cumsum(axis=0)
        return costs


@dataclass(frozen=True)
class Gaussians:
    """The cost of class j is `|whitenings[j] @ (x - means[j])|² / 2 + offsets[j]`."""

    means: np.ndarray  # (k, plane)
    whitenings: np.ndarray  # (k, plane, plane)
    offsets: np.ndarray  # (k,)
    bounds: np.ndarray  # (2, plane): a wild value counts as if it lay on these

    @property
    def k(self) -> int:
        return len(self.means)

    def shapes(self, k: int, d: int) -> list[tuple[np.ndarray, Shape]]:
        arrays = self.means, self.whitenings, self.offsets, self.bounds
        return list(zip(arrays, [(k, d), (k, d, d), (k,), (2, d)], strict=True))

    def labels(self, planes: np.ndarray) -> np.ndarray:
        """From 1, for (plane, n) values."""
        return likeliest(-self.costs(planes))

    def costs(self, planes: np.ndarray) -> np.ndarray:
        """(k, n): minus the log probability, up to a term for each voxel."""
        costs = np.empty((len(self.means), planes.shape[1]), np.float32)
        parts = (planes, self.means, self.whitenings, self.offsets, self.bounds)
        _gaussian_costs(*(np.ascontiguousarray(one, np.float32) for one in parts), costs)
        return costs

    def reordered(self, order: np.ndarray) -> "Gaussians":
        return Gaussians(
            self.means[order], self.whitenings[order], self.offsets[order], self.bounds
        )


Classes = Cuts | Gaussians


def nearest_gaps(levels: np.ndarray) -> np.ndarray:
    """The distance from each of (k, plane) levels to the nearest other; 0 if there is none."""
    gaps = np.linalg.norm(levels - levels[:, np.newaxis], axis=2)
    np.fill_diagonal(gaps, gaps.max())
    return gaps.min(axis=1)


@kernel
def count_cuts_below(values: np.ndarray, cuts: np.ndarray, lowest: int, labels: np.ndarray) -> None:
    for first in range(0, len(values), 4 * _STRIP):
        strip, out = values[first : first + 4 * _STRIP], labels[first : first + 4 * _STRIP]
        for i in range(len(strip)):
            out[i] = lowest
        for j in range(len(cuts)):
            cut = cuts[j]
            for i in range(len(strip)):
                out[i] += strip[i] > cut


@kernel
def _gaussian_costs(
    planes: np.ndarray,
    means: np.ndarray,
    whitenings: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    costs: np.ndarray,
) -> None:
    tame, white = np.empty((len(planes), _STRIP), np.float32), np.empty(_STRIP, np.float32)
    for first in range(0, planes.shape[1], _STRIP):
        n = min(_STRIP, planes.shape[1] - first)
        for a in range(len(planes)):
            row, low, high = planes[a, first:], bounds[0, a], bounds[1, a]
            for i in range(n):
                tame[a, i] = min(max(row[i], low), high)
        for j in range(len(means)):
            out = costs[j, first : first + n]
            out[:] = offsets[j]
            for a in range(len(planes)):
                white[:] = 0
                for b in range(len(planes)):
                    gain, mean = whitenings[j, a, b], means[j, b]
                    for i in range(n):
                        white[i] += gain * (tame[b, i] - mean)
                for i in range(n):
                    out[i] += np.float32(0.5) * white[i] * white[i]
