"""Read one file, after checking that it is what its name says."""

from dataclasses import replace
from pathlib import Path

from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans.io._errors import COPY_AGAIN, Refusal, decoding, naming
from voxmeans.io._formats import raw
from voxmeans.io._formats.registry import (
    DICOM,
    FORMATS,
    HDF5,
    RAW,
    UNREAD,
    VGI,
    ZARR,
    Format,
    first_bytes,
    format_of,
    is_store,
    suffix_choices,
)
from voxmeans.io._scan import Scan
from voxmeans.io._sidecars import read_vgi, vgi_of
from voxmeans.io._streaming import Named


def read_file(
    path: Path,
    *,
    as_labels: bool,
    layout: raw.Layout | None,
    dataset: str | None = None,
    series: int | None = None,
) -> Scan:
    """The values are lazy wherever the format allows."""
    with naming("read", path):
        file_format = identify(path, is_raw=layout is not None)
        if dataset is not None and file_format is not HDF5:
            raise Refusal("it is not HDF5; leave out dataset=")
        if series is not None and not file_format.has_series:
            raise Refusal("it is not DICOM, CZI, ND2 or LIF; leave out series=")
        with decoding():
            if layout:
                scan = raw.read(path, layout)
            elif file_format is VGI:
                scan = read_vgi(path)
            else:
                given = {"dataset": dataset, "series": series}
                chosen = {key: value for key, value in given.items() if value is not None}
                scan = file_format.load().read(path, as_labels=as_labels, **chosen)
        data = scan.data
        if data.dtype.kind not in "buif":
            raise Refusal(f"its values are of type {data.dtype}; save real numbers")
        if data.ndim < 2 or data.size == 0:
            raise Refusal(f"its shape is {data.shape}; save an image or a volume")
        data, mask = (
            Named(one, path) if isinstance(one, LazyArray) else one for one in (data, scan.mask)
        )
        is_unstated = scan.channel_axis == "auto" and file_format is not RAW
        order = scan.axis_order or (None if is_unstated else "zyx")
        return replace(scan, data=data, mask=mask, axis_order=order)


def identify(path: Path, *, is_raw: bool = False) -> Format:
    """Give the format of a file whose name and first bytes agree."""
    if is_store(path) and not is_raw:
        return ZARR
    start = first_bytes(path)
    if not start:
        raise Refusal(f"it is empty; {COPY_AGAIN}")
    named = format_of(path)
    if is_raw:
        if named and named.signatures:
            raise Refusal("it states its own layout; leave out shape=, dtype= and offset=")
        return RAW
    if named is RAW and vgi_of(path):
        return VGI
    if named is RAW:
        raise Refusal("a raw file does not state its layout; pass shape= and dtype=")
    if unread := UNREAD.get(path.suffix.lower()):
        raise Refusal(f"it is {unread[0]}, which voxmeans does not read; {unread[1]}")
    if named and (named.matches(start) or not named.signatures):
        return named
    if named is HDF5 and HDF5.load().is_hdf5(path):  # after a block of the user's own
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
