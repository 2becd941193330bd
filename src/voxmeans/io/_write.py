"""Write a file of any format."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from voxmeans._atomic import atomic_path, check_destination
from voxmeans.io._errors import Refusal, naming
from voxmeans.io._formats import writable_format
from voxmeans.io._resample import RectangularGrid, irregularities
from voxmeans.io._scan import Scan


def check_writable(
    path: str | os.PathLike[str],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    *,
    channel_axis: int | None = None,
    labels: bool = True,
    overwrite: bool = False,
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
    channel_axis, labels, overwrite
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
        file_format.load().check(
            grid,
            np.dtype(np.uint8) if labels else dtype,  # Labels are narrowed to fit.
            channels=1 if channel_axis is None else shape[-1],
        )
    check_destination(path, overwrite=overwrite)


def write(
    path: str | os.PathLike[str],
    data: ArrayLike,
    *,
    like: Scan | None = None,
    channel_axis: int | None = None,
    labels: bool = True,
    overwrite: bool = False,
) -> str | None:
    """Write labels or an image, whole or not at all.

    Parameters
    ----------
    path : str or path-like
        A PNG, BMP, TIFF, NIfTI, NRRD or .npy file. The suffix decides the format.
    data : array_like, shape ([t,] [z,] y, x [, c])
        The values.
    like : Scan, optional
        Gives the spacing, unit, affine and time axis. `data` must have its spatial shape.
    channel_axis : {None, -1}
        -1 if the last axis holds channels.
    labels : bool
        True for classes numbered from 0, False for an ordinary grey or colour image.
    overwrite : bool
        Whether an existing file may be replaced.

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
    path, data = Path(path), np.asarray(data)
    check_writable(
        path, data.shape, data.dtype, channel_axis=channel_axis, labels=labels, overwrite=overwrite
    )
    with atomic_path(path, overwrite=overwrite) as temporary, naming("write", path):
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
        if channel_axis == -1 and data.shape[-1] == 1:
            data, channel_axis = data[..., 0], None
        data, top_label = _narrowed(data) if labels else (data, None)
        scan = _placed(data, channel_axis, like)
        file_format, remark = writable_format(path), None
        if unheld := irregularities(scan) - file_format.keeps:
            scan = RectangularGrid(scan).resampled()
            remark = (
                f"{path} cannot hold {', '.join(sorted(unheld))} slices, so it was resampled by "
                f"nearest slice to a rectangular grid of shape {scan.spatial_shape}."
            )
        file_format.load().write(temporary, scan, top_label=top_label)
    return remark


def _narrowed(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Give the labels in the smallest unsigned type, and the largest of them."""
    if labels.dtype.kind == "i" and labels.min() < 0:
        raise Refusal("some labels are negative; number them from 0, or pass labels=False")
    top_label = int(labels.max())
    if top_label >= 2**32:
        raise Refusal(f"the label {top_label} needs more than 32 bits; number them from 0")
    return labels.astype(np.min_scalar_type(top_label), copy=False), top_label


def _placed(data: np.ndarray, channel_axis: int | None, like: Scan | None) -> Scan:
    """Join the values to the geometry of `like`."""
    grid = data.shape if channel_axis is None else data.shape[:-1]
    if like is None or (like.spacing is None and like.affine is None and like.time_axis is None):
        return Scan(
            data,
            channel_axis=channel_axis,
            time_axis=0 if len(grid) == 4 else None,
            axis_order=like.axis_order if like else None,
        )
    has_time = like.time_axis == 0 and len(grid) > len(like.spatial_shape)
    scan = replace(
        like, data=data, channel_axis=channel_axis, time_axis=0 if has_time else None, mask=None
    )
    if scan.spatial_shape != like.spatial_shape:
        raise Refusal(
            f"the shape {scan.spatial_shape} is not that of like, {like.spatial_shape}; "
            "pass the scan that the values came from"
        )
    return scan
