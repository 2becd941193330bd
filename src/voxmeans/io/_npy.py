"""NumPy's .npy, which states no axes and no geometry."""

from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from voxmeans.io._checked_file import CheckedFile
from voxmeans.io._errors import Refusal, check_claimed_size
from voxmeans.io._scan import Scan


def read(path: Path, *, as_labels: bool) -> Scan:
    with path.open("rb") as file:
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise Refusal("it holds pickled objects, which can run code; save an array of numbers")
    check_claimed_size(shape, dtype.itemsize, room=path.stat().st_size)
    data = np.load(path, allow_pickle=False)
    return Scan(data.astype(dtype.newbyteorder("="), copy=False), channel_axis="auto")


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    """Accept every array."""


def write(path: Path, scan: Scan, *, top_label: int | None) -> None:
    with CheckedFile(path) as file:
        np.save(file, scan.data, allow_pickle=False)
