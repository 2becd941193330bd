"""The ordered map on a dask.distributed cluster."""

import operator
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

_QUEUED_PER_THREAD = 4
_LEAST_QUEUED = 32  # workers may join later


def on_cluster(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Where a worker dies, the scheduler runs its tasks again elsewhere."""
    name = uuid.uuid4().hex
    # Sent once, as a task: scattered data would be lost with its worker.
    shared = client.submit(partial(operator.getitem, [function], 0), key=f"function-{name}")
    queued: deque[Any] = deque()
    most = _LEAST_QUEUED
    try:
        for number, item in enumerate(items):
            if number % most == 0:
                most = max(_QUEUED_PER_THREAD * sum(client.nthreads().values()), _LEAST_QUEUED)
            queued.append(
                client.submit(partial(call_with, item), shared, key=f"voxmeans-{name}-{number}")
            )
            while len(queued) > most:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        client.cancel([*queued, shared])


def call_with(item: Any, function: Callable[..., Any], *parts: Any) -> Any:
    """For a task whose item is bound, and whose function comes from another task."""
    return function(item, *parts)
