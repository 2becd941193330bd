"""Read a file of any format."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from voxmeans.io._errors import COPY_AGAIN, Refusal, naming
from voxmeans.io._formats import FORMATS, Format, format_named
from voxmeans.io._quiet import quiet
from voxmeans.io._scan import Scan

# Labels saved under a NIfTI scale factor come back as 0.9999 and the like.
_LABEL_TOLERANCE = 0.05


def read(path: str | os.PathLike[str], *, as_labels: bool = False) -> Scan:
    """Read an image or a volume.

    Parameters
    ----------
    path : str or path-like
        A PNG, JPEG, BMP, TIFF, NIfTI or .npy file. The suffix decides the format.
    as_labels : bool
        Read a mask or a label file: a palette gives its indices, and the result is one
        channel of integers.

    Returns
    -------
    Scan
        The values, with the axes and geometry that the file states.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is empty, damaged, wrongly named or too large, or holds no labels with `as_labels`.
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
        scan = _decode(path, _identify(path), as_labels=as_labels)
        data = scan.data
        if data.dtype.kind not in "buif":
            raise Refusal(f"its values are of type {data.dtype}; save real numbers")
        if data.ndim < 2 or data.size == 0:
            raise Refusal(f"its shape is {data.shape}; save an image or a volume")
        if as_labels:
            return replace(scan, data=_integer_labels(scan), channel_axis=None)
        return scan


def _identify(path: Path) -> Format:
    if path.is_dir():
        raise Refusal("it is a folder; give a file")
    with path.open("rb") as file:
        start = file.read(16)
    named = format_named(path, writing=False)
    if not start:
        raise Refusal(f"it is empty; {COPY_AGAIN}")
    if start.startswith(named.signatures):
        return named
    for actual in FORMATS:
        if start.startswith(actual.signatures):
            raise Refusal(f"it holds {actual.name} data; rename it to end in {actual.suffixes[0]}")
    raise Refusal(f"it does not hold {named.name} data; check its suffix, or {COPY_AGAIN}")


def _decode(path: Path, file_format: Format, *, as_labels: bool) -> Scan:
    module = file_format.load()
    try:
        with quiet():
            return module.read(path, as_labels=as_labels)
    except Refusal:
        raise
    except MemoryError as error:
        raise Refusal("it does not fit in memory; crop or split it") from error
    except Exception as error:  # On damaged data, the libraries raise errors of every kind.
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise Refusal(f"it is truncated or damaged ({detail}); {COPY_AGAIN}") from error


def _integer_labels(scan: Scan) -> np.ndarray:
    data = scan.data
    if scan.channel_axis == -1:
        raise Refusal(
            f"it has {data.shape[-1]} colour channels, where labels or a mask have one; "
            "save it as a grey or palette image"
        )
    if data.dtype.kind == "b":
        return data.astype(np.uint8)
    if data.dtype.kind != "f":
        return data
    data = np.where(np.isnan(data), 0, data)
    whole = np.rint(data)
    largest = float(np.abs(whole).max())
    if largest >= 2**31 or np.abs(data - whole).max() > _LABEL_TOLERANCE:
        raise Refusal("its values are not the whole numbers of labels or a mask; threshold it")
    return whole.astype(np.int32 if whole.min() < 0 else np.min_scalar_type(int(largest)))
