"""The user's array, seen as a (z, y, x) volume of channels that is read block by block."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._axes import ChannelAxis, find_channel_axis
from voxmeans._blocks import NO_HALO, Box, Shape, grow, shape_of, split, start_of
from voxmeans._checks import positive_number
from voxmeans._jit import kernel

Spacing = tuple[float, ...]

MAX_CHANNELS = 256
MAX_MAGNITUDE = 1e100  # sums of squares must stay finite


class NothingValidError(ValueError):
    def __str__(self) -> str:
        return "There is nothing to segment: every pixel is masked, NaN or infinite."


# Kernels are compiled for these few types. Any other is read as float64.
_WORKING_TYPES = {
    "b1": np.uint8,
    "u1": np.uint8,
    "i1": np.int16,
    "i2": np.int16,
    "u2": np.uint16,
    "f2": np.float32,
    "f4": np.float32,
}


@dataclass(frozen=True)
class Block:
    """One box of a volume, with its halo."""

    raw: np.ndarray  # (z, y, x, channel): native, contiguous and read-only
    mask: np.ndarray | None
    box: Box  # where the core lies in the volume
    core: Box  # where the core lies in this block

    @property
    def core_shape(self) -> Shape:
        return shape_of(self.core)

    @property
    def outer(self) -> Box:
        """Where the block, with its halo, lies in the volume."""
        starts = (at.start - part.start for at, part in zip(self.box, self.core, strict=True))
        return tuple(slice(s, s + side) for s, side in zip(starts, self.raw.shape, strict=False))

    @cached_property
    def values(self) -> np.ndarray:
        """The values as (channel, z, y, x)."""
        *shape, n_channels = self.raw.shape
        if n_channels == 1:
            return self.raw.reshape(1, *shape)
        planes = np.empty((n_channels, *shape), self.raw.dtype)
        _separate_channels(self.raw.reshape(-1), planes.reshape(n_channels, -1))
        planes.flags.writeable = False
        return planes

    @cached_property
    def valid(self) -> np.ndarray | None:
        """Which (z, y, x) voxels are finite and unmasked, or None if all are."""
        valid = self.mask
        if self.raw.dtype.kind == "f" and not _all_within(
            self.raw.reshape(-1), self.raw.dtype.type(np.inf)
        ):
            finite = np.isfinite(self.values).all(axis=0)
            valid = read_only(finite if valid is None else valid & finite, np.bool_)
        return valid

    @cached_property
    def core_valid(self) -> np.ndarray | None:
        """`valid` for the core alone, flat."""
        return None if self.valid is None else read_only(self.valid[self.core], np.bool_).ravel()

    def core_values(self, index: np.ndarray | None = None) -> np.ndarray:
        """The (channel, n) values of the core, or of the given flat positions in it."""
        if index is None:
            return read_only(self.values[:, *self.core], self.raw.dtype).reshape(
                len(self.values), -1
            )
        values = np.empty((self.raw.shape[-1], len(index)), self.raw.dtype)
        _gather(self.raw.reshape(-1, len(values)), self.with_halo(index), values)
        return values

    def widened(self, halo: Shape) -> tuple["Block", Box]:
        """The block with so much of its halo taken into its core, and the old core within that."""
        wider, core = grow(self.core, halo, self.raw.shape[:3])
        starts = start_of(self.outer)
        box = tuple(
            slice(s + part.start, s + part.stop) for s, part in zip(starts, wider, strict=True)
        )
        return replace(self, box=box, core=wider), core

    def with_halo(self, index: np.ndarray) -> np.ndarray:
        """Turn flat positions in the core into flat positions in the whole block."""
        _, height, width = self.raw.shape[:3]
        if self.core_shape[2] == width and (
            self.core_shape[0] == 1 or self.core_shape[1] == height
        ):
            return index + (self.core[0].start * height + self.core[1].start) * width
        places = np.unravel_index(index, self.core_shape)
        return np.ravel_multi_index(
            [place + part.start for place, part in zip(places, self.core, strict=True)],
            self.raw.shape[:3],
        )


# Writes the flat labels of a block's core.
BlockLabeller = Callable[[Block, np.ndarray], None]


class Volume:
    """An image with its mask, spacing and channel axis, checked once."""

    def __init__(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        channel_axis: ChannelAxis = "auto",
    ) -> None:
        self._data = _as_array(image, "image")
        self._channel_axis, self._has_alpha = find_channel_axis(self._data, channel_axis)
        self.image_shape: Shape = tuple(
            length for axis, length in enumerate(self._data.shape) if axis != self._channel_axis
        )
        self.ndim = len(self.image_shape)
        if self.ndim not in (2, 3):
            raise ValueError(
                f"image must have 2 or 3 spatial axes, but its shape is {self._data.shape}; "
                "if one axis holds channels, name it with channel_axis."
            )
        self.shape: Shape = (1, *self.image_shape)[-3:]
        self.size = math.prod(self.shape)
        self.dtype: np.dtype[Any] = np.dtype(
            _WORKING_TYPES.get(self._data.dtype.str[1:], np.float64)
        )
        stored = 1 if self._channel_axis is None else self._data.shape[self._channel_axis]
        self.n_channels = stored - self._has_alpha
        if self.n_channels > MAX_CHANNELS:
            raise ValueError(
                f"image has {self.n_channels} channels and the limit is {MAX_CHANNELS}; "
                "check channel_axis."
            )
        if self._channel_axis is not None:
            self._data = np.moveaxis(self._data, self._channel_axis, -1)
        self._regions: tuple[Callable[[Block], np.ndarray], ...] = ()
        self.spacing = check_spacing(spacing, self.ndim)
        self._mask = None if mask is None else _as_array(mask, "mask")
        if self._mask is not None and self._mask.shape != self.image_shape:
            raise ValueError(
                f"mask has shape {self._mask.shape}, but it must match the image's "
                f"{self.image_shape}."
            )

    def boxes(self, size: int, halo: Shape = NO_HALO) -> list[Box]:
        return split(self.shape, size, halo)

    def read(self, box: Box, halo: Shape = NO_HALO) -> Block:
        outer, core = grow(box, halo, self.shape)
        block = self._block(lambda array: array[outer[-self.ndim :]], shape_of(outer), box, core)
        for spares in self._regions:
            spared = spares(block) if block.mask is None else spares(block) & block.mask
            block = replace(block, mask=None if spared.all() else read_only(spared, np.bool_))
        return block

    def read_grid(self, places: tuple[np.ndarray, ...]) -> Block:
        """The voxels at these places along z, y and x, side by side. `keeping` has no effect."""
        shape = tuple(map(len, places))
        whole = tuple(slice(0, side) for side in shape)
        return self._block(lambda array: array[np.ix_(*places[-self.ndim :])], shape, whole, whole)

    def with_first(self, axis: int) -> "Volume":
        """The values alone, with this spatial axis and the first one swapped."""
        if axis == 0:
            return self
        return Volume(
            self._data.swapaxes(0, axis), channel_axis=None if self._channel_axis is None else -1
        )

    def keeping(self, spares: Callable[[Block], np.ndarray]) -> "Volume":
        """The volume, masked wherever a function of a block gives False."""
        narrower = copy.copy(self)
        narrower._regions = (*self._regions, spares)
        return narrower

    def _block(
        self, cut: Callable[[np.ndarray], np.ndarray], shape: Shape, box: Box, core: Box
    ) -> Block:
        data = cut(self._data)
        data = data.reshape(*shape, -1)

        keep: list[Any] = []
        if self._mask is not None:
            keep.append(_as_mask(cut(self._mask)).reshape(shape))
        if isinstance(data, np.ma.MaskedArray):
            keep.append(~np.ma.getmaskarray(data).any(axis=-1))
            data = data.data
        if self._has_alpha:
            keep.append(data[..., 3] > 0)
            data = data[..., :3]
        mask = keep[0] if len(keep) == 1 else np.logical_and.reduce(keep) if keep else None
        mask = None if mask is None else read_only(mask, np.bool_)
        block = Block(read_only(data, self.dtype), mask, box, core)
        if self._data.dtype.kind == "f" and self.dtype == np.float64:
            _refuse_vast_values(block)
        return block


def _refuse_vast_values(block: Block) -> None:
    if _all_within(block.raw.reshape(-1), MAX_MAGNITUDE):
        return
    vast = (np.abs(block.values) > MAX_MAGNITUDE).any(axis=0)
    if (vast if block.valid is None else vast & block.valid).any():
        raise ValueError(
            f"The image holds values beyond {MAX_MAGNITUDE:g}; if they mean no data, mask them or "
            "set them to NaN."
        )


def check_spacing(spacing: ArrayLike | None, ndim: int) -> Spacing | None:
    if spacing is None:
        return None
    steps = np.asarray(spacing).tolist()
    if not isinstance(steps, list):
        steps = [steps] * ndim
    if len(steps) != ndim:
        raise ValueError(f"spacing needs one number for each of {ndim} axes, not {spacing!r}.")
    return tuple(positive_number("spacing", step) for step in steps)


def _as_array(value: Any, name: str) -> np.ndarray:
    array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be an array of real numbers, not {type(value).__name__} of "
            f"{array.dtype}; voxmeans.io.read opens a file."
        )
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    return array


def _as_mask(part: np.ndarray) -> np.ndarray:
    part = np.ma.filled(part, 0)
    return part if part.dtype == np.bool_ else (part > 0) | (part < 0)  # NaN is neither


def read_only(array: np.ndarray, dtype: Any) -> np.ndarray:
    """Kernels then cannot change the user's array, and compile once for any input."""
    view = np.asarray(array, dtype, order="C")
    view = view.view() if view.flags.aligned else view.copy()
    view.flags.writeable = False
    return view


@kernel
def _separate_channels(interleaved: np.ndarray, planes: np.ndarray) -> None:
    n_channels, n = planes.shape
    if n_channels == 3:  # a constant stride vectorises
        red, green, blue = planes[0], planes[1], planes[2]
        for i in range(n):
            red[i] = interleaved[3 * i]
            green[i] = interleaved[3 * i + 1]
            blue[i] = interleaved[3 * i + 2]
    else:
        for i in range(n):
            for channel in range(n_channels):
                planes[channel, i] = interleaved[i * n_channels + channel]


@kernel
def _gather(voxels: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(index)):
        for channel in range(len(values)):
            values[channel, i] = voxels[index[i], channel]


@kernel
def _all_within(values: np.ndarray, limit: float) -> bool:
    within = True
    for i in range(len(values)):
        within &= abs(values[i]) < limit
    return within
