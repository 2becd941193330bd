"""Straight margins that hold no data: blank slices, strips, frames and information bars."""

import numpy as np

from voxmeans._engine.boxes import Box, Runner, shape_of, whole_box
from voxmeans._engine.volume import Volume
from voxmeans._region.coarse import Coarse

_FLAT = 0.6  # of a margin's voxels equal their neighbour; lettering makes up the rest
_STEP = 0.4  # by which that part falls from the margin's last layer to the next
_BLANK = 0.98  # the same in its flattest layer, which only a bar's outline may break
_BELOW_A_BAR = 0.015  # of the height: Zeiss leaves a sliver of the picture there
_LEAST_SIDE = 16  # voxels; a narrower rest is the edge of a clipped phase, not an image
RAMP = 4  # layers, over which blur spreads a real edge
_RAMP_START = 0.7  # a ramp's first layer has less than this of its last one's contrast


def may_have_margins(values: np.ndarray) -> bool:
    """By a few (channel, z, y, x) values that span the volume."""
    is_wide = min(values.shape[2:]) >= _LEAST_SIDE
    sides = enumerate([[0, -1], [0, -1, -2], [0, -1]])  # a bar may stop short of the last row
    return is_wide and any((_flatness(values, a)[ends] > _FLAT / 2).any() for a, ends in sides)


def find_margins(
    volume: Volume, coarse: Coarse, values: np.ndarray, runner: Runner
) -> tuple[Box, np.ndarray] | None:
    """The box between the margins, and the commonest value of one. `values` are the coarse grid's.

    A margin's flat layers end all at once where the noisy image starts. A clipped phase is flat
    too, but its edge is not straight, so it ends layer by layer.
    """
    places, inside, value = list(coarse.places), [*whole_box(volume.shape)], None
    # One side's margin makes the layers across it look flat, so each side gets a second look.
    for axis, is_end in [(axis, is_end) for axis in range(3) for is_end in (False, True)] * 2:
        order = np.arange(len(places[axis]))[:: -1 if is_end else 1]
        if not (n_flat := _count_flat(_flatness(values, axis)[order])):
            continue
        blank = values.take(order[:n_flat], 1 + axis).reshape(len(values), -1)
        levels, counts = np.unique(blank[:, :: blank.size // 999 + 1], axis=1, return_counts=True)
        level, (outer, inner) = levels[:, counts.argmax()], places[axis][order[n_flat - 1 :][:2]]
        near = np.arange(min(outer, inner) - RAMP, max(outer, inner) + RAMP + 1)
        near = near[(near >= 0) & (near < volume.shape[axis])]
        layers = volume.read_grid((*places[:axis], near, *places[axis + 1 :]), runner).values
        step = int(np.abs(np.diff(_flatness(layers, axis))).argmax()) + 1
        beside = np.moveaxis(layers, 1 + axis, 0)
        beside = beside[:step][::-1] if is_end else beside[step:]
        if 2 * counts.max() < counts.sum() or is_ramp(beside, level):
            continue
        edge, own, value = int(near[step]), inside[axis], level
        inside[axis] = slice(own.start, edge) if is_end else slice(edge, own.stop)
        kept = np.sort(order[n_flat:])
        places[axis], values = places[axis][kept], values.take(kept, 1 + axis)
    if value is None or min(shape_of(tuple(inside))[1:]) < _LEAST_SIDE:
        return None
    is_drawing = len(np.unique(values[0])) <= 8  # whose flat ground is a class
    return None if is_drawing else (tuple(inside), value)


def is_ramp(layers: np.ndarray, level: np.ndarray) -> bool:
    """Whether (layer, channel, ...) values leave a level by degrees, as from a saturated phase."""
    gaps = np.abs(layers[:RAMP] - level.astype(np.float64).reshape(-1, 1, 1))
    means = np.nan_to_num(gaps, posinf=0).mean(axis=(1, 2, 3))
    return bool(means[0] < _RAMP_START * means[-1])


def _flatness(values: np.ndarray, axis: int) -> np.ndarray:
    """For each layer of (channel, z, y, x) values, the part that equals its next neighbour."""
    along = 1 if axis == 2 else 2
    layers = np.moveaxis(values, (1 + axis, 1 + along), (1, 3))
    is_flat = (layers[..., 1:] == layers[..., :-1]) & np.isfinite(layers[..., 1:])
    return is_flat.all(axis=0).mean(axis=(1, 2))


def _count_flat(flatness: np.ndarray) -> int:
    """How many of the first layers are a margin."""
    for count in np.flatnonzero(-np.diff(flatness) > _STEP)[::-1] + 1:
        first = int((flatness[:count] > _FLAT / 2).argmax())
        margin, rest = flatness[first:count], flatness[count:]
        is_blank = margin.min() > _FLAT / 2 and margin.mean() > _FLAT and margin.max() > _BLANK
        is_blank &= first <= _BELOW_A_BAR * len(flatness) and 4 * first < count
        if is_blank and np.quantile(rest, 0.25) < margin.mean() - _STEP:
            return int(count)
    return 0
