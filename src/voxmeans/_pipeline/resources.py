"""Where a run computes, and where it keeps what does not fit in memory."""

import logging
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from voxmeans._base.atomic import worded
from voxmeans._base.cached import cached_property
from voxmeans._engine.arrays.kinds import Array, is_deferred
from voxmeans._engine.arrays.passes import loaded
from voxmeans._engine.arrays.stored import spooled
from voxmeans._engine.arrays.tasks import rereads
from voxmeans._engine.boxes import Runner, Workers
from voxmeans.io._errors import naming, require
from voxmeans.io._staging import is_slices, owned
from voxmeans.io._streaming import is_large

_CONNECT_SECONDS = 10
_FEW_ROWS = 16
_MOST_REREADS = 4.5


@contextmanager
def workers_of(threads: int | None, scheduler: str | None) -> Iterator[Workers]:
    """A client of a cluster that is already running; it opens no port of its own."""
    if scheduler is None:
        yield threads
        return
    with naming("reach", scheduler):
        distributed = require("distributed", extra="dask")
    for name in ("distributed", "asyncio", "tornado"):  # their tracebacks would bury our error
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Cannot reach a Dask scheduler at {scheduler}; check the address, and that it runs."
        ) from error
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {scheduler}.", file=sys.stderr)
        try:
            yield client
        except (distributed.KilledWorker, CancelledError) as error:
            raise OSError(
                f"The cluster at {scheduler} lost its scheduler, or its workers kept dying; check "
                "their logs and their memory limit."
            ) from error


@dataclass(frozen=True)
class Scratch:
    """A hidden folder beside the output, which the workers of a cluster can reach too."""

    output: Path
    runner: Runner
    held: ExitStack  # removes the folder when it closes

    def ready(self, array: Array, ndim: int) -> Array:
        """In memory if small; else as it is stored, or unpacked if blocks cost much to read."""
        if array is None:
            return None
        if not self.runner.cluster and not is_large(array.nbytes):
            return loaded(array, self.runner)
        if not is_deferred(array):
            return self.kept(array) if self.runner.cluster else array
        has_room = shutil.disk_usage(self.folder.parent).free > 2 * array.nbytes
        return self.kept(array) if has_room and rereads(array, ndim) > _MOST_REREADS else array

    def by_rows(self, projections: Array) -> Array:
        """Lazy projections of which one detector row is cheap to read."""
        is_cheap = is_deferred(projections) and projections.grain[1] <= _FEW_ROWS
        return projections if is_cheap else self.kept(projections)

    def kept(self, array: Array, stage: str = "Unpacking") -> Array:
        with worded(self.output):
            return spooled(array, self._claimed, self.runner, stage)

    @cached_property
    def folder(self) -> Path:
        """Its name follows the output's, so that a rerun clears what a killed run left."""
        beside = (self.output.parent if is_slices(self.output) else self.output).resolve()
        return beside.with_name(f".{beside.name[-200:]}.scratch")

    @cached_property
    def _claimed(self) -> Path:
        self.held.enter_context(owned(self.folder, self.output))
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.held.callback(shutil.rmtree, self.folder, ignore_errors=True)
        return self.folder
