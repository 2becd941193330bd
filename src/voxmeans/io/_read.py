"""Read a file, a folder of slices or a DICOM series."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from voxmeans._engine.arrays.kinds import Array, is_deferred, mapped
from voxmeans._engine.arrays.passes import loaded
from voxmeans._engine.boxes import Runner
from voxmeans.io._errors import Refusal, naming
from voxmeans.io._file import read_file
from voxmeans.io._formats.raw import checked_layout
from voxmeans.io._formats.registry import DICOM
from voxmeans.io._scan import Scan
from voxmeans.io._sidecars import with_skyscan_size
from voxmeans.io._slices import read_slices
from voxmeans.io._sources import image_files
from voxmeans.io._staging import is_unfinished
from voxmeans.io._streaming import Named

# Labels saved under a NIfTI scale factor come back as 0.9999 and the like.
_LABEL_TOLERANCE = 0.05


def read(
    path: str | os.PathLike[str],
    *,
    as_labels: bool = False,
    lazy: bool = False,
    series: int | None = None,
    dataset: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    offset: int = 0,
) -> Scan:
    """Read an image or a volume.

    Parameters
    ----------
    path : str or path-like
        A file in one of the manual's formats; a Zarr store; or a folder or a glob pattern of
        numbered slices or DICOM files.
    as_labels : bool
        Read a mask or a label file: a palette gives its indices, and the result is one
        channel of integers.
    lazy : bool
        Leave the values on disk, as a `LazyArray`, wherever the format allows.
    dataset : str, optional
        One of several datasets in an HDF5 file.
    series : int, optional
        One of several DICOM series, by its number in the list that the error gives; or one of
        the images in a CZI, ND2 or LIF file, counted from 1.
    shape : sequence of int, optional
        Of a raw file, slowest axis first: ([z,] y, x).
    dtype : data-type, optional
        Of a raw file, such as "uint8", or ">u2" for big-endian values.
    offset : int
        The bytes before the first value of a raw file.

    Returns
    -------
    Scan
        The values, with the axes and geometry that the file states.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is empty, damaged, wrongly named, too large or ambiguous, or holds no labels with
        `as_labels`.
    ImportError
        If it needs an extra that is not installed.

    Examples
    --------
    >>> scan = read("t1.nii.gz")  # doctest: +SKIP
    >>> scan.data.shape, scan.spacing  # doctest: +SKIP
    ((91, 109, 91), (2.0, 2.0, 2.0))
    """
    path = Path(path)
    with naming("read", path):
        if is_unfinished(path):
            raise Refusal("it is an unfinished output; run the command that began it again")
        layout = checked_layout(shape, dtype, offset)
        read_one = partial(
            read_file, as_labels=as_labels, layout=layout, dataset=dataset, series=series
        )
        files, is_dicom = image_files(path)
        if not files:
            raise Refusal(
                "it has no numbered slices and no DICOM files; give a file, the folder that "
                "holds them, or a pattern such as 'scans/**/*'"
            )
        if is_dicom and layout is None and dataset is None:
            scan = DICOM.load().read(files, as_labels=as_labels, series=series)
        else:
            scan = read_one(files[0]) if len(files) == 1 else read_slices(files, read_one)
            scan = with_skyscan_size(scan, files)
        if not lazy:
            try:
                scan = replace(
                    scan, data=loaded(scan.data, Runner()), mask=loaded(scan.mask, Runner())
                )
            except MemoryError as error:
                raise Refusal(f"{error}; pass lazy=True") from error
        if as_labels:
            data = _integer_labels(scan)
            return replace(
                scan, data=Named(data, path) if is_deferred(data) else data, channel_axis=None
            )
        return scan


def _integer_labels(scan: Scan) -> Array:
    data = scan.data
    if scan.channel_axis == -1:
        raise Refusal(
            f"it has {data.shape[-1]} colour channels, where labels or a mask have one; "
            "save it as a grey or palette image"
        )
    if data.dtype.kind == "b":
        return mapped(partial(np.asarray, dtype=np.uint8), data)
    if data.dtype.kind != "f":
        return data
    whole = mapped(_rounded, data)
    if is_deferred(whole) or whole.min() < 0:
        return whole
    return whole.astype(np.min_scalar_type(whole.max()))


def _rounded(data: np.ndarray) -> np.ndarray:
    data = np.where(np.isnan(data), 0, data)
    whole = np.rint(data)
    largest = float(np.abs(whole).max())
    if largest >= 2**31 or np.abs(data - whole).max() > _LABEL_TOLERANCE:
        raise Refusal("its values are not the whole numbers of labels or a mask; threshold it")
    return whole.astype(np.int32)
