"""One dataset of an HDF5 file, through h5py."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from voxmeans._base.units import MILLIMETRES, factor
from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans._engine.arrays.stored import StoredArray, created, store
from voxmeans._engine.boxes import Box, Runner
from voxmeans.io._errors import (
    COPY_AGAIN,
    MAX_BYTES,
    Refusal,
    check_claimed_size,
    require,
    require_parts,
)
from voxmeans.io._note import NOTE_KEY, array_note, with_array_note
from voxmeans.io._scan import Scan

_SPACING = "element_size_um"  # as Fiji's and ilastik's files state it
_MOST_LISTED = 8
_HEADER_BYTES = 1 << 14
_DEEPEST = 8  # virtual datasets over each other; more are a loop


def read(path: Path, *, as_labels: bool, dataset: str | None = None) -> Scan:
    with h5py.File(path, "r") as file:
        chosen = _chosen(file, dataset)
        scan = Scan(lazy_values(chosen), channel_axis="auto")
        note = chosen.attrs.get(NOTE_KEY)
        scan = scan if note is None else with_array_note(scan, note)
        n = len(scan.spatial_shape)
        steps = np.ravel(chosen.attrs.get(_SPACING, ()))[-n:]
        if len(steps) < n or steps.dtype.kind not in "iuf" or not (steps > 0).all():
            return scan
        scan = scan if note else replace(scan, channel_axis=None, axis_order="zyx")
        spacing = tuple(float(str(step)) for step in steps)
        is_noted = np.allclose(
            np.multiply(scan.spacing or 0, factor(scan.unit, "um")), spacing, 1e-5, 0
        )
        return scan if is_noted else scan.with_spacing(spacing, "um")


def is_hdf5(path: Path) -> bool:
    return bool(h5py.is_hdf5(path))


def parts(path: Path) -> list[Path]:
    """The files behind its external links, its virtual datasets and its external storage."""
    found, waiting = {path.resolve()}, [path]
    while waiting:
        own, names = waiting.pop(), list[str]()
        with suppress(OSError), h5py.File(own, "r") as file:
            file.visit_links(names.append)
            for name in names:
                if isinstance(link := file.get(name, getlink=True), h5py.ExternalLink):
                    named = [link.filename]
                elif isinstance(item := file.get(name), h5py.Dataset):
                    sources = item.virtual_sources() if item.is_virtual else []
                    named = [one.file_name for one in sources] + [
                        one[0] for one in item.external or ()
                    ]
                else:
                    continue
                new = {_located(own, one).resolve() for one in named} - found
                found, waiting = found | new, [*waiting, *new]
    return sorted(found - {path.resolve()})


def _located(holder: Path, name: str) -> Path:
    """As HDF5 does: where the name says, or else beside the file that names it."""
    places = [holder.parent / name, holder.parent / Path(name).name, Path(name)]
    return holder if name == "." else next(filter(Path.is_file, places), places[0])


def _chosen(file: h5py.File, name: str | None) -> h5py.Dataset:
    if name is not None and isinstance(file.get(name), h5py.Dataset):
        return file[name]
    names: list[str] = []
    file.visit_links(names.append)
    images = [one for one in names if getattr(file.get(one), "ndim", 0) >= 2]
    if name is None and len(images) == 1:
        return file[images[0]]
    links = (file.get(one, getlink=True) for one in names)
    require_parts(
        _located(Path(file.filename), one.filename)
        for one in links
        if isinstance(one, h5py.ExternalLink)
    )
    if not images:
        raise Refusal("it holds no dataset with two or more axes; check the file")
    listed = ", ".join(f"{one} {file[one].shape}" for one in images[:_MOST_LISTED])
    cause = "it holds several images" if name is None else f"it has no dataset {name!r}"
    more = " and more" * (len(images) > _MOST_LISTED)
    raise Refusal(f"{cause}, among {listed}{more}; pass dataset= with the name of one")


def lazy_values(dataset: h5py.Dataset) -> LazyArray:
    if dataset.dtype.kind not in "biuf" or not dataset.shape:
        raise Refusal(f"{dataset.name} is not an array of numbers; {COPY_AGAIN}")
    check_claimed_size(dataset.shape, dataset.dtype.itemsize, room=MAX_BYTES, streams=True)
    _check_sources(dataset)
    # h5py reads on one thread at a time, so plain values are read past it.
    is_plain = dataset.size and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    if is_plain and not dataset.file.userblock_size and (offset := dataset.id.get_offset()):
        return StoredArray(dataset.shape, dataset.dtype, [(Path(dataset.file.filename), offset)])
    return _Dataset(dataset)


class _Dataset(LazyArray):
    """It holds no open file, and so can be sent to a worker."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._file, self._name = Path(dataset.file.filename).absolute(), dataset.name
        self.shape, self.dtype = dataset.shape, dataset.dtype.newbyteorder("=")
        self.grain = dataset.chunks or (1,) * (self.ndim - 1) + self.shape[-1:]

    def read(self, box: Box) -> np.ndarray:
        with suppress(ImportError):  # a worker needs the filters too
            import hdf5plugin  # noqa: F401
        with h5py.File(self._file, "r") as file:
            return file[self._name][box].astype(self.dtype, copy=False)


def _check_sources(dataset: h5py.Dataset, depth: int = 0) -> None:
    """HDF5 reads a virtual dataset whose source is missing as zeros, with no error."""
    _check_filters(dataset)
    sources = dataset.virtual_sources() if dataset.is_virtual else []
    for name, inner in {(one.file_name, one.dset_name) for one in sources}:
        path = _located(Path(dataset.file.filename), name)
        if path.is_file() and depth < _DEEPEST:
            with h5py.File(path, "r") as file:
                if (source := file.get(inner)) is not None:
                    _check_sources(source, depth + 1)
                    continue
        raise Refusal(
            f"its values lie in {path.name}, which is missing or lacks them; copy that file too"
        )


def _check_filters(dataset: h5py.Dataset) -> None:
    pipeline = dataset.id.get_create_plist()
    for code, *_ in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            require("hdf5plugin", extra="hdf5")  # importing it adds its filters
        if not h5py.h5z.filter_avail(code):
            raise Refusal(f"its compression filter, number {code}, is unknown; save it with gzip")


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    """Accept every array."""


def write(path: Path, scan: Scan, *, top_label: int | None, runner: Runner) -> None:
    """The values get their place at once, so that many threads or workers can fill it."""
    data = scan.data
    layout: Any = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    created(
        path, data.shape, data.dtype, bytes(_HEADER_BYTES)
    )  # HDF5 itself would not say why a file cannot grow
    with h5py.File(path, "w") as file:
        name = "data" if top_label is None else "labels"
        dataset = file.create_dataset(name, data.shape, data.dtype, dcpl=layout, fill_time="never")
        dataset.attrs[NOTE_KEY] = array_note(scan)
        if scan.spacing_mm and scan.unit in MILLIMETRES:
            dataset.attrs[_SPACING] = np.divide(scan.spacing_mm, MILLIMETRES["um"])
        offset = dataset.id.get_offset()
    store(data, StoredArray(data.shape, data.dtype, [(path, offset)]), runner)
