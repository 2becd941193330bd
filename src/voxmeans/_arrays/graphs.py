"""Tasks on boxes of Dask arrays, as a layer of their graph."""

import bisect
import itertools
import operator
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph

from voxmeans._arrays.kinds import Array, assembled, is_dask
from voxmeans._blocks import Box, Runner, Shape, shape_of, tiles, whole_box
from voxmeans._remote import call_with

_BATCH = 512  # tasks whose results are held at once


def results(
    function: Callable[..., Any],
    arrays: Sequence[Array],
    jobs: list[tuple[Box, Any]],
    runner: Runner,
) -> Iterator[Any]:
    """Compute `function(item, *parts)` for each box and item, with Dask's current scheduler."""
    arrays = _as_dask(arrays)
    get = get_scheduler(scheduler=runner.cluster, collections=[a for a in arrays if a is not None])
    for first in range(0, len(jobs), _BATCH):
        batch, name = jobs[first : first + _BATCH], _new_name("pass")
        keys = [(name, number) for number in range(len(batch))]
        graph = _graph(name, function, arrays, keys, batch).cull(set(keys))
        yield from get(graph, keys, num_workers=runner.n_workers if runner.workers else None)


def tiled(
    function: Callable[..., np.ndarray],
    arrays: Sequence[Array],
    source_of: Callable[[Box], Box],
    shape: Shape,
    task: Shape,
    dtype: np.dtype,
) -> Array:
    """The lazy array of `function(box, *parts)`, for tasks along the first axes of `shape`."""
    name, sides = _new_name("blocks"), (*task, *shape[len(task) :])
    chunks = da.core.normalize_chunks(sides, shape)
    keys = [(name, *index) for index in np.ndindex(*map(len, chunks))]
    jobs = [(source_of(box), box) for box in tiles(shape[: len(task)], task)]
    graph = _graph(name, function, _as_dask(arrays), keys, jobs)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(shape), dtype))


def _new_name(kind: str) -> str:
    return f"voxmeans-{kind}-{uuid.uuid4().hex}"


def _as_dask(arrays: Sequence[Array]) -> list[Array]:
    return [
        one if one is None or is_dask(one) else da.from_array(one, "auto", name=False)
        for one in arrays
    ]


def _graph(
    name: str,
    function: Callable[..., Any],
    arrays: list[Array],
    keys: Sequence[Any],
    jobs: Sequence[tuple[Box, Any]],
) -> HighLevelGraph:
    # One key holds the function, so that a cluster is sent it once. Dask takes tuples and lists for
    # tasks, and so all else is wrapped in callables.
    layer: dict[Any, Any] = {f"function-{name}": (partial(_same, function),)}
    edges = [
        one is not None and [[0, *itertools.accumulate(c)] for c in one.chunks] for one in arrays
    ]
    for key, (box, item) in zip(keys, jobs, strict=True):
        parts = [
            None if one is None else _window(one, own, box, f"cut-{name}", layer)
            for one, own in zip(arrays, edges, strict=True)
        ]
        layer[key] = (partial(call_with, item), f"function-{name}", *parts)
    return HighLevelGraph.from_collections(name, layer, [one for one in arrays if one is not None])


def _window(
    array: Array, edges: Any, box: Box, name: str, layer: dict[Any, Any]
) -> tuple[Any, ...]:
    """The task that joins a box from its chunks. A chunk is cut where it lies, so less travels."""
    box, along = (*box, *whole_box(array.shape[len(box) :])), []
    for part, at in zip(box, edges, strict=True):
        chunks = range(bisect.bisect_right(at, part.start) - 1, bisect.bisect_left(at, part.stop))
        spans = [(n, max(at[n], part.start), min(at[n + 1], part.stop)) for n in chunks]
        along.append(
            [
                (n, slice(a - at[n], b - at[n]), slice(a - part.start, b - part.start))
                for n, a, b in spans
            ]
        )
    keys, targets = [], []
    for piece in itertools.product(*along):
        index, source, target = zip(*piece, strict=True)
        key = (array.name, *index)
        if shape_of(source) != tuple(
            sides[n] for sides, n in zip(array.chunks, index, strict=True)
        ):
            layer[name, len(layer)] = (operator.itemgetter(source), key)
            key = (name, len(layer) - 1)
        keys.append(key)
        targets.append(target)
    return (partial(assembled, shape_of(box), targets), *keys)


def _same(value: Any) -> Any:
    return value
