"""Where the source, the axis and the detector are.

In a slice, x runs to the right and y upwards from the axis, which is at the middle of the image.
At angle 0 the rays travel up, and the detector's columns run along x; both turn anticlockwise.
Column c has its middle at c, so the middle of a detector of width w is (w - 1) / 2.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import positive_number

MAX_VIEWS = 100_000


class _Beam:
    angles_deg: np.ndarray
    center: float | None
    pixel_size: float

    def _check(self) -> None:
        angles = np.array(self.angles_deg, np.float64)
        if angles.ndim != 1 or not 1 <= len(angles) <= MAX_VIEWS:
            raise ValueError(
                f"angles_deg must be a list of 1 to {MAX_VIEWS} angles, not of shape "
                f"{angles.shape}."
            )
        if not np.isfinite(angles).all():
            raise ValueError("angles_deg holds NaN or infinite angles; drop those views.")
        if len(angles) > 2 and np.ptp(angles) <= 2 * math.pi + 0.1:
            raise ValueError(
                f"The angles span only {np.ptp(angles):.3g} degrees, so they look like radians; "
                "convert them to degrees."
            )
        if self.center is not None and not math.isfinite(self.center):
            raise ValueError(f"center must be a column of the detector, not {self.center}.")
        positive_number("pixel_size", self.pixel_size)
        angles.flags.writeable = False
        object.__setattr__(self, "angles_deg", angles)

    @property
    def magnification(self) -> float:
        """Of the axis."""
        return 1.0

    @property
    def _convergence(self) -> float:
        """One over the distance from the source to the axis."""
        return 0.0

    def _centered(self, width: int) -> Self:
        return self if self.center is not None else replace(self, center=(width - 1) / 2)  # type: ignore[type-var]

    def _views(self, chosen: np.ndarray) -> Self:
        subset = replace(self)  # type: ignore[type-var]
        object.__setattr__(subset, "angles_deg", self.angles_deg[chosen])
        return subset

    def _offsets(self, columns: ArrayLike) -> np.ndarray:
        """Where the rays of these columns cross the line through the axis that faces the source."""
        return np.subtract(columns, self.center or 0.0) * (self.pixel_size / self.magnification)

    def _tilts(self, columns: ArrayLike) -> np.ndarray:
        """The angle of each column's ray from the central one, in radians."""
        return np.arctan(self._offsets(columns) * self._convergence)

    def _distances(self, columns: ArrayLike) -> np.ndarray:
        """The signed distance of each column's ray from the axis."""
        return self._offsets(columns) * np.cos(self._tilts(columns))


@dataclass(frozen=True, eq=False)
class ParallelBeam(_Beam):
    """Parallel rays.

    Parameters
    ----------
    angles_deg : (n_views,) array_like
        In any order and at any steps.
    center : float, optional
        The column that the axis projects onto. By default `reconstruct` and `segment` find it, and
        `project` takes the middle of the detector.
    pixel_size : float
        The width of a detector column. Attenuation is per unit of this length.
    """

    angles_deg: np.ndarray
    center: float | None = None
    pixel_size: float = 1.0

    def __post_init__(self) -> None:
        self._check()


@dataclass(frozen=True, eq=False)
class FanBeam(_Beam):
    """Rays from a point to a flat detector. Each row of a stack is taken as a fan of its own.

    Parameters
    ----------
    angles_deg, center, pixel_size
        As for `ParallelBeam`.
    source_origin, source_detector : float
        From the source to the axis, and to the detector, in the unit of `pixel_size`.
    """

    angles_deg: np.ndarray
    source_origin: float
    source_detector: float
    center: float | None = None
    pixel_size: float = 1.0

    def __post_init__(self) -> None:
        self._check()
        to_axis = positive_number("source_origin", self.source_origin)
        if positive_number("source_detector", self.source_detector) < to_axis:
            raise ValueError(
                "source_detector is measured from the source, so it cannot be less than "
                "source_origin; add the two distances."
            )

    @property
    def magnification(self) -> float:
        return self.source_detector / self.source_origin

    @property
    def _convergence(self) -> float:
        return 1 / self.source_origin


Geometry = ParallelBeam | FanBeam
