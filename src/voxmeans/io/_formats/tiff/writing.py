"""Write an ImageJ hyperstack, or OME-TIFF where the name or the type calls for it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from voxmeans._base.units import MILLIMETRES, standard_unit
from voxmeans._engine.arrays.stored import StoredArray, require_space, store
from voxmeans._engine.boxes import Runner
from voxmeans.io._errors import Refusal
from voxmeans.io._formats.tiff.instruments import NO_DATA_TAG
from voxmeans.io._note import NOTE_KEY, with_x_last
from voxmeans.io._scan import Scan

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_OME_TYPES = (*_IMAGEJ_TYPES, "int8", "int32", "uint32", "float64")
_OME_UNITS: dict[str | None, str] = {"um": "\N{MICRO SIGN}m", "angstrom": "Å", "inch": "in"}
_CLASSIC_TIFF_BYTES = 2**32 - 2**25
_DIRECTORY_BYTES = 256


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    if dtype.name not in _OME_TYPES:
        raise Refusal(f"Fiji does not open {dtype} values; convert them to float32, or use .npy")


def write(path: Path, scan: Scan, *, top_label: int | None, runner: Runner) -> None:
    is_noted = scan.affine is not None or scan.axis_order == "xyz" or scan.unit in ("inch", "cm")
    scan, note = with_x_last(scan)
    data = scan.data
    axes = ("T" if scan.time_axis == 0 else "") + "ZYX"[-len(scan.spatial_shape) :]
    is_rgb = scan.channel_axis == -1 and data.shape[-1] == 3 and data.dtype == np.uint8
    n_pages = math.prod(data.shape[: len(axes) - 2])
    if is_rgb:
        axes += "S"
    elif scan.channel_axis == -1:
        n_pages *= data.shape[-1]
        data, axes = np.moveaxis(data, -1, -3), axes.replace("YX", "CYX")
    is_big = data.nbytes + n_pages * _DIRECTORY_BYTES > _CLASSIC_TIFF_BYTES
    options: dict[str, Any]
    if path.stem.lower().endswith(".ome") or data.dtype.name not in _IMAGEJ_TYPES:
        metadata = _ome_metadata(scan) | ({"Description": f"{NOTE_KEY}={note}"} if is_noted else {})
        options = {"ome": True, "bigtiff": is_big}
    else:
        metadata = _imagej_metadata(scan, top_label) | ({NOTE_KEY: note} if is_noted else {})
        # Past 4 GiB, ImageJ's own way is one directory followed by all the slices.
        options = {"imagej": True, "truncate": is_big}
        if scan.spacing is not None:
            options["resolution"] = (1 / scan.spacing[-1], 1 / scan.spacing[-2])
    if scan.geotags:
        options["extratags"] = [
            *scan.geotags,
            *[(NO_DATA_TAG, "s", 0, "0")] * (top_label is not None),
        ]
    require_space(path.parent, data.nbytes)
    # The directories first, about a gap that the values then fill.
    gap: Any = tifffile.imwrite(
        path,
        shape=data.shape,
        dtype=data.dtype,
        photometric="rgb" if is_rgb else "minisblack",
        metadata={"axes": axes, **metadata},
        returnoffset=True,
        **options,
    )
    store(data, StoredArray(data.shape, data.dtype, [(path, gap[0])]), runner)


def _imagej_metadata(scan: Scan, top_label: int | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if top_label:
        metadata.update(min=0, max=top_label)  # The display range: labels are not black.
    if scan.spacing is not None:
        unit = standard_unit(scan.unit) or "pixel"
        metadata["unit"] = "".join(
            letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in unit
        )
        if len(scan.spacing) == 3:
            metadata["spacing"] = float(scan.spacing[0])
    if scan.time_step and scan.time_axis == 0:
        metadata["finterval"] = scan.time_step
    return metadata


def _ome_metadata(scan: Scan) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    unit = standard_unit(scan.unit)
    for axis, size in zip("XYZ", reversed(scan.spacing or ()), strict=False):
        metadata[f"PhysicalSize{axis}"] = float(size)
        metadata[f"PhysicalSize{axis}Unit"] = _OME_UNITS.get(
            unit, unit if unit in MILLIMETRES else "pixel"
        )
    if scan.time_step and scan.time_axis == 0:
        metadata["TimeIncrement"] = scan.time_step
    return metadata
