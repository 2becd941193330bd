"""Reconstruction from few views: the image that fits them with the least total variation.

With the phases' levels known, each step also draws pixels towards the nearest level.
"""

import numpy as np
from scipy import fft, ndimage

from voxmeans._base.jit import kernel
from voxmeans._engine.arrays.kinds import Array
from voxmeans.ct._acquisition import Acquisition

_COARSEST = 48
_STEPS = (150, 100, 60)  # at a quarter of the size or less, at half of it, and at the full size
_WEIGHT = 0.003
_NOISE = 1.0
_CORNER = 1.0


def total_variation(scan: Acquisition) -> Array:
    sizes = [scan.size]
    while sizes[0] >= 2 * _COARSEST:
        sizes.insert(0, (sizes[0] + 1) // 2)
    few = scan.rows(8).sinogram
    solvers = [Solver(scan.resized(size), few) for size in sizes]

    def of_row(views: np.ndarray) -> np.ndarray:
        image = np.zeros((sizes[0], sizes[0]), np.float32)
        for number, solver in enumerate(solvers):
            image = resampled(image, sizes[number])
            n_steps = _STEPS[max(number - len(sizes), -len(_STEPS))] if number else _STEPS[0]
            image = solver.improve(image, views, n_steps)
        return image

    return scan.slices(of_row, "Reconstructing")


def resampled(image: np.ndarray, size: int) -> np.ndarray:
    return ndimage.zoom(image, size / len(image), order=1, mode="nearest", grid_mode=True)


class Solver:
    """FISTA. The misfit is weighted by a ramp filter, so that all scales converge together."""

    def __init__(self, scan: Acquisition, few_rows: np.ndarray) -> None:
        self._projector = projector = scan.projector
        n_views, width = len(scan.sinogram), scan.width
        self._length = fft.next_fast_len(2 * width, real=True)
        frequencies = fft.rfftfreq(self._length) * width  # cycles across the detector
        # Above about one cycle for each view, the views share nothing, and the ramp levels off.
        corner = _CORNER * n_views
        self._filter = ((frequencies + 0.3) / (frequencies + corner)).astype(np.float32)
        trial = np.random.default_rng(0).random(projector.support.shape, np.float32) - np.float32(
            0.4
        )
        for _ in range(12):
            trial /= np.linalg.norm(trial)
            trial = self._gradient(projector.forward(trial))
        self._filter /= 1.15 * np.linalg.norm(trial)

        few = few_rows.astype(np.float32)
        noise = 0.6 * np.median(np.abs(np.diff(few, 2, axis=2))) if width > 2 else 0
        noise_seen = self._gradient(np.random.default_rng(0).normal(0, noise, (n_views, width)))
        # The attenuation of a disc with the sinogram's height and mass.
        masses = (
            few.clip(0).sum(axis=2).mean(axis=0)
            * scan.geometry.pixel_size
            / scan.geometry.magnification
        )
        level = (np.quantile(few, 0.99, axis=(0, 2)) ** 2 / (masses + 1e-30)).max() * np.pi / 4
        self._weight = float(_WEIGHT * level + _NOISE * noise_seen[projector.support].std()) or 1.0

    def improve(
        self,
        image: np.ndarray,
        sinogram: np.ndarray,
        n_steps: int,
        levels: np.ndarray | None = None,
        pull: float = 0.0,
    ) -> np.ndarray:
        image, ahead = image.astype(np.float32), image.astype(np.float32)
        flows = np.zeros((2, len(image) + 1, len(image) + 1), np.float32)
        wells = np.empty(0, np.float32) if levels is None else levels.astype(np.float32)
        for step in range(n_steps):
            target = ahead - self._gradient(self._projector.forward(ahead) - sinogram)
            _flatten(
                target,
                self._projector.support,
                np.float32(self._weight),
                wells,
                np.float32(pull),
                flows,
                ahead,
            )
            image, ahead = ahead, ahead + np.float32(min(step / (step + 4), 0.9)) * (ahead - image)
        return image

    def _gradient(self, misfit: np.ndarray) -> np.ndarray:
        spectrum = fft.rfft(misfit.astype(np.float32), self._length) * self._filter
        return self._projector.back(fft.irfft(spectrum, self._length)[:, : misfit.shape[1]])


@kernel
def _flatten(
    target: np.ndarray,
    support: np.ndarray,
    weight: float,
    levels: np.ndarray,
    pull: float,
    flows: np.ndarray,
    image: np.ndarray,
) -> None:
    """A few dual steps of total-variation denoising. `flows` carries over from call to call."""
    size, zero, rate = len(image), np.float32(0), np.float32(0.24)
    down, across = flows[0], flows[1]
    highest = levels[-1] if len(levels) else np.float32(np.inf)
    for y in range(size if len(levels) else 0):
        for x in range(size):
            nearest = levels[0]
            for level in levels:
                nearest = (
                    level if abs(target[y, x] - level) < abs(target[y, x] - nearest) else nearest
                )
            target[y, x] += pull * (nearest - target[y, x])
    for sweep in range(5):
        for y in range(size):
            own, inside, out = target[y], support[y], image[y]
            above, below, left, right = down[y], down[y + 1], across[y], across[y, 1:]
            for x in range(size):
                value = own[x] + below[x] - above[x] + right[x] - left[x]
                out[x] = min(max(value, zero), highest) if inside[x] else zero
        for y in range(size - 1 if sweep < 4 else 0):
            own, under, beside = image[y], image[y + 1], image[y, 1:]
            below, right = down[y + 1], across[y, 1:]
            for x in range(size - 1):
                p, q = below[x] + rate * (under[x] - own[x]), right[x] + rate * (beside[x] - own[x])
                shrink = weight / max(np.sqrt(p * p + q * q), weight)
                below[x], right[x] = p * shrink, q * shrink
