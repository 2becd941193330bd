"""A coarse grid over a whole volume, on which padding and outlines are decided once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._engine.boxes import Box, Shape

_VOXELS = 1 << 18


@dataclass(frozen=True)
class Coarse:
    """Evenly spread voxels along z, y and x, the first and the last among them."""

    places: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, shape: Shape) -> "Coarse":
        stride = 1.0
        while (
            math.prod(counts := [max(math.ceil(side / stride), min(side, 4)) for side in shape])
            > _VOXELS
        ):
            stride *= 1.1
        return cls(
            tuple(
                np.linspace(0, side - 1, n).round().astype(np.intp)
                for side, n in zip(shape, counts, strict=True)
            )
        )

    @property
    def stride(self) -> float:
        return max(float(along[-1]) / max(len(along) - 1, 1) for along in self.places)

    def nearest(self, coarse: np.ndarray, box: Box) -> np.ndarray:
        """Values on this grid, at the voxels of a box."""
        for axis in (2, 1, 0):
            coarse = coarse.take(np.rint(self._between(box, axis)).astype(np.intp), axis)
        return coarse

    def interpolated(self, coarse: np.ndarray, box: Box | Sequence[np.ndarray]) -> np.ndarray:
        """At the voxels of a box, or at all combinations of places along each axis."""
        for axis in (0, 2, 1):
            between = self._between(box, axis)
            below = between.astype(np.intp)
            part = (between - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
            low, high = (coarse.take(below + up, axis, mode="clip") for up in (0, 1))
            coarse = low + part * (high - low)
        return coarse

    def at(self, coarse: np.ndarray, places: np.ndarray) -> np.ndarray:
        """(count, z, y, x) values on this grid, interpolated at (3, n) whole coordinates."""
        whole = tuple(slice(0, int(along.max()) + 1) for along in places)
        between = np.array([self._between(whole, axis).take(places[axis]) for axis in range(3)])
        found = np.empty((len(coarse), places.shape[1]), np.float32)
        _interpolate(np.ascontiguousarray(coarse, np.float32), between, found)
        return found

    def _between(self, box: Box | Sequence[np.ndarray], axis: int) -> np.ndarray:
        along = self.places[axis]
        return np.interp(np.asarray(np.r_[box[axis]], float), along, np.arange(len(along)))


def faces(grid: np.ndarray) -> list[np.ndarray]:
    """The outer layers of a (z, y, x) grid, along each axis that is more than a few voxels long."""
    return [grid.take(end, axis) for axis in range(3) if grid.shape[axis] > 4 for end in (0, -1)]


@kernel
def _interpolate(coarse: np.ndarray, between: np.ndarray, found: np.ndarray) -> None:
    _, depth, height, width = coarse.shape
    for plane, i in np.ndindex(found.shape):
        z, y, x = int(between[0, i]), int(between[1, i]), int(between[2, i])
        up, down, right = between[0, i] - z, between[1, i] - y, between[2, i] - x
        total, next_x = 0.0, min(x + 1, width - 1)
        for a in range(2 if depth > 1 else 1):
            for b in range(2):
                row = coarse[plane, min(z + a, depth - 1), min(y + b, height - 1)]
                weight = (up if a else 1 - up) * (down if b else 1 - down)
                total += weight * (row[x] + right * (row[next_x] - row[x]))
        found[plane, i] = total
