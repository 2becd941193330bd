"""The connected pieces of one class: found block by block, summed, and joined across blocks."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._base.checks import one_of
from voxmeans._base.jit import helper, kernel
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import each_box
from voxmeans._engine.arrays.recipe import Recipe
from voxmeans._engine.block import read_only
from voxmeans._engine.boxes import (
    Box,
    Runner,
    Shape,
    block_shape,
    box_at,
    grow,
    in_three_axes,
    shape_of,
    start_of,
    tiles,
)
from voxmeans._measure.surface import crofton_weights, euler_part
from voxmeans._region.components import connected

# The columns of `Pieces.sums`. A surface is against anything, against label 0, or the image's edge.
COUNT, PLACES, PRODUCTS = 0, slice(1, 4), slice(4, 10)
SURFACE, ON_ZERO, ON_EDGE, VALUES = 10, 11, 12, slice(13, None)
PAIRS = np.triu_indices(3)  # of the axes, in the order of the products

_BLOCK_SIZE = 1 << 21
_HARDLY = 0.02
_ZERO, _EDGE = -1, -2  # in place of a piece's number; 0 is another class


def is_zero_outside(zero: str, surfaces: np.ndarray) -> bool:
    """Classes that hardly border on each other lie on a ground. Otherwise, label 0 is a mask."""
    if one_of("zero", zero, ("auto", "outside", "ground")) == "auto":
        return bool(surfaces[0] > _HARDLY * surfaces[1])
    return zero == "outside"


@dataclass(frozen=True)
class Pieces:
    """In the order of their first voxels, on the axes (z, y, x)."""

    sums: np.ndarray  # (n, 13 + channel)
    lows: np.ndarray  # (n, 3)
    highs: np.ndarray  # (n, 3), one past the last voxel
    euler: int
    painted: Callable[[np.ndarray], Array]  # gives the image of a number for each piece

    @property
    def surfaces(self) -> np.ndarray:
        """The class's, against other classes and against label 0."""
        whole, zero, edge = self.sums[:, [SURFACE, ON_ZERO, ON_EDGE]].sum(axis=0)
        return np.array([(whole - zero - edge) * (whole - zero - edge > 1e-5 * whole), zero])

    def touch_border(self, is_zero_outside: bool) -> np.ndarray:
        return (self.sums[:, ON_EDGE] > 0) | (is_zero_outside & (self.sums[:, ON_ZERO] > 0))


def find_pieces(
    labels: Array,
    label: int,
    image: Array,
    steps: tuple[float, ...],
    runner: Runner,
    parted: Array = None,
) -> Pieces:
    """`image` has any channels last. `parted` already numbers the class's pieces, if given."""
    labels_shape, shape, n = labels.shape, (1, *labels.shape)[-3:], labels.ndim
    unit, halo = block_shape(labels.shape, _BLOCK_SIZE, (8,) * n), (1,) * n
    boxes, (offsets, weights) = tiles(labels.shape, unit), crofton_weights(steps, shape)

    def numbered(box: Box, part: np.ndarray, own: Any) -> tuple[np.ndarray, int, np.ndarray]:
        """The block with a rim of one voxel; the count; and any given numbers."""
        outer, core = grow(in_three_axes(box), (1, 1, 1), shape)
        part = part.reshape(shape_of(outer))
        if own is None:
            (ids, count), given = connected(part == label), np.zeros(0, np.intp)
        else:
            given = np.flatnonzero(np.bincount(np.append(own, 0)))
            ids, count = given.searchsorted(own).reshape(part.shape), len(given) - 1
        padded = np.full(np.add(shape_of(core), 2), _EDGE, np.int32)
        place = box_at(np.subtract(1, start_of(core)), part.shape)
        np.subtract(ids, part == 0, out=padded[place], casting="unsafe")
        return padded, count, given

    def of_block(box: Box, part: np.ndarray, values: Any, own: Any) -> tuple[Any, ...]:
        ids, count, given = numbered(box, part, own)
        core, grid = grow(box, halo, labels_shape)[1], shape_of(in_three_axes(box))
        values = np.zeros((*grid, 0)) if values is None else values[core].reshape(*grid, -1)
        values = read_only(values, values.dtype if values.dtype in (np.uint8, np.uint16) else float)
        sums, bounds = np.zeros((count + 1, 13 + values.shape[-1])), np.full((count + 1, 7), 2**62)
        corner = np.array(start_of(in_three_axes(box)))
        _add_runs(ids, values, corner, shape, offsets, weights, sums, bounds)
        is_last = [one.stop == side for one, side in zip(in_three_axes(box), shape, strict=True)]
        faces = [(ids.take(1, axis), ids.take(-1, axis)) for axis in range(3)]
        return sums[1:], bounds[1:], faces, euler_part(ids > 0, is_last), given[1:]

    found = each_box(of_block, [labels, image, parted], boxes, runner, "Finding objects", halo=halo)
    sums, bounds, firsts, owners, euler = _joined(found, list(map(in_three_axes, boxes)))
    first_of = dict(zip(map(start_of, boxes), itertools.pairwise(firsts), strict=True))

    def painted(numbers: np.ndarray) -> Array:
        of_part = np.append(numbers, 0).astype(numbers.dtype)[owners]

        def fill(box: Box, out: np.ndarray, part: np.ndarray, own: Any) -> None:
            ids = numbered(box, part, own)[0][1:-1, 1:-1, 1:-1].reshape(out.shape)
            table = np.insert(of_part[slice(*first_of[start_of(box)])], 0, 0)
            out[:] = table.take(ids, mode="clip")

        def needed(box: Box) -> Box:
            return grow(box, halo, labels_shape)[0]

        top = int(numbers.max(initial=1))
        recipe = Recipe(fill, labels_shape, numbers.dtype, unit, needed, top=top)
        return recipe.applied([labels, parted], runner, "Numbering objects")

    return Pieces(sums, bounds[:, :3], -bounds[:, 3:6], euler, painted)


def _joined(blocks: Iterator[tuple[Any, ...]], boxes: list[Box]) -> tuple[Any, ...]:
    """The sums and bounds of whole pieces; each block's first part; each part's piece, or -1."""
    from scipy.sparse import coo_array, csgraph

    sums, bounds, given, firsts, links, euler = [], [], [], [0], [np.zeros((2, 0), np.int64)], 0
    waiting: dict[tuple[int, Shape], tuple[int, np.ndarray]] = {}
    for box, (own_sums, own_bounds, faces, own_euler, numbers) in zip(boxes, blocks, strict=True):
        first, start = firsts[-1], start_of(box)
        for axis, (low, high) in enumerate(faces):
            # A block's rim holds the first layer of the next, so both have numbered that.
            if (axis, start) in waiting:
                before, layer = waiting.pop((axis, start))
                pairs = np.unique((layer[low > 0].astype(np.int64) << 32) | low[low > 0])
                links.append(np.array([(pairs >> 32) + before, (pairs & 0xFFFFFFFF) + first]) - 1)
            if high.max() > 0:
                waiting[axis, (*start[:axis], box[axis].stop, *start[axis + 1 :])] = first, high
        sums.append(own_sums)
        bounds.append(own_bounds)
        given.append(numbers)
        firsts.append(first + len(own_sums))
        euler += own_euler
    ends, n_parts, owners = np.hstack(links), firsts[-1], np.concatenate(given)
    if not owners.size and n_parts:
        graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (n_parts, n_parts))
        owners = csgraph.connected_components(graph, directed=False)[1]
    n = int(owners.max(initial=-1)) + 1
    totals, least = np.zeros((n, sums[0].shape[1])), np.full((n, 7), 2**62)
    while sums:  # from the last, so that each block's memory is freed
        own = owners[firsts[len(sums) - 1] : firsts[len(sums)]]
        _merge(own.astype(np.int64), sums.pop(), bounds.pop(), totals, least)
    order = least[:, 6].argsort()[: np.count_nonzero(totals[:, COUNT])]
    ranks = np.full(n, -1)
    ranks[order] = np.arange(len(order))
    return totals[order], least[order], firsts, ranks[owners], euler


@kernel
def _merge(
    owners: np.ndarray, sums: np.ndarray, bounds: np.ndarray, totals: np.ndarray, least: np.ndarray
) -> None:
    for part, owner in enumerate(owners):
        for column in range(sums.shape[1]):
            totals[owner, column] += sums[part, column]
        for column in range(bounds.shape[1]):
            least[owner, column] = min(least[owner, column], bounds[part, column])


@kernel
def _add_runs(
    ids: np.ndarray,
    values: np.ndarray,
    corner: np.ndarray,
    shape: Shape,
    offsets: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Bounds are all minima: the lows, minus the highs, and the first voxel's flat position."""
    width = ids.shape[2] - 2
    whole, is_outside = np.empty(width, np.float32), np.empty(ids.shape[:2], np.bool_)
    for a, b in np.ndindex(is_outside.shape):
        own, least = ids[a, b, 1:-1], np.int32(0)
        for i in range(width):
            least = min(least, own[i])
        is_outside[a, b] = least < 0 and (shape[0] > 1 or a == 1)
    for a, b in np.ndindex(ids.shape[0] - 2, ids.shape[1] - 2):
        own = ids[a + 1, b + 1, 1:-1]
        top = np.int32(0)
        for i in range(width):
            top = max(top, own[i])
        if not top:
            continue
        _find_surfaces(ids, a + 1, b + 1, offsets, weights, whole)
        is_near_outside = False
        for dz, dy in np.ndindex(3, 3):
            is_near_outside |= is_outside[a + dz, b + dy]
        z, y, stop = a + corner[0], b + corner[1], 0
        while stop < width:
            start, piece = stop, own[stop]
            stop += 1
            while stop < width and own[np.uint64(stop)] == piece:
                stop += 1
            if piece <= 0:
                continue
            row, n, x = np.uint64(piece), float(stop - start), corner[2] + (start + stop - 1) / 2
            moments = 1.0, z * 1.0, y * 1.0, x, z * z * 1.0, z * y * 1.0, z * x, y * y * 1.0, y * x
            for column in range(9):
                sums[row, column] += n * moments[column]
            sums[row, 9] += n * (x * x + (n * n - 1) / 12)
            surface = 0.0
            for i in range(start, stop):
                surface += whole[i]
                if (is_near_outside or i == 0 or i == width - 1) and whole[i]:
                    for way in range(len(weights)):
                        dz, dy, dx = offsets[way, 0], offsets[way, 1], offsets[way, 2]
                        beside = ids[a + 1 + dz, b + 1 + dy, i + 1 + dx]
                        sums[row, ON_ZERO] += weights[way] * (beside == _ZERO)
                        sums[row, ON_EDGE] += weights[way] * (beside == _EDGE)
            sums[row, SURFACE] += surface
            for channel in range(values.shape[3]):
                total = 0.0
                for i in range(start, stop):
                    total += values[a, b, i, channel]
                sums[row, 13 + channel] += total
            low = corner[2] + start
            first = (z * shape[1] + y) * shape[2] + low
            ends = z, y, low, -z - 1, -y - 1, -corner[2] - stop, first
            for column in range(7):
                bounds[row, column] = min(bounds[row, column], ends[column])


@helper
def _find_surfaces(
    ids: np.ndarray, z: int, y: int, offsets: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """For each voxel of a row, the weights of the ways in which its neighbour differs."""
    own = ids[z, y, 1:]
    for i in range(len(out)):
        out[i] = 0
    for way in range(len(weights)):
        weight, other = (
            weights[way],
            ids[z + offsets[way, 0], y + offsets[way, 1], 1 + offsets[way, 2] :],
        )
        for i in range(len(out)):
            out[i] += weight if other[i] != own[i] else np.float32(0)
