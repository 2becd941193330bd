"""Run a function over boxes of arrays. Neighbouring boxes share a task, and so a read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from voxmeans._engine.arrays.kinds import Array, assembled, is_dask, is_deferred, part_of
from voxmeans._engine.arrays.lazy import require_memory
from voxmeans._engine.arrays.tasks import grouped, loose_boxes, task_shape
from voxmeans._engine.boxes import Box, Runner, Shape, around, grow, shape_of, tiles, within

Result = TypeVar("Result")
Job = tuple[Box, Any]

_GATHER_SIZE = 1 << 21


def each_box(
    function: Callable[..., Result],
    arrays: Sequence[Array],
    boxes: Sequence[Box],
    runner: Runner,
    stage: str,
    *,
    halo: Shape | None = None,
    items: Sequence[Any] | None = None,
    merge: Callable[[Result, Result], Result] | None = None,
) -> Iterator[Result]:
    """Yield `function(item, *parts)` in order: the item is the box, unless `items` are given.

    The function may be sent to other processes, so it must not hold the arrays. With `merge`, a
    task may yield its results as one.
    """
    if not boxes:
        return
    shape = arrays[0].shape[: len(boxes[0])]
    outers = [grow(box, halo, shape)[0] for box in boxes] if halo and any(halo) else boxes
    jobs = list(zip(outers, boxes if items is None else items, strict=True))
    if not any(map(is_deferred, arrays)):
        yield from runner.map(partial(_read_and_call, function, arrays), jobs, stage)
        return
    groups, tasks = grouped(arrays, boxes, shape, runner, outers is not boxes), []
    for group in groups:
        window = around([outers[number] for number in group])
        tasks.append((window, [(within(outers[n], window), jobs[n][1]) for n in group]))
    done = each_task(partial(_call_on_each, function, merge), arrays, tasks, runner, stage)
    if merge:
        yield from (results[0] for results in done)
        return
    waiting: dict[int, Result] = {}
    next_up = 0
    for group, results in zip(groups, done, strict=True):
        waiting.update(zip(group, results, strict=True))
        while next_up in waiting:
            yield waiting.pop(next_up)
            next_up += 1


def each_task(
    function: Callable[..., Result],
    arrays: Sequence[Array],
    jobs: list[Job],
    runner: Runner,
    stage: str,
) -> Iterator[Result]:
    """Read each job's box, wherever the arrays or the runner have their work done."""
    read_and_call = partial(_read_and_call, function, arrays)
    has_dask = any(map(is_dask, arrays))
    if not (has_dask or (runner.cluster and any(map(is_deferred, arrays)))):
        return runner.map(read_and_call, jobs, stage)
    from voxmeans._engine.arrays import graphs

    if has_dask:
        results = graphs.results(function, arrays, jobs, runner)
    else:  # each worker reads its own boxes from the files
        results = graphs.results(read_and_call, [], [(job[0], job) for job in jobs], runner)
    return runner.reported(results, len(jobs), stage)


def task_boxes(array: Array, unit: Shape, runner: Runner) -> list[Box]:
    return tiles(array.shape, task_shape([array], unit, array.shape, runner))


def loaded(array: Array, runner: Runner, stage: str = "Reading") -> np.ndarray:
    """All the values, if they fit in memory."""
    if not is_deferred(array):
        return array
    require_memory(array.nbytes)
    if is_dask(array) or len(boxes := task_boxes(array, array.grain, Runner())) == 1:
        return np.ascontiguousarray(part_of(array))
    values = np.empty(array.shape, array.dtype)
    runner.run(lambda box: np.copyto(values[box], array.read(box)), boxes, stage)
    return values


class Lattice:
    """The values at all combinations of some places along the first axes, put together by box."""

    def __init__(self, places: Sequence[np.ndarray]) -> None:
        self.places = places

    def inside(self, box: Box) -> Box:
        """Which of the places lie in a box."""
        ends = (
            np.searchsorted(at, [p.start, p.stop]).tolist()
            for at, p in zip(self.places, box, strict=True)
        )
        return tuple(slice(*pair) for pair in ends)

    def pick(self, box: Box, values: np.ndarray) -> tuple[Box, np.ndarray]:
        inside = self.inside(box)
        index = (at[own] - p.start for at, own, p in zip(self.places, inside, box, strict=True))
        return inside, values[np.ix_(*index)]

    def joined(self, parts: Sequence[tuple[Box, np.ndarray]]) -> np.ndarray:
        boxes, values = zip(*parts, strict=True)
        return assembled(tuple(map(len, self.places)), boxes, *values)


def gather(array: Array, places: Sequence[np.ndarray], runner: Runner) -> np.ndarray:
    """`array[np.ix_(*places)]`, for places that never fall."""
    if not is_deferred(array):
        return array[np.ix_(*places)]
    lattice = Lattice(places)
    boxes = loose_boxes([array], array.shape[: len(places)], _GATHER_SIZE)
    boxes = [
        tuple(
            slice(int(at[own.start]), int(at[own.stop - 1]) + 1)
            for at, own in zip(places, inside, strict=True)
        )
        for inside in map(lattice.inside, boxes)
        if all(shape_of(inside))
    ]
    jobs = [(box, box) for box in boxes]
    return lattice.joined(list(each_task(lattice.pick, [array], jobs, runner, "Looking")))


def _read_and_call(function: Callable[..., Result], arrays: Sequence[Array], job: Job) -> Result:
    return function(job[1], *(part_of(one, job[0]) for one in arrays))


def _call_on_each(
    function: Callable[..., Result],
    merge: Callable[[Result, Result], Result] | None,
    jobs: list[Job],
    *windows: np.ndarray | None,
) -> list[Result]:
    results = (_read_and_call(function, windows, job) for job in jobs)
    return [reduce(merge, results)] if merge else list(results)
