"""Read one file, after checking that it is what its name says."""

from dataclasses import replace
from pathlib import Path

from voxmeans.io import _raw
from voxmeans.io._errors import COPY_AGAIN, Refusal, decoding, naming
from voxmeans.io._formats import (
    DICOM,
    FORMATS,
    NUMPY,
    RAW,
    Format,
    first_bytes,
    format_of,
    suffix_choices,
)
from voxmeans.io._scan import Scan


def read_file(path: Path, *, as_labels: bool, layout: _raw.Layout | None) -> Scan:
    with naming("read", path):
        file_format = identify(path, is_raw=layout is not None)
        with decoding():
            if layout:
                scan = _raw.read(path, layout)
            else:
                scan = file_format.load().read(path, as_labels=as_labels)
        data = scan.data
        if data.dtype.kind not in "buif":
            raise Refusal(f"its values are of type {data.dtype}; save real numbers")
        if data.ndim < 2 or data.size == 0:
            raise Refusal(f"its shape is {data.shape}; save an image or a volume")
        return scan if scan.axis_order or file_format is NUMPY else replace(scan, axis_order="zyx")


def identify(path: Path, *, is_raw: bool = False) -> Format:
    """Give the format of a file whose name and first bytes agree."""
    start = first_bytes(path)
    if not start:
        raise Refusal(f"it is empty; {COPY_AGAIN}")
    named = format_of(path)
    if is_raw:
        if named not in (None, RAW):
            raise Refusal("it states its own layout; leave out shape=, dtype= and offset=")
        return RAW
    if named is RAW:
        raise Refusal("a raw file does not state its layout; pass shape= and dtype=")
    if named and named.matches(start):
        return named
    # DICOM first, as its preamble may hold the start of another format.
    for actual in (DICOM, *FORMATS):
        if actual.matches(start):
            raise Refusal(f"it holds {actual.name} data; rename it to end in {actual.suffixes[0]}")
    if named is None:
        raise Refusal(
            f"its suffix names no known format; use one of {suffix_choices(writing=False)}, "
            "or pass shape= and dtype= if it is raw"
        )
    raise Refusal(f"it does not hold {named.name} data; check its suffix, or {COPY_AGAIN}")
