"""Bring values into the form that a format takes, and have it write them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._engine.arrays.kinds import Array, as_array, is_deferred, mapped
from voxmeans._engine.arrays.passes import each_box, loaded
from voxmeans._engine.arrays.stored import spooled
from voxmeans._engine.arrays.tasks import loose_boxes
from voxmeans._engine.boxes import Runner
from voxmeans.io._errors import Refusal, naming
from voxmeans.io._file import read_file
from voxmeans.io._formats.raw import Layout
from voxmeans.io._formats.registry import RAW, Format, writable_format
from voxmeans.io._resample import RectangularGrid, irregularities
from voxmeans.io._scan import Scan
from voxmeans.io._staging import is_slices, staged
from voxmeans.io._writable import check_writable


@contextmanager
def writing(
    path: Path,
    values: ArrayLike,
    like: Scan | None,
    runner: Runner,
    *,
    channel_axis: int | None,
    labels: bool,
    overwrite: bool,
    resume: Any,
) -> Iterator[tuple[Array, str | None]]:
    """Write, and give the remark; and labels that need not be computed again.

    The file gets its name only once the caller is through.
    """
    data = as_array(values)
    data = np.ma.getdata(data) if isinstance(data, np.ndarray) else data
    check_writable(
        path,
        data.shape,
        data.dtype,
        channel_axis=channel_axis,
        labels=labels,
        overwrite=overwrite,
        resume=resume,
    )
    with staged(path, is_long=is_deferred(data), overwrite=overwrite, resume=resume) as temporary:
        with naming("write", path):
            file_format, remark, shape = writable_format(path), None, data.shape
            if channel_axis == -1 and shape[-1] == 1:
                data, channel_axis = data[..., 0], None
            unheld = irregularities(_placed(data, channel_axis, like)) - file_format.keeps
            if is_slices(path):
                temporary.parent.mkdir()
                data = (
                    spooled(data, temporary.parents[1], runner, "Writing")
                    if is_deferred(data)
                    else data
                )
            elif unheld or not file_format.streams:
                data = loaded(data, runner, "Writing")
            if not data.dtype.isnative:  # lazy arrays always are
                data = data.astype(data.dtype.newbyteorder("="))
            data, top_label = _narrowed(data, runner) if labels else (data, None)
            scan = _placed(data, channel_axis, like)
            if unheld:
                scan = RectangularGrid(scan).resampled()
                remark = (
                    f"{path} cannot hold {', '.join(sorted(unheld))} slices, so it was "
                    "resampled by nearest slice "
                    f"to a rectangular grid of shape {scan.spatial_shape}."
                )
            write_scan = _write_slices if is_slices(path) else _write_file
            write_scan(temporary, file_format, scan, top_label, runner)
            if labels and is_deferred(data) and not is_slices(path):
                layout = Layout(shape, data.dtype, 0) if file_format is RAW else None
                data = read_file(temporary, as_labels=True, layout=layout).data.reshape(shape)
        yield data, remark


def _write_file(
    path: Path, file_format: Format, scan: Scan, top_label: int | None, runner: Runner
) -> None:
    streaming = {"runner": runner} if file_format.streams else {}
    file_format.load().write(path, scan, top_label=top_label, **streaming)


def _write_slices(
    pattern: Path, file_format: Format, scan: Scan, top_label: int | None, runner: Runner
) -> None:
    n_digits, spacing = max(len(str(len(scan.data) - 1)), 4), scan.spacing and scan.spacing[1:]

    def write_slice(number: int) -> None:
        plane = Scan(
            np.asarray(scan.data[number]), spacing, scan.unit, scan.channel_axis, axis_order="zyx"
        )
        path = pattern.with_name(pattern.name.replace("*", f"{number:0{n_digits}}"))
        _write_file(path, file_format, plane, top_label, Runner(1))

    runner.run(write_slice, range(len(scan.data)), "Writing slices")


def _narrowed(labels: Array, runner: Runner) -> tuple[Array, int]:
    """Give the labels in the smallest unsigned type, and the largest of them, or 0 if unknown."""
    known = getattr(labels, "top", None)
    if known or (is_deferred(labels) and labels.dtype.char in "?B"):  # not worth computing twice
        top = known or int(labels.dtype.kind == "b")
    else:
        boxes = loose_boxes([labels], labels.shape, 1 << 24)
        ends = list(each_box(_ends, [labels], boxes, runner, "Checking"))
        if min(ends)[0] < 0:
            raise Refusal("some labels are negative; number them from 0, or pass labels=False")
        top = max(max(high for _, high in ends), 1)
    if top >= 2**32:
        raise Refusal(f"the label {top} needs more than 32 bits; number them from 0")
    dtype = np.min_scalar_type(top)
    return labels if labels.dtype == dtype else mapped(
        partial(np.asarray, dtype=dtype), labels
    ), top


def _ends(_: Any, labels: np.ndarray) -> tuple[int, int]:
    return int(labels.min()) if labels.dtype.kind == "i" else 0, int(labels.max())


def _placed(data: Array, channel_axis: int | None, like: Scan | None) -> Scan:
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
