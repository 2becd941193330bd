"""How the classes look in an image: their levels, noise and sizes, and the image's blur."""

from dataclasses import dataclass, replace

import numpy as np

from voxmeans._adaptive.relax import Classes, Strengths
from voxmeans._jit import kernel


@dataclass(frozen=True)
class Appearance:
    levels: np.ndarray  # (k, channel)
    covariance: np.ndarray  # (channel, channel): of all that the levels and the blur leave over
    spreads: np.ndarray  # (k,) inside each class, in units of that
    shares: np.ndarray  # (k,)
    blur: tuple[float, ...]  # along z, y and x, in voxels
    changes: tuple[float, ...]  # the share of steps along z, y and x that change class
    vanished: tuple[int, ...] = ()  # classes whose values the blur explains as edges
    variety: float = 0.5  # the chance that two voxels far apart differ in class
    mottling: float = 1.0  # the misfit inside classes, over the noise from voxel to voxel
    raggedness: float = 1.0  # all the misfit, over that inside classes
    correlation: float = 0.0  # of the misfit of neighbours

    @property
    def spurious(self) -> list[int]:
        """Classes that vanished, or that lie well within the noise of a larger one."""
        steps = (self.levels[:, np.newaxis] - self.levels) / np.sqrt(np.diag(self.covariance))
        is_near = np.linalg.norm(steps, axis=2) < 0.8 * np.minimum.outer(self.spreads, self.spreads)
        is_twin = (is_near & (self.shares[:, np.newaxis] < self.shares)).any(axis=1)
        return sorted({*self.vanished, *np.flatnonzero(is_twin).tolist()})

    def reordered(self, order: np.ndarray) -> "Appearance":
        levels, spreads, shares = self.levels[order], self.spreads[order], self.shares[order]
        return replace(self, levels=levels, spreads=spreads, shares=shares)


@dataclass(frozen=True)
class Classifier:
    """All that labelling by intensity needs, beside an image's own shading."""

    origin: np.ndarray  # (channel,)
    whitening: np.ndarray  # (channel, channel): to units of the noise
    classes: Classes
    strengths: Strengths

    def whitened(self, offsets: np.ndarray) -> np.ndarray:
        """(channel, ...) values, measured from the origin, in units of the noise.

        A value far beyond every class says no more than one just beyond. It is drawn in, so that
        the blur does not carry a hot pixel to its neighbours.
        """
        levels, margin = self.classes.levels, 3 / np.sqrt(self.classes.precisions.min())
        bounds = np.array([levels.min(axis=0) - margin, levels.max(axis=0) + margin], np.float32)
        values = np.zeros(offsets.shape, np.float32)
        whitening, n = self.whitening.astype(np.float32, order="C"), len(offsets)
        _whiten(offsets.reshape(n, -1), whitening, bounds, values.reshape(n, -1))
        return values


@kernel
def _whiten(
    offsets: np.ndarray, whitening: np.ndarray, bounds: np.ndarray, values: np.ndarray
) -> None:
    for a in range(len(values)):
        row, low, high = values[a], bounds[0, a], bounds[1, a]
        for b in range(len(offsets)):
            gain = whitening[b, a]
            for i in range(len(row)):
                row[i] += gain * offsets[b, i]
        for i in range(len(row)):
            row[i] = min(row[i], high) if row[i] > low else low
