"""A bounded sample of tiles, and of points in them, that is the same from either end of an axis."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner, Shape, box_at, cube_within, shape_of, start_of
from voxmeans._engine.sample import draw_sample
from voxmeans._engine.volume import NothingValidError, Volume
from voxmeans._spatial.diffusion import TileFrame

# Gives the (channel, z, y, x) values that are classed, for a block with its halo.
Channels = Callable[[Block], np.ndarray]

_N_TILES = 64
_MOST_TILES = 1 << 12  # that are tried in search of valid voxels


@dataclass(frozen=True)
class Tiles:
    frame: TileFrame
    values: np.ndarray  # (channel, n), framed
    valid: np.ndarray  # (n,)
    corners: np.ndarray  # (3, tile)
    n_pixels: int  # an estimate of the valid voxels in the whole volume

    @classmethod
    def draw(
        cls,
        volume: Volume,
        channels: Channels,
        n_voxels: int,
        runner: Runner,
        n_tiles: int = _N_TILES,
    ) -> "Tiles":
        """About so many voxels in evenly spread tiles; or all, if there are at most twice that."""
        n_voxels //= math.ceil(volume.n_channels / 4)
        if volume.size <= 2 * n_voxels:
            return cls.read(volume, channels, [box_at((0, 0, 0), volume.shape)], runner)
        sides = cube_within(volume.shape, n_voxels / n_tiles)
        while n_tiles <= _MOST_TILES:
            # Two rows of tiles could pass on both sides of a specimen, or both lie inside it.
            starts = spread_starts(volume.shape, sides, n_tiles, round(math.cbrt(n_tiles)))
            boxes = [box_at(corner, sides) for corner in itertools.product(*starts)]
            share = len(boxes) * math.prod(sides) / volume.size
            try:
                tiles = cls.read(volume, channels, boxes, runner, share)
                if 3 * tiles.valid.sum() > n_voxels or share > 0.5:
                    return tiles
            except NothingValidError:
                pass
            n_tiles *= 4  # a mask leaves little, so look more closely
        # The mask is so sparse that it must be searched for.
        sample = draw_sample(volume, volume.boxes(1 << 20), _N_TILES, runner)
        boxes = [box_at(corner, sides) for corner in sample.tile_corners(sides, volume.shape)]
        tiles = cls.read(volume, channels, boxes, runner)
        return replace(tiles, n_pixels=round(sample.size / sample.share))

    @classmethod
    def read(
        cls,
        volume: Volume,
        channels: Channels,
        boxes: Sequence[Box],
        runner: Runner,
        share: float = 1.0,
    ) -> "Tiles":
        """Those of these boxes, all of one shape, that hold a valid voxel."""

        def tile_of(block: Block) -> tuple[np.ndarray, np.ndarray, Shape] | None:
            valid = np.ones(block.core_shape, bool) if block.valid is None else block.valid
            return (channels(block), valid, start_of(block.box)) if valid.any() else None

        if not volume.is_deferred:  # too little work in each tile to be worth threads
            runner = Runner(1, runner.progress)
        found = list(filter(None, volume.map(tile_of, boxes, runner, "Sampling")))
        if not found:
            raise NothingValidError
        values, valid, corners = zip(*found, strict=True)
        frame = TileFrame(shape_of(boxes[0]))
        is_valid = frame.framed(np.array([valid]))[0]
        n_pixels = round(np.count_nonzero(is_valid) / share)
        return cls(
            frame, frame.framed(np.stack(values, 1)), is_valid, np.transpose(corners), n_pixels
        )

    @property
    def boxes(self) -> list[Box]:
        return [box_at(corner, self.frame.shape) for corner in self.corners.T]

    def points(self, wanted: int) -> np.ndarray:
        """The flat positions of about so many valid voxels, scattered so that nothing aliases."""
        share = wanted / np.count_nonzero(self.valid)
        if share > 0.5:
            return np.flatnonzero(self.valid)
        # A voxel's lot depends only on how far it is from the nearer end of each axis.
        z, y, x = np.ix_(*map(_lots, self.frame.shape))
        drawn = self.frame.framed((z + y + x < np.uint32(share * 2**32))[np.newaxis])
        return np.flatnonzero(self.valid.reshape(-1, drawn.size) & drawn)

    def neighbourhoods(self, points: np.ndarray, axes: Iterable[int] = (0, 1, 2)) -> np.ndarray:
        """(1 + 2 axes, n) flat positions: each point, then its two neighbours along x, y and z."""
        strides = [self.frame.strides[axis] for axis in axes][::-1]
        steps = [side * stride for stride in strides if stride for side in (-1, 1)]
        return points + np.array([0, *steps])[:, np.newaxis]

    def places(self, points: np.ndarray) -> np.ndarray:
        """The (3, n) coordinates in the volume of flat positions."""
        tile, *within = np.unravel_index(points, (self.corners.shape[1], *self.frame.outer_shape))
        return self.corners.take(tile, axis=1) + within - np.array(self.frame.rim)[:, np.newaxis]


def spread_starts(shape: Shape, sides: Shape, count: int, least: int = 2) -> list[np.ndarray]:
    """Along each axis, where about `count` boxes start that are spread evenly over the shape."""
    most = tuple(length // side for length, side in zip(shape, sides, strict=True))
    # Every axis is thinned alike, but keeps `least` boxes if it has room for them.
    thinnings = 0.98 ** np.arange(1000)[:, np.newaxis]
    counts = np.maximum(np.rint(most * thinnings), np.minimum(most, least)).astype(int)
    chosen = counts[(counts.prod(axis=1, dtype=float) <= count).argmax()]
    return [mirrored_starts(*along) for along in zip(shape, sides, chosen, strict=True)]


def mirrored_starts(length: int, side: int, count: int) -> np.ndarray:
    """Where boxes start that are spread evenly along an axis, and are their own mirror image."""
    free = length - side
    if count % 2 and free % 2:  # no box can lie exactly in the middle
        count += 1 if count == 1 else -1
    first_half = np.rint((np.arange(count // 2) + 0.5) * length / count - side / 2).clip(0)
    middle = [free // 2] * (count % 2)
    return np.concatenate([first_half, middle, free - first_half[::-1]]).astype(np.intp)


def _lots(length: int) -> np.ndarray:
    places = np.arange(length)
    return _random_words().take(np.minimum(places, places[::-1]), mode="wrap")


@cache
def _random_words() -> np.ndarray:
    return np.random.default_rng(0).integers(1 << 32, size=4099, dtype=np.uint32)
