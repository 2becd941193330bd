"""What is done alike to NumPy, lazy and Dask arrays, without a pass over them."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans._engine.boxes import Box, Shape, shape_of, whole_box

# A NumPy, lazy or Dask array. Dask is optional, so the type cannot name it.
Array: TypeAlias = Any


def is_dask(value: object) -> bool:
    return "dask.array" in sys.modules and isinstance(value, sys.modules["dask.array"].Array)


def is_deferred(value: object) -> bool:
    return isinstance(value, LazyArray) or is_dask(value)


def as_array(value: Any) -> Array:
    if is_dask(value) and np.isnan(value.shape).any():
        raise ValueError("A Dask array's shape is not known; call its compute_chunk_sizes first.")
    return value if is_deferred(value) or np.ma.isMaskedArray(value) else np.asarray(value)


def part_of(array: Array, box: Box = ()) -> Any:
    """The values in a box of the first axes. None stays None."""
    if isinstance(array, LazyArray):
        return array.read((*box, *whole_box(array.shape[len(box) :])))
    if array is None:
        return None
    return array[box].compute() if is_dask(array) else array[box]


def assembled(shape: Shape, boxes: Sequence[Box], *parts: Any) -> np.ndarray:
    """From the parts in boxes along the first axes. It is masked if any of them is."""
    if len(parts) == 1:
        return np.asanyarray(parts[0])
    make = np.ma.empty if any(map(np.ma.isMaskedArray, parts)) else np.empty
    values = make((*shape, *parts[0].shape[len(shape) :]), parts[0].dtype)
    for box, part in zip(boxes, parts, strict=True):
        values[box] = part
    return values


def chunk_shape(array: Array) -> Shape:
    """Of a Dask array's largest chunk."""
    return tuple(map(max, array.chunks))


def grains_of(array: Array) -> list[Shape]:
    if isinstance(array, LazyArray):
        return array.grains
    return [chunk_shape(array)] if is_dask(array) else []


def cost_of(array: Array, ndim: int) -> float:
    """The bytes that are held for each place along the first axes."""
    cost = array.cost if isinstance(array, LazyArray) else array.dtype.itemsize
    return cost * math.prod(array.shape[ndim:])


def mapped(function: Callable[..., np.ndarray], *arrays: Array, ndim: int | None = None) -> Array:
    """Apply a function that treats each place along the first `ndim` axes by itself."""
    if not any(map(is_deferred, arrays)):
        return function(*arrays)
    ndim = arrays[0].ndim if ndim is None else ndim
    sample = function(*(np.zeros((1,) * ndim + one.shape[ndim:], one.dtype) for one in arrays))
    if is_dask(arrays[0]):
        (first,), extra = arrays, sample.shape[ndim:]
        if first.ndim > ndim:
            return first.rechunk({ndim: -1}).map_blocks(function, drop_axis=ndim, meta=sample)
        new_axes = range(ndim, sample.ndim)
        return first.map_blocks(
            function, chunks=first.chunks + extra, new_axis=new_axes, meta=sample
        )
    return _Mapped(function, arrays, ndim, sample)


def stacked(arrays: Sequence[Array]) -> Array:
    """Arrays of one shape, along a new first axis."""
    return _Stacked(arrays) if any(map(is_deferred, arrays)) else np.stack(arrays)


def as_lazy(array: Array) -> LazyArray:
    """So that what is computed from an array in memory need not be."""
    return (
        array
        if isinstance(array, LazyArray)
        else _Mapped(np.asanyarray, [array], array.ndim, array[(slice(1),) * array.ndim])
    )


class _Mapped(LazyArray):
    def __init__(
        self,
        function: Callable[..., np.ndarray],
        arrays: Sequence[Array],
        ndim: int,
        sample: np.ndarray,
    ) -> None:
        self._function, self._arrays, self._n_shared = function, arrays, ndim
        self.shape, self.dtype = arrays[0].shape[:ndim] + sample.shape[ndim:], sample.dtype
        self.grain = [*self.grains, (1,) * ndim + sample.shape[ndim:]][0]

    @property
    def grains(self) -> list[Shape]:
        n = self._n_shared
        return [grain[:n] + self.shape[n:] for one in self._arrays for grain in grains_of(one)]

    @property
    def cost(self) -> float:
        held = sum(cost_of(one, self._n_shared) for one in self._arrays)
        return held / math.prod(self.shape[self._n_shared :]) + self.dtype.itemsize

    def read(self, box: Box) -> np.ndarray:
        parts = (part_of(one, box[: self._n_shared]) for one in self._arrays)
        rest: Any = (..., *box[self._n_shared :])
        return self._function(*parts)[rest]


class _Stacked(LazyArray):
    def __init__(self, arrays: Sequence[Array]) -> None:
        self._arrays = arrays
        self._first = first = next(one for one in arrays if is_deferred(one))
        self.shape, self.dtype = (len(arrays), *first.shape), first.dtype
        self.grain, self.top = (1, *first.grain), first.top

    @property
    def grains(self) -> list[Shape]:
        return [(1, *grain) for grain in self._first.grains]

    @property
    def cost(self) -> float:
        return self._first.cost

    def read(self, box: Box) -> np.ndarray:
        if shape_of(box)[0] == 1:
            return part_of(self._arrays[box[0].start], box[1:])[np.newaxis]
        values = np.empty(shape_of(box), self.dtype)
        for out, one in zip(values, self._arrays[box[0]], strict=True):
            out[...] = part_of(one, box[1:])
        return values
