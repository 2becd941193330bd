"""How much is read at once. A task's shape decides speed and memory, and never a result."""

import math
from collections import defaultdict
from collections.abc import Sequence

from voxmeans._engine.arrays.kinds import Array, cost_of, grains_of, is_dask
from voxmeans._engine.boxes import Box, Runner, Shape, block_shape, shape_of, split, start_of, tiles

TASK_BYTES = 48 << 20
_LEAST_TASK_BYTES = 1 << 20
_CACHED_BYTES = 6 << 20
_FINE_GRAIN = 1 << 15
_LEAST_TASKS = 16
_SLACK = 3
_USUAL_HALO = 12  # both sides together


def task_shape(
    arrays: Sequence[Array],
    unit: Shape,
    shape: Shape,
    runner: Runner,
    extra_cost: float = 0,
    *,
    has_halo: bool = False,
) -> Shape:
    """Whole units, as many as a task may hold, along the axes that waste the least reading."""
    arrays = [one for one in arrays if one is not None]
    cost = sum(cost_of(one, len(unit)) for one in arrays) + extra_cost
    budget = min(max(cost * math.prod(shape) / _LEAST_TASKS, _LEAST_TASK_BYTES), TASK_BYTES)
    grains = _grains(arrays, len(unit))
    is_fine = all(math.prod(grain) <= _FINE_GRAIN for grain in grains)
    if is_fine and not (has_halo or runner.cluster or any(map(is_dask, arrays))):
        budget = min(
            budget, _CACHED_BYTES
        )  # nothing is gained by more, and these stay in the cache
    return _grown(
        unit, shape, grains, budget / cost, _USUAL_HALO * (has_halo or not is_fine), _SLACK
    )


def loose_boxes(arrays: Sequence[Array], shape: Shape, size: int) -> list[Box]:
    """Boxes of about `size` that suit the storage, for a pass whose result does not follow them."""
    grains = _grains(arrays, len(shape))
    if not grains:
        return split(shape, size)
    grain = tuple(map(min, grains[0], shape))
    unit = (
        _grown(grain, shape, grains, size, 0, 1)
        if math.prod(grain) <= size
        else block_shape(grain, size)
    )
    boxes = tiles(shape, unit)
    return [boxes[number] for group in grouped(arrays, boxes, shape, Runner()) for number in group]


def grouped(
    arrays: Sequence[Array],
    boxes: Sequence[Box],
    shape: Shape,
    runner: Runner,
    has_halo: bool = False,
) -> list[list[int]]:
    """The numbers of the boxes that each task reads together."""
    unit = tuple(map(max, zip(*map(shape_of, boxes), strict=True)))
    task, groups = task_shape(arrays, unit, shape, runner, has_halo=has_halo), defaultdict(list)
    for number, box in enumerate(boxes):
        place = tuple(start // side for start, side in zip(start_of(box), task, strict=True))
        groups[place].append(number)
    return list(groups.values())


def rereads(array: Array, ndim: int) -> float:
    """About how many times each stored value is read in a pass over cubes with a halo."""
    shape = array.shape[:ndim]
    task = task_shape(
        [array], block_shape(shape, 1 << 20, (8,) * ndim), shape, Runner(), has_halo=True
    )
    return max(_waste(task, shape, grain, _USUAL_HALO) for grain in _grains([array], ndim))


def _grains(arrays: Sequence[Array], ndim: int) -> list[Shape]:
    return [grain[:ndim] for one in arrays for grain in grains_of(one)]


def _waste(task: Shape, shape: Shape, grain: Shape, halo: int) -> float:
    """What is read, over what is used. A task that is whole grains reads no more than itself."""
    return math.prod(
        min(side + halo + (step - 1 if halo or side % step else 0), length) / min(side, length)
        for side, length, step in zip(task, shape, grain, strict=True)
    )


def _grown(
    unit: Shape, shape: Shape, grains: list[Shape], size: float, halo: int, slack: int
) -> Shape:
    """Past `size`, up to `slack` times that, only while most of what is read would go unused."""

    def waste(task: Shape, halo: int) -> float:
        return math.prod(_waste(task, shape, grain, halo) for grain in grains)

    task = tuple(map(min, unit, shape))
    while larger := [
        (*task[:axis], min(2 * task[axis], shape[axis]), *task[axis + 1 :])
        for axis in reversed(range(len(task)))
        if task[axis] < shape[axis]
    ]:
        best = min(larger, key=lambda one: waste(one, halo))
        if math.prod(best) > size * (slack if waste(task, 0) > 3 else 1):
            break
        task = best
    return task
