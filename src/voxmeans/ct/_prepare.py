"""From detector counts to line integrals."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from voxmeans._engine.arrays.kinds import Array, as_array
from voxmeans._engine.arrays.passes import each_box
from voxmeans._engine.arrays.recipe import Recipe
from voxmeans._engine.boxes import Box, Progress, Runner, Workers, tiles
from voxmeans.ct._sinogram import EDGE, spread_part

_BLOCK_SIZE = 1 << 20
_BANDS = 8
_STRIPE_WINDOW = 9  # columns; it removes stripes up to half as wide
_LEAST_VIEWS = 60  # with fewer, the object itself can look like a stripe


def prepare(
    counts: ArrayLike,
    flats: ArrayLike | None = None,
    darks: ArrayLike | None = None,
    *,
    remove_stripes: bool = True,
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
        Stripes, from faulty detector pixels, become rings. It needs 60 views to tell them.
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
    readings = as_array(counts)
    if readings.dtype.kind not in "iuf" or readings.ndim not in (2, 3) or readings.size == 0:
        raise ValueError(
            f"counts must be numbers on the axes (angle, [row,] column), not {readings.dtype} of "
            f"shape {readings.shape}."
        )
    stack = readings if readings.ndim == 3 else readings[:, np.newaxis]
    runner = Runner(workers, progress)
    dark = (
        np.zeros(stack.shape[1:], np.float32)
        if darks is None
        else _field("darks", darks, stack, runner)
    )
    full = (_air(stack, runner) if flats is None else _field("flats", flats, stack, runner)) - dark
    by_row, has_stripes = stack.swapaxes(0, 1), remove_stripes and len(stack) >= _LEAST_VIEWS

    def count_unsound(box: Box, rows: np.ndarray) -> int:
        signal, beam = rows - dark[box][:, np.newaxis], full[box][:, np.newaxis]
        return int(
            rows.size
            - np.count_nonzero((signal > 0) & (signal < np.inf) & (beam > 0) & (beam < np.inf))
        )

    def fill(box: Box, out: np.ndarray, rows: np.ndarray) -> None:
        (integrals,) = out
        with np.errstate(all="ignore"):
            integrals[:] = np.log(full[box]) - np.log(rows[0] - dark[box])
        _repair(integrals)
        if has_stripes:
            integrals -= _stripes(integrals)

    n_repaired = sum(
        each_box(count_unsound, [by_row], tiles(by_row.shape[:1], (1,)), runner, "Checking")
    )
    if n_repaired > stack.size / 2:
        raise ValueError(
            "Most counts, or most of the flat field, are not above the dark field; check that "
            "flats and darks are not swapped."
        )
    recipe = Recipe(fill, by_row.shape, np.dtype(np.float32), (1,), lambda box: box)
    sinogram = recipe.applied([by_row], runner, "Preparing")
    return sinogram.swapaxes(0, 1) if readings.ndim == 3 else sinogram[0], n_repaired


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


def _stripes(integrals: np.ndarray) -> np.ndarray:
    """Sorted along the angles, the object is smooth from column to column, and a stripe is not.

    After Vo, Atwood and Drakopoulos, "Superior techniques for eliminating ring artifacts in X-ray
    micro-tomography".
    """
    bands = np.array(
        [band.mean(axis=0) for band in np.array_split(np.sort(integrals, axis=0), _BANDS)]
    )
    # A median follows a slope exactly, and so would keep a stripe that is smaller than the slope.
    slopes = ndimage.median_filter(np.diff(bands, axis=1), (1, _STRIPE_WINDOW), mode="nearest")
    rest = bands - np.cumsum(np.pad(slopes, [(0, 0), (1, 0)]), axis=1)
    return np.median(
        rest - ndimage.median_filter(rest, (1, _STRIPE_WINDOW), mode="nearest"), axis=0
    )
