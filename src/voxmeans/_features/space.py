"""The space that is clustered: one feature, or several side by side with weights."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._clustering.lloyd import Nearest, Points
from voxmeans._engine.block import Block, BlockLabeller
from voxmeans._engine.boxes import Runner, Shape
from voxmeans._engine.sample import Sample, draw_sample
from voxmeans._engine.volume import Spacing, Volume
from voxmeans._features import FEATURES
from voxmeans._features.base import Feature, Setup, VoxelGrid
from voxmeans._features.histogram import Histogram
from voxmeans._features.intensity import Intensity
from voxmeans._features.mean import Mean
from voxmeans._features.texture import Texture
from voxmeans._intensity.projection import fences

_MOST_RESCALING = 100  # beyond this, spacings are in different units
_SAME_SCALE = 0.15  # filters are a few pixels wide, so they cannot be rescaled
_FARTHEST = 1e15  # in spreads; squares of this still fit in single precision


@dataclass(frozen=True)
class Space:
    """Vectors are clustered as `(vector - offset) * gain`, which suits single precision.

    Alone, a feature's gain is a power of two and changes no result. In a mix it is the feature's
    weight over its spread, so that equal weights count equally.
    """

    features: tuple[Feature, ...]
    n_channels: int
    spacing: Spacing | None  # of the image that was fitted
    offset: tuple[float, ...]  # for each coordinate
    gains: tuple[float, ...]  # for each feature
    channel_gains: tuple[float, ...] | None = None  # to the first's spread, if their units differ

    @classmethod
    def of_values(cls, volume: Volume, offset: float, spread: float) -> "Space":
        """The space of one channel of intensity."""
        return cls((Intensity(),), 1, volume.spacing, (offset,), (_unit_gain(spread),))

    @classmethod
    def of_channels(cls, volume: Volume) -> "Space":
        """The space of intensity, unscaled."""
        n = volume.n_channels
        return cls((Intensity(),), n, volume.spacing, (0.0,) * n, (1.0,))

    @classmethod
    def fit(
        cls,
        weights: Mapping[str, float],
        setup: Setup,
        volume: Volume,
        sample: Sample,
        runner: Runner,
        channel_gains: tuple[float, ...] | None,
    ) -> tuple["Space", Points]:
        """Fix bins and scales from a sample. Return the space, and the sample's points in it."""
        features = tuple(FEATURES[name].fit(setup) for name in weights)
        space = cls(features, volume.n_channels, volume.spacing, (), (), channel_gains)
        grid, halo = setup.grid, space.halo(setup.grid)

        def vectors_at(block: Block, index: np.ndarray) -> list[np.ndarray]:
            return [feature.vectors(block, grid, index) for feature in features]

        if features == (Intensity(),):
            tables = [sample.values]
        else:
            boxes, indices = zip(*sample.places, strict=True)
            parts = volume.map(
                vectors_at, boxes, runner, "Sampling features", halo=halo, items=indices
            )
            tables = [np.concatenate(blocks, axis=1) for blocks in zip(*parts, strict=True)]
        offsets, gains = [], []
        for feature, table, weight in zip(features, tables, weights.values(), strict=True):
            few = np.sort(table[:, :: -(-table.shape[1] // 64)], axis=1)
            offsets += few[:, few.shape[1] // 2].tolist()
            if channel_gains and isinstance(feature, Intensity | Mean):
                table, few = (one * np.c_[list(channel_gains)] for one in (table, few))
            if len(features) == 1:
                quarter = few.shape[1] // 4
                spread = (few[:, -1 - quarter].astype(np.float64) - few[:, quarter]).max()
                gains.append(_unit_gain(spread or float(table.max()) - float(table.min())))
            else:
                gains.append(weight / (math.sqrt(table.var(axis=1, dtype=np.float64).sum()) or 1))
        space = replace(space, offset=tuple(offsets), gains=tuple(gains))
        return space, space.points(np.concatenate(tables))

    def check(self) -> None:
        """Refuse a loaded space that a fit could not have made: kernels do not check bounds."""
        if len(self.gains) != len(self.features) or len(self.offset) != sum(self.widths):
            raise ValueError("the scales do not fit the features")
        if self.channel_gains and len(self.channel_gains) != self.n_channels:
            raise ValueError("the scales do not fit the channels")
        if not self.features or min(self.gains + (self.spacing or ())) <= 0:
            raise ValueError("a scale is not above 0")
        names = [feature.name for feature in self.features]
        if names != [name for name in FEATURES if name in names]:
            raise ValueError("the features are repeated or out of order")
        for feature in self.features:
            if not feature.suits(self.n_channels):
                raise ValueError(f"the {feature.name} feature is out of range")

    @property
    def is_one_value(self) -> bool:
        return self.n_channels == 1 and self.features == (Intensity(),)

    @property
    def texture(self) -> Texture | None:
        return next((one for one in self.features if isinstance(one, Texture)), None)

    @cached_property
    def widths(self) -> list[int]:
        return [feature.width(self.n_channels) for feature in self.features]

    @cached_property
    def gain(self) -> np.ndarray:
        is_in_units = (
            isinstance(one, Intensity | Mean) and self.channel_gains for one in self.features
        )
        own = [gains or np.ones(n) for gains, n in zip(is_in_units, self.widths, strict=True)]
        return np.repeat(self.gains, self.widths) * np.concatenate(own)

    def brightness(self, values: np.ndarray) -> np.ndarray:
        """What orders the classes, from (channel, n) values."""
        return values[: 1 if self.channel_gains else None].mean(axis=0, dtype=np.float64)

    def scaled(self, centers: np.ndarray) -> np.ndarray:
        return np.clip((centers - self.offset) * self.gain, -_FARTHEST, _FARTHEST)

    def natural(self, centers: np.ndarray) -> np.ndarray:
        return centers / self.gain + self.offset

    @property
    def unit(self) -> float:
        """The scaled length of the feature's own unit; a mix has none, and keeps the scaled one."""
        return self.gains[0] if len(self.gains) == 1 else 1.0

    def natural_error(self, inertia: float) -> float:
        return inertia / self.unit / self.unit

    def points(self, vectors: np.ndarray, weights: np.ndarray | None = None) -> Points:
        precision = np.result_type(vectors, np.float32)
        table = vectors - np.array(self.offset, precision)[:, np.newaxis]
        with np.errstate(over="ignore"):
            table *= self.gain.astype(precision)[:, np.newaxis]
        return Points.of(table.clip(-_FARTHEST, _FARTHEST, out=table), weights)

    def grid(self, volume: Volume) -> VoxelGrid:
        grid = grid_of(volume, self.spacing)
        has_lengths = any(one.windowed or one.name == "position" for one in self.features)
        if has_lengths and self.spacing and volume.spacing:
            if not _in_one_unit(self.spacing, volume.spacing):
                raise ValueError(
                    f"spacing is {volume.spacing}, but the model was fitted at {self.spacing}; "
                    "give it in the same unit (the command fits in mm where it knows the unit)."
                )
            n = min(len(self.spacing), volume.ndim)
            if self.texture and not np.allclose(
                volume.spacing[-n:], self.spacing[-n:], _SAME_SCALE, 0
            ):
                raise ValueError(
                    f"spacing is {volume.spacing}, but the model's textures were fitted at "
                    f"{self.spacing}; resample the image to that, or fit a model on it."
                )
        return grid

    def halo(self, grid: VoxelGrid) -> Shape:
        return tuple(map(max, zip(*(feature.halo(grid) for feature in self.features), strict=True)))

    def window_bytes(self, k: int) -> int:
        """About how much memory the windows take for each voxel of a block that is labelled."""
        if len(self.features) == 1:
            return 32 * isinstance(self.features[0], Mean)
        return (
            32 + 96 * bool(self.texture) + (32 + 4 * k) * isinstance(self.features[-1], Histogram)
        )

    def valid_points(self, block: Block, grid: VoxelGrid) -> tuple[Points, np.ndarray]:
        """Every valid voxel of a block's core as a point, and its flat position."""
        valid = block.core_valid
        index = np.arange(math.prod(block.core_shape)) if valid is None else np.flatnonzero(valid)
        vectors = [feature.vectors(block, grid, index) for feature in self.features]
        return self.points(np.concatenate(vectors)), index

    def channels(self, volume: Volume) -> Callable[[Block], np.ndarray]:
        """A function from a block to its (d, z, y, x) vectors, halo and all. For no windows."""
        grid = self.grid(volume)

        def vectors(block: Block) -> np.ndarray:
            if self.features == (Intensity(),):
                return block.values
            whole, _ = block.widened(block.raw.shape[:3])
            planes = np.concatenate([feature.vectors(whole, grid) for feature in self.features])
            return planes.reshape(-1, *whole.core_shape)

        return vectors

    def voxel_ratios(self, volume: Volume) -> np.ndarray:
        """Along z, y and x, a volume's voxels to one of the fit; 0 along an axis of one voxel.

        So widths keep their physical size, where both spacings are known and in one unit.
        """
        ratios, fitted = np.ones(3), self.spacing
        if fitted and volume.spacing and _in_one_unit(fitted, volume.spacing):
            n = min(len(fitted), volume.ndim)
            ratios[-n:] = np.divide(fitted[-n:], volume.spacing[-n:])
        return ratios * (np.array(volume.shape) > 1)

    def measurer(self, grid: VoxelGrid, centers: np.ndarray) -> Callable[[Block], np.ndarray]:
        """A function from a block to its core's scaled squared distances from these centres.

        They are (k, n + SPARE), and right up to a term for each voxel.
        """
        first = self.features[0]
        if isinstance(first, Histogram):
            return partial(first.distances, grid=grid, centers=centers, gain=self.gains[0])
        nearest, inputs = self._nearest(grid, centers)
        return lambda block: nearest.distances(*inputs(block))

    def labeller(self, grid: VoxelGrid, centers: np.ndarray) -> BlockLabeller:
        """A function that writes the nearest of these centres, from 1, for a block's core."""
        if len(self.features) == 1 and isinstance(self.features[0], Histogram | Texture):
            return self.features[0].labeller(grid, centers)
        nearest, inputs = self._nearest(grid, centers)

        def label(block: Block, labels: np.ndarray) -> None:
            nearest.label(*inputs(block), labels)

        return label

    def _nearest(
        self, grid: VoxelGrid, centers: np.ndarray
    ) -> tuple[Nearest, Callable[[Block], tuple[np.ndarray, np.ndarray | None]]]:
        """With what gives its inputs. A histogram comes last, and has no vectors formed."""
        last = self.features[-1]
        histogram = last if isinstance(last, Histogram) else None
        plain = self.features[:-1] if histogram else self.features
        d = sum(self.widths[: len(plain)])

        def inputs(block: Block) -> tuple[np.ndarray, np.ndarray | None]:
            planes = [feature.vectors(block, grid) for feature in plain]
            head_start = None
            if histogram:
                head_start = histogram.distances(block, grid, centers[:, d:], self.gains[-1])
            return planes[0] if len(plain) == 1 else np.concatenate(planes), head_start

        scaled = self.scaled(centers)[:, :d]
        return Nearest(np.array(self.offset[:d]), self.gain[:d], scaled), inputs


def gains_to_first(volume: Volume, runner: Runner) -> tuple[float, ...]:
    """What brings each channel to the spread of the first."""
    values = draw_sample(volume, volume.boxes(1 << 20), 1 << 14, runner).values
    spreads = np.ptp(fences(values.astype(np.float64)), axis=0)
    spreads = np.where(spreads > 0, spreads, spreads.max() or 1)
    return tuple((spreads[0] / spreads).tolist())


def grid_of(volume: Volume, fitted: Spacing | None) -> VoxelGrid:
    """A volume's grid, in the length unit of a fit on an image with the `fitted` spacing.

    An image with no spacing is taken to share the fitted one. A fit with none measures in pixels.
    """
    spacing = volume.spacing or fitted or (1.0,)
    grid = VoxelGrid(volume.shape, volume.ndim, (spacing[-1], spacing[-1], *spacing)[-3:])
    if fitted is None:
        return replace(grid, steps=tuple(step / grid.finest for step in grid.steps))
    return grid


def block_size(volume: Volume, halo: Shape, bytes_per_voxel: int = 8, usual: int = 0) -> int:
    """Voxels in a block: few enough to share out, yet many beside the halo and for each call."""
    beside_halo = math.prod(
        min(12 * reach, length) or 1 for reach, length in zip(halo, volume.shape, strict=True)
    )
    usual = usual or min(max(volume.size // 4 + max(volume.shape) * 4, 1 << 18), 1 << 20)
    return max(min(max(usual, beside_halo), (64 << 20) // bytes_per_voxel), 1)


def _in_one_unit(first: Spacing, second: Spacing) -> bool:
    return 1 / _MOST_RESCALING < first[-1] / second[-1] < _MOST_RESCALING


def _unit_gain(spread: float) -> float:
    return math.ldexp(1, -math.frexp(spread)[1])
