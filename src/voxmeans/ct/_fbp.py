"""Filtered back projection."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import fft

from voxmeans._engine.arrays.kinds import Array
from voxmeans.ct._acquisition import Acquisition
from voxmeans.ct._coverage import ray_weights, smooth_step
from voxmeans.ct._projector import Projector

_ROWS_AT_ONCE = 4

# Windows on the ramp, over frequencies from 0 to 1/2.
FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ramp": np.ones_like,
    "shepp-logan": np.sinc,
    "cosine": lambda f: np.cos(np.pi * f),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(2 * np.pi * f),
    "hann": lambda f: 0.5 + 0.5 * np.cos(2 * np.pi * f),
}


def filtered_back_projection(scan: Acquisition, filter_name: str) -> Array:
    geometry, width, center = scan.geometry, scan.width, scan.geometry.center or 0
    weights = ray_weights(geometry, width, scan.is_truncated) * np.cos(
        geometry._tilts(np.arange(width))
    )
    # The filter spreads a view beyond the detector, and the far side of the circle needs that.
    reach = int(max(center, width - 1 - center)) + 2
    before, extended = reach - int(center), 2 * reach + 2
    length = fft.next_fast_len(2 * extended, real=True)
    response = _ramp(length) * FILTERS[filter_name](fft.rfftfreq(length))
    response = (response / scan.voxel_size**2).astype(np.float32)
    wider = replace(geometry, center=center + before)
    projector = Projector(
        wider, extended, scan.size, scan.voxel_size, scan.radius, scan.inner_runner
    )
    # Undo the longer paths that the adjoint gives to the outer rays of a fan.
    slant = np.cos(wider._tilts(np.arange(extended))).astype(np.float32)
    is_fan = bool(geometry._convergence)
    weights = weights.astype(np.float32)
    n_faded = (length - width) // 2 * scan.is_truncated
    fade = smooth_step(1 - np.arange(n_faded) / max(n_faded, 1)).astype(np.float32)

    workers = scan.inner_runner.n_workers

    def of_rows(sinogram: np.ndarray) -> np.ndarray:
        padded = np.zeros((*sinogram.shape[:2], length), np.float32)
        views = padded[..., before : before + width]
        np.multiply(sinogram, weights[:, np.newaxis], out=views, casting="unsafe")
        # A sudden end to a truncated view would be filtered into a bright ring.
        padded[..., (before + width + np.arange(n_faded)) % length] = views[..., -1:] * fade
        padded[..., before - 1 - np.arange(n_faded)] = views[..., :1] * fade
        spectrum = fft.rfft(padded, workers=workers)
        spectrum *= response
        filtered = fft.irfft(spectrum, length, overwrite_x=True, workers=workers)[..., :extended]
        return projector.back(filtered * slant if is_fan else filtered, by_distance=is_fan)

    n_rows = scan.sinogram.shape[1]
    together = _ROWS_AT_ONCE if n_rows >= 2 * _ROWS_AT_ONCE else 1
    return scan.grouped_slices(of_rows, together, "Reconstructing")


def _ramp(length: int) -> np.ndarray:
    """From the filter's samples in space, since |f| itself would get the mean level wrong."""
    offsets = np.minimum(np.arange(length), length - np.arange(length))
    taps = np.where(offsets % 2, -1 / (np.pi * np.maximum(offsets, 1)) ** 2, 0)
    taps[0] = 0.25
    return fft.rfft(taps).real
