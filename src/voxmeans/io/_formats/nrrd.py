"""NRRD, through pynrrd. Its header lists the fastest axis first, and we list it last."""

import itertools
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from voxmeans._base.units import factor, standard_unit
from voxmeans.io._colour import colour_scan
from voxmeans.io._errors import MAX_DEFLATE_RATIO, Refusal, check_claimed_size, require_parts
from voxmeans.io._scan import Scan
from voxmeans.io._slices import numbered_names
from voxmeans.io._world import LPS_TO_RAS, SCANNER_SPACE, transposed, voxel_steps, world_affine

Header = dict[str, Any]

_LIST = re.compile(rb"data ?file:\s*LIST")
_SPATIAL_KINDS = ("domain", "space", "none", "???")
# Like ITK, take any other space for left-posterior-superior.
_SPACES_TO_RAS = {
    "right-anterior-superior": np.eye(4),
    "ras": np.eye(4),
    "left-anterior-superior": np.diag([-1.0, 1, 1, 1]),
    "las": np.diag([-1.0, 1, 1, 1]),
}
_ITEM_SIZES = (
    ("char", 1),
    ("8", 1),
    ("short", 2),
    ("16", 2),
    ("double", 8),
    ("long", 8),
    ("64", 8),
)
_VALUES_PER_BYTE = {
    "gz": MAX_DEFLATE_RATIO,
    "gzip": MAX_DEFLATE_RATIO,
    "bz2": math.inf,
    "bzip2": math.inf,
}
# Marks our own files that were (x, y, z), so that they come back as they were written.
_AXES_KEY = "voxmeans_axes"


def parts(path: Path) -> list[Path]:
    return _header(path)[1]


def _header(path: Path) -> tuple[Header, list[Path], int]:
    """With any detached data files, and its own length. pynrrd knows of only one such file."""
    with path.open("rb") as file:
        lines = list(itertools.takewhile(bytes.strip, file))
        length = file.tell()
    end = next((n for n, line in enumerate(lines, 1) if _LIST.match(line)), len(lines))
    header = nrrd.read_header(iter(lines[:end]))
    field = header.pop("datafile", None) or header.pop("data file", None)
    names = [os.fsdecode(line.strip()) for line in lines[end:]] or numbered_names(field or "")
    return header, [path.parent / name for name in names if name], length


def read(path: Path, *, as_labels: bool) -> Scan:
    header, files, length = _header(path)
    require_parts(files)
    shape, pieces = tuple(header["sizes"][::-1].tolist()), []
    room: float = sum(one.stat().st_size for one in files or [path])
    room *= _VALUES_PER_BYTE.get(header["encoding"], 1)
    itemsize = next((size for word, size in _ITEM_SIZES if word in header["type"]), 4)
    check_claimed_size(shape, itemsize, room=room * itemsize)
    flat = header | {"dimension": 1, "sizes": np.array([math.prod(shape) // (len(files) or 1)])}
    for one in files or [path]:
        with one.open("rb") as file:
            file.seek(0 if files else length)
            pieces.append(nrrd.read_data(flat, file, index_order="C"))
    stored = (pieces[0] if len(pieces) == 1 else np.concatenate(pieces)).reshape(shape)
    time, space, channels = _axes(header)
    samples = stored.transpose([stored.ndim - 1 - axis for axis in (*time, *space, *channels)])
    samples = np.ascontiguousarray(samples, stored.dtype.newbyteorder("="))
    scan = _with_geometry(_coloured(samples, header, channels), header, space, has_time=bool(time))
    return transposed(scan) if header.get(_AXES_KEY) == "xyz" else scan


def _kinds(header: Header) -> list[str]:
    return [kind.lower() for kind in header.get("kinds", ["domain"] * header["dimension"])]


def _axes(header: Header) -> tuple[list[int], list[int], list[int]]:
    """Sort the header's axes, slowest first, into time, space and channels."""
    kinds, directions = _kinds(header), header.get("space directions")
    time, space, channels = [], [], []
    for axis in reversed(range(len(kinds))):
        has_direction = directions is None or not np.isnan(directions[axis]).all()
        if kinds[axis] in _SPATIAL_KINDS and has_direction:
            space.append(axis)
        elif kinds[axis] == "time" or (kinds[axis] == "list" and _is_sequence(header, axis)):
            time.append(axis)
        else:
            channels.append(axis)
    if len(space) == 4:
        time.append(space.pop(0))  # ITK writes time as a fourth spatial axis.
    if len(time) > 1 or len(channels) > 1 or len(space) not in (2, 3):
        raise Refusal(
            "its axes are not 2 or 3 of space, with at most one each of "
            "time and channels; save an image or a volume"
        )
    return time, space, channels


def _is_sequence(header: Header, axis: int) -> bool:
    """3D Slicer lists time first and gives it an index, or else lists it last."""
    return f"axis {axis} index type" in header or axis == header["dimension"] - 1


def _coloured(samples: np.ndarray, header: Header, channels: list[int]) -> Scan:
    if not channels:
        return Scan(samples)
    kind = _kinds(header)[channels[0]]
    if kind == "rgba-color":
        return colour_scan(samples[..., :3], alpha=samples[..., 3], is_rgb=True)
    return colour_scan(samples, alpha=None, is_rgb=kind == "rgb-color")


def _with_geometry(scan: Scan, header: Header, space: list[int], *, has_time: bool) -> Scan:
    scan = replace(scan, time_axis=0 if has_time else None, axis_order="zyx")
    if "space directions" in header:
        units = [*map(standard_unit, header.get("space units", [None])[:3])]
        unit, affine = units[0], _affine(header, space)
        affine[: len(units)] *= [[factor(one, unit)] for one in units]
        if np.isfinite(affine).all() and np.linalg.det(affine) != 0:
            spacing = voxel_steps(affine[:3, len(space) - 1 :: -1])[::-1]
            codes: Header = {"sform_code": SCANNER_SPACE, "qform_code": SCANNER_SPACE}
            scan = replace(scan, spacing=spacing, unit=unit, affine=affine, **codes)
    elif "spacings" in header:
        steps = np.abs(header["spacings"][space])
        if np.isfinite(steps).all() and steps.all():
            units = [
                standard_unit(header["units"][n]) if "units" in header else None for n in space
            ]
            steps = steps * [factor(one, units[-1]) for one in units]
            scan = replace(scan, spacing=tuple(steps.tolist()), unit=units[-1])
    return _without_depth(scan) if len(space) == 3 and scan.spatial_shape[0] == 1 else scan


def _affine(header: Header, space: list[int]) -> np.ndarray:
    columns = header["space directions"][space, :3].T
    affine = np.eye(4)
    affine[:3, : len(space)] = 0
    affine[: len(columns), : len(space)] = columns
    affine[: len(columns), 3] = header.get("space origin", np.zeros(len(columns)))[:3]
    if len(space) == 2:
        normal = np.cross(affine[:3, 1], affine[:3, 0])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return _SPACES_TO_RAS.get(header.get("space", "").lower(), LPS_TO_RAS) @ affine


def _without_depth(scan: Scan) -> Scan:
    """Turn a volume of one slice into an image, which keeps its place in the world."""
    depth_axis = 1 if scan.time_axis == 0 else 0
    return replace(
        scan,
        data=scan.data.squeeze(depth_axis),
        mask=None if scan.mask is None else scan.mask.squeeze(depth_axis),
        spacing=scan.spacing and scan.spacing[1:],
        affine=None if scan.affine is None else scan.affine[:, [1, 2, 0, 3]],
    )


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    if dtype.kind == "b" or dtype == np.float16 or dtype.itemsize > 8:
        raise Refusal(f"NRRD does not hold {dtype} values; convert them to uint8 or float32")


def _as_itk_reads_nifti(scan: Scan) -> Scan:
    """In millimetres, since it ignores an NRRD file's unit; and by the qform, if that differs."""
    n = len(scan.spatial_shape)
    if scan.qform is not None and not np.allclose(
        voxel_steps(world_affine(scan)[:3, :n]), scan.spacing or 1, 1e-3, 0
    ):
        scan = replace(scan, affine=scan.qform)
    return scan.with_spacing(scan.spacing_mm or (), "mm") if factor(scan.unit, "mm") != 1 else scan


def write(path: Path, scan: Scan, *, top_label: int | None) -> None:
    header: Header = {"encoding": "gzip"}
    if scan.axis_order == "xyz":
        scan, header[_AXES_KEY] = transposed(_as_itk_reads_nifti(scan)), "xyz"
    data, n_axes = scan.data, len(scan.spatial_shape)
    affine = LPS_TO_RAS @ world_affine(scan)
    if n_axes == 2 and affine[2, [0, 1, 3]].any():
        # ITK reads an image that lies outside the plane z = 0 only as a volume of one slice.
        data = np.expand_dims(data, (1 if scan.time_axis == 0 else 0))
        affine = affine[:, [2, 0, 1, 3]]
        n_axes = 3
    is_rgb = data.shape[-1] == 3 and data.dtype == np.uint8
    channels = ["RGB-color" if is_rgb else "vector"] if scan.channel_axis == -1 else []
    time = ["list"] if scan.time_axis == 0 else []  # As in 3D Slicer's sequences.
    header["kinds"] = [*channels, *["domain"] * n_axes, *time]
    if scan.spacing or scan.affine is not None:
        directions = np.full((data.ndim, n_axes), np.nan)
        directions[len(channels) :][:n_axes] = affine[:n_axes, :n_axes].T[::-1]
        header |= {"space": "left-posterior-superior"} if n_axes == 3 else {"space dimension": 2}
        header |= {"space directions": directions, "space origin": affine[:n_axes, 3]}
        if unit := standard_unit(scan.unit):
            header["space units"] = [unit.encode("ascii", "replace").decode()] * n_axes
    with path.open("wb") as file:
        nrrd.write(file, data, header, compression_level=1, index_order="C")
