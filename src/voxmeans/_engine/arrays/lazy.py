"""An array that is read, or computed, one box at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from voxmeans._engine.boxes import Box, Shape, shape_of, whole_box

_ALWAYS_FITS = 1 << 26  # bytes


class LazyArray(ABC):
    """An array that stays on disk, or is computed only where it is asked for.

    Slicing and `transpose` give lazy views, and `numpy.asarray` gives the values.

    Attributes
    ----------
    shape, dtype, ndim, size, nbytes
        As in NumPy.
    """

    shape: Shape
    dtype: np.dtype
    grain: Shape  # reading a smaller box saves nothing
    top: int | None = None  # of labels, the highest that there can be

    @abstractmethod
    def read(self, box: Box) -> np.ndarray:
        """The values in a box: a slice with a start and a stop for each axis."""

    @property
    def grains(self) -> list[Shape]:
        """Its own, and those of the arrays that it is made from."""
        return [self.grain]

    @property
    def cost(self) -> float:
        """The bytes that are held while one element is read."""
        return self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["LazyArray"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"LazyArray(shape={self.shape}, dtype={self.dtype})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        require_memory(self.nbytes)
        return np.asarray(self.read(whole_box(self.shape)), dtype)

    def __eq__(self, other: object) -> bool:
        raise TypeError("A lazy array cannot be compared; take numpy.asarray of it, or of a slice.")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> "LazyArray":
        key = list(key) if isinstance(key, tuple) else [key]
        if not all(
            one is None or one is ... or isinstance(one, slice | int | np.integer) for one in key
        ):
            raise TypeError("A lazy array takes only numbers and slices; use numpy.asarray first.")
        n_free = self.ndim - sum(one is not None and one is not ... for one in key)
        if n_free < 0:
            raise IndexError(f"There are too many indices for the shape {self.shape}.")
        gap = key.index(...) if ... in key else len(key)
        picks: list[range | int] = []
        order: list[int | None] = []
        for one in [*key[:gap], *[slice(None)] * n_free, *key[gap + 1 :]]:
            if one is None or isinstance(one, slice):
                order.append(None if one is None else len(picks))
            if one is not None:
                picks.append(range(self.shape[len(picks)])[one])
        return LazyView(self, picks, order)

    def transpose(self, axes: Sequence[int]) -> "LazyArray":
        return LazyView(self, list(map(range, self.shape)), [axis % self.ndim for axis in axes])

    def swapaxes(self, first: int, second: int) -> "LazyArray":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    def reshape(self, shape: Sequence[int]) -> "LazyArray":
        """Add or drop axes of length 1."""
        if [side for side in shape if side != 1] != [side for side in self.shape if side != 1]:
            raise ValueError(f"A lazy array of shape {self.shape} cannot take the shape {shape}.")
        long_axes = (axis for axis, side in enumerate(self.shape) if side != 1)
        order = [None if side == 1 else next(long_axes) for side in shape]
        return LazyView(self, [0 if side == 1 else range(side) for side in self.shape], order)


class LazyView(LazyArray):
    """`picks` has an entry for each axis of the base, and `order` one for each of the view."""

    def __init__(self, base: LazyArray, picks: list[range | int], order: list[int | None]) -> None:
        self._base, self._order = base, order
        self._is_kept = [isinstance(pick, range) for pick in picks]
        self._picks = [range(p, p + 1) if isinstance(p, int) else p for p in picks]
        self.shape = tuple(1 if axis is None else len(self._picks[axis]) for axis in order)
        self.dtype, self.grain, self.top = base.dtype, self._turned(base.grain), base.top

    @property
    def grains(self) -> list[Shape]:
        return list(map(self._turned, self._base.grains))

    @property
    def cost(self) -> float:
        return self._base.cost * math.prod(abs(pick.step) for pick in self._picks)

    def read(self, box: Box) -> np.ndarray:
        if 0 in shape_of(box):
            return np.empty(shape_of(box), self.dtype)
        picks, kept = self._picks.copy(), [axis for axis in self._order if axis is not None]
        for part, axis in zip(box, self._order, strict=True):
            if axis is not None:
                picks[axis] = picks[axis][part]
        spans = tuple(slice(min(p[0], p[-1]), max(p[0], p[-1]) + 1) for p in picks)
        steps = (
            np.s_[:: p.step] if is_kept else 0
            for p, is_kept in zip(picks, self._is_kept, strict=True)
        )
        values = self._base.read(spans)[(*steps, ...)].transpose(np.argsort(np.argsort(kept)))
        return np.expand_dims(values, [at for at, axis in enumerate(self._order) if axis is None])

    def _turned(self, grain: Shape) -> Shape:
        return tuple(
            1 if axis is None else max(min(grain[axis] // abs(self._picks[axis].step), side), 1)
            for axis, side in zip(self._order, self.shape, strict=True)
        )


def require_memory(n_bytes: float) -> None:
    """Refuse at once what would otherwise end with the process killed."""
    if n_bytes > _ALWAYS_FITS:
        import psutil

        if n_bytes > (free := psutil.virtual_memory().available):
            raise MemoryError(
                f"it needs {n_bytes / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} is free"
            )
