"""Padding: one exact value that lies along the border of an image that is otherwise noisy."""

from dataclasses import dataclass

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner, whole_box
from voxmeans._engine.volume import Volume
from voxmeans._region.coarse import Coarse, faces
from voxmeans._region.components import connected
from voxmeans._region.margins import RAMP, find_margins, is_ramp, may_have_margins

_ALONG_THE_BORDER = 10  # times the value's odds among the data. A clipped phase has about 1
_LEAST_OF_THE_BORDER = 0.05
_MOST_ENCLOSED = 0.25
_FEW_PIECES = 4
_TERRACE = 0.05  # of the range of values: the most by which flat patches of a JPEG differ


@dataclass(frozen=True)
class Padding:
    value: np.ndarray  # (channel,)
    inside: Box  # between any straight margins
    coarse: Coarse
    frame: np.ndarray | None  # on the coarse grid: the padding of any other shape
    near_frame: np.ndarray | None

    def keeps(self, block: Block) -> np.ndarray:
        """The voxels of a block that are not padding. The same value well inside is data."""
        kept = self._is_inside(np.ogrid[block.outer])
        if self.near_frame is None:
            return kept
        equal = _equal(block.values, self.value)
        return kept & ~(equal & self.coarse.nearest(self.near_frame, block.outer))

    @property
    def kept(self) -> np.ndarray:
        """The same on the coarse grid."""
        kept = self._is_inside(np.ix_(*self.coarse.places))
        return kept if self.frame is None else kept & ~self.frame

    def _is_inside(self, places: tuple[np.ndarray, ...]) -> np.ndarray:
        z, y, x = (
            (inner.start <= along) & (along < inner.stop)
            for inner, along in zip(self.inside, places, strict=True)
        )
        return z & y & x


def find_padding(volume: Volume, runner: Runner) -> Padding | None:
    few = (
        np.linspace(0, side - 1, min(side, most)).round().astype(np.intp)
        for side, most in zip(volume.shape, (3, 32, 32), strict=True)
    )
    glance = volume.read_grid(tuple(few), runner).values
    value, has_margins = _at_the_corners(glance), may_have_margins(glance)
    if value is None and not has_margins:
        return None
    coarse = Coarse.of(volume.shape)
    grid = volume.read_grid(coarse.places, runner)
    margins = find_margins(volume, coarse, grid.values, runner) if has_margins else None
    frame = None if value is None else _frame(volume, coarse, grid, value, runner)
    if value is None or frame is None:
        return margins and Padding(margins[1], margins[0], coarse, None, None)

    from scipy import ndimage

    inside = margins[0] if margins else whole_box(volume.shape)
    return Padding(value, inside, coarse, frame, ndimage.maximum_filter(frame, 3))


def _at_the_corners(values: np.ndarray) -> np.ndarray | None:
    """A value that a corner of the middle slice shares with another, or with both neighbours."""
    plane = values[:, values.shape[1] // 2]
    if min(plane.shape[1:]) < 4:
        return None
    rows, columns = np.array([[0, 0, -1, -1], [0, -1, 0, -1]])
    corners = plane[:, rows, columns]
    beside = plane[:, 3 * rows + 1, columns], plane[:, rows, 3 * columns + 1]
    counts = (corners[:, :, np.newaxis] == corners[:, np.newaxis]).all(axis=0).sum(axis=1)
    counts = (counts + (corners == beside).all(axis=(0, 1))) * np.isfinite(corners).all(axis=0)
    return corners[:, np.lexsort((*corners[::-1], -counts))[0]] if counts.max() > 1 else None


def _frame(
    volume: Volume, coarse: Coarse, grid: Block, value: np.ndarray, runner: Runner
) -> np.ndarray | None:
    equal = _equal(grid.values, value)
    data = ~equal if grid.valid is None else ~equal & grid.valid
    if data.sum() < 16 or not _is_noisy(grid.values, data):
        return None

    among_data = _enclosed(data)
    pieces, n_pieces = connected(equal, diagonals=False)  # or it would seep into clipped pores
    frame = (np.bincount(pieces[equal & ~among_data], minlength=n_pieces + 1) > 0)[pieces]
    holes = equal & ~frame
    if holes.any() and _is_in_few_components(holes) and holes.mean() > 0.02:
        frame, holes = equal, np.zeros_like(holes)  # a bore; clipped pores are many
    elif (frame & among_data).sum() > _MOST_ENCLOSED * frame.sum():
        return None
    on_faces = np.sort([face.mean() for face in faces(equal)] or [0])
    # A rod's ends, or the cut sides of a strip, need not be padded.
    border, inner = on_faces[len(on_faces) // 2 :].mean(), holes[among_data].mean()
    is_along = border * (1 - inner) > _ALONG_THE_BORDER * inner * (1 - border)
    # Grains or cells on a clipped ground are many.
    if not (is_along and border > _LEAST_OF_THE_BORDER and _is_in_few_components(data)):
        return None
    is_around = equal[len(equal) // 2][[0, 0, -1, -1], [0, -1, 0, -1]].all()
    return frame if is_around or not _fades(volume, coarse, value, runner) else None


def _fades(volume: Volume, coarse: Coarse, value: np.ndarray, runner: Runner) -> bool:
    """Whether the data nears the value by degrees, as it nears a saturated phase.

    The flat patches of a JPEG fade too: beside one lies another, of nearly its value.
    """
    z, y, x = (along[:: len(along) // 32 + 1] for along in coarse.places)
    runs = []
    for axis, places in (
        (2, (y, np.arange(volume.shape[2]))),
        (1, (np.arange(volume.shape[1]), x)),
    ):
        values = volume.read_grid((z[[len(z) // 2]], *places), runner).values
        for lines in (turned := values.swapaxes(1 + axis, 3), turned[..., ::-1]):
            windows = np.lib.stride_tricks.sliding_window_view(
                lines, min(2 * RAMP, lines.shape[3]), 3
            )
            equal = (value == windows.T).all(axis=-1).T
            starts = equal[..., :RAMP].all(axis=-1) & ~equal[..., RAMP:].any(axis=-1)
            runs += [windows[:, starts, RAMP:]] * (windows.shape[-1] == 2 * RAMP)
    layers = np.concatenate(runs, axis=1).transpose(2, 0, 1)[..., np.newaxis] if runs else None
    if layers is None or not layers.size:
        return True
    is_close = np.abs(layers[0] - value.astype(float).reshape(-1, 1, 1)) < _TERRACE * np.ptp(
        values.astype(float)
    )
    return is_ramp(layers, value) or bool((is_close & (layers[0] == layers[1])).mean() > 0.5)


def _equal(values: np.ndarray, value: np.ndarray) -> np.ndarray:
    return (values == value.reshape(-1, 1, 1, 1)).all(axis=0)


def _is_noisy(values: np.ndarray, data: np.ndarray) -> bool:
    """In a drawing, a constant ground is a class like any other."""
    both = data[..., 1:] & data[..., :-1]
    differ = (values[..., 1:] != values[..., :-1]).any(axis=0)
    return differ[both].sum() > 0.5 * both.sum() and len(np.unique(values[0][data])) > 8


def _enclosed(data: np.ndarray) -> np.ndarray:
    """Whether there is data to both sides, along both axes of a slice."""
    enclosed = np.ones(data.shape, bool)
    for axis in (1, 2):
        enclosed &= np.maximum.accumulate(data, axis)
        enclosed &= np.flip(np.maximum.accumulate(np.flip(data, axis), axis), axis)
    return enclosed


def _is_in_few_components(region: np.ndarray) -> bool:
    sizes = np.sort(np.bincount(connected(region)[0][region]))
    return bool(sizes[-_FEW_PIECES:].sum() > 0.95 * sizes.sum())
