"""Whether an array can be written, known before it is computed."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from voxmeans._engine.arrays.lazy import require_memory
from voxmeans.io._errors import Refusal, naming
from voxmeans.io._formats.registry import ZARR, writable_format
from voxmeans.io._staging import check_output, is_slices


def check_writable(
    path: str | os.PathLike[str],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    *,
    channel_axis: int | None = None,
    labels: bool = True,
    overwrite: bool = False,
    resume: Any = None,
) -> None:
    """Raise what `write` would raise for such an array, without touching the disk.

    Only faults in the values themselves, such as a negative label, and a `like` of another
    shape are left for `write` to find.

    Parameters
    ----------
    path : str or path-like
        The file to write.
    shape : tuple of int
        The shape of the array.
    dtype : data-type
        The type of the array.
    channel_axis, labels, overwrite, resume
        As for `write`.

    Raises
    ------
    ValueError, OSError, ImportError
        As for `write`.
    """
    path, shape, dtype = Path(path), tuple(shape), np.dtype(dtype).newbyteorder("=")
    with naming("write", path):
        file_format = writable_format(path)
        if channel_axis not in (None, -1):
            raise Refusal(f"channel_axis is {channel_axis!r}; pass -1 or None")
        if labels and channel_axis is not None:
            raise Refusal("labels have no channel axis; pass labels=False for a colour image")
        if dtype.kind not in "buif":
            raise Refusal(f"the values are of type {dtype}; convert them to real numbers")
        if labels and dtype.kind == "f":
            raise Refusal(f"labels are integers, not {dtype}; pass labels=False for an image")
        grid = shape if channel_axis is None else shape[:-1]
        if not 2 <= len(grid) <= 4 or 0 in shape:
            raise Refusal(f"the shape is {shape}; give values on the axes ([t,] [z,] y, x [, c])")
        if is_slices(path) and (len(grid) != 3 or path.name.count("*") > 1 or file_format is ZARR):
            raise Refusal(
                "numbered slices need a volume, and one * in a file name such as 'out/s*.tif'"
            )
        if not (file_format.streams or is_slices(path)):
            require_memory(2 * math.prod(shape) * dtype.itemsize)
        file_format.load().check(
            grid[is_slices(path) :],
            np.dtype(np.uint8) if labels else dtype,  # Labels are narrowed to fit.
            channels=1 if channel_axis is None else shape[-1],
        )
    check_output(path, overwrite=overwrite, resume=resume)
