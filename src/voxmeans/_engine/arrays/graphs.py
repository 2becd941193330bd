"""Tasks on boxes as a Dask graph: for Dask arrays, and for any work on a cluster."""

import bisect
import itertools
import operator
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from voxmeans._engine.arrays.kinds import Array, assembled, is_dask
from voxmeans._engine.boxes import Box, Runner, Shape, shape_of, tiles, whole_box

_LOCAL_BATCH, _LEAST_BATCH, _PER_THREAD = 512, 16, 8  # tasks


def results(
    function: Callable[..., Any],
    arrays: Sequence[Array],
    jobs: Sequence[tuple[Box, Any]],
    runner: Runner,
) -> Iterator[Any]:
    """Compute `function(item, *parts)` for each box and item, on the runner's cluster if any."""
    arrays = _as_dask(arrays)
    # Results are held a batch at a time, and progress is reported between batches.
    n_threads = sum(runner.cluster.nthreads().values()) if runner.cluster else 0
    size = max(_PER_THREAD * n_threads, _LEAST_BATCH) if runner.cluster else _LOCAL_BATCH
    for first in range(0, len(jobs), size):
        batch, name = jobs[first : first + size], _new_name("pass")
        keys = [(name, number) for number in range(len(batch))]
        graph = _graph(name, function, arrays, keys, batch).cull(set(keys))
        whole = Delayed(name, dict(graph) | {name: (list, keys)})
        settings = (
            {"scheduler": runner.cluster} if runner.cluster else {"num_workers": runner.workers}
        )
        yield from whole.compute(optimize_graph=False, **settings)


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
    meta = np.empty((0,) * len(shape), dtype)
    if not dask.config.get("array.query-planning", False):
        return da.Array(graph, name, chunks, meta=meta)
    # Dask's array expressions have no public way in for a graph.
    from dask.array._array_expr._collection import from_graph

    return from_graph(dict(graph), meta, chunks, keys, name)


def _new_name(kind: str) -> str:
    return f"voxmeans-{kind}-{uuid.uuid4().hex}"


def _as_dask(arrays: Sequence[Array]) -> list[Array]:
    given = (
        one if one is None or is_dask(one) else da.from_array(one, "auto", name=False)
        for one in arrays
    )
    # An array expression has the keys of its chunks only once it is optimised.
    return [one.optimize() if hasattr(one, "optimize") else one for one in given]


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
        layer[key] = (partial(_call_with, item), f"function-{name}", *parts)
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


def _call_with(item: Any, function: Callable[..., Any], *parts: Any) -> Any:
    return function(item, *parts)


def _same(value: Any) -> Any:
    return value
