"""Block slices, halos and the ordered thread map."""

import bisect
import itertools
import math
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

from voxmeans._base.checks import whole_number
from voxmeans._base.choices import MAX_WORKERS

Box = tuple[slice, ...]
Shape = tuple[int, ...]
Progress = Callable[[str, int, int], None]
# A number of threads, None for one on each core, or a `distributed.Client`.
Workers: TypeAlias = Any
Item = TypeVar("Item")
Result = TypeVar("Result")

NO_HALO = (0, 0, 0)
ROW_COST = 32  # the voxels of halo that cost a light kernel as much as the start of a row


def block_shape(
    shape: Shape, size: int, halo: Shape | None = None, row_cost: int = ROW_COST
) -> Shape:
    """Of at most about `size` voxels. It follows from the shape, never from the workers."""
    sides, last = list(shape), len(shape) - 1

    def ease_of_cut(axis: int) -> tuple[float, int]:
        """Prefer cuts that add little halo, and keep rows long: kernels vectorise along them."""
        return -((halo[axis] if halo else 0) + row_cost * (axis == last)) / sides[axis], -axis

    while math.prod(sides) > size:
        axis = max((axis for axis, side in enumerate(sides) if side > 1), key=ease_of_cut)
        sides[axis] = -(-sides[axis] // 2)
    return tuple(sides)


def tiles(shape: Shape, unit: Shape) -> list[Box]:
    """Cover a shape with a regular grid of boxes, in C order."""
    cuts = [
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for length, side in zip(shape, unit, strict=True)
    ]
    return list(itertools.product(*cuts))


def split(shape: Shape, size: int, halo: Shape | None = None) -> list[Box]:
    return tiles(shape, block_shape(shape, size, halo))


def grow(box: Box, halo: Shape, shape: Shape) -> tuple[Box, Box]:
    """Return the box with its halo, cut to the shape, and where the box lies within that."""
    outer = tuple(
        slice(max(part.start - reach, 0), min(part.stop + reach, length))
        for part, reach, length in zip(box, halo, shape, strict=True)
    )
    return outer, within(box, outer)


def within(box: Box, outer: Box) -> Box:
    return moved(box, tuple(-part.start for part in outer))


def moved(box: Box, steps: Shape) -> Box:
    return tuple(slice(p.start + step, p.stop + step) for p, step in zip(box, steps, strict=True))


def around(boxes: Sequence[Box]) -> Box:
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*boxes, strict=True)
    )


def whole_box(shape: Shape) -> Box:
    return tuple(slice(0, side) for side in shape)


def box_at(corner: Iterable[int], sides: Iterable[int]) -> Box:
    return tuple(slice(int(c), int(c + side)) for c, side in zip(corner, sides, strict=True))


def in_three_axes(box: Box) -> Box:
    """A 2-D image is a volume of one slice."""
    return (slice(0, 1), *box)[-3:]


def cube_within(shape: Shape, size: float) -> Shape:
    """The least cube that, cut to the shape, holds `size` voxels; or else the whole shape."""

    def cut(side: int) -> Shape:
        return tuple(min(side, length) for length in shape)

    return cut(bisect.bisect_left(range(max(shape)), size, key=lambda n: math.prod(cut(n))))


def shape_of(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def start_of(box: Box) -> Shape:
    return tuple(part.start for part in box)


class _OneBlasThread(ContextDecorator):
    """Our matrices are small: BLAS's own threads would only spin against the workers.

    The setting belongs to the process, so it is put back by the last of any callers to leave.
    """

    def __init__(self) -> None:
        self._lock, self._n_callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_callers:
                self._limits = _thread_pools().limit(limits=1)
            self._n_callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_callers -= 1
            if not self._n_callers:
                self._limits.restore_original_limits()


one_blas_thread = _OneBlasThread()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Runner:
    """Runs a function over blocks on threads, and reports progress."""

    workers: Workers = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not self.cluster:
            whole_number("workers", self.workers, 1, MAX_WORKERS)

    @property
    def cluster(self) -> Any:
        """The client of a dask.distributed cluster, if that is what `workers` is."""
        return self.workers if hasattr(self.workers, "scheduler_info") else None

    @property
    def n_workers(self) -> int:
        """The threads of this process."""
        return _available_cores() if self.cluster or not self.workers else self.workers

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], stage: str
    ) -> Iterator[Result]:
        """Yield `function(item)` in the order of `items`, with few results held at a time."""
        return self.reported(self._results(function, items), len(items), stage)

    def together(self, *calls: Callable[[], Result]) -> list[Result]:
        """The results of a few short calls, made on this process's threads."""
        return list(self._results(operator.call, calls))

    def reported(self, results: Iterable[Result], total: int, stage: str) -> Iterator[Result]:
        for done, result in enumerate(results, start=1):
            if self.progress is not None:
                self.progress(stage, done, total)
            yield result

    def run(self, function: Callable[[Item], None], items: Sequence[Item], stage: str) -> None:
        """Call `function` on every item, for its effect."""
        deque(self.map(function, items, stage), maxlen=0)

    def _results(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        workers = min(self.n_workers, len(items))
        if workers <= 1:
            yield from map(function, items)
            return
        # A pool of its own for each call: a shared one would not survive a fork.
        pool = ThreadPoolExecutor(workers - 1)
        queued: deque[tuple[Item, Future[Result]]] = deque()
        try:
            for item in items:
                queued.append((item, pool.submit(function, item)))
                if len(queued) > 3 * workers:
                    yield _take_first(function, queued)
            while queued:
                yield _take_first(function, queued)
        finally:
            pool.shutdown(cancel_futures=True)


def _take_first(
    function: Callable[[Item], Result], queued: deque[tuple[Item, Future[Result]]]
) -> Result:
    """The caller works while it waits: a thread that sleeps is slow to wake."""
    for place, (item, future) in enumerate(list(queued)):
        if queued[0][1].done():
            break
        if future.cancel():
            queued[place] = item, Future()
            queued[place][1].set_result(function(item))
    return queued.popleft()[1].result()
