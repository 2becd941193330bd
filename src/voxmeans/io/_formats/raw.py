"""Values with no header."""

import math
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from voxmeans._engine.arrays.stored import StoredArray, created, store
from voxmeans._engine.boxes import Runner
from voxmeans.io._errors import Refusal
from voxmeans.io._scan import Scan


class Layout(NamedTuple):
    """What the user says of a raw file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int


def checked_layout(
    shape: Sequence[int] | None, dtype: DTypeLike | None, offset: int
) -> Layout | None:
    """Give the layout, or None if no part of it is stated."""
    if shape is None and dtype is None and offset == 0:
        return None
    if shape is None or dtype is None:
        raise Refusal("a raw file needs both its shape and its type; pass shape= and dtype=")
    try:
        item = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        item = np.dtype(object)
    if item.kind not in "buif":
        raise Refusal(f"{dtype!r} is no type of real number; pass dtype= such as uint8 or >u2")
    sides = tuple(map(operator.index, shape))
    if len(sides) < 2 or min(sides) < 1:
        raise Refusal(f"{sides} is not the shape of an image; pass shape= in the order z, y, x")
    if offset < 0:
        raise Refusal(f"{offset} is negative; pass offset= as the bytes before the first value")
    return Layout(sides, item, offset)


def read(path: Path, layout: Layout) -> Scan:
    shape, dtype, offset = layout
    size, needed = path.stat().st_size, offset + math.prod(shape) * dtype.itemsize
    if size != needed:
        raise Refusal(
            f"it has {size:,} bytes, but {shape} values of {dtype.name} after an offset of "
            f"{offset:,} take {needed:,}; check shape=, dtype= and offset="
        )
    return Scan(StoredArray(shape, dtype, [(path, offset)]), channel_axis="auto")


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    """Accept every array."""


def write(path: Path, scan: Scan, *, top_label: int | None, runner: Runner) -> None:
    store(scan.data, created(path, scan.data.shape, scan.data.dtype.newbyteorder("<")), runner)
