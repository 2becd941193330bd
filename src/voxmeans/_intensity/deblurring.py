"""Even phases seen through a blur, for the mean-field sweeps of `_spatial/relax.py`."""

from dataclasses import dataclass

import numpy as np

from voxmeans._engine.boxes import Shape
from voxmeans._intensity.classes import nearest_gaps
from voxmeans._spatial.relax import Strengths, Swept, WhitenedClasses, mean_field

MAX_WIDTH = 3.5  # voxels, of the blur and of the neighbourhood
_NARROW_BLUR = 0.85  # voxels
_MOST_CONTRAST = 12  # on a quieter image, the model's own faults outweigh the noise

# The sweeps' strengths at a contrast of 5 noise widths, a blur of one voxel, and a border along 15%
# of the steps between voxels that could differ. `benchmarks/tune.py` fits them.
STRENGTHS = {
    "smoothing": 4.84,  # falls as the root of the contrast
    "variance": 3.23,  # grows with the contrast
    "reach": 1.0,  # falls as borders get denser, so that fine detail keeps its own votes
    "gain": 4.0,  # grows with the contrast, and with the blur's variance as the next does
    "leak": 0.81,
    "memory": 0.4,  # grows with the blur
    "step": 0.85,  # falls as the root of the contrast
    "caution": 1.5,
}


@dataclass(frozen=True)
class PhaseParameters:
    """How even phases look, in the planes' units."""

    levels: np.ndarray  # (k, plane)
    covariance: np.ndarray  # (plane, plane): of all that the levels and the blur leave over
    shares: np.ndarray  # (k,)
    blur: tuple[float, ...]  # along z, y and x, in voxels
    borders: float  # the share of pairs of neighbours that differ in class


@dataclass(frozen=True)
class Deblurring:
    whitening: np.ndarray  # (plane, plane): to the units of `classes`
    classes: WhitenedClasses
    strengths: Strengths

    @property
    def k(self) -> int:
        return len(self.classes.levels)

    def shapes(self, k: int, d: int) -> list[tuple[np.ndarray, Shape]]:
        own = self.classes
        arrays = self.whitening, own.levels, own.precisions, own.log_odds
        return list(zip(arrays, [(d, d), (k, d), (k,), (k,)], strict=True))

    def reordered(self, order: np.ndarray) -> "Deblurring":
        own = self.classes
        classes = WhitenedClasses(own.levels[order], own.precisions[order], own.log_odds[order])
        return Deblurring(self.whitening, classes, self.strengths)

    @classmethod
    def of(
        cls, phases: PhaseParameters, conductances: tuple[float, ...], smoothing: float | None
    ) -> "Deblurring":
        whitening = np.linalg.inv(np.linalg.cholesky(phases.covariance))
        levels = phases.levels @ whitening.T
        gaps = nearest_gaps(levels) + 1e-9
        contrast = np.exp(np.average(np.log(gaps), weights=np.sqrt(phases.shares)))
        clarity = float(np.clip(contrast, 1.5, _MOST_CONTRAST)) / 5
        density = (
            np.clip(phases.borders / (1.0001 - phases.shares @ phases.shares), 0.03, 0.5) / 0.15
        )
        blur = min(float(np.average(phases.blur, weights=np.add(conductances, 1e-9))), 1.8)
        # A wide blur ties many voxels together, and large steps would swing to and fro.
        pace = _NARROW_BLUR / max(blur, _NARROW_BLUR)
        # With no blur these come to plain mean-field updates, which leave a clean image as it is.
        strengths = Strengths(
            blur=phases.blur,
            reach=tuple((STRENGTHS["reach"] * density**-0.7 * np.sqrt(conductances)).tolist()),
            smoothing=STRENGTHS["smoothing"] / clarity**0.5 if smoothing is None else smoothing,
            variance=STRENGTHS["variance"] * clarity,
            leak=STRENGTHS["leak"] * blur**2,
            gain=1 + STRENGTHS["gain"] * blur**2 * clarity,
            memory=STRENGTHS["memory"] * min(blur, 1.5),
            step=min(STRENGTHS["step"] / clarity**0.5, 1) * pace,
            caution=STRENGTHS["caution"],
            n_sweeps=round((3 + 2.4 * blur) / pace),  # a wider rim takes longer to explain away
        )
        scale, k = min(_MOST_CONTRAST / contrast, 1), len(levels)
        return cls(
            whitening * scale, WhitenedClasses(levels * scale, np.ones(k), np.zeros(k)), strengths
        )

    def whitened(self, planes: np.ndarray) -> np.ndarray:
        """A value far beyond every class is drawn in, so that the blur does not spread it."""
        levels, margin = self.classes.levels, 3 / np.sqrt(self.classes.precisions.min())
        low, high = np.array([levels.min(axis=0) - margin, levels.max(axis=0) + margin], "f4")
        values = np.einsum("ab,b...->a...", self.whitening.astype(np.float32), planes)
        return values.clip(low.reshape(-1, 1, 1, 1), high.reshape(-1, 1, 1, 1), out=values)

    def swept(self, planes: np.ndarray) -> Swept:
        """For (plane, z, y, x) values, which are NaN where a voxel is not valid."""
        valid = ~np.isnan(planes[0])
        return mean_field(self.whitened(planes), valid, self.classes, self.strengths)
