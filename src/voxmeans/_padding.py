"""Constant padding: a frame of one exact value about an image that is otherwise noisy."""

from dataclasses import dataclass

import numpy as np

from voxmeans._coarse import Coarse, faces
from voxmeans._volume import Block, Volume

_WHOLE_FACE = 0.8  # a disc that touches a face leaves this much of it
_MOST_ENCLOSED = 0.25


@dataclass(frozen=True)
class Padding:
    value: np.ndarray  # (channel,)
    coarse: Coarse
    frame: np.ndarray  # on the coarse grid
    near_frame: np.ndarray

    def spares(self, block: Block) -> np.ndarray:
        """The voxels of a block that are not padding. The same value well inside is data."""
        equal = (block.values == self.value.reshape(-1, 1, 1, 1)).all(axis=0)
        return ~(equal & self.coarse.nearest(self.near_frame, block.outer))


def find_padding(volume: Volume) -> Padding | None:
    """Tell a frame from a clipped phase, whose patches are scattered all through the image."""
    coarse = Coarse.of(volume.shape)
    block = volume.read_grid(coarse.places)
    values = block.values
    corners = values[
        :, values.shape[1] // 2, :: max(values.shape[2] - 1, 1), :: max(values.shape[3] - 1, 1)
    ]
    candidates, counts = np.unique(corners.reshape(len(values), -1), axis=1, return_counts=True)
    value = candidates[:, counts.argmax()]
    equal = (values == value.reshape(-1, 1, 1, 1)).all(axis=0)
    rest = ~equal if block.valid is None else ~equal & block.valid
    if counts.max() < 2 or rest.sum() < 16 or not _is_noisy(values, rest):
        return None

    n_whole = sum(face.mean() >= _WHOLE_FACE for face in faces(equal))
    enclosed = _enclosed(rest) & equal
    # No scanner measures a lone negative value below all else; CT writes it for "outside".
    is_sentinel = value.max() < 0 and (values[:, rest] > value[:, np.newaxis]).all()
    is_cut_disc = counts.max() == 4 and enclosed.sum() < 0.02 * equal.sum() and equal.mean() > 0.01
    if not (n_whole >= 2 - is_sentinel or is_cut_disc):
        return None

    from scipy import ndimage

    open_ground = equal & ~enclosed
    frame = ndimage.binary_propagation(open_ground, mask=equal)
    if (frame & enclosed).sum() > _MOST_ENCLOSED * frame.sum() or _is_in_pieces(rest):
        return None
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


def _is_in_pieces(rest: np.ndarray) -> bool:
    """Grains or cells on a clipped ground are not one object in a frame."""
    from scipy import ndimage

    sizes = np.bincount(ndimage.label(rest, np.ones((3, 3, 3)))[0].ravel())[1:]
    return bool(sizes.max() < 0.8 * sizes.sum())
