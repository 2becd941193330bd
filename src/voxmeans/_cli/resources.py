"""Where a run computes, and where it keeps what does not fit in memory."""

import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from voxmeans._arrays.kinds import Array, is_deferred
from voxmeans._arrays.passes import loaded
from voxmeans._arrays.stored import spooled
from voxmeans._arrays.tasks import rereads
from voxmeans._atomic import worded
from voxmeans._blocks import Runner, Workers
from voxmeans.io._errors import naming, require
from voxmeans.io._staging import is_slices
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

    folder: Path
    runner: Runner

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
        with worded(self.folder):
            self.folder.mkdir(exist_ok=True)
            return spooled(array, self.folder, self.runner, stage)


@contextmanager
def scratch_for(output: Path, runner: Runner) -> Iterator[Scratch]:
    """Its name follows the output's, so that a rerun clears what a killed run left."""
    output = (output.parent if is_slices(output) else output).absolute()
    folder = output.with_name(f".{output.name[-200:]}.scratch")
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield Scratch(folder, runner)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
