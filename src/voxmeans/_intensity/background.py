"""Uneven backgrounds, found on a coarse grid of small cells and interpolated between them."""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._engine.arrays.passes import Lattice
from voxmeans._engine.boxes import Box, Shape
from voxmeans._region.coarse import Coarse

ENVELOPES = ("opening", "closing")
WINDOW = 52  # voxels. An opening keeps what is narrower than this, as nuclei and strokes are.


@dataclass(frozen=True)
class CellGrid:
    """Where the cells start along z, y and x."""

    starts: tuple[np.ndarray, ...]
    sides: Shape

    @property
    def coarse(self) -> Coarse:
        return Coarse(
            tuple(at + (n - 1) / 2 for at, n in zip(self.starts, self.sides, strict=True))
        )

    def moments(self, planes: np.ndarray, outer: Box, box: Box) -> np.ndarray:
        """(2, plane, z, y, x): the mean and variance of the cells that start in a box.

        `planes` covers `outer`. A cell that is mostly missing gets NaN.
        """
        z, y, x = (
            at[own] - part.start
            for at, own, part in zip(
                self.starts, Lattice(self.starts).inside(box), outer, strict=True
            )
        )
        moments = np.empty((2, len(planes), len(z), len(y), len(x)), np.float32)
        _measure_cells(planes, z, y, x, self.sides, moments)
        return moments


@dataclass(frozen=True, eq=False)
class Field:
    """A background f in each plane: a level x is seen as `x + f * (1 + slope * (x - pivot))`.

    That covers added light (slope 0), and gain about any dark level.
    """

    kind: str  # "shading", "opening" or "closing"
    coarse: Coarse
    values: np.ndarray  # (plane, z, y, x) on the coarse grid
    pivots: np.ndarray  # (plane,)
    slopes: np.ndarray  # (plane,)
    complexity: float = 0.0  # 1 for each plane, or for each two degrees of a plane's shading
    sharpening: float = 0.0  # how far a shading lowers the entropy of flat cells, in the mean

    def over(self, box: Box) -> np.ndarray:
        return np.stack([self.coarse.interpolated(plane, box) for plane in self.values])

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.coarse.at(self.values, places)

    def correction(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the field is `f`, with planes first: the `shift` and `gain` that take it out.

        The corrected value is `(value - shift) * gain`.
        """
        pivots, slopes = (
            one.astype(np.float32).reshape(-1, *[1] * (f.ndim - 1))
            for one in (self.pivots, self.slopes)
        )
        stretch = np.maximum(1 + slopes * f, np.float32(0.2))  # never divide by nearly nothing
        return f + pivots * (1 - stretch), 1 / stretch

    def removed(self, values: np.ndarray, f: np.ndarray) -> np.ndarray:
        if not self.slopes.any():
            return values - f
        shift, gain = self.correction(f)
        return (values - shift) * gain


def envelope(
    kind: str,
    grid: CellGrid,
    means: np.ndarray,
    windows: tuple[float, ...],
    levels: np.ndarray | None,
) -> Field | None:
    """The grey "opening" (the ground under bright objects) or "closing" of the cells' means.

    Taking it out brings the ground of each plane to its level, by default its median.
    """
    from scipy import ndimage

    sign, coarse = 1 if kind == "opening" else -1, grid.coarse
    pitches = (np.diff(at).mean() if len(at) > 1 else math.inf for at in coarse.places)
    halves = (window / 2 / pitch for window, pitch in zip(windows, pitches, strict=True))
    size = (1, *(2 * max(int(half), half > 0) + 1 for half in halves))
    if not (known := np.isfinite(means)).any():
        return None
    eroded = ndimage.minimum_filter(np.where(known, sign * means, np.inf), size)
    ground = ndimage.maximum_filter(np.where(known, eroded, -np.inf), size)
    # The mean over the next cells rounds off the window's corners.
    is_reached, near = np.isfinite(ground), np.minimum(size, 3)
    total = ndimage.uniform_filter(np.where(is_reached, ground, 0), near, np.float64)
    values = sign * total / np.maximum(ndimage.uniform_filter(is_reached * 1.0, near), 1e-6)
    levels = np.median(values[:, known[0]], axis=1) if levels is None else levels
    values = (values - levels.reshape(-1, 1, 1, 1)) * is_reached
    return Field(kind, coarse, values.astype(np.float32), levels, np.zeros(len(means)), len(means))


@kernel
def _measure_cells(
    planes: np.ndarray,
    zs: np.ndarray,
    ys: np.ndarray,
    xs: np.ndarray,
    sides: Shape,
    out: np.ndarray,
) -> None:
    for plane, a, b, c in np.ndindex(out.shape[1:]):
        count, total, squares = 0, 0.0, 0.0
        for z in range(zs[a], zs[a] + sides[0]):
            for y in range(ys[b], ys[b] + sides[1]):
                for x in range(xs[c], xs[c] + sides[2]):
                    value = np.float64(planes[plane, z, y, x])
                    if not np.isnan(value):
                        count, total, squares = count + 1, total + value, squares + value * value
        mean = total / count if 2 * count > sides[0] * sides[1] * sides[2] else np.nan
        out[0, plane, a, b, c], out[1, plane, a, b, c] = mean, squares / count - mean * mean
