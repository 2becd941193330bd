"""Straight margins that hold no data: blank slices, strips, frames and information bars."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Runner, whole_box
from voxmeans._engine.volume import Volume
from voxmeans._region.coarse import Coarse

_FLAT = 0.6  # of a margin's voxels equal their neighbour; lettering makes up the rest
_STEP = 0.4  # by which that falls from the margin's last layer to the next


@dataclass(frozen=True)
class Margins:
    inside: Box
    value: np.ndarray  # (channel,) the commonest in them

    def keeps(self, block: Block) -> np.ndarray:
        return self.holds(np.ogrid[block.outer])

    def holds(self, places: Iterable[np.ndarray]) -> np.ndarray:
        """Whether these z, y and x, which broadcast together, lie between the margins."""
        z, y, x = (
            (inner.start <= along) & (along < inner.stop)
            for inner, along in zip(self.inside, places, strict=True)
        )
        return z & y & x


def find_margins(volume: Volume, runner: Runner) -> Margins | None:
    """Flat layers along a side, which end all at once where the noisy image starts.

    A clipped phase is flat too, but its edge is not straight, so it ends layer by layer.
    """
    if min(volume.shape[1:]) < 16:
        return None
    few = (
        np.linspace(0, side - 1, min(side, most)).astype(np.intp)
        for side, most in zip(volume.shape, (3, 16, 16), strict=True)
    )
    values = volume.read_grid(tuple(few), runner).values
    if not any((_flatness(values, axis)[[0, -1]] > _FLAT / 2).any() for axis in range(3)):
        return None

    places, inside, blanks = list(Coarse.of(volume.shape).places), [*whole_box(volume.shape)], []
    values = volume.read_grid(tuple(places), runner).values
    # One side's margin makes the layers across it look flat, so each side gets a second look.
    for axis, is_end in [(axis, is_end) for axis in range(3) for is_end in (False, True)] * 2:
        order = np.arange(len(places[axis]))[:: -1 if is_end else 1]
        if not (n_flat := _count_flat(_flatness(values, axis)[order])):
            continue
        low, high = np.sort(places[axis][order[n_flat - 1 : n_flat + 1]])
        between = (*places[:axis], np.arange(low, high + 1), *places[axis + 1 :])
        steps = np.diff(_flatness(volume.read_grid(between, runner).values, axis))
        edge, own = int(low + 1 + np.abs(steps).argmax()), inside[axis]
        inside[axis] = slice(own.start, edge) if is_end else slice(edge, own.stop)
        blanks.append(values.take(order[:n_flat], 1 + axis).reshape(len(values), -1))
        kept = np.sort(order[n_flat:])
        places[axis], values = places[axis][kept], values.take(kept, 1 + axis)
    if not blanks or len(np.unique(values[0])) <= 8:  # in a drawing, a flat ground is a class
        return None
    blank = np.hstack(blanks)
    levels, counts = np.unique(blank[:, :: blank.shape[1] // 999 + 1], axis=1, return_counts=True)
    return Margins(tuple(inside), levels[:, counts.argmax()])


def _flatness(values: np.ndarray, axis: int) -> np.ndarray:
    """For each layer of (channel, z, y, x) values, the part that equals its next neighbour."""
    along = 1 if axis == 2 else 2
    layers = np.moveaxis(values, (1 + axis, 1 + along), (1, 3))
    is_flat = (layers[..., 1:] == layers[..., :-1]) & np.isfinite(layers[..., 1:])
    return is_flat.all(axis=0).mean(axis=(1, 2))


def _count_flat(flatness: np.ndarray) -> int:
    """How many of the first layers are a margin."""
    for count in np.flatnonzero(-np.diff(flatness) > _STEP)[::-1] + 1:
        margin, rest = flatness[:count], flatness[count:]
        is_blank = margin.min() > _FLAT / 2 and margin.mean() > _FLAT and margin.max() == 1
        if is_blank and np.quantile(rest, 0.25) < margin.mean() - _STEP:
            return int(count)
    return 0
