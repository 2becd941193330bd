"""Values on a grid of cells, interpolated linearly at voxels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._engine.boxes import Box, Shape, shape_of


@dataclass(frozen=True)
class CellValues:
    planes: np.ndarray  # (n, z, y, x) float32
    size: Shape  # of a cell, in voxels
    start: Shape  # the first cell's corner, in voxels of the volume

    def over(self, box: Box) -> np.ndarray:
        """(n, z, y, x) values in a box of the volume."""
        values = np.empty((len(self.planes), *shape_of(box)), np.float32)
        self._spread(box, values, None)
        return values

    def label(self, box: Box, labels: np.ndarray) -> None:
        """Write the number, from 1, of the greatest value at each voxel of a box."""
        self._spread(box, None, labels.reshape(shape_of(box)))

    def at(self, places: np.ndarray) -> np.ndarray:
        """(n, m) values at (3, m) places."""

        def along(axis: int, index: tuple[Any, ...]) -> np.ndarray:
            if axis == 3:
                return self.planes[:, *index]
            below, part = self._between(places[axis], axis)
            low = along(axis + 1, (*index, below))
            if not part.any():
                return low
            return low + (along(axis + 1, (*index, below + (part > 0))) - low) * part

        return along(0, ())

    def _between(self, places: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        last = self.planes.shape[1 + axis] - 1
        between = ((places - self.start[axis] + 0.5) / self.size[axis] - 0.5).clip(0, last)
        below = between.astype(np.intp)
        return below, (between - below).astype(np.float32)

    def _spread(self, box: Box, values: np.ndarray | None, labels: np.ndarray | None) -> None:
        axes = (self._between(np.arange(p.start, p.stop), axis) for axis, p in enumerate(box))
        below, parts = zip(*axes, strict=True)
        n, width = self.planes.shape[::3]
        line, winners = np.zeros((n + 1, width + 1), np.float32), np.zeros(width + 1, np.int32)
        _spread(np.ascontiguousarray(self.planes), below, parts, line, winners, values, labels)


@kernel
def _spread(
    planes: np.ndarray,
    below: tuple[np.ndarray, ...],
    parts: tuple[np.ndarray, ...],
    line: np.ndarray,
    winners: np.ndarray,
    values: np.ndarray | None,
    labels: np.ndarray | None,
) -> None:
    """`line` holds one row of voxels at the cells along x, and last the greatest of them."""
    n, width = len(planes), planes.shape[3]
    for z in range(len(below[0])):
        for y in range(len(below[1])):
            deep, down, z0, y0 = parts[0][z], parts[1][y], below[0][z], below[1][y]
            z1, y1 = z0 + (deep > 0), y0 + (down > 0)
            for j in range(n):
                a = planes[j, z0, y0]
                b = planes[j, z0, y1]
                c = planes[j, z1, y0]
                d = planes[j, z1, y1]
                for i in range(width):
                    near, far = a[i] + (b[i] - a[i]) * down, c[i] + (d[i] - c[i]) * down
                    line[j, i] = near + (far - near) * deep
                for i in range(width):
                    wins = (j == 0) | (line[j, i] > line[n, i])
                    line[n, i] = line[j, i] if wins else line[n, i]
                    winners[i] = j if wins else winners[i]
            for x in range(len(below[2])):
                left, along = np.uint64(below[2][x]), parts[2][x]
                right, winner, best = left + np.uint64(1), winners[left], np.float32(-np.inf)
                for j in range(n if values is not None or winner != winners[right] else 0):
                    value = line[j, left] + (line[j, right] - line[j, left]) * along
                    if values is not None:
                        values[j, z, y, x] = value
                    if value > best:
                        winner, best = j, value
                if labels is not None:
                    labels[z, y, x] = winner + 1
