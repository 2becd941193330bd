"""NumPy's .npy, which states no axes and no geometry."""

import io
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from voxmeans._engine.arrays.stored import StoredArray, created, store
from voxmeans._engine.boxes import Runner
from voxmeans.io._errors import Refusal, check_claimed_size
from voxmeans.io._scan import Scan


def read(path: Path, *, as_labels: bool) -> Scan:
    with path.open("rb") as file:
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise Refusal("it holds pickled objects, which can run code; save an array of numbers")
    check_claimed_size(shape, dtype.itemsize, room=path.stat().st_size - offset, streams=True)
    data = StoredArray(shape[::-1] if is_fortran else shape, dtype, [(path, offset)])
    return Scan(data.transpose(range(data.ndim)[::-1]) if is_fortran else data, channel_axis="auto")


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    """Accept every array."""


def write(path: Path, scan: Scan, *, top_label: int | None, runner: Runner) -> None:
    shape, dtype, header = scan.data.shape, scan.data.dtype, io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    store(scan.data, created(path, shape, dtype, header.getvalue()), runner)
