"""All that the default method reads of an image: a sample, coarse cells, and any rare patches."""

from dataclasses import dataclass, field

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._clustering.lattice import lattice_step
from voxmeans._engine.arrays.passes import Lattice
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner
from voxmeans._engine.volume import Volume
from voxmeans._intensity.background import CellGrid, Field, envelope
from voxmeans._intensity.projection import Projection, conductances_of, fences, sources_of
from voxmeans._intensity.rare import CommonValues, Patches
from voxmeans._intensity.shading import shading_field
from voxmeans._intensity.tiles import Channels, Tiles, spread_starts
from voxmeans._intensity.views import Denoised, View, view_of
from voxmeans._spatial.diffusion import Diffusion, TileFrame

_VOXELS_PER_POINT = 8
_FEW_POINTS = 1 << 13  # enough for the noise, and for several planes, which are not binned
_CELLS = 1 << 16
_BLOCK_SIZE = 1 << 19
_PER_BLOCK, _MOST_BLOCKS = 256, 64  # bounds on the voxels of rare patches that are held


def planes_of(block: Block, channels: Channels, projection: Projection) -> np.ndarray:
    """(plane, z, y, x), with the halo; NaN where a voxel is not valid."""
    values = channels(block)
    valid = np.ones(values.shape[1:], bool) if block.valid is None else block.valid
    planes = projection.planes(values.reshape(len(values), -1), valid.ravel())
    return planes.reshape(-1, *valid.shape)


def framed_planes(
    block: Block, channels: Channels, projection: Projection
) -> tuple[np.ndarray, TileFrame]:
    """A block's planes, with its halo."""
    frame = TileFrame(block.raw.shape[:3])
    valid = np.broadcast_to(True if block.valid is None else block.valid, (1, *frame.shape))
    return projection.planes(frame.framed(channels(block)), frame.framed(valid)[0]), frame


@dataclass(frozen=True)
class Survey:
    """Each part is made on first use, so labelling with a saved model reads only what it needs."""

    volume: Volume
    channels: Channels
    runner: Runner
    n_voxels: int = 1 << 19
    noise: float | None = None  # if the user gave it
    given: Projection | None = None  # that of a saved model
    seeks_rare: bool = True  # which takes a pass over the whole volume
    _diffused: dict[int, np.ndarray] = field(default_factory=dict)
    _denoised: dict[int, Denoised] = field(default_factory=dict)
    _views: dict[tuple[int, Field | None], View] = field(default_factory=dict)
    _at_points: dict[Field, np.ndarray] = field(default_factory=dict)
    _shadings: dict[int | None, Field | None] = field(default_factory=dict)

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles.draw(self.volume, self.channels, self.n_voxels, self.runner)

    @cached_property
    def n_sampled(self) -> int:
        return int(np.count_nonzero(self.tiles.valid))

    @cached_property
    def projection(self) -> Projection:
        if self.given:
            return self.given
        valid, values = self.tiles.valid[self._few], self.tiles.values[:, self._few]
        around = np.where(valid, values, np.float64("nan"))
        odd = self._exceptions(around[:, 0])[:, np.newaxis].repeat(around.shape[1], axis=1)
        return Projection.fit(np.concatenate([around, odd], axis=2), self.noise)

    @cached_property
    def planes(self) -> np.ndarray:
        return self.projection.planes(self.tiles.values, self.tiles.valid)

    @cached_property
    def conductances(self) -> tuple[float, ...]:
        return conductances_of(self.planes[:, self._few], self.volume.voxel_steps)

    @property
    def has_order(self) -> bool:
        """Whether a voxel's neighbours say anything about it."""
        return any(self.conductances)

    @property
    def is_near(self) -> np.ndarray:
        """Along z, y and x, whether a neighbour is near, and not across a thick slice."""
        return np.array(self.conductances) >= 0.3 * max(self.conductances)

    @cached_property
    def rounding(self) -> float:
        """The step between the levels that values were rounded to, in the planes' units; or 0."""
        steps = [lattice_step(row) for row in self.tiles.values[:, self._few[0]].astype(np.float64)]
        return float((np.abs(self.projection.matrix) * steps).max())

    def read_all(self) -> None:
        """Make the passes over the image now. Threads may then each work on a part of their own."""
        _ = self._whole_pass, self.denoised(0)

    def denoised(self, n_steps: int) -> Denoised:
        """The sampled points after so many steps of diffusion, and then those of rare patches."""
        if n_steps not in self._denoised:
            around = self._tiles_after(n_steps).take(self._neighbourhoods, axis=1)
            # A patch is flat, so each of its voxels stands for its own neighbours too.
            rare = self._rare.values[:, np.newaxis].repeat(around.shape[1], axis=1)
            self._denoised[n_steps] = Denoised(
                n_steps, np.concatenate([around, rare], axis=2), self._is_clipped, self.has_order
            )
        return self._denoised[n_steps]

    def view(self, n_steps: int, background: Field | None) -> View:
        if background and background not in self._at_points:
            self._at_points[background] = background.at(self.places)
        if (n_steps, background) not in self._views:
            f = self._at_points[background] if background else None
            self._views[n_steps, background] = view_of(self.denoised(n_steps), background, f)
        return self._views[n_steps, background]

    @cached_property
    def places(self) -> np.ndarray:
        """The (3, n) coordinates of the points."""
        return np.hstack([self.tiles.places(self._neighbourhoods[0]), self._rare.places])

    @property
    def points(self) -> np.ndarray:
        """The flat positions in the tiles of the points, but for those of rare patches."""
        return self._neighbourhoods[0]

    def correlation(self, n_steps: int, background: Field | None, lag: int) -> float:
        """Of denoised values that lie so many voxels apart along an axis; 0 with too few."""
        tiles, points = self.tiles, self._few[0]
        ends = [
            points + side * lag * stride
            for stride in tiles.frame.strides
            if stride
            for side in (-1, 1)
        ]
        pairs = np.array(
            [np.tile(points, len(ends)), np.concatenate(ends).clip(0, len(tiles.valid) - 1)]
        )
        pairs = pairs[:, tiles.valid[pairs[1]]]
        places = np.array([tiles.places(one) for one in pairs])
        is_pair = np.abs(places[0] - places[1]).sum(axis=0) == lag
        if is_pair.sum() < 400:
            return 0.0
        values = self._tiles_after(n_steps)[:, pairs[:, is_pair].ravel()]
        if background:
            values = background.removed(values, background.at(np.hstack([*places[..., is_pair]])))
        values = values.clip(*fences(values)[..., np.newaxis]).astype(np.float64)
        first, second = np.split(values - values.mean(axis=1, keepdims=True), 2, axis=1)
        return float(2 * (first * second).sum() / ((first**2 + second**2).sum() or 1))

    def shading(self, degree: int | None) -> Field | None:
        if degree != 0 and degree not in self._shadings:
            self._shadings[degree] = shading_field(self._grid, self._whole_pass[0], degree)
        return self._shadings.get(degree)

    def envelope(
        self, kind: str, windows: tuple[float, ...], levels: np.ndarray | None
    ) -> Field | None:
        return envelope(kind, self._grid, self._whole_pass[0][0], windows, levels)

    def _exceptions(self, sample: np.ndarray) -> np.ndarray:
        """(channel, n) voxels that show a channel to matter, though it seems constant or a copy."""
        sources, channels, first = sources_of(sample), self.channels, sample[:, 0]
        idle = np.flatnonzero(sources != np.arange(len(sources)))

        def of_block(block: Block) -> np.ndarray:
            values = channels(block).reshape(len(sources), -1)
            values = values if block.valid is None else values[:, block.valid.ravel()]
            odd = (values[c] != (first[c] if sources[c] < 0 else values[sources[c]]) for c in idle)
            return values[:, [is_odd.argmax() for is_odd in odd if is_odd.any()]]

        boxes = self.volume.boxes(_BLOCK_SIZE, (0, 0, 0))
        found = self.volume.map(of_block, boxes, self.runner, "Surveying") if len(idle) else []
        return np.hstack([sample[:, :0], *found])

    def _tiles_after(self, n_steps: int) -> np.ndarray:
        """Carried on from the most steps that were taken before."""
        done = max((n for n in self._diffused if n <= n_steps), default=0)
        start = self._diffused.get(done, self.planes)
        rest = Diffusion(n_steps - done, self.conductances)
        return self._diffused.setdefault(n_steps, rest.applied(start, self.tiles.frame))

    @cached_property
    def _few(self) -> np.ndarray:
        return self.tiles.neighbourhoods(self.tiles.points(_FEW_POINTS))

    @cached_property
    def _neighbourhoods(self) -> np.ndarray:
        many = len(self.planes) == 1
        points = self.tiles.points(self.n_voxels // _VOXELS_PER_POINT) if many else self._few[0]
        return self.tiles.neighbourhoods(points, np.flatnonzero(self.is_near))

    @cached_property
    def _is_clipped(self) -> np.ndarray:
        values = np.hstack([self.planes.take(self._neighbourhoods[0], axis=1), self._rare.values])
        low, high = fences(self.planes.take(self._few[0], axis=1))
        # A pile beyond the fences has no tail to belong to, and is a phase of its own.
        ends = np.maximum(values.min(axis=1), low), np.minimum(values.max(axis=1), high)
        return ((ends[0] == values.T) | (ends[1] == values.T)).any(axis=1)

    @cached_property
    def _grid(self) -> CellGrid:
        """Cells of 4x4 or 3x3x3 voxels, which do not reach across thick slices."""
        is_near = self.is_near
        sides = np.minimum(np.where(is_near, 3 if is_near.all() else 4, 1), self.volume.shape)
        own = tuple(sides.tolist())
        return CellGrid(tuple(spread_starts(self.volume.shape, own, _CELLS)), own)

    @cached_property
    def _whole_pass(self) -> tuple[np.ndarray, list[Patches]]:
        """One pass over the whole volume, for the cells' moments and for rare patches."""
        grid, channels, projection, middle = (
            self._grid,
            self.channels,
            self.projection,
            self._middle,
        )
        sample = Denoised(
            2,
            self._tiles_after(2).take(self._few, axis=1),
            np.zeros(self._few.shape[1], bool),
            self.has_order,
        )
        common = CommonValues.of(
            sample.around[:, 0, sample.flatness.max(axis=0) >= min(0.3, sample.flatness.max())]
        )

        def of_block(block: Block) -> tuple[Box, np.ndarray, Patches]:
            planes, frame = framed_planes(block, channels, projection)
            moments = grid.moments(frame.tiles(planes)[:, 0], block.outer, block.box)
            cells = Lattice(grid.starts).inside(block.box)
            return (
                cells,
                moments,
                common.patches(planes, frame, block).condensed(middle, _PER_BLOCK),
            )

        halo = tuple(max(side - 1, 1) for side in grid.sides)
        boxes = self.volume.boxes(_BLOCK_SIZE // len(self.planes), halo)
        moments = np.empty((2, len(self.planes), *map(len, grid.starts)), np.float32)
        patches: list[Patches] = []
        for cells, own, found in self.volume.map(
            of_block, boxes, self.runner, "Surveying", halo=halo
        ):
            moments[:, :, *cells] = own
            if found.weights.size or not patches:
                patches.append(found)
            if len(patches) > _MOST_BLOCKS:
                patches = [Patches.joined(patches).condensed(middle, _PER_BLOCK * _MOST_BLOCKS)]
        return moments, patches

    @cached_property
    def _rare(self) -> Patches:
        if not self.seeks_rare:
            return Patches(self.planes[:, :0], np.zeros((3, 0), np.intp), np.zeros(0))
        return Patches.of_phases(self._whole_pass[1], self._middle)

    @cached_property
    def _middle(self) -> np.ndarray:
        return np.median(self.planes[:, self._few[0]], axis=1)
