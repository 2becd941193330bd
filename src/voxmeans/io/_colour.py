"""Reduce a colour picture to the channels that carry information."""

import numpy as np

from voxmeans.io._scan import Scan


def colour_scan(samples: np.ndarray, *, alpha: np.ndarray | None, is_rgb: bool) -> Scan:
    """Turn alpha into a mask, and one channel, or equal red, green and blue, into grey.

    The last axis of `samples` holds the channels, without alpha.
    """
    mask = None if alpha is None or alpha.all() else alpha != 0
    n_channels = samples.shape[-1]
    if n_channels == 1 or (is_rgb and n_channels == 3 and _is_grey(samples, mask)):
        return Scan(np.ascontiguousarray(samples[..., 0]), mask=mask)
    return Scan(samples, channel_axis=-1, mask=mask)


def inverted(samples: np.ndarray, bits: int) -> np.ndarray:
    """Turn white-is-zero values into ones where larger is brighter."""
    if samples.dtype.kind == "u":
        return 2**bits - 1 - samples
    return -samples if samples.dtype.kind == "f" else ~samples


def _is_grey(rgb: np.ndarray, mask: np.ndarray | None) -> bool:
    # Part by part, so that a colour picture is recognised at its first row.
    for index, part in enumerate(rgb):
        coloured = (part[..., 0] != part[..., 1]) | (part[..., 0] != part[..., 2])
        if coloured.any(where=True if mask is None else mask[index]):
            return False
    return True
