"""An array that is computed block by block from others: at once, on demand, or by Dask."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._engine.arrays.kinds import (
    Array,
    chunk_shape,
    cost_of,
    grains_of,
    is_dask,
    is_deferred,
    part_of,
)
from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans._engine.arrays.passes import loaded
from voxmeans._engine.arrays.tasks import task_shape
from voxmeans._engine.boxes import (
    Box,
    Runner,
    Shape,
    block_shape,
    moved,
    shape_of,
    start_of,
    tiles,
    whole_box,
    within,
)


@dataclass(frozen=True)
class Recipe:
    """The blocks are always the same, whoever asks for which box; so the values are too."""

    fill: Callable[..., None]  # of a block's box, its part of the result, and the sources' parts
    shape: Shape  # of the result
    dtype: np.dtype
    unit: Shape  # of a block, along the first axes
    source_of: Callable[[Box], Box]
    is_pointwise: bool = False  # then any blocks give the same values
    top: int | None = None

    def applied(self, arrays: Sequence[Array], runner: Runner, stage: str) -> Array:
        """The result is of the same kind as the sources."""
        if any(map(is_dask, arrays)):
            from voxmeans._engine.arrays import graphs

            n = len(self.unit)
            unit = (
                tuple(map(min, chunk_shape(next(filter(is_dask, arrays))), self.shape[:n]))
                if self.is_pointwise
                else self.unit
            )
            own_cost = self.dtype.itemsize * math.prod(self.shape[n:])
            task = task_shape(arrays, unit, self.shape[:n], runner, own_cost)
            return graphs.tiled(self.values, arrays, self.source_of, self.shape, task, self.dtype)
        if any(map(is_deferred, arrays)):
            return _Computed(
                self, arrays, runner.workers if isinstance(runner.workers, int) else None
            )
        return self.values(
            whole_box(self.shape[: len(self.unit)]), *arrays, runner=runner, stage=stage
        )

    def values(
        self, box: Box, *windows: Any, runner: Runner | None = None, stage: str = ""
    ) -> np.ndarray:
        """In a box of whole blocks, from the sources' parts at `source_of(box)`."""
        values = np.empty((*shape_of(box), *self.shape[len(box) :]), self.dtype)
        window = self.source_of(box)
        unit = block_shape(shape_of(box), math.prod(self.unit)) if self.is_pointwise else self.unit

        def fill(local: Box) -> None:
            block = moved(local, start_of(box))
            source = within(self.source_of(block), window)
            self.fill(block, values[local], *(part_of(one, source) for one in windows))

        (runner or Runner(1)).run(fill, tiles(shape_of(box), unit), stage)
        return values


class _Computed(LazyArray):
    def __init__(self, recipe: Recipe, arrays: Sequence[Array], workers: int | None) -> None:
        self._recipe, self._arrays, self._workers = recipe, arrays, workers
        self.shape, self.dtype, self.top = recipe.shape, recipe.dtype, recipe.top
        n = len(recipe.unit)
        self.grain = ((1,) * n if recipe.is_pointwise else recipe.unit) + self.shape[n:]

    @property
    def grains(self) -> list[Shape]:
        n = len(self._recipe.unit)
        below = [grain[:n] + self.shape[n:] for one in self._arrays for grain in grains_of(one)]
        return below if self._recipe.is_pointwise else [self.grain, *below]

    @property
    def cost(self) -> float:
        n = len(self._recipe.unit)
        held = sum(cost_of(one, n) for one in self._arrays if one is not None)
        return held / math.prod(self.shape[n:]) + self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(loaded(self, Runner(self._workers)), dtype)

    def read(self, box: Box) -> np.ndarray:
        whole = tuple(
            slice(part.start // side * side, min(-(-part.stop // side) * side, length))
            for part, side, length in zip(box, self.grain, self.shape, strict=True)
        )
        blocks = whole[: len(self._recipe.unit)]
        windows = (part_of(one, self._recipe.source_of(blocks)) for one in self._arrays)
        return self._recipe.values(blocks, *windows)[within(box, whole)]
