"""One box of a volume with its halo, in the form that kernels take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._base.jit import kernel
from voxmeans._engine.boxes import Box, Shape, box_at, grow, moved, shape_of, start_of, within

MAX_MAGNITUDE = 1e100  # sums of squares must stay finite


@dataclass(frozen=True)
class Block:
    """One box of a volume, with its halo."""

    raw: np.ndarray  # (z, y, x, channel): native, contiguous and read-only
    mask: np.ndarray | None
    box: Box  # where the core lies in the volume
    core: Box  # where the core lies in this block
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # (z, y, x, ...), with the halo

    @property
    def core_shape(self) -> Shape:
        return shape_of(self.core)

    @property
    def outer(self) -> Box:
        """Where the block, with its halo, lies in the volume."""
        return box_at(start_of(within(self.box, self.core)), self.raw.shape[:3])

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
        return replace(self, box=moved(wider, start_of(self.outer)), core=wider), core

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


def refuse_vast_values(block: Block) -> None:
    if _all_within(block.raw.reshape(-1), MAX_MAGNITUDE):
        return
    vast = (np.abs(block.values) > MAX_MAGNITUDE).any(axis=0)
    if (vast if block.valid is None else vast & block.valid).any():
        raise ValueError(
            f"The image holds values beyond {MAX_MAGNITUDE:g}; if they mean no data, mask them or "
            "set them to NaN."
        )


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
