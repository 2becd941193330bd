"""The distance-driven projector and its exact adjoint, with no matrix.

The edges between the pixels of an image row fall on the detector. A pixel and a detector column are
weighted by how far they overlap there, which is a difference of the detector's running sum at two
edges. So the cost is one interpolation for each pixel and view, whatever their sizes. Views that
run along the rows work on the transposed image.
"""

from typing import Any

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import lanes_of, load, next_lane, pick, store, where
from voxmeans._engine.boxes import Runner
from voxmeans.ct._beams import Geometry

_LANES = 16
_RAMP = np.arange(_LANES, dtype=np.float32)
_PARALLEL = 3  # numbers map a parallel view to the detector; a fan has two more
_VIEWS_AT_ONCE = 16
_MARGIN = 2 * _LANES
_WORK_PER_CALL = 1 << 25
_LEAST_FOR_THREADS = 1 << 20


class Projector:
    """Between a square image about the axis and the sinogram of one slice.

    Pixels beyond `radius` from the axis, or near the source, take no part.
    """

    def __init__(
        self,
        geometry: Geometry,
        width: int,
        size: int,
        voxel_size: float,
        radius: float,
        runner: Runner,
    ) -> None:
        self.geometry, self.width, self.size, self.voxel_size = geometry, width, size, voxel_size
        self._runner = runner
        convergence = geometry._convergence * voxel_size
        reach = min(radius / voxel_size, 0.9 / convergence - 1 if convergence else np.inf, 2 * size)
        places = np.arange(size) - (size - 1) / 2
        self.support = np.hypot(places[:, np.newaxis], places) <= reach
        first = self.support.argmax(axis=1)
        self._spans = np.column_stack([first, first + self.support.sum(axis=1)])

        angles = np.radians(geometry.angles_deg)
        cos, sin = np.cos(angles), np.sin(angles)
        transposed = np.abs(sin) > np.abs(cos)
        self._groups = [
            np.flatnonzero(side).astype(np.uint32) for side in (~transposed, transposed)
        ]
        # The rates, along a row and from row to row, of the offset across the rays and along them.
        across = np.where(transposed, [-sin, cos], [cos, -sin])
        along = np.where(transposed, [-cos, -sin], [-sin, -cos]) * convergence
        scale = voxel_size * geometry.magnification / geometry.pixel_size
        center = np.full(len(angles), (geometry.center or 0) + 0.5)
        self._maps = np.column_stack([*(across * scale), center, *along]).astype(np.float32)
        self._maps = self._maps if convergence else self._maps[:, :_PARALLEL].copy()
        rays = angles[:, np.newaxis] - geometry._tilts(np.arange(width if convergence else 1))
        steepness = np.where(transposed[:, np.newaxis], -np.sin(rays), np.cos(rays))
        # Signed, since along some rows the edges fall on the detector in reverse.
        self._lengths = voxel_size / np.copysign(np.maximum(np.abs(steepness), 0.1), steepness)
        self._lengths = np.broadcast_to(self._lengths, (len(angles), width)).astype(
            np.float32, order="C"
        )

    def forward(self, image: np.ndarray) -> np.ndarray:
        sinogram = np.empty((len(self._maps), self.width), np.float32)
        inside = np.where(self.support, image, 0).astype(np.float32)
        steps = [
            np.diff(one, axis=1, prepend=np.float32(0), append=np.float32(0))
            for one in (inside, np.ascontiguousarray(inside.T))
        ]

        def of_views(task: tuple[int, np.ndarray]) -> None:
            turned, views = task
            sums = np.zeros((len(views), self.width + 1, 2))
            _scatter(steps[turned], self._spans, self._maps[views], sums)
            beyond = np.cumsum(sums[:, :0:-1, 0], axis=1)[:, ::-1]
            sinogram[views] = -(beyond + sums[:, :-1, 1]) * self._lengths[views]

        tasks = [
            (turned, views)
            for turned, group in enumerate(self._groups)
            for views in self._shares(group)
        ]
        self._run(of_views, tasks)
        return sinogram

    def back(self, sinogram: np.ndarray, *, by_distance: bool = False) -> np.ndarray:
        """The adjoint, of one slice or of a few, (view, row, column), at less cost each.

        `by_distance` weighs again by the nearness of the source, as FBP does.
        """
        stack = np.ascontiguousarray(sinogram, np.float32).reshape(len(sinogram), -1, self.width)
        sums = np.zeros((*stack.shape[:2], self.width + 1 + _MARGIN), np.float32)
        _running_sums(stack, self._lengths, sums)
        slices = (0,) * stack.shape[1]  # a tuple's length is compiled in
        images = np.zeros((2, len(slices), self.size, self.size + _MARGIN), np.float32)

        def of_rows(task: tuple[int, np.ndarray]) -> None:
            turned, rows = task
            views = self._groups[turned]
            _gather(sums, slices, views, self._maps, self._spans, rows, by_distance, images[turned])

        shares = self._shares(np.arange(self.size))
        self._run(of_rows, [(turned, rows) for turned in (0, 1) for rows in shares])
        upright, turned = images[..., : self.size]
        return ((upright + turned.swapaxes(1, 2)) * self.support).reshape(
            *sinogram.shape[1:-1], self.size, self.size
        )

    def _shares(self, items: np.ndarray) -> list[np.ndarray]:
        n_shares = min(-(-len(self._maps) * self.size**2 // _WORK_PER_CALL), len(items))
        return np.array_split(items, n_shares) if n_shares else []

    def _run(self, function: Any, tasks: list[tuple[int, np.ndarray]]) -> None:
        is_small = len(self._maps) * self.size**2 < _LEAST_FOR_THREADS
        Runner(1 if is_small else self._runner.workers).run(function, tasks, "")


@helper
def _edges(maps: np.ndarray, view: int, x: Any, y: float, width: int) -> tuple[Any, Any]:
    """Where a run of pixel edges falls on the detector, and the nearness of the source there."""
    nearness = lanes_of(1, np.float32, _LANES)
    if maps.shape[1] == _PARALLEL:
        places = x * maps[view, 0] + (y * maps[view, 1] + maps[view, 2])
    else:
        nearness = 1 / (x * maps[view, 3] + (y * maps[view, 4] + np.float32(1)))
        places = (x * maps[view, 0] + y * maps[view, 1]) * nearness + maps[view, 2]
    places = where(places > 0, places, 0)
    return where(places < width, places, width), nearness


@helper
def _run_of_edges(ramp: Any, first: int, last: int, size: int) -> Any:
    """Edges past the last might lie behind the source."""
    return where(ramp < last - first, ramp, last - first) + np.float32(first - size / 2)


@kernel
def _running_sums(sinogram: np.ndarray, lengths: np.ndarray, sums: np.ndarray) -> None:
    for view in range(len(sinogram)):
        for row in range(sinogram.shape[1]):
            total = 0.0
            for column in range(sinogram.shape[2]):
                total += sinogram[view, row, column] * lengths[view, column]
                sums[view, row, column + 1] = total


@kernel
def _gather(
    sums: np.ndarray,
    slices: tuple[int, ...],
    views: np.ndarray,
    maps: np.ndarray,
    spans: np.ndarray,
    rows: np.ndarray,
    by_distance: bool,
    images: np.ndarray,
) -> None:
    size, width, ramp = images.shape[1], sums.shape[2] - 1 - _MARGIN, load(_RAMP, 0, _LANES)
    totals, zero = np.zeros(len(slices) * _LANES, np.float32), lanes_of(0, np.float32, _LANES)
    # A few views at a time, so that their sums stay in the first cache from row to row.
    for first_view in range(0, len(views), _VIEWS_AT_ONCE):
        last_view = min(first_view + _VIEWS_AT_ONCE, len(views))
        for row in rows:
            y = np.float32(row - (size - 1) / 2)
            for first in range(spans[row, 0], spans[row, 1], _LANES - 1):
                x = _run_of_edges(ramp, first, spans[row, 1], size)
                for number in range(np.uint64(first_view), np.uint64(last_view)):
                    view = views[number]
                    places, nearness = _edges(maps, view, x, y, width)
                    columns = lanes_of(places, np.int32, _LANES)
                    for s in range(len(slices)):
                        below, above = pick(sums, (view * len(slices) + s) * sums.shape[2], columns)
                        found = below + (places - columns) * (above - below)
                        if by_distance:
                            found = (next_lane(found) - found) * (next_lane(nearness) + nearness)
                        store(totals, s * _LANES, load(totals, s * _LANES, _LANES) + found)
                for s in range(len(slices)):
                    total = load(totals, s * _LANES, _LANES)
                    at = (s * size + row) * images.shape[2] + first
                    # With no weights, the difference of the sums is the sum of the differences.
                    overlap = (
                        where(ramp < _LANES - 1, total * 0.5, 0)
                        if by_distance
                        else next_lane(total) - total
                    )
                    store(images, at, load(images, at, _LANES) + overlap)
                    store(totals, s * _LANES, zero)


@kernel
def _scatter(steps: np.ndarray, spans: np.ndarray, maps: np.ndarray, sums: np.ndarray) -> None:
    """For each column, add the steps between pixels that fall in it, and their places within it."""
    size, width, ramp = len(steps), sums.shape[1] - 1, load(_RAMP, 0, _LANES)
    columns, parts = np.zeros(size + _MARGIN, np.uint32), np.zeros(size + _MARGIN, np.float32)
    for number in range(len(maps)):
        out = sums[number]
        for row in range(size):
            start, stop, own = spans[row, 0], spans[row, 1], steps[row]
            for first in range(start, stop + 1, _LANES):
                x = _run_of_edges(ramp, first, stop, size)
                places, _ = _edges(maps, number, x, np.float32(row - (size - 1) / 2), width)
                whole = lanes_of(places, np.int32, _LANES)
                store(columns, first, whole)
                store(parts, first, places - whole)
            for edge in range(np.uint64(start), np.uint64(stop + 1)):
                out[columns[edge], 0] += own[edge]
                out[columns[edge], 1] += own[edge] * parts[edge]
