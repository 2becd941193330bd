"""Synthetic images whose true labels are known."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from voxmeans._base.checks import positive_number, whole_number

__all__ = ["mosaic", "rock"]

MAX_VOXELS = 1 << 28

# Laid over the matrix in this order: (label, share of the volume, grey level, grain size).
_ROCK_MATRIX = (3, 0.70)
_ROCK_PHASES = ((2, 0.25, 0.42, 5.0), (4, 0.05, 1.05, 4.0), (1, 0.20, 0.08, 4.0))


def rock(
    shape: Sequence[int] = (96, 128, 128), *, noise: float = 0.06, rng: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A blurred, noisy scan of a porous rock: pores, clay, quartz and a dense mineral.

    Parameters
    ----------
    shape : ([z,] y, x)
    noise : float
        The standard deviation of the noise. Neighbouring phases are about 0.3 apart.
    rng : int

    Returns
    -------
    image : ndarray of uint16
    labels : ndarray of uint8
        1..4 from dark to bright.

    Examples
    --------
    >>> import voxmeans
    >>> image, labels = voxmeans.phantoms.rock((64, 64))
    >>> image.shape, int(labels.max())
    ((64, 64), 4)
    """
    shape, random = _checked(shape), np.random.default_rng(rng)
    noise = positive_number("noise", noise, or_zero=True)
    labels = np.full(shape, _ROCK_MATRIX[0], np.uint8)
    image = np.full(shape, _ROCK_MATRIX[1], np.float32)
    for label, share, level, grain in _ROCK_PHASES:
        field = _smooth_noise(random, shape, grain)
        inside = field < np.quantile(field, share)
        labels[inside], image[inside] = label, level
    image = ndimage.gaussian_filter(image, 0.7) + noise * _smooth_noise(random, shape, 0.4)
    return np.clip(30000 * image + 12000, 0, 65535).astype(np.uint16), labels


def mosaic(
    shape: Sequence[int] = (480, 480), *, n_textures: int = 5, rng: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Regions of up to five textures that all have the same mean grey.

    Parameters
    ----------
    shape : ([z,] y, x)
    n_textures : int
    rng : int

    Returns
    -------
    image : ndarray of uint8
    labels : ndarray of uint8
        1..n_textures.

    Examples
    --------
    >>> import voxmeans
    >>> image, labels = voxmeans.phantoms.mosaic((64, 64), n_textures=3)
    >>> image.shape, int(labels.max())
    ((64, 64), 3)
    """
    shape, random = _checked(shape), np.random.default_rng(rng)
    n_textures = whole_number("n_textures", n_textures, 1, 5)
    y, x = np.indices(shape, np.float32, sparse=True)[-2:]
    fine = _smooth_noise(random, shape, 0.5)
    textures = (
        7 * fine,
        72 * np.sign(_smooth_noise(random, shape, 0.6)),
        40 * np.sign(np.sin(1.4 * x + 0.7 * y + 0.1)),
        np.where(random.random(shape) < 0.2, 104, -26),
        45 * fine,
    )
    turn = np.arctan2(y / shape[-2] - 0.5, x / shape[-1] - 0.5) / (2 * np.pi)
    wobble = 0.015 * _smooth_noise(random, shape, min(shape[-2:]) / 16)
    labels = ((turn + wobble + random.random()) * n_textures % n_textures).astype(np.uint8)
    labels %= n_textures  # rounding can reach the top
    image = 128 + np.choose(labels, textures) + 3 * _smooth_noise(random, shape, 0.3)
    return np.clip(np.rint(image), 0, 255).astype(np.uint8), labels + 1


def _smooth_noise(random: np.random.Generator, shape: Sequence[int], sigma: float) -> np.ndarray:
    field = ndimage.gaussian_filter(random.standard_normal(shape, dtype=np.float32), sigma)
    return (field - field.mean()) / field.std()


def _checked(shape: Sequence[int]) -> tuple[int, ...]:
    sides = tuple(whole_number("Each side of shape", side, 2, MAX_VOXELS) for side in shape)
    if len(sides) not in (2, 3) or np.prod(sides, dtype=float) > MAX_VOXELS:
        raise ValueError(f"shape needs 2 or 3 sides and at most {MAX_VOXELS:,} voxels: {sides}.")
    return sides
