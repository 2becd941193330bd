"""Write a file of any format."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from voxmeans._engine.boxes import Progress, Runner, Workers
from voxmeans.io._output import writing
from voxmeans.io._scan import Scan


def write(
    path: str | os.PathLike[str],
    data: ArrayLike,
    *,
    like: Scan | None = None,
    channel_axis: int | None = None,
    labels: bool = True,
    overwrite: bool = False,
    resume: Any = None,
    workers: Workers = None,
    progress: Progress | None = None,
) -> str | None:
    """Write labels or an image, whole or not at all.

    Parameters
    ----------
    path : str or path-like
        A PNG, BMP, TIFF, NIfTI, NRRD, HDF5, .npy or raw file, or a Zarr store: the suffix
        decides. With a `*` in its name, numbered slices in a folder of their own.
    data : array_like, shape ([t,] [z,] y, x [, c])
        The values. A lazy or a Dask array is computed and written block by block.
    like : Scan, optional
        Gives the spacing, unit, affine and time axis. `data` must have its spatial shape.
    channel_axis : {None, -1}
        -1 if the last axis holds channels.
    labels : bool
        True for classes numbered from 0, False for an ordinary grey or colour image.
    overwrite : bool
        Whether an existing file may be replaced.
    resume : optional
        For Zarr: any JSON value that stands for all that the values are made from. An interrupted
        write is then kept in `NAME.partial`, and taken up by a later one with the same value.
    workers, progress
        As for `voxmeans.fit`.

    Returns
    -------
    str or None
        A sentence for the user if the values were resampled, because `like` has tilted or
        unevenly spaced slices that the format cannot hold.

    Raises
    ------
    ValueError
        If the format is unknown or cannot hold the array.
    OSError
        If the file cannot be written; FileExistsError if it exists and `overwrite` is false.
    ImportError
        If the format needs an extra that is not installed.

    Examples
    --------
    >>> scan = read("t1.nii.gz")  # doctest: +SKIP
    >>> write("bright.nii.gz", scan.data > 100, like=scan)  # doctest: +SKIP
    """
    options: Any = {
        "channel_axis": channel_axis,
        "labels": labels,
        "overwrite": overwrite,
        "resume": resume,
    }
    with writing(Path(path), data, like, Runner(workers, progress), **options) as (_, remark):
        return remark
