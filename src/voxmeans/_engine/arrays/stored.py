"""Values that lie uncompressed in files, read and written by box. Nothing is mapped to memory."""

import errno
import itertools
import math
import os
import shutil
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from voxmeans._engine.arrays.kinds import Array, chunk_shape, is_dask
from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans._engine.arrays.passes import each_task
from voxmeans._engine.arrays.tasks import task_shape
from voxmeans._engine.boxes import Box, Runner, Shape, shape_of, tiles, within

_RUN_BYTES = 1 << 15  # a shorter read costs about as much


class StoredArray(LazyArray):
    """C-ordered values in equal pieces, such as the pages of a TIFF: a file and an offset each."""

    def __init__(self, shape: Shape, dtype: np.dtype, pieces: Sequence[tuple[Path, int]]) -> None:
        self.shape, self._stored_type = tuple(map(int, shape)), dtype
        self.dtype = dtype.newbyteorder("=")
        names = {path: os.fspath(path.absolute()) for path in {path for path, _ in pieces}}
        self._pieces = [(names[path], offset) for path, offset in pieces]
        self._piece_size = self.size // len(pieces)
        self._strides = [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
        run = min(_RUN_BYTES // max(dtype.itemsize, 1), self._piece_size)
        self.grain = tuple(
            min(max(run // max(stride, 1), 1), side)
            for stride, side in zip(self._strides, self.shape, strict=True)
        )

    def read(self, box: Box) -> np.ndarray:
        # Short rows are read whole.
        wide = tuple(
            slice(0, side) if step == side and axis else part
            for axis, (part, step, side) in enumerate(zip(box, self.grain, self.shape, strict=True))
        )
        values = np.empty(shape_of(wide), self._stored_type)
        for name, runs in self._runs(wide, values):
            with open(name, "rb") as file:  # noqa: PTH123
                for offset, run in runs:
                    file.seek(offset)
                    if file.readinto(run) < len(run):
                        raise EOFError("the file ends before its values do")
        if not self._stored_type.isnative:
            values = values.byteswap(inplace=True).view(self.dtype)
        return values[within(box, wide)]

    def write(self, box: Box, values: np.ndarray) -> None:
        for name, runs in self._runs(box, np.ascontiguousarray(values, self._stored_type)):
            with open(name, "r+b") as file:  # noqa: PTH123
                for offset, run in runs:
                    file.seek(offset)
                    file.write(run)

    def _runs(
        self, box: Box, values: np.ndarray
    ) -> Iterator[tuple[str, list[tuple[int, memoryview]]]]:
        """For each file, the offsets at which a box lies, with the matching bytes of `values`."""
        if not values.size:
            return
        axis = self.ndim - 1
        while (
            axis
            and values.shape[axis] == self.shape[axis]
            and self._strides[axis - 1] < self._piece_size
        ):
            axis -= 1
        starts = np.array(box[axis].start * self._strides[axis])
        for part, stride in zip(box[:axis], self._strides, strict=False):
            starts = np.add.outer(starts, np.arange(part.start, part.stop) * stride)
        pieces, places = np.divmod(starts.ravel(), self._piece_size)
        rows = values.reshape(starts.size, -1).view(np.uint8)
        runs = zip(pieces.tolist(), (places * self.dtype.itemsize).tolist(), rows, strict=True)
        for name, own in itertools.groupby(runs, lambda run: self._pieces[run[0]][0]):
            yield name, [(self._pieces[piece][1] + at, row.data) for piece, at, row in own]


def created(path: Path, shape: Shape, dtype: np.dtype, header: bytes = b"") -> StoredArray:
    """A new file, with room for the values after its header."""
    require_space(path.parent, math.prod(shape) * dtype.itemsize)
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + math.prod(shape) * dtype.itemsize)
    return StoredArray(shape, dtype, [(path, len(header))])


def store(source: Array, target: StoredArray, runner: Runner, stage: str = "Writing") -> None:
    """Copy an array of the same shape, in tasks of whole rows."""
    own = chunk_shape(source) if is_dask(source) else getattr(source, "grain", target.grain)
    unit = tuple(
        side if step == side and axis else unit
        for axis, (unit, step, side) in enumerate(zip(own, target.grain, target.shape, strict=True))
    )
    task = task_shape([source, target], unit, target.shape, runner)
    jobs = [(box, box) for box in tiles(target.shape, task)]
    deque(each_task(partial(StoredArray.write, target), [source], jobs, runner, stage), maxlen=0)


def spooled(source: Array, folder: Path, runner: Runner, stage: str = "Unpacking") -> StoredArray:
    """A copy in a new file of a scratch folder, where any box is cheap to read."""
    target = created(folder / uuid.uuid4().hex, source.shape, source.dtype)
    store(source, target, runner, stage)
    return target


def require_space(folder: Path, n_bytes: int) -> None:
    """Files are created sparse, so a full disk would otherwise show only hours later."""
    if n_bytes > shutil.disk_usage(folder).free:
        raise OSError(errno.ENOSPC, f"there is no space for {n_bytes / 2**30:.1f} GiB")
