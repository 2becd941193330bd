"""Constant padding: a frame of one exact value about an image that is otherwise noisy."""

from dataclasses import dataclass

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Runner
from voxmeans._engine.volume import Volume
from voxmeans._region.coarse import Coarse, faces

_WHOLE_FACE = 0.8  # a disc that touches a face leaves this much of it
_MOST_ENCLOSED = 0.25
_FEW_PIECES = 4


@dataclass(frozen=True)
class Padding:
    value: np.ndarray  # (channel,)
    coarse: Coarse
    frame: np.ndarray  # on the coarse grid
    near_frame: np.ndarray

    def keeps(self, block: Block) -> np.ndarray:
        """The voxels of a block that are not padding. The same value well inside is data."""
        equal = (block.values == self.value.reshape(-1, 1, 1, 1)).all(axis=0)
        return ~(equal & self.coarse.nearest(self.near_frame, block.outer))


def find_padding(volume: Volume, runner: Runner) -> Padding | None:
    """Tell a frame from a clipped phase, whose patches are scattered all through the image."""
    coarse = Coarse.of(volume.shape)
    z, y, x = coarse.places
    ends = (z[[len(z) // 2]], y[:: max(len(y) - 1, 1)], x[:: max(len(x) - 1, 1)])
    corners = volume.read_grid(ends, runner).raw.reshape(-1, volume.n_channels)
    corners = corners[np.isfinite(corners).all(axis=1)]
    corners = corners[np.lexsort(corners.T[::-1])]
    counts = (corners[:, np.newaxis] == corners).all(axis=2).sum(axis=1)
    if counts.max(initial=0) < 2:
        return None
    block = volume.read_grid(coarse.places, runner)
    value, values = corners[counts.argmax()], block.values
    equal = (values == value.reshape(-1, 1, 1, 1)).all(axis=0)
    rest = ~equal if block.valid is None else ~equal & block.valid
    if rest.sum() < 16 or not _is_noisy(values, rest):
        return None

    others = values[:, rest]
    if (others <= value[:, np.newaxis]).all():  # saturation
        return None
    low, high = np.quantile(others[0], [0, 0.5])
    # No scanner measures a negative value far below all else; CT writes it for "outside".
    if value.max() < 0 and low - value[0] > 0.2 * (high - low):
        return Padding(value, coarse, equal, np.ones_like(equal))

    enclosed = _enclosed(rest) & equal
    is_cut_disc = counts.max() == 4 and enclosed.sum() < 0.02 * equal.sum() and equal.mean() > 0.01
    if sum(face.mean() >= _WHOLE_FACE for face in faces(equal)) < 2 and not is_cut_disc:
        return None

    from scipy import ndimage

    if not _is_in_few_components(rest):  # grains or cells on a clipped ground
        return None
    frame = ndimage.binary_propagation(equal & ~enclosed, mask=equal)
    if (frame & enclosed).sum() > _MOST_ENCLOSED * frame.sum():
        return None
    holes = equal & ~frame
    if holes.mean() > 0.02 and _is_in_few_components(holes):  # a bore; clipped pores are many
        frame = equal
    return Padding(value, coarse, frame, ndimage.maximum_filter(frame, 3))


def _is_noisy(values: np.ndarray, rest: np.ndarray) -> bool:
    """In a drawing, a constant ground is a class like any other."""
    both = rest[..., 1:] & rest[..., :-1]
    differ = (values[..., 1:] != values[..., :-1]).any(axis=0)
    return differ[both].sum() > 0.5 * both.sum() and len(np.unique(values[0][rest])) > 8


def _enclosed(rest: np.ndarray) -> np.ndarray:
    """Whether there is data to both sides, along both axes of a slice."""
    enclosed = np.ones(rest.shape, bool)
    for axis in (1, 2):
        enclosed &= np.maximum.accumulate(rest, axis)
        enclosed &= np.flip(np.maximum.accumulate(np.flip(rest, axis), axis), axis)
    return enclosed


def _is_in_few_components(region: np.ndarray) -> bool:
    from scipy import ndimage

    sizes = np.sort(np.bincount(ndimage.label(region, np.ones((3, 3, 3)))[0][region]))
    return bool(sizes[-_FEW_PIECES:].sum() > 0.95 * sizes.sum())
