"""A checked sinogram, with its geometry and the grid that it is reconstructed on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.cached import cached_property
from voxmeans._base.checks import positive_number, whole_number
from voxmeans._engine.arrays.kinds import Array, is_deferred
from voxmeans._engine.arrays.passes import gather
from voxmeans._engine.arrays.recipe import Recipe
from voxmeans._engine.boxes import Box, Runner
from voxmeans.ct._beams import Geometry
from voxmeans.ct._center import center_of, is_truncated
from voxmeans.ct._projector import Projector
from voxmeans.ct._sinogram import checked_sinogram
from voxmeans.ct._tilt import upright

MAX_SIZE = 16384


@dataclass(frozen=True)
class Acquisition:
    sinogram: Array  # (view, row, column)
    geometry: Geometry  # with its centre
    size: int
    voxel_size: float
    is_stack: bool
    runner: Runner
    is_truncated: bool
    profile: np.ndarray  # the mean of each column

    @classmethod
    def checked(
        cls,
        sinogram: ArrayLike,
        geometry: Geometry,
        size: int | None,
        voxel_size: float | None,
        runner: Runner,
    ) -> "Acquisition":
        stack, mean = checked_sinogram(sinogram, geometry, runner)
        stack, tilt = upright(stack, geometry, runner)
        if tilt:
            stack, mean = checked_sinogram(stack, geometry, runner)
        width, is_cut_off = stack.shape[2], is_truncated(stack, runner)
        if geometry.center is None:
            geometry = replace(geometry, center=center_of(mean, geometry, is_cut_off))
        elif not 0 <= geometry.center <= width - 1:
            raise ValueError(
                f"center is {geometry.center:g}, but the detector's columns run from 0 to "
                f"{width - 1}."
            )
        span = width * geometry.pixel_size / geometry.magnification
        if voxel_size is not None:
            voxel_size = positive_number("voxel_size", voxel_size)
        if size is None:
            size = width if voxel_size is None else max(round(span / voxel_size), 2)
        size = whole_number("size", size, 2, MAX_SIZE)
        voxel_size = voxel_size or span / size
        if voxel_size > span / 2 or voxel_size * geometry._convergence > 0.25:
            raise ValueError(
                "A voxel is about as large as the field, or as the source's distance; give all "
                "lengths in one unit."
            )
        return cls(
            stack,
            geometry,
            size,
            voxel_size,
            np.ndim(sinogram) == 3,
            runner,
            is_cut_off,
            mean.mean(axis=0),
        )

    @property
    def width(self) -> int:
        return self.sinogram.shape[2]

    @property
    def radius(self) -> float:
        """Of the circle that the rays reach."""
        return float(np.abs(self.geometry._distances([-0.5, self.width - 0.5])).max())

    @property
    def has_few_views(self) -> bool:
        """Whether filtered back projection would be streaked."""
        n_views = len(self.sinogram)
        return n_views < 40 or n_views < min(self.size / 4, 100)

    @cached_property
    def projector(self) -> Projector:
        return Projector(
            self.geometry, self.width, self.size, self.voxel_size, self.radius, self.inner_runner
        )

    @property
    def inner_runner(self) -> Runner:
        """Threads go to the rows of a stack, or else to the work within one slice."""
        return Runner(1 if self.row_runner is self.runner else self.runner.n_workers)

    @property
    def row_runner(self) -> Runner:
        return self.runner if self.sinogram.shape[1] > 3 else Runner(1, self.runner.progress)

    def resized(self, size: int) -> "Acquisition":
        """The same field in another number of pixels."""
        return replace(self, size=size, voxel_size=self.voxel_size * self.size / size)

    def whole_field(self, most: int) -> "Acquisition":
        """All that the rays reach, in no more than `most` pixels."""
        size = min(most, self.width)
        return replace(self, size=size, voxel_size=2 * self.radius / size)

    def uncropped(self) -> "Acquisition":
        """With a margin, if the object runs past the grid: a solver would crowd it in."""
        half = self.size * self.voxel_size / 2
        beyond = np.abs(self.geometry._distances(np.arange(self.width))) > half
        if not beyond.any() or self.profile[beyond].max() < 0.02 * self.profile.max():
            return self
        size = self.size + 2 * math.ceil((self.radius - half) / self.voxel_size)
        if size > MAX_SIZE:
            raise ValueError(
                'The whole object is too large to solve for at this voxel_size; use "fbp".'
            )
        return replace(self, size=size)

    def cropped(self, volume: Array) -> Array:
        margin = (volume.shape[-1] - self.size) // 2
        middle = volume[:, margin : margin + self.size, margin : margin + self.size]
        return middle if is_deferred(middle) else np.ascontiguousarray(middle)

    def views(self, chosen: np.ndarray) -> "Acquisition":
        return replace(self, sinogram=self.sinogram[chosen], geometry=self.geometry._views(chosen))

    def rows(self, count: int) -> "Acquisition":
        """A few rows, spread evenly."""
        n_rows = self.sinogram.shape[1]
        chosen = np.unique(((np.arange(count) + 0.5) * n_rows / count).astype(int))
        return replace(
            self,
            sinogram=gather(self.sinogram, [np.arange(len(self.sinogram)), chosen], self.runner),
        )

    def slices(self, of_row: Callable[[np.ndarray], np.ndarray], stage: str) -> Array:
        """(row, y, x) float32, from a function of a row's (view, column) sinogram."""
        return self.grouped_slices(lambda views: of_row(views[:, 0]), 1, stage)

    def grouped_slices(
        self, of_rows: Callable[[np.ndarray], np.ndarray], together: int, stage: str
    ) -> Array:
        """The function takes so many rows, or one. It may be sent away, so it holds no scan."""

        def fill(box: Box, out: np.ndarray, rows: np.ndarray) -> None:
            step = together if len(out) == together else 1
            for first in range(0, len(out), step):
                out[first : first + step] = of_rows(rows[first : first + step].swapaxes(0, 1))

        shape = (self.sinogram.shape[1], self.size, self.size)
        recipe = Recipe(fill, shape, np.dtype(np.float32), (together,), lambda box: box)
        return recipe.applied([self.sinogram.swapaxes(0, 1)], self.row_runner, stage)

    def shaped(self, volume: Array) -> Array:
        return volume if self.is_stack else volume[0]
