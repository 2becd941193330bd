"""An input, with the axes, spacing and mask that the flags give it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from voxmeans import io
from voxmeans._base.units import MILLIMETRES
from voxmeans._engine.arrays.kinds import Array, mapped, stacked
from voxmeans._engine.axes import with_mask
from voxmeans._pipeline.settings import Settings

_FINEST_CLINICAL = 0.3  # mm


def read(source: Path, settings: Settings) -> io.Scan:
    return read_with_guides(source, settings)[0]


def read_with_guides(source: Path, settings: Settings) -> tuple[io.Scan, dict[str, Array]]:
    """The scan, and any "markers" or "priors" on its grid."""
    scan = io.read(source, lazy=True, **settings.read_options)
    scan = scan.with_channel_axis(settings.channel_axis)

    def on_grid(path: Path, other: io.Scan) -> io.Scan:
        return io.match_grid(other, scan, names=(str(path), str(source)))

    def labels(path: Path) -> io.Scan:
        return on_grid(path, io.read(path, as_labels=True, lazy=True))

    if settings.channels:
        others = (
            on_grid(p, io.read(p, lazy=True).with_channel_axis("auto")) for p in settings.channels
        )
        scan = _joined([scan, *others])
    if settings.channel:
        scan = _one_channel(scan, settings.channel)
    if settings.mask_file:
        mask = labels(settings.mask_file)
        if mask.time_axis is not None and mask.data.shape != scan.data.shape[: mask.data.ndim]:
            raise ValueError(f"{settings.mask_file} needs one frame, or one for each of {source}.")
        parts = [one for one in (mask.data, mask.mask) if one is not None]
        if scan.time_axis is not None and mask.time_axis is None:
            parts = [stacked([one] * len(scan.data)) for one in parts]
        scan = replace(scan, mask=mapped(_inside, *parts, *[scan.mask] * (scan.mask is not None)))
    guides = {"markers": labels(settings.markers).data} if settings.markers else {}
    if settings.priors:
        n_axes = len(scan.spatial_shape)
        guides["priors"] = _joined([on_grid(p, _atlas(p, n_axes)) for p in settings.priors]).data
    if guides and scan.time_axis is not None and not settings.model:
        raise ValueError(
            f"{source} is a time series; fit on one frame with --save-model, and apply that."
        )
    scan = scan.with_spacing(settings.spacing, settings.unit) if settings.spacing else scan
    if settings.crop:
        return io.crop(scan, settings.crop), {
            name: one[settings.crop] for name, one in guides.items()
        }
    return scan, guides


def _joined(scans: list[io.Scan]) -> io.Scan:
    """The channels of them all, where all are valid."""
    grids = {one.data.shape[: -1 if one.channel_axis else None] for one in scans}
    if len(grids) > 1:
        raise ValueError("The files of the channels differ in their frames; give each as many.")
    layers = [one.data if one.channel_axis else one.data[..., np.newaxis] for one in scans]
    masks = [one.mask for one in scans if one.mask is not None]
    return replace(
        scans[0],
        data=mapped(_side_by_side, *layers, ndim=len(grids.pop())),
        mask=mapped(_inside, *masks) if masks else None,
        channel_axis=-1,
    )


def _side_by_side(*layers: np.ndarray) -> np.ndarray:
    return np.concatenate(layers, axis=-1)


def _one_channel(scan: io.Scan, number: int) -> io.Scan:
    count = scan.data.shape[-1] if scan.channel_axis else 1
    if number > count:
        raise ValueError(f"There is no channel {number}: the image has {count}, counted from 1.")
    return replace(scan, data=scan.data[..., number - 1], channel_axis=None) if count > 1 else scan


def _atlas(path: Path, n_axes: int) -> io.Scan:
    """With its classes as channels, whatever the file calls that axis."""
    atlas = io.read(path, lazy=True)
    if atlas.channel_axis == "auto":
        return atlas.with_channel_axis(-1 if atlas.data.ndim > n_axes else None)
    if atlas.channel_axis or atlas.data.ndim == n_axes:
        return atlas
    if atlas.data.ndim == 4:
        return atlas.with_channel_axis(0)
    return io.Scan(np.moveaxis(atlas.data, 0, -1), channel_axis=-1)  # a picture's, as a stack


def is_clinical(scan: io.Scan) -> bool:
    """Whether it is placed in a patient's coordinates, with voxels too coarse to show pores."""
    steps = scan.spacing_mm or [0]
    is_stated = scan.affine is not None and (scan.unit or set(steps) != {1})
    return bool(is_stated) and min(steps) >= _FINEST_CLINICAL


def _inside(*masks: np.ndarray) -> np.ndarray:
    return reduce(np.logical_and, masks[1:], masks[0] != 0)


def frames(scan: io.Scan) -> Iterator[io.Scan]:
    """The frames of a time series, or the scan itself."""
    if scan.time_axis is None:
        yield scan
        return
    masks = [None] * len(scan.data) if scan.mask is None else scan.mask
    for data, mask in zip(scan.data, masks, strict=True):
        yield replace(scan, data=data, mask=mask, time_axis=None)


def scale(frame: io.Scan) -> dict[str, Any]:
    """In millimetres wherever the unit is known."""
    return {"spacing": frame.spacing_mm, "unit": "mm" if frame.unit in MILLIMETRES else None}


def arguments(frame: io.Scan, settings: Settings) -> dict[str, Any]:
    """The image and its keywords, for `fit` and for a model's methods."""
    in_sample = settings.mask == "sample"
    return {
        "image": with_mask(frame.data, frame.mask) if in_sample else frame.data,
        "mask": "sample" if in_sample else frame.mask,
        "channel_axis": frame.channel_axis,
        "workers": settings.workers,
    }
