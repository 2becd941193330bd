"""Block slices, halos and the ordered thread map."""

import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from voxmeans._checks import whole_number
from voxmeans._choices import MAX_WORKERS

Box = tuple[slice, ...]
Shape = tuple[int, ...]
Progress = Callable[[str, int, int], None]
Item = TypeVar("Item")
Result = TypeVar("Result")

NO_HALO = (0, 0, 0)


def _ease_of_cut(axis: int, side: int, reach: int) -> tuple[float, int]:
    """Prefer cuts that add little halo, and keep rows long, since kernels vectorise along them."""
    overhead = (reach + 32 * (axis == 2)) / side
    return -overhead, -axis


def split(shape: Shape, size: int, halo: Shape = NO_HALO) -> list[Box]:
    """Cover a (z, y, x) shape with boxes of at most about `size` voxels, in C order.

    The boxes do not depend on the number of workers, so neither do sums merged in their order.
    """
    parts = [1, 1, 1]
    sides = list(shape)
    while math.prod(sides) > size:
        axis = max(
            (axis for axis in range(3) if sides[axis] > 1),
            key=lambda axis: _ease_of_cut(axis, sides[axis], halo[axis]),
        )
        parts[axis] = min(2 * parts[axis], shape[axis])
        sides[axis] = -(-shape[axis] // parts[axis])
    cuts = [
        [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
        for length, count in zip(shape, parts, strict=True)
    ]
    return list(itertools.product(*cuts))


def grow(box: Box, halo: Shape, shape: Shape) -> tuple[Box, Box]:
    """Return the box with its halo, cut to the shape, and where the box lies within that."""
    outer = tuple(
        slice(max(part.start - reach, 0), min(part.stop + reach, length))
        for part, reach, length in zip(box, halo, shape, strict=True)
    )
    core = tuple(
        slice(part.start - around.start, part.stop - around.start)
        for part, around in zip(box, outer, strict=True)
    )
    return outer, core


def shape_of(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def start_of(box: Box) -> Shape:
    return tuple(part.start for part in box)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small: BLAS's own threads would only spin against the workers."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Runner:
    """Runs a function over blocks on threads, and reports progress."""

    workers: int | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number("workers", self.workers, 1, MAX_WORKERS)

    @property
    def n_workers(self) -> int:
        return self.workers or _available_cores()

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], stage: str
    ) -> Iterator[Result]:
        """Yield `function(item)` in the order of `items`, with few results held at a time."""
        for done, result in enumerate(self._results(function, items), start=1):
            if self.progress is not None:
                self.progress(stage, done, len(items))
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
