"""Reduce a colour picture to the channels that carry information."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from voxmeans._engine.arrays.kinds import Array, is_deferred, mapped, part_of
from voxmeans._engine.arrays.tasks import loose_boxes
from voxmeans._engine.boxes import Shape
from voxmeans.io._scan import Scan


def colour_scan(samples: Array, *, alpha: Array, is_rgb: bool) -> Scan:
    """Turn alpha into a mask, and one channel, or equal red, green and blue, into grey.

    The last axis of `samples` holds the channels, without alpha.
    """
    is_opaque = alpha is None or all(part.all() for (part,) in _parts([alpha], alpha.shape))
    mask = None if is_opaque else mapped(partial(np.not_equal, 0), alpha)
    n_channels = samples.shape[-1]
    if n_channels == 1 or (is_rgb and n_channels == 3 and _is_grey(samples, mask)):
        grey = samples[..., 0]
        return Scan(grey if is_deferred(grey) else np.ascontiguousarray(grey), mask=mask)
    return Scan(samples, channel_axis=-1, mask=mask)


def inverted(samples: np.ndarray, bits: int) -> np.ndarray:
    """Turn white-is-zero values into ones where larger is brighter."""
    if samples.dtype.kind == "u":
        return 2**bits - 1 - samples
    return -samples if samples.dtype.kind == "f" else ~samples


def _is_grey(rgb: Array, mask: Array) -> bool:
    for part, valid in _parts([rgb, mask], rgb.shape[:-1]):
        coloured = (part[..., 0] != part[..., 1]) | (part[..., 0] != part[..., 2])
        if coloured.any(where=True if valid is None else valid):
            return False
    return True


def _parts(arrays: list[Array], shape: Shape) -> Iterator[list[np.ndarray]]:
    """Part by part, so that most pictures are recognised at their first."""
    size = 1 << (22 if is_deferred(arrays[0]) else 16)
    for box in loose_boxes(arrays, shape, size):
        yield [part_of(one, box) for one in arrays]
