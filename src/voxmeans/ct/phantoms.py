"""Objects made of discs, whose projections are known exactly. The field of view is 1 across."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxmeans._base.checks import positive_number, whole_number
from voxmeans.ct._acquisition import MAX_SIZE
from voxmeans.ct._beams import Geometry

__all__ = ["Discs", "circles", "pipe"]

_SUB_RAYS = 5


@dataclass(frozen=True)
class Discs:
    """Discs `(x, y, radius, attenuation)`, which add up where they overlap."""

    discs: Sequence[tuple[float, float, float, float]]

    def image(self, size: int, voxel_size: float | None = None) -> np.ndarray:
        """The (size, size) attenuation at the middle of each pixel."""
        size = whole_number("size", size, 2, MAX_SIZE)
        places = (np.arange(size) - (size - 1) / 2) * (voxel_size or 1 / size)
        image = np.zeros((size, size))
        for x, y, radius, attenuation in self.discs:
            image += attenuation * (np.hypot(places - x, -places[:, np.newaxis] - y) < radius)
        return image.round(9).astype(np.float32)

    def labels(self, size: int, voxel_size: float | None = None) -> np.ndarray:
        """The phase of each pixel, from 1, from dark to bright."""
        return (np.unique(self.image(size, voxel_size), return_inverse=True)[1] + 1).astype(
            np.uint8
        )

    def sinogram(
        self, geometry: Geometry, width: int, *, photons: float | None = None, rng: int = 0
    ) -> np.ndarray:
        """(angle, width) line integrals, averaged over each column.

        With `photons`, the mean count of a ray through air, they carry Poisson noise.
        """
        geometry = geometry._centered(whole_number("width", width, 2, MAX_SIZE))
        columns = (np.arange(width * _SUB_RAYS) + 0.5) / _SUB_RAYS - 0.5
        rays = np.radians(geometry.angles_deg)[:, np.newaxis] - geometry._tilts(columns)
        cos, sin, sums = np.cos(rays), np.sin(rays), np.zeros(rays.shape)
        for x, y, radius, attenuation in self.discs:
            miss = x * cos + y * sin - geometry._distances(columns)
            sums += 2 * attenuation * np.sqrt(np.maximum(radius**2 - miss**2, 0))
        sums = sums.reshape(len(rays), width, _SUB_RAYS).mean(axis=2)
        if photons is not None:
            counts = np.random.default_rng(rng).poisson(
                positive_number("photons", photons) * np.exp(-sums)
            )
            sums = np.log(photons / np.maximum(counts, 0.5))
        return sums.astype(np.float32)


def circles(count: int, *, radius: float | None = None, attenuation: float = 4.0) -> Discs:
    """The 5 or 25 circles of Shi et al.

    Examples
    --------
    >>> from voxmeans import ct
    >>> int(ct.phantoms.circles(25).labels(64).max())
    2
    """
    if count == 5:
        places = [(0.0, 0.0), (0.25, 0.0), (0.0, 0.25), (-0.25, 0.0), (0.0, -0.25)]
    elif count == 25:
        places = [(0.14 * i, 0.14 * j) for i in range(-2, 3) for j in range(-2, 3)]
    else:
        raise ValueError(f"count must be 5 or 25, not {count!r}.")
    return Discs([(x, y, radius or (0.08 if count == 5 else 0.04), attenuation) for x, y in places])


def pipe(*, rng: int = 0) -> Discs:
    """A pipe of water, with drops of oil that absorb 80% as much, and bubbles of gas."""
    random, water = np.random.default_rng(rng), 2.5
    discs = [(0.0, 0.0, 0.45, water)]
    for _ in range(400):
        radius, (x, y) = random.uniform(0.04, 0.13), random.uniform(-0.4, 0.4, 2)
        clear = all(np.hypot(x - u, y - v) > radius + other + 0.01 for u, v, other, _ in discs[1:])
        if clear and np.hypot(x, y) + radius < 0.43 and len(discs) < 9:
            discs.append((x, y, radius, -water if len(discs) % 2 else -0.2 * water))
    return Discs(discs)
