"""An input, with the axes, spacing and mask that the flags give it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from voxmeans import io
from voxmeans._base.units import MILLIMETRES
from voxmeans._engine.arrays.kinds import mapped, stacked
from voxmeans._engine.axes import with_mask
from voxmeans._pipeline.settings import Settings

_FINEST_CLINICAL = 0.3  # mm


def read(source: Path, settings: Settings) -> io.Scan:
    scan = io.read(source, lazy=True, **settings.read_options).with_channel_axis(
        settings.channel_axis
    )
    if settings.mask_file:
        mask = io.read(settings.mask_file, as_labels=True, lazy=True)
        mask = io.match_grid(mask, scan, names=(str(settings.mask_file), str(source)))
        if mask.time_axis is not None and mask.data.shape != scan.data.shape[: mask.data.ndim]:
            raise ValueError(f"{settings.mask_file} needs one frame, or one for each of {source}.")
        parts = [one for one in (mask.data, mask.mask) if one is not None]
        if scan.time_axis is not None and mask.time_axis is None:
            parts = [stacked([one] * len(scan.data)) for one in parts]
        scan = replace(scan, mask=mapped(_inside, *parts, *[scan.mask] * (scan.mask is not None)))
    return scan.with_spacing(settings.spacing, settings.unit) if settings.spacing else scan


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
