"""How the views cover the circle, and how much each ray counts."""

from dataclasses import dataclass

import numpy as np

from voxmeans.ct._beams import Geometry

_WIDEST_GAP = 30.0  # degrees; a wider one ends the scan's arc
_TAPER = 20.0


@dataclass(frozen=True)
class Coverage:
    steps: np.ndarray  # the degrees that each view stands for
    start: float
    arc: float  # 360 for a full circle

    @classmethod
    def of(cls, angles_deg: np.ndarray) -> "Coverage":
        turns, view, repeats = np.unique(
            (angles_deg % 360).round(6) % 360, return_inverse=True, return_counts=True
        )
        gaps = np.diff(turns, append=turns[0] + 360)
        widest, usual = int(gaps.argmax()), float(np.median(gaps))
        start, arc = 0.0, 360.0
        if gaps[widest] > max(_WIDEST_GAP, 1.6 * usual):
            start, arc = turns[(widest + 1) % len(turns)] - usual / 2, 360 - gaps[widest] + usual
            gaps[widest] = usual
        return cls(((gaps + np.roll(gaps, 1)) / 2 / repeats)[view], start, arc)

    def presence(self, angles_deg: np.ndarray) -> np.ndarray:
        """1 well inside the arc, falling smoothly to 0 at its ends."""
        if self.arc == 360:
            return np.ones_like(angles_deg)
        along = (angles_deg - self.start) % 360
        return smooth_step(np.minimum(along, self.arc - along) / _TAPER)


def ray_weights(geometry: Geometry, width: int, is_truncated: bool) -> np.ndarray:
    """(view, column) radians, such that the rays along any one line count once in all.

    This covers half and full turns, short fan scans and a full turn with an offset detector.
    """
    coverage, columns = Coverage.of(geometry.angles_deg), np.arange(width)
    angles = geometry.angles_deg[:, np.newaxis]
    tilts = np.degrees(geometry._tilts(columns)) if geometry._convergence else 0
    own, opposite = coverage.presence(angles), coverage.presence(angles + 180 - 2 * tilts)
    center = geometry.center or 0
    overlap = min(center, width - 1 - center) + 0.5
    if is_truncated and overlap < 0.45 * width:
        inward = (columns - center) * np.sign(width / 2 - center)
        own, opposite = (
            share * smooth_step(0.5 + sign * inward / overlap / 2)
            for share, sign in ((own, 1), (opposite, -1))
        )
    shares = np.divide(
        own, own + opposite, out=np.ones(np.broadcast(own, opposite).shape), where=opposite > 0
    )
    return shares * np.radians(coverage.steps)[:, np.newaxis]


def smooth_step(place: np.ndarray) -> np.ndarray:
    return np.sin(np.pi / 2 * np.clip(place, 0, 1)) ** 2
