"""From detector counts to line integrals."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._engine.arrays.kinds import Array, as_array
from voxmeans._engine.arrays.passes import each_box
from voxmeans._engine.arrays.recipe import Recipe
from voxmeans._engine.boxes import Box, Progress, Runner, Workers, tiles
from voxmeans.ct._beams import Geometry, ParallelBeam
from voxmeans.ct._center import center_of, is_truncated
from voxmeans.ct._sinogram import EDGE, spread_part
from voxmeans.ct._stripes import LEAST_VIEWS, find_stripes, stand_out

_BLOCK_SIZE = 1 << 20


class Prepared(NamedTuple):
    sinogram: Array
    n_repaired: int
    n_stripes: int  # detector pixels whose offset stood out


def prepare(
    counts: ArrayLike,
    flats: ArrayLike | None = None,
    darks: ArrayLike | None = None,
    *,
    remove_stripes: bool = True,
    geometry: Geometry | None = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> tuple[Array, int]:
    """Correct counts by the flat and dark fields, take the logarithm, and remove stripes.

    A reading that has no logarithm (at or below the dark field, under a flat that is no brighter
    than the dark, or not finite) is repaired from its neighbours along the row.

    Parameters
    ----------
    counts : (angle, [row,] column) array_like
    flats, darks : ([frame,] [row,] column) array_like, optional
        With the beam on and no object, and with the beam off. With no flats, the brighter end of
        the detector is taken to see air.
    remove_stripes : bool
        Stripes, from faulty detector pixels, become rings. It needs 60 views to tell them. What is
        symmetric about the axis, such as a wire or a tube, is spared.
    geometry : ParallelBeam or FanBeam, optional
        For finding that axis. By default, the views are taken to span half a turn or a whole one.
    workers, progress
        As for `voxmeans.fit`.

    Returns
    -------
    sinogram : ndarray of float32
        Lazy, if the counts are.
    n_repaired : int

    Examples
    --------
    >>> from voxmeans import ct
    >>> sinogram, n_repaired = ct.prepare([[110, 0, 110, 20]], [110] * 4, [10] * 4)
    >>> sinogram.astype(float).round(2).tolist(), n_repaired
    ([[0.0, 0.0, 0.0, 2.3]], 1)
    """
    return prepared(counts, flats, darks, remove_stripes, geometry, Runner(workers, progress))[:2]


def prepared(
    counts: ArrayLike,
    flats: ArrayLike | None,
    darks: ArrayLike | None,
    remove_stripes: bool,
    geometry: Geometry | None,
    runner: Runner,
) -> Prepared:
    readings = as_array(counts)
    if readings.dtype.kind not in "iuf" or readings.ndim not in (2, 3) or readings.size == 0:
        raise ValueError(
            f"counts must be numbers on the axes (angle, [row,] column), not {readings.dtype} of "
            f"shape {readings.shape}."
        )
    stack = readings if readings.ndim == 3 else readings[:, np.newaxis]
    dark = (
        np.zeros(stack.shape[1:], np.float32)
        if darks is None
        else _field("darks", darks, stack, runner)
    )
    full = (_air(stack, runner) if flats is None else _field("flats", flats, stack, runner)) - dark
    by_row, has_stripes = stack.swapaxes(0, 1), remove_stripes and len(stack) >= LEAST_VIEWS

    def integrals_of(row: int, views: np.ndarray) -> tuple[np.ndarray, int]:
        with np.errstate(all="ignore"):
            integrals = (np.log(full[row]) - np.log(views - dark[row])).astype(np.float32)
        n_unsound = integrals.size - np.count_nonzero(np.isfinite(integrals))
        _repair(integrals)
        return integrals, int(n_unsound)

    def inspect(box: Box, rows: np.ndarray) -> tuple[int, np.ndarray]:
        integrals, n_unsound = integrals_of(box[0].start, rows[0])
        if not has_stripes:
            return n_unsound, np.zeros(rows.shape[2], np.float32)
        return n_unsound, find_stripes(integrals, _axis_of(integrals, geometry))

    def fill(box: Box, out: np.ndarray, rows: np.ndarray) -> None:
        out[0] = integrals_of(box[0].start, rows[0])[0] - stripes[box]

    found = list(each_box(inspect, [by_row], tiles(by_row.shape[:1], (1,)), runner, "Checking"))
    n_repaired, stripes = sum(n for n, _ in found), np.array([one for _, one in found])
    if n_repaired > stack.size / 2:
        raise ValueError(
            "Most counts, or most of the flat field, are not above the dark field; check that "
            "flats and darks are not swapped."
        )
    recipe = Recipe(fill, by_row.shape, np.dtype(np.float32), (1,), lambda box: box)
    sinogram = recipe.applied([by_row], runner, "Preparing")
    sinogram = sinogram.swapaxes(0, 1) if readings.ndim == 3 else sinogram[0]
    return Prepared(sinogram, n_repaired, int(stand_out(stripes).sum()))


def _axis_of(integrals: np.ndarray, geometry: Geometry | None) -> float | None:
    """Each row has its own, since the axis may be tilted."""
    n_views = len(integrals)
    if geometry is None or len(geometry.angles_deg) != n_views:
        last, halfway = (np.abs(integrals[at] - integrals[0]).sum() for at in (-1, n_views // 2))
        geometry = ParallelBeam(np.arange(n_views) * (360 if 2 * last < halfway else 180) / n_views)
    with suppress(ValueError):
        return center_of(integrals, geometry, is_truncated(integrals[:, np.newaxis], Runner(1)))
    return geometry.center


def _field(name: str, given: ArrayLike, stack: Array, runner: Runner) -> np.ndarray:
    frames, shape = as_array(given), stack.shape[1:]
    if not frames.size or (
        frames.shape[-2:] != shape and (shape[0], *frames.shape[-1:]) != (1, shape[1])
    ):
        raise ValueError(
            f"{name} has shape {frames.shape}, but the detector has {shape[0]} row(s) of "
            f"{shape[1]} columns."
        )
    by_row = frames.reshape((frames.size // math.prod(shape), *shape)).swapaxes(0, 1)
    boxes = tiles(shape[:1], (max(_BLOCK_SIZE // math.prod(by_row.shape[1:]), 1),))
    return np.concatenate(
        list(each_box(_steady_mean, [by_row], boxes, runner, f"Averaging {name}"))
    )


def _steady_mean(box: Box, rows: np.ndarray) -> np.ndarray:
    """A cosmic ray in one frame would leave a ring; the frames near the median do not hold it."""
    frames = np.ascontiguousarray(rows.swapaxes(0, 1), np.float32)
    middle = np.median(frames, axis=0)
    with np.errstate(invalid="ignore"):
        reach = 6 * np.median(np.abs(frames - middle), axis=0)
        return frames.clip(middle - reach, middle + reach).mean(axis=0)


def _air(stack: Array, runner: Runner) -> np.ndarray:
    few = spread_part(stack, 256, 16, runner)
    level = max(np.nanmedian(end) for end in (few[..., :EDGE], few[..., -EDGE:]))
    return np.full(stack.shape[1:], level, np.float32)


def _repair(integrals: np.ndarray) -> None:
    """Along each view; or across views, for one that has no sound reading."""
    for lines in (integrals, integrals.T):
        sound, places = np.isfinite(lines), np.arange(lines.shape[1])
        for line in np.flatnonzero(sound.any(axis=1) & ~sound.all(axis=1)):
            lines[line] = np.interp(places, places[sound[line]], lines[line, sound[line]])
    integrals[~np.isfinite(integrals)] = 0
