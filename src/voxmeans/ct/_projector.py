"""The distance-driven projector and its exact adjoint, with no matrix.

The edges between the pixels of an image row fall on the detector. A pixel and a detector column are
weighted by how far they overlap there, which is a difference of the detector's running sum at two
edges. So the cost is one interpolation for each pixel and view, whatever their sizes. Views that
run along the rows work on the transposed image.
"""

from typing import Any

import numpy as np

from voxmeans._blocks import Runner
from voxmeans._jit import helper, kernel
from voxmeans._simd import lanes_of, load, pick, store, where
from voxmeans.ct._geometry import Geometry

_LANES = 16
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
        self._groups = [np.flatnonzero(~transposed), np.flatnonzero(transposed)]
        # The rates, along a row and from row to row, of the offset across the rays and along them.
        across = np.where(transposed, [-sin, cos], [cos, -sin])
        along = np.where(transposed, [-cos, -sin], [-sin, -cos]) * convergence
        scale = voxel_size * geometry.magnification / geometry.pixel_size
        center = np.full(len(angles), (geometry.center or 0) + 0.5)
        self._maps = np.column_stack([*(across * scale), *along, center]).astype(np.float32)
        rays = angles[:, np.newaxis] - geometry._tilts(np.arange(width))
        steepness = np.where(transposed[:, np.newaxis], -np.sin(rays), np.cos(rays))
        # Signed, since along some rows the edges fall on the detector in reverse.
        self._lengths = voxel_size / np.copysign(np.maximum(np.abs(steepness), 0.1), steepness)
        self._lengths = self._lengths.astype(np.float32)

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
        """The adjoint. `by_distance` weighs again by the nearness of the source, as FBP does."""
        sums = np.zeros((len(sinogram), self.width + 1 + _MARGIN), np.float32)
        _running_sums(np.ascontiguousarray(sinogram, np.float32), self._lengths, sums)
        images = np.zeros((2, self.size, self.size + _MARGIN), np.float32)

        def of_rows(task: tuple[int, np.ndarray]) -> None:
            turned, rows = task
            _gather(
                sums,
                self._groups[turned],
                self._maps,
                self._spans,
                rows,
                by_distance,
                images[turned],
            )

        self._run(
            of_rows,
            [(turned, rows) for turned in (0, 1) for rows in self._shares(np.arange(self.size))],
        )
        return (images[0, :, : self.size] + images[1, :, : self.size].T) * self.support

    def _shares(self, items: np.ndarray) -> list[np.ndarray]:
        n_shares = min(-(-len(self._maps) * self.size**2 // _WORK_PER_CALL), len(items))
        return np.array_split(items, n_shares) if n_shares else []

    def _run(self, function: Any, tasks: list[tuple[int, np.ndarray]]) -> None:
        is_small = len(self._maps) * self.size**2 < _LEAST_FOR_THREADS
        Runner(1 if is_small else self._runner.workers).run(function, tasks, "")


@helper
def _edges(
    view: np.ndarray, size: int, row: int, first: int, last: int, ramp: Any, width: int
) -> tuple[Any, Any]:
    """Where a run of pixel edges falls on the detector, and the nearness of the source there."""
    # Edges past the last might lie behind the source.
    x = where(ramp < last - first, ramp, last - first) + np.float32(first - size / 2)
    y = np.float32(row - (size - 1) / 2)
    offsets, nearness = x * view[0] + y * view[1], lanes_of(1, np.float32, _LANES)
    if view[2] != 0 or view[3] != 0:
        nearness = 1 / (x * view[2] + (y * view[3] + np.float32(1)))
        offsets *= nearness
    places = offsets + view[4]
    return where(places > 0, where(places < width, places, width), 0), nearness


@helper
def _ramp() -> Any:
    counts = np.empty(_LANES, np.float32)
    for i in range(_LANES):
        counts[i] = i
    return load(counts, 0, _LANES)


@kernel
def _running_sums(sinogram: np.ndarray, lengths: np.ndarray, sums: np.ndarray) -> None:
    for view in range(len(sinogram)):
        total = 0.0
        for column in range(sinogram.shape[1]):
            total += sinogram[view, column] * lengths[view, column]
            sums[view, column + 1] = total


@kernel
def _gather(
    sums: np.ndarray,
    views: np.ndarray,
    maps: np.ndarray,
    spans: np.ndarray,
    rows: np.ndarray,
    by_distance: bool,
    image: np.ndarray,
) -> None:
    size, width, ramp = len(image), sums.shape[1] - 1 - _MARGIN, _ramp()
    # Two sets of buffers: reading a run that is still being written would stall.
    at_edges = np.zeros((2, 2, size + 1 + _MARGIN), np.float32)
    for row in rows:
        start, stop, out = spans[row, 0], spans[row, 1], image[row]
        for number in range(len(views) + 1):
            if number < len(views):
                view, found, weights = (
                    maps[views[number]],
                    at_edges[number & 1, 0],
                    at_edges[number & 1, 1],
                )
                table = sums[views[number]]
                for first in range(start, stop + 1, _LANES):
                    places, nearness = _edges(view, size, row, first, stop, ramp, width)
                    columns = lanes_of(places, np.int32, _LANES)
                    below, above = pick(table, columns)
                    store(found, first, below + (places - columns) * (above - below))
                    if by_distance:
                        store(weights, first, nearness)
            if number:
                found, weights = at_edges[~number & 1, 0], at_edges[~number & 1, 1]
                for first in range(start, stop, _LANES):
                    overlap = load(found, first + 1, _LANES) - load(found, first, _LANES)
                    if by_distance:
                        overlap *= (
                            load(weights, first + 1, _LANES) + load(weights, first, _LANES)
                        ) * 0.5
                    store(out, first, load(out, first, _LANES) + overlap)


@kernel
def _scatter(steps: np.ndarray, spans: np.ndarray, maps: np.ndarray, sums: np.ndarray) -> None:
    """For each column, add the steps between pixels that fall in it, and their places within it."""
    size, width, ramp = len(steps), sums.shape[1] - 1, _ramp()
    columns, parts = np.zeros(size + _MARGIN, np.uint32), np.zeros(size + _MARGIN, np.float32)
    for number in range(len(maps)):
        out = sums[number]
        for row in range(size):
            start, stop, own = spans[row, 0], spans[row, 1], steps[row]
            for first in range(start, stop + 1, _LANES):
                places, _ = _edges(maps[number], size, row, first, stop, ramp, width)
                whole = lanes_of(places, np.int32, _LANES)
                store(columns, first, whole)
                store(parts, first, places - whole)
            for edge in range(np.uint64(start), np.uint64(stop + 1)):
                out[columns[edge], 0] += own[edge]
                out[columns[edge], 1] += own[edge] * parts[edge]
