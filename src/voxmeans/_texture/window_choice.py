"""The bounded summary of an image's textures, at the scale that shows them."""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner, Shape, box_at, cube_within, split, start_of
from voxmeans._engine.sample import Sample, draw_sample
from voxmeans._engine.volume import Spacing, Volume
from voxmeans._texture.bank import MAX_CHANNELS, Bank, CellMap
from voxmeans._texture.filters import MAX_CELL
from voxmeans._texture.pooling import PooledCells, Window

_FINEST_CELL = 4
_MOST_MEANS = 10_000_000  # cells times features
_N_TILES = 64
_BLOCK_SIZE = 1 << 19
# A window's standard deviation, in cells. Beyond the last, the cells double and the last two recur.
_WIDTHS = {1: (2.0, 2.8, 4.0), 2: (2.0, 2.8, 4.0), 3: (0.7, 1.0, 1.4, 2.0)}
_CLEAR_ENOUGH = 12.0
_PAST_THE_BEST = 0.9
_LEAST_WINDOWS = 24
RADIUS_PER_WIDTH = math.sqrt(3)  # a box window of this radius has the same variance


@dataclass(frozen=True)
class TextureSurvey:
    """The cells of a whole image, or of tiles all over a large one, laid side by side."""

    bank: Bank
    cells: CellMap
    views: dict[float, PooledCells]  # by their width
    width: float  # of the view's window, in cells along the finest axis
    aspect: np.ndarray  # the cells along z, y and x that span one cell of the finest axis
    n_valid: int  # voxels in the whole image, as a sample tells

    @property
    def view(self) -> PooledCells:
        return self.views[self.width]

    @property
    def merit(self) -> float:
        """A wider window must gain something, since it costs small regions."""
        return self.view.clarity / (self.width * max(self.bank.size)) ** 0.1

    def narrow_view(self) -> PooledCells:
        """Through half the window, which shows small and thin regions."""
        if self.width / 2 in self.views:
            return self.views[self.width / 2]
        return PooledCells.of(
            self.cells, Window.of(self.width / 2 * self.aspect), len(self.bank.span)
        )


def survey(volume: Volume, radius: int | None, runner: Runner) -> TextureSurvey:
    """With no radius, widen the window until regions stand clear, or their borders blur them."""
    if volume.n_channels > MAX_CHANNELS:
        raise ValueError(
            f'The "texture" feature takes at most {MAX_CHANNELS} channels, and the image has '
            f"{volume.n_channels}; choose some of them, or check channel_axis."
        )
    sample = draw_sample(volume, volume.boxes(1 << 22), 4096, runner)
    steps = (1.0, 1.0, 1.0, *(volume.spacing or ()))[-3:]
    n_valid = round(sample.size / sample.share)
    best: TextureSurvey | None = None
    for side, widths in _ladder(len(_axes(volume.shape)), radius):
        bank, aspect = _bank(sample.values, volume.shape, steps, side)
        cells = None
        views: dict[float, PooledCells] = {}
        for width in widths:
            window = Window.of(width * aspect)
            n_groups = n_valid / math.prod(bank.size) / math.prod(window.group)
            if best and n_groups < _LEAST_WINDOWS * window.size * (1 if cells else 2):
                return best
            cells = cells or _cells(volume, bank, sample, runner)
            views = views | {width: PooledCells.of(cells, window, volume.n_channels)}
            trial = TextureSurvey(bank, cells, views, width, aspect, n_valid)
            if not best or trial.merit > best.merit:
                is_first, best = not best, trial
                if trial.view.clarity > _CLEAR_ENOUGH and not is_first:
                    return best
            elif trial.merit < _PAST_THE_BEST * best.merit:
                return best
    assert best
    return best


def _ladder(n_axes: int, radius: int | None) -> list[tuple[int, tuple[float, ...]]]:
    widths = _WIDTHS[n_axes]
    sides = [1 << power for power in range(_FINEST_CELL.bit_length() - 1, MAX_CELL.bit_length())]
    if radius is None:
        return [(side, widths if side == _FINEST_CELL else widths[-2:]) for side in sides]
    width = max(radius / RADIUS_PER_WIDTH, 1.0)
    side = next((side for side in sides if width <= side * widths[-1]), MAX_CELL)
    return [(side, (width / side,))]


def _axes(shape: Shape) -> Shape:
    """Filters need room: a few slices are seen one by one."""
    return tuple(axis for axis in range(3) if shape[axis] >= 8) or (
        2 - int(np.argmax(shape[::-1])),
    )


def _bank(values: np.ndarray, shape: Shape, steps: Spacing, side: int) -> tuple[Bank, np.ndarray]:
    axes = _axes(shape)
    finest = min(steps[axis] for axis in axes)
    lengths = np.array([side * finest / steps[axis] if axis in axes else 0 for axis in range(3)])
    size = 2 ** np.log2(lengths.clip(1)).round().astype(int)
    values = values.astype(np.float64)
    lowest, low, high, highest = np.quantile(values, [0.002, 0.1, 0.9, 0.998], axis=1)
    ranges = np.where(lowest < highest, highest - lowest, np.ptp(values, axis=1))
    ranges[ranges == 0] = ranges.max() or np.abs(low).max() or 1.0
    # A scale bar or a glint widens the range, and must not drown the textures.
    spans = np.where(low < high, np.clip(2.2 * (high - low), ranges / 1000, ranges), ranges)
    middles, limit = tuple((low / 2 + high / 2).tolist()), float((ranges / spans).max())
    bank = Bank(middles, tuple(spans.tolist()), limit, axes, (*size.tolist(),))
    return bank, lengths / size


def _cells(volume: Volume, bank: Bank, sample: Sample, runner: Runner) -> CellMap:
    group = tuple(2 if axis in bank.axes else 1 for axis in range(3))
    unit = np.multiply(bank.size, group)
    shape, tiles = _tiles(
        volume.shape, unit, _MOST_MEANS // bank.n_features // math.prod(group), sample
    )
    means = np.zeros((bank.n_features, *np.multiply(shape, group)), np.float32)
    trust = np.zeros(means.shape[1:], np.float32)

    def cells_of(block: Block) -> tuple[np.ndarray, np.ndarray]:
        cells = bank.cells(block, group)
        sides = -(-np.array(block.core_shape) // unit) * group
        own = box_at(np.subtract(start_of(block.box), cells.start) // bank.size, sides)
        return cells.means[:, *own], cells.trust[own]

    boxes = [
        tuple(
            slice(part.start * step, min(part.stop * step, side))
            for part, step, side in zip(box, unit.tolist(), volume.shape, strict=True)
        )
        for box, _ in tiles
    ]
    halo = tuple((unit * np.subtract(group, 1)).tolist())
    found = volume.map(cells_of, boxes, runner, "Filtering", halo=halo)
    for (_, corner), (own_means, own_trust) in zip(tiles, found, strict=True):
        target = box_at(np.multiply(corner, group), own_trust.shape)
        means[:, *target], trust[target] = own_means, own_trust
    return CellMap(means, trust, bank.n_energies, bank.size, (0, 0, 0))


def _tiles(
    shape: Shape, unit: np.ndarray, most: int, sample: Sample
) -> tuple[Shape, list[tuple[Box, Shape]]]:
    """The shape of the map, and boxes with their corners in it; all in units."""
    whole = tuple((-(-np.array(shape) // unit)).tolist())
    if math.prod(whole) <= most:
        size = min(_BLOCK_SIZE // int(unit.prod()), math.prod(whole) // 2) + 1
        return whole, [(box, start_of(box)) for box in split(whole, max(size, 1024), (32, 32, 32))]
    sides = cube_within(whole, most / _N_TILES)
    corners = sample.tile_corners(sides, whole, tuple(unit))
    marks = (np.arange(_N_TILES) + np.arange(_N_TILES) * 0.618034 % 1) / _N_TILES
    corners = corners[np.unique((marks * len(corners)).astype(int))]
    along = np.eye(3, dtype=int)[1 if whole[0] == 1 else 0]
    pitch = along * np.add(sides, 1)  # a gap keeps tiles apart
    tiles = [(box_at(corner, sides), (*(pitch * i).tolist(),)) for i, corner in enumerate(corners)]
    return (*(pitch * (len(corners) - 1) + sides).tolist(),), tiles
