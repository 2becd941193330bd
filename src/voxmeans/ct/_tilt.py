"""An axis of rotation that leans in the plane of the detector."""

import math
from contextlib import suppress

import numpy as np

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import gather
from voxmeans._engine.arrays.recipe import Recipe
from voxmeans._engine.boxes import Box, Runner, grow
from voxmeans.ct._beams import Geometry
from voxmeans.ct._center import estimate_center, is_truncated
from voxmeans.ct._coverage import Coverage
from voxmeans.ct._sinogram import EDGE

_N_ROWS = 16  # in which the axis is found
_BAND = 8  # rows at most that are averaged for each, against noise
_LEAST_ROWS = 6
_LEAST_DRIFT = 0.5  # columns from the first row to the last; less does no harm
_LEAST_ARC = 160  # degrees; over less, the object's own shape moves the estimate
_SURE = 5  # standard errors
_MOST_SLOPE = 0.36  # 20 degrees


def upright(stack: Array, geometry: Geometry, runner: Runner) -> tuple[Array, float]:
    """(view, row, column) projections, turned about their middle row; and the tilt in degrees."""
    slope = _slope(stack, geometry, runner) if geometry.center is None else 0.0
    if not slope:
        return stack, 0.0
    by_row = stack.swapaxes(0, 1)
    n_rows, _, width = by_row.shape
    columns = np.arange(width)
    rises = -slope * (columns - (width - 1) / 2)
    reach = math.ceil(np.abs(rises).max())

    def needed(box: Box) -> Box:
        return grow(box, (reach,), (n_rows,))[0]

    def fill(box: Box, out: np.ndarray, rows: np.ndarray) -> None:
        # For so small an angle, a shear along each axis is a rotation.
        for row, target in enumerate(out, box[0].start):
            heights = (row + rises).clip(0, n_rows - 1) - needed(box)[0].start
            below, above = (
                rows[f(heights).astype(np.intp), :, columns] for f in (np.floor, np.ceil)
            )
            level = below.T + (heights % 1).astype(np.float32) * (above.T - below.T.astype("f4"))
            target[:] = _shifted(level, slope * (row - (n_rows - 1) / 2))

    recipe = Recipe(fill, by_row.shape, np.dtype(np.float32), (max(reach, 1),), needed)
    turned = recipe.applied([by_row], runner, "Correcting the tilt")
    return turned.swapaxes(0, 1), math.degrees(math.atan(slope))


def _slope(stack: Array, geometry: Geometry, runner: Runner) -> float:
    """The columns by which the axis moves in each row; 0 unless the rows clearly agree on it."""
    n_views, n_rows, _ = stack.shape
    if n_rows < _LEAST_ROWS or Coverage.of(geometry.angles_deg).arc < _LEAST_ARC:
        return 0.0
    band = int(np.clip(n_rows // _N_ROWS, 1, _BAND))
    firsts = np.unique(np.linspace(0, n_rows - band, _N_ROWS).round().astype(np.intp))
    bands = gather(stack, [np.arange(n_views), np.add.outer(firsts, range(band)).ravel()], runner)
    rows = (
        bands.reshape(n_views, len(firsts), band, -1).mean(axis=2, dtype=np.float64).swapaxes(0, 1)
    )
    chosen = firsts + (band - 1) / 2
    is_cut_off, masses = is_truncated(rows.swapaxes(0, 1), runner), rows.mean(axis=(1, 2))
    if not is_cut_off:  # a flat field that has drifted would pull each row's mass another way
        left, right = (np.median(end, axis=(1, 2)) for end in (rows[..., :EDGE], rows[..., -EDGE:]))
        rows -= np.linspace(left, right, rows.shape[2], axis=1)[:, np.newaxis]
    found = []
    for place, row, mass in zip(chosen, rows, masses, strict=True):
        if mass > 0.2 * masses.max():  # a row above the object shows no axis
            with suppress(ValueError):
                found.append((place, estimate_center(row, geometry, is_cut_off)[0]))
    if len(found) < _LEAST_ROWS:
        return 0.0
    places, centers = np.transpose(found)
    first, second = np.triu_indices(len(places), 1)
    slope = np.median((centers[second] - centers[first]) / (places[second] - places[first]))
    misses = centers - slope * places
    error = (
        1.5 * np.median(np.abs(misses - np.median(misses))) / (places.std() * len(places) ** 0.5)
    )
    return (
        float(slope)
        if max(_LEAST_DRIFT / n_rows, _SURE * error) < abs(slope) < _MOST_SLOPE
        else 0.0
    )


def _shifted(views: np.ndarray, shift: float) -> np.ndarray:
    """The values so many columns further on, by Keys's cubic, which blurs less than a line."""
    whole, t = math.floor(shift), shift % 1
    weights = (-t * (1 - t) ** 2, 2 + t * t * (3 * t - 5), t + t * t * (4 - 3 * t), t * t * (t - 1))
    columns = np.arange(views.shape[1]) + whole - 1
    taps = (views.take(columns + n, axis=1, mode="clip") * (w / 2) for n, w in enumerate(weights))
    return sum(taps, np.zeros_like(views))
