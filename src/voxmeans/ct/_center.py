"""The centre of rotation."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, optimize

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.boxes import Progress, Runner, Workers
from voxmeans.ct._beams import Geometry
from voxmeans.ct._coverage import Coverage
from voxmeans.ct._sinogram import EDGE, checked_sinogram, spread_part

_SNAP = 0.1  # columns; a centre this near the detector's middle is the middle


def find_center(
    sinogram: ArrayLike,
    geometry: Geometry,
    *,
    workers: Workers = None,
    progress: Progress | None = None,
) -> float:
    """Find the column that the axis of rotation projects onto.

    Parameters
    ----------
    sinogram : (angle, [row,] column) array_like
    geometry : ParallelBeam or FanBeam
        Its own `center` is ignored.
    workers, progress
        As for `voxmeans.fit`.

    Returns
    -------
    center : float
        The middle of a detector of width w is (w - 1) / 2.

    Examples
    --------
    >>> from voxmeans import ct
    >>> geometry = ct.ParallelBeam(range(180), center=35.0, pixel_size=1 / 64)
    >>> round(ct.find_center(ct.phantoms.circles(5).sinogram(geometry, 64), geometry), 1)
    35.0
    """
    runner = Runner(workers, progress)
    stack, mean = checked_sinogram(sinogram, geometry, runner)
    return center_of(mean, geometry, is_truncated(stack, runner))


def center_of(sinogram: np.ndarray, geometry: Geometry, is_cut_off: bool) -> float:
    """From the mean of the rows."""
    center, doubt = estimate_center(sinogram, geometry, is_cut_off)
    middle = (sinogram.shape[1] - 1) / 2
    return middle if abs(center - middle) < max(_SNAP, 2 * doubt) else center


def estimate_center(
    sinogram: np.ndarray, geometry: Geometry, is_cut_off: bool
) -> tuple[float, float]:
    """The axis of one row, and its standard error where that is known."""
    width, coverage = sinogram.shape[1], Coverage.of(geometry.angles_deg)
    if len(sinogram) < 4 or width < 4 * EDGE or np.ptp(sinogram) == 0:
        return (width - 1) / 2, 0.0
    if not is_cut_off:
        center, doubt = _from_centers_of_mass(sinogram, geometry, coverage)
    elif coverage.arc == 360:  # over a full turn, each ray is measured from both sides
        profile = (sinogram * coverage.steps[:, np.newaxis]).sum(axis=0)
        center, doubt = _mirror_axis(profile, profile), 0.0
    else:
        center, doubt = _from_the_seam(sinogram, geometry, coverage), 0.0
    return float(np.clip(center, 0, width - 1)), doubt


def is_truncated(stack: Array, runner: Runner) -> bool:
    """Whether the object reaches past an end of the detector in some views."""
    few = spread_part(stack, 64, 16, runner).mean(axis=1)
    ends = np.stack([few[:, :EDGE].mean(axis=1), few[:, -EDGE:].mean(axis=1)])
    noise = (
        1.5 * np.median(np.abs(np.diff(few[:, :: few.shape[1] - 1], axis=0)))
        if len(few) > 32
        else 0
    )
    highest, top = np.quantile(ends, 0.95, axis=1).max(), np.quantile(few, 0.99)
    # Air with an offset is level, and the same at both ends of every view.
    inner = np.stack([few[:, EDGE : 2 * EDGE], few[:, -2 * EDGE : -EDGE]])
    is_level = inner.size and np.ptp([*ends.mean(axis=1), *inner.mean(axis=(1, 2))]) < 0.01 * top
    is_air = is_level and highest < min(0.25 * top, ends.mean() + 0.02 * top + noise)
    return bool(highest > 0.08 * top + noise and not is_air)


def _from_centers_of_mass(
    sinogram: np.ndarray, geometry: Geometry, coverage: Coverage
) -> tuple[float, float]:
    """The object's centre of mass circles the axis. Return the axis and its standard error."""
    width = sinogram.shape[1]
    columns = np.arange(width)
    # Air that does not read as 0 would draw every centre of mass towards the middle.
    air = np.median(sinogram[:, :: width - 1], axis=0)
    noise = 1.05 * np.median(np.abs(np.diff(sinogram[:, :EDGE], axis=0)))
    level = np.abs(air).max() + 0.02 * sinogram.max() * (noise > 0 or air.any())
    masses = (
        np.maximum(ndimage.uniform_filter1d(sinogram - air.mean(), 5) - level, 0)
        if level
        else sinogram
    )
    totals = masses.sum(axis=1)
    if totals.min() <= 0:
        return (width - 1) / 2, 0.0
    places, angles = np.einsum("vc,c->v", masses, columns) / totals, np.radians(geometry.angles_deg)
    orders = (1, 2) if geometry._convergence and len(angles) >= 10 and coverage.arc == 360 else (1,)
    waves = np.array(
        [np.ones_like(angles), *(f(n * angles) for n in orders for f in (np.cos, np.sin))]
    )
    inverse = np.linalg.pinv(waves @ waves.T)
    fitted = inverse @ (waves @ places)
    if geometry._convergence and coverage.arc < 360:  # over a part of a turn, perspective shows
        per_column = geometry._convergence * geometry.pixel_size / geometry.magnification

        def misses(path: np.ndarray) -> np.ndarray:
            nearer = 1 + per_column * (path[2] * waves[1] - path[1] * waves[2])
            return path[0] + path[1:] @ waves[1:] / nearer - places

        found = optimize.least_squares(misses, fitted)
        return float(found.x[0]), float(np.sqrt(2 * found.cost * inverse[0, 0]))
    variance = ((places - fitted @ waves) ** 2).sum() / max(len(angles) - len(waves), 1)
    return float(fitted[0]), float(np.sqrt(variance * inverse[0, 0]))


def _from_the_seam(sinogram: np.ndarray, geometry: Geometry, coverage: Coverage) -> float:
    """Half a turn on, a view is the mirror of the first."""
    along = (geometry.angles_deg - coverage.start) % 360
    if geometry._convergence or coverage.arc < 175:
        raise ValueError(
            "The centre of rotation cannot be found: the object is wider than the detector, and "
            "no two views face each other; give center."
        )
    step = float(np.median(coverage.steps))
    # Smooth enough that the change from view to view is a straight line.
    smooth = ndimage.gaussian_filter1d(
        sinogram, max(np.radians(step) * sinogram.shape[1] / 2, 1), mode="nearest"
    )
    ends = []
    for seam in (coverage.arc / 2 - 90, coverage.arc / 2 + 90):
        near = np.argsort(np.abs(along - seam))[:3]
        ends.append(np.polynomial.polynomial.polyfit(along[near] - seam, smooth[near], 1)[0])
    return _mirror_axis(*ends)


def _mirror_axis(first: np.ndarray, second: np.ndarray) -> float:
    """The place about which one profile best mirrors the other, where they overlap."""
    ones = np.ones(len(first))
    counts, sums = np.convolve(ones, ones), np.convolve(first + second, ones)
    squares = np.convolve(first**2 + second**2, ones)
    misfits = squares - 2 * np.convolve(first, second)
    # Over their own variation, or a stretch of air would mirror itself best.
    variations = squares - sums**2 / (2 * counts)
    scores = misfits / (np.abs(variations) + 1e-300)
    scores[counts < max(len(first) // 10, 3)] = np.inf
    scores[variations < 0.01 * variations.max()] = np.inf
    best = int(scores.argmin())
    before, at, after = (misfits / counts)[best - 1 : best + 2]
    return (
        best + float(np.clip((before - after) / (2 * (before + after - 2 * at) or 1), -1, 1))
    ) / 2
