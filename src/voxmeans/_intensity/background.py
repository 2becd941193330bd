"""Uneven backgrounds, found on a coarse grid of small cells and interpolated between them."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._base.quantiles import quantiles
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
    sign, coarse = 1 if kind == "opening" else -1, grid.coarse
    pitches = (np.diff(at).mean() if len(at) > 1 else math.inf for at in coarse.places)
    halves = (window / 2 / pitch for window, pitch in zip(windows, pitches, strict=True))
    reach = tuple(int(max(half, half > 0)) for half in halves)
    if not (known := np.isfinite(means)).any():
        return None
    eroded = _over_windows(np.minimum, np.where(known, sign * means, np.inf), reach)
    ground = _over_windows(np.maximum, np.where(known, eroded, -np.inf), reach)
    # The mean over the next cells rounds off the window's corners.
    is_reached, near = np.isfinite(ground), tuple(min(one, 1) for one in reach)
    total = _over_windows(np.add, np.where(is_reached, ground, 0), near)
    values = sign * total / np.maximum(_over_windows(np.add, is_reached.astype("f4"), near), 1)
    if levels is None:
        levels = quantiles(
            values.reshape(len(values), -1).compress(known[0].ravel(), 1), 0.5
        ).astype(np.float64)
    values = (values - levels.astype(np.float32).reshape(-1, 1, 1, 1)) * is_reached
    return Field(
        kind, coarse, np.ascontiguousarray(values), levels, np.zeros(len(means)), len(means)
    )


def _over_windows(combine: np.ufunc, cells: np.ndarray, reach: Shape) -> np.ndarray:
    """Each cell combined with those up to `reach` away along z, y and x, mirrored at the ends."""
    for axis, most in enumerate(reach, start=1):
        along, length = np.moveaxis(cells, axis, 0), cells.shape[axis]
        if most := min(most, length - 1):
            wider = np.concatenate([along[most - 1 :: -1], along, along[: -most - 1 : -1]])
            wider = np.ascontiguousarray(wider)  # so that each shift is one long run
            shifts = (wider[first : first + length] for first in range(2 * most + 1))
            cells = np.moveaxis(reduce(combine, shifts), 0, axis)
    return cells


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
