"""The user's array, seen as a (z, y, x) volume of channels that is read block by block."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import positive_number
from voxmeans._engine.arrays.kinds import Array, as_array, is_dask, is_deferred, part_of
from voxmeans._engine.arrays.passes import each_box, gather, loaded
from voxmeans._engine.arrays.recipe import Recipe
from voxmeans._engine.arrays.tasks import loose_boxes
from voxmeans._engine.axes import ChannelAxis, find_channel_axis
from voxmeans._engine.block import Block, read_only, refuse_vast_values
from voxmeans._engine.boxes import (
    NO_HALO,
    ROW_COST,
    Box,
    Runner,
    Shape,
    block_shape,
    grow,
    in_three_axes,
    shape_of,
    tiles,
    whole_box,
)

Spacing = tuple[float, ...]
Result = TypeVar("Result")

_LARGE = 1 << 25  # voxels
MAX_CHANNELS = 256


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
class Filler:
    """Writes the (z, y, x, *extra) values of a block's core, for blocks of about `size` voxels."""

    function: Callable[[Block, np.ndarray], None]
    dtype: Any
    size: int
    halo: Shape = NO_HALO
    extra: Shape = ()
    top: int | None = None
    row_cost: int = ROW_COST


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
        if self._channel_axis not in (None, self.ndim):
            self._data = np.moveaxis(self._data, self._channel_axis, -1)
        self._extras: dict[str, Array] = {}
        self._regions: tuple[Callable[[Block], np.ndarray], ...] = ()
        self._n_fitted_regions: int | None = None
        self.spacing = check_spacing(spacing, self.ndim)
        self._mask = None if mask is None else _as_array(mask, "mask")
        if self._mask is not None and self._mask.shape != self.image_shape:
            raise ValueError(
                f"mask has shape {self._mask.shape}, but it must match the image's "
                f"{self.image_shape}."
            )
        if not is_deferred(self._data):
            self._mask = loaded(self._mask, Runner())
        self._is_wide = self._data.dtype.kind == "f" and self.dtype == np.float64

    @property
    def is_deferred(self) -> bool:
        return is_deferred(self._data)

    @property
    def voxel_steps(self) -> Spacing:
        """The spacing along z, y and x; infinite along an axis with no neighbours."""
        steps = (1.0, 1.0, 1.0, *(self.spacing or ()))[-3:]
        has_neighbours = [side > 1 or self.size == 1 for side in self.shape]
        return tuple(np.where(has_neighbours, steps, math.inf).tolist())

    def block_shape(self, size: int, halo: Shape = NO_HALO, row_cost: int = ROW_COST) -> Shape:
        """A large volume may be stored in any order or in chunks, and cubes suit them all."""
        least = 2 if self.size > _LARGE else 0
        return block_shape(self.shape, size, tuple(max(reach, least) for reach in halo), row_cost)

    def boxes(self, size: int, halo: Shape = NO_HALO) -> list[Box]:
        """The same for any storage and any workers, as is all that follows from them."""
        return tiles(self.shape, self.block_shape(size, halo))

    def loose_boxes(self, size: int) -> list[Box]:
        """For a result that does not depend on its boxes: these follow the storage."""
        return list(map(in_three_axes, loose_boxes(self.arrays, self.image_shape, size)))

    def read(self, box: Box, halo: Shape = NO_HALO) -> Block:
        outer = grow(box, halo, self.shape)[0][-self.ndim :]
        return self.block(box, halo, *(part_of(one, outer) for one in self.arrays))

    def read_grid(self, places: tuple[np.ndarray, ...], runner: Runner) -> Block:
        """The voxels at these places along z, y and x, side by side. `keeping` has no effect."""
        whole, own = whole_box(tuple(map(len, places))), places[-self.ndim :]
        parts = (
            None if one is None else gather(one, own, runner) for one in (self._data, self._mask)
        )
        return self._block(shape_of(whole), whole, whole, *parts)

    def map(
        self,
        function: Callable[..., Result],
        boxes: Sequence[Box],
        runner: Runner,
        stage: str,
        *,
        halo: Shape = NO_HALO,
        items: Sequence[Any] | None = None,
        merge: Callable[[Result, Result], Result] | None = None,
    ) -> Iterator[Result]:
        """Yield `function(block)`, or `function(block, item)`, as `each_box` does."""
        bare, n = self.bare(), self.ndim

        def of_parts(job: tuple[Any, ...], *parts: Any) -> Result:
            return function(bare.block(job[0], halo, *parts), *job[1:])

        jobs = list(zip(boxes, *([] if items is None else [items]), strict=True))
        own = [box[-n:] for box in boxes]
        return each_box(
            of_parts, self.arrays, own, runner, stage, halo=halo[-n:], items=jobs, merge=merge
        )

    def filled(self, fill: Filler, runner: Runner, stage: str) -> Array:
        """An array on the image's grid: at once for NumPy, and lazy for any other kind."""
        bare, n, halo = self.bare(), self.ndim, fill.halo

        def of_parts(box: Box, out: np.ndarray, *parts: Any) -> None:
            fill.function(
                bare.block(in_three_axes(box), halo, *parts), out[np.newaxis] if n == 2 else out
            )

        unit = self.block_shape(fill.size, halo, fill.row_cost)[-n:]
        recipe = Recipe(
            of_parts,
            (*self.image_shape, *fill.extra),
            np.dtype(fill.dtype),
            unit,
            lambda box: grow(box, halo[-n:], bare.image_shape)[0],
            is_pointwise=not any(halo),
            top=fill.top,
        )
        result = recipe.applied(self.arrays, runner, stage)
        if is_dask(self._data):
            return result.rechunk(self._data.chunks[:n] + fill.extra, method="tasks")
        return result

    def keeping(self, keeps: Callable[[Block], np.ndarray]) -> "Volume":
        """The volume, masked wherever a function of a block gives False."""
        narrower = copy.copy(self)
        narrower._regions = (*self._regions, keeps)
        return narrower

    def labelled_only(self, keeps: Callable[[Block], np.ndarray]) -> "Volume":
        """As `keeping`, but a fit still learns from the rest: see `fitted`."""
        narrower = self.keeping(keeps)
        narrower._n_fitted_regions = len(self._regions)
        return narrower

    @property
    def fitted(self) -> "Volume":
        """The part from which classes and backgrounds are found."""
        wider = copy.copy(self)
        wider._regions, wider._n_fitted_regions = self._regions[: self._n_fitted_regions], None
        return wider

    def carrying(self, **extras: ArrayLike) -> "Volume":
        """The volume, with further arrays on its grid, which each block has in `extras`."""
        wider = copy.copy(self)
        wider._extras = self._extras | {name: _as_array(one, name) for name, one in extras.items()}
        for name, array in wider._extras.items():
            if not self.is_deferred:
                wider._extras[name] = loaded(array, Runner())
            if array.shape[: self.ndim] != self.image_shape:
                raise ValueError(
                    f"{name} has shape {array.shape}, but the image's is {self.image_shape}."
                )
        return wider

    def carries(self, name: str) -> bool:
        return name in self._extras

    def bare(self) -> "Volume":
        """Without its arrays, for a function that is sent to other processes to make blocks."""
        bare = copy.copy(self)
        bare._data = bare._mask = None
        bare._extras = dict.fromkeys(self._extras)
        return bare

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The values, with any channels last; the mask; and any further arrays."""
        return self._data, self._mask, *self._extras.values()

    def block(
        self, box: Box, halo: Shape, data: np.ndarray, mask: np.ndarray | None, *extras: np.ndarray
    ) -> Block:
        """From the parts of `arrays` in the box and its halo."""
        outer, core = grow(box, halo, self.shape)
        block = self._block(shape_of(outer), box, core, data, mask)
        if extras:
            parts = (one.reshape(shape_of(outer) + one.shape[self.ndim :]) for one in extras)
            block = replace(block, extras=dict(zip(self._extras, parts, strict=True)))
        for keeps in self._regions:
            spared = keeps(block) if block.mask is None else keeps(block) & block.mask
            block = replace(block, mask=None if spared.all() else read_only(spared, np.bool_))
        return block

    def _block(self, shape: Shape, box: Box, core: Box, data: Any, given: Any) -> Block:
        data = data.reshape(*shape, -1)
        keep: list[Any] = []
        if given is not None:
            keep.append(_as_mask(given).reshape(shape))
        if isinstance(data, np.ma.MaskedArray):
            keep.append(~np.ma.getmaskarray(data).any(axis=-1))
            data = data.data
        if self._has_alpha:
            keep.append(data[..., 3] > 0)
            data = data[..., :3]
        mask = keep[0] if len(keep) == 1 else np.logical_and.reduce(keep) if keep else None
        mask = None if mask is None else read_only(mask, np.bool_)
        block = Block(read_only(data, self.dtype), mask, box, core)
        if self._is_wide:
            refuse_vast_values(block)
        return block


def check_spacing(spacing: ArrayLike | None, ndim: int) -> Spacing | None:
    if spacing is None:
        return None
    steps = np.asarray(spacing).tolist()
    if not isinstance(steps, list):
        steps = [steps] * ndim
    if len(steps) != ndim:
        raise ValueError(f"spacing needs one number for each of {ndim} axes, not {spacing!r}.")
    return tuple(positive_number("spacing", step) for step in steps)


def _as_array(value: Any, name: str) -> Array:
    array = as_array(value)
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
