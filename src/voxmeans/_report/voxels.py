"""The voxels that a page's viewer holds: all of them if they fit, or else a choice of slices."""

import base64
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._engine.arrays.passes import gather
from voxmeans._engine.boxes import Runner
from voxmeans._region.outline import Outline
from voxmeans._report.shown_slices import Stack, as_floats

# The rest of the 10 MB is for the shading, the charts and the text, which have their own bounds.
_BYTES = 8_500_000
_MOST_VOXELS = 1 << 24  # which bounds the time
_TRIAL_SIDE = 256
_TOP = 65535


@dataclass(frozen=True)
class Voxels:
    """Each part has the places that it holds along each axis, and their packed bytes.

    The viewer draws the parts in turn, so a finer one covers a coarser. A stored code c stands for
    the value `low + c * step`.
    """

    parts: list[dict[str, Any]]
    low: float
    step: float
    is_exact: bool  # whether the codes are the very values
    is_whole: bool
    is_shrunk: bool  # whether some slices have all of their pixels only in their middle


def voxels_of(stack: Stack, outline: Outline | None) -> Voxels:
    shape, (low, step, is_exact) = stack.volume_labels.shape, _coding(stack)

    def packed(places: list[np.ndarray]) -> dict[str, Any]:
        values = as_floats(gather(stack.volume, places, Runner()))
        values = values if stack.is_rgb else values.mean(axis=-1, keepdims=True)
        codes = np.rint(np.clip((values.clip(low, low + _TOP * step) - low) / step, 0, _TOP))
        if not is_exact:
            codes = np.where(
                np.abs(values) < 1e299, codes.clip(1), 0
            )  # 0 is for what is not finite
        labels = gather(stack.volume_labels, places, Runner()).astype("<u2")
        inside = outline.inside(places) if outline else np.zeros(labels.shape, bool)
        # High and low bytes apart, since they pack better so.
        words = np.concatenate(
            [np.moveaxis(codes, -1, 0).astype("<u2"), [labels, inside]], dtype="<u2"
        )
        layers = words.reshape(len(words), -1, 1).view(np.uint8).swapaxes(1, 2)
        data = base64.b64encode(zlib.compress(layers.tobytes(), 2)).decode()
        return {"places": [along.tolist() for along in places], "data": data}

    trial = [
        _middle(side, _TRIAL_SIDE if n != stack.planes[0].axes[0] else 1)
        for n, side in enumerate(shape)
    ]
    cost = len(packed(trial)["data"]) / math.prod(map(len, trial))
    n_voxels = min(_BYTES / cost, _MOST_VOXELS)
    while True:  # the middle was only a guess at the cost of the rest
        chosen, is_shrunk = _chosen(shape, [plane.axes[0] for plane in stack.planes], n_voxels)
        parts: list[dict[str, Any]] = [
            packed(places) | {"plane": plane} for plane, places in chosen
        ]
        size = sum(len(part["data"]) + len(str(part["places"])) for part in parts)
        if size <= _BYTES:
            return Voxels(parts, low, step, is_exact, math.prod(shape) <= n_voxels, is_shrunk)
        n_voxels = 0.9 * min(n_voxels, math.prod(shape)) * _BYTES / size


def _coding(stack: Stack) -> tuple[float, float, bool]:
    dtype, sample = stack.volume.dtype, stack.sample(stack.image)
    if dtype.kind != "f" and dtype.itemsize <= 2 and (stack.is_rgb or stack.n_channels == 1):
        return float(np.iinfo(dtype).min if dtype.kind == "i" else 0), 1.0, True
    low, high = stack.window
    if np.array_equal(sample, np.rint(sample)) and 9 * (high - low) < _TOP:
        return float(math.floor((low + high - _TOP) / 2)), 1.0, False
    return low - 4 * (high - low), 9 * (high - low) / _TOP, False


def _chosen(
    shape: tuple[int, ...], normals: list[int], n_voxels: float
) -> tuple[list[tuple[int | None, list[np.ndarray]]], bool]:
    """The plane that each part is for, and its places. The first plane gets half of the voxels."""
    if math.prod(shape) <= n_voxels:
        return [(None, list(map(np.arange, shape)))], False
    parts: list[tuple[int | None, list[np.ndarray]]] = []
    is_shrunk, shares = False, (0.5, 0.25, 0.25) if normals[1:] else (1,)
    for plane, (normal, share) in enumerate(zip(normals, shares, strict=True)):
        area, allowed = math.prod(shape) // shape[normal], n_voxels * share
        through = _spread(shape[normal], max(int(allowed / area), 1))
        if area <= allowed:
            parts.append(
                (
                    plane,
                    [through if n == normal else np.arange(side) for n, side in enumerate(shape)],
                )
            )
            continue
        is_shrunk, scale = True, math.sqrt(allowed / 2 / area)
        for pick in (_spread, _middle):
            own = [pick(side, max(int(side * scale), 1)) for side in shape]
            parts.append(
                (plane, [through if n == normal else along for n, along in enumerate(own)])
            )
    return parts, is_shrunk


def _spread(side: int, count: int) -> np.ndarray:
    """At most so many places at one step, with the middle one among them."""
    step = math.ceil(side / count)
    return np.arange(side // 2 % step, side, step)


def _middle(side: int, count: int) -> np.ndarray:
    return np.arange(min(count, side)) + max(side // 2 - count // 2, 0)
