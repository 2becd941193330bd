"""Stripes: detector pixels that read too high or too low in every view, and so draw rings."""

import numpy as np
from scipy import ndimage

LEAST_VIEWS = 60  # with fewer, the object itself can look like a stripe

_BANDS = 8
_WINDOW = 9  # columns; it removes stripes up to half as wide
_CLEAR = (
    4  # times the upper quartile of the offsets, to stand out from the detector's usual unevenness
)
_FAINTEST = 0.005  # of the beam
_ALIKE = 0.8  # how well the columns about a feature must match their mirror image


def find_stripes(integrals: np.ndarray, center: float | None) -> np.ndarray:
    """Each column's offset, from one row's (view, column) line integrals.

    Sorted along the angles, the object is smooth from column to column, and a stripe is not. After
    Vo, Atwood and Drakopoulos, "Superior techniques for eliminating ring artifacts in X-ray
    micro-tomography".
    """
    bands = np.array(
        [band.mean(axis=0) for band in np.array_split(np.sort(integrals, axis=0), _BANDS)]
    )
    # A median follows a slope exactly, and so would keep a stripe that is smaller than the slope.
    slopes = ndimage.median_filter(np.diff(bands, axis=1), (1, _WINDOW), mode="nearest")
    rest = bands - np.cumsum(np.pad(slopes, [(0, 0), (1, 0)]), axis=1)
    offsets = np.median(rest - ndimage.median_filter(rest, (1, _WINDOW), mode="nearest"), axis=0)
    return offsets if center is None else np.where(_is_symmetric(offsets, center), 0, offsets)


def stand_out(offsets: np.ndarray) -> np.ndarray:
    sizes = np.abs(offsets)
    return sizes > np.maximum(_CLEAR * np.quantile(sizes, 0.75, axis=-1, keepdims=True), _FAINTEST)


def _is_symmetric(offsets: np.ndarray, center: float) -> np.ndarray:
    """A wire on the axis, or a tube about it, is as steady as a stripe, but shows on both sides."""
    mirror, best = 2 * center - np.arange(len(offsets)), np.zeros(len(offsets))

    def about(values: np.ndarray) -> np.ndarray:
        return ndimage.convolve1d(values, np.ones(_WINDOW), mode="constant")

    for slip in (-0.5, 0, 0.5):
        mirrored = np.interp(mirror + slip, np.arange(len(offsets)), offsets, 0, 0)
        likeness = 2 * about(offsets * mirrored) / (about(offsets**2 + mirrored**2) + 1e-12)
        best = np.maximum(best, likeness)
    return ndimage.maximum_filter1d((best > _ALIKE) & stand_out(offsets), _WINDOW)
