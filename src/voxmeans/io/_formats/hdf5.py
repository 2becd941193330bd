"""One dataset of an HDF5 file, through h5py."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans._engine.arrays.stored import StoredArray, require_space, store
from voxmeans._engine.boxes import Box, Runner
from voxmeans.io._errors import COPY_AGAIN, MAX_BYTES, Refusal, check_claimed_size
from voxmeans.io._note import NOTE_KEY, array_note, with_array_note
from voxmeans.io._scan import Scan
from voxmeans.io._units import MILLIMETRES

_SPACING = "element_size_um"  # as Fiji's and ilastik's files state it
_MOST_LISTED = 8


def read(path: Path, *, as_labels: bool, dataset: str | None = None) -> Scan:
    with h5py.File(path, "r") as file:
        chosen = _chosen(file, dataset)
        scan = Scan(lazy_values(chosen), channel_axis="auto")
        if NOTE_KEY in chosen.attrs:
            return with_array_note(scan, chosen.attrs[NOTE_KEY])
        steps = np.ravel(chosen.attrs.get(_SPACING, ()))[-chosen.ndim :]
        if len(steps) == chosen.ndim and steps.dtype.kind in "iuf" and (steps > 0).all():
            spacing = tuple(float(str(step)) for step in steps)
            return replace(scan, spacing=spacing, unit="um", channel_axis=None, axis_order="zyx")
        return scan


def _chosen(file: h5py.File, name: str | None) -> h5py.Dataset:
    if name is not None and isinstance(file.get(name), h5py.Dataset):
        return file[name]
    names: list[str] = []
    file.visit_links(names.append)
    images = [one for one in names if getattr(file.get(one), "ndim", 0) >= 2]
    if name is None and len(images) == 1:
        return file[images[0]]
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
    if dataset.is_virtual:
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
        with h5py.File(self._file, "r") as file:
            return file[self._name][box].astype(self.dtype, copy=False)


def _check_sources(dataset: h5py.Dataset) -> None:
    """HDF5 reads a virtual dataset whose source is missing as zeros, with no error."""
    own = Path(dataset.file.filename)
    for source in dataset.virtual_sources():
        path = own if source.file_name == "." else own.parent / source.file_name
        if path.is_file():
            with h5py.File(path, "r") as file:
                if source.dset_name in file:
                    continue
        raise Refusal(
            f"{dataset.name} refers to {source.dset_name} in {path}, which is missing; copy that "
            "file too"
        )


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    """Accept every array."""


def write(path: Path, scan: Scan, *, top_label: int | None, runner: Runner) -> None:
    """The values get their place at once, so that many threads or workers can fill it."""
    data = scan.data
    require_space(path.parent, data.nbytes)
    layout: Any = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File(path, "w") as file:
        name = "data" if top_label is None else "labels"
        dataset = file.create_dataset(name, data.shape, data.dtype, dcpl=layout, fill_time="never")
        dataset.attrs[NOTE_KEY] = array_note(scan)
        if scan.spacing_mm and scan.unit in MILLIMETRES:
            dataset.attrs[_SPACING] = np.divide(scan.spacing_mm, MILLIMETRES["um"])
        offset = dataset.id.get_offset()
    store(data, StoredArray(data.shape, data.dtype, [(path, offset)]), runner)
