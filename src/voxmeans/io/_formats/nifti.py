"""NIfTI, Analyze and MGH, through nibabel. The spatial axes stay in its order, (i, j, k)."""

import gzip
import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.volumeutils import apply_read_scaling
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from voxmeans._base.units import factor, standard_unit
from voxmeans._engine.arrays.kinds import Array, is_deferred, mapped
from voxmeans._engine.arrays.stored import StoredArray, created, store
from voxmeans._engine.boxes import Runner
from voxmeans.io._colour import colour_scan
from voxmeans.io._errors import (
    MAX_DEFLATE_RATIO,
    TRUNCATED,
    Refusal,
    check_claimed_size,
    require_parts,
)
from voxmeans.io._resample import irregularities
from voxmeans.io._scan import Scan
from voxmeans.io._world import transposed, voxel_steps, world_affine

_KINDS: tuple[Any, ...] = (
    *(nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair, nibabel.Nifti2Pair),
    *(nibabel.Spm2AnalyzeImage, nibabel.MGHImage),
)
_ROUNDED_QUATERNION = 1e-4
_SURFACE_INTENTS = range(3000, 3100)
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}  # by the code of the unit
_TIME_UNIT_BITS = 0b111000
_RGB = np.dtype([("R", "u1"), ("G", "u1"), ("B", "u1")])
_NIFTI_1_MAX_LENGTH = 32767
_UNIT_CODES = {"m": 1, "mm": 2, "um": 3}
_SPACE_UNIT_BITS = 0b111
_UNIT_STAND_INS = {"pm": "um", "angstrom": "um", "nm": "um", "cm": "mm", "inch": "mm", "km": "m"}
# Marks our own files that were (z, y, x), so that they come back as they were written.
_FROM_ZYX = b"voxmeans axes=zyx"


def parts(path: Path) -> list[Path]:
    """Both files of a pair, and SPM's transform."""
    files = nibabel.Spm2AnalyzeImage.filespec_to_file_map(path).values()
    return list(filter(Path.is_file, (Path(str(one.filename)) for one in files)))


def read(path: Path, *, as_labels: bool) -> Scan:
    image = _opened(path)
    proxy, values = image.dataobj, Path(image.file_map["image"].filename)
    is_packed, size = values.suffix.lower() in (".gz", ".mgz"), values.stat().st_size
    room = size * MAX_DEFLATE_RATIO if is_packed else size - proxy.offset
    shape = tuple(map(int, image.shape))
    check_claimed_size(shape, proxy.dtype.itemsize, room=room, streams=not is_packed)
    if is_packed:
        stored: Array = np.asarray(proxy)
    else:
        stored = StoredArray(shape[::-1], proxy.dtype, [(values, proxy.offset)])
        if (proxy.slope, proxy.inter) != (1, 0):
            stored = mapped(
                partial(apply_read_scaling, slope=proxy.slope, inter=proxy.inter), stored
            )
        stored = stored.transpose(range(stored.ndim)[::-1])
    if not isinstance(image, nibabel.Nifti1Pair):  # MGH and Analyze are in millimetres
        scan = _values(stored)
        return replace(scan, spacing=_zooms(scan, image.header), unit="mm", affine=image.affine)
    scan = _with_geometry(_values(stored), image.header)
    return transposed(scan) if image.header["descrip"] == _FROM_ZYX else scan


def _opened(path: Path) -> Any:
    if path.name.lower().removesuffix(".gz").endswith((".hdr", ".img")):
        files = nibabel.AnalyzeImage.filespec_to_file_map(path).values()
        require_parts(Path(str(one.filename)) for one in files)
    kind: Any = next((one for one in _KINDS if one.path_maybe_image(path)[0]), None)
    if kind is None:
        is_nifti = ".nii" in path.name.lower()
        raise Refusal(TRUNCATED if is_nifti else "it has no Analyze header; check its suffix")
    # Scanners round a quaternion by more than nibabel allows.
    header = type("Header", (kind.header_class,), {"quaternion_threshold": _ROUNDED_QUATERNION})
    files = kind.filespec_to_file_map(path)
    if len(files) == 1:  # nibabel would respell a suffix in mixed case
        files["image"].filename = str(path)
    lenient: Any = type("Image", (kind,), {"header_class": header})
    image = lenient.from_file_map(files, mmap=False)
    if isinstance(image, nibabel.Nifti1Pair) and image.header["intent_code"] in _SURFACE_INTENTS:
        raise Refusal("it holds surface data, not voxels; export a volume")
    return image


def _zooms(scan: Scan, header: Any) -> tuple[float, ...]:
    """Through text, so that the 0.7 of a 32-bit header does not become 0.699999988."""
    return tuple(float(str(zoom)) for zoom in header.get_zooms()[: len(scan.spatial_shape)])


def _values(stored: Array) -> Scan:
    """Move the file's axes (i, j, k, t, c) to ([t,] i, j, k [, c])."""
    space = stored.shape[:3]
    frames, channels, *others = [*map(int, stored.shape[3:]), 1, 1]
    is_rgb = stored.dtype.names is not None
    if max(others, default=1) > 1 or (is_rgb and channels > 1):
        raise Refusal(f"its shape {stored.shape} goes beyond space, time and channels; split it")
    stored = stored.reshape((*space, frames, channels))
    if is_rgb:
        stored = mapped(structured_to_unstructured, stored[..., 0])
    samples = np.moveaxis(stored, -2, 0) if frames > 1 else stored[..., 0, :]
    if not is_deferred(samples):
        samples = np.ascontiguousarray(samples, dtype=samples.dtype.newbyteorder("="))
    alpha = None
    if is_rgb and samples.shape[-1] == 4:
        samples, alpha = samples[..., :3], samples[..., 3]
    scan = colour_scan(samples, alpha=alpha, is_rgb=is_rgb)
    return replace(scan, time_axis=0 if frames > 1 else None, axis_order="xyz")


def _with_geometry(scan: Scan, header: nibabel.Nifti1Header) -> Scan:
    n_axes = len(scan.spatial_shape)
    affine = header.get_best_affine()
    unit_code = int(header["xyzt_units"]) & _SPACE_UNIT_BITS
    unit = next((name for name, code in _UNIT_CODES.items() if code == unit_code), None)
    if scan.time_axis == 0 and (
        seconds := _SECONDS.get(int(header["xyzt_units"]) & _TIME_UNIT_BITS)
    ):
        scan = replace(scan, time_step=float(str(header.get_zooms()[3])) * seconds or None)
    spacing, sform_code, qform_code = (
        _zooms(scan, header),
        int(header["sform_code"]),
        int(header["qform_code"]),
    )
    if not (sform_code or qform_code):
        scan = replace(scan, sform_code=0)
    if (
        not (sform_code or qform_code)
        or not np.isfinite(affine).all()
        or np.linalg.det(affine) == 0
    ):
        return replace(scan, spacing=spacing, unit=unit) if np.isfinite(spacing).all() else scan
    sizes = voxel_steps(affine[:3, :n_axes])
    # A transform to a template may also scale, and then says nothing of a voxel's size.
    is_tilted = np.allclose(spacing, np.linalg.norm(affine[:3, :n_axes], axis=0), 1e-4, 0)
    is_forgotten = not qform_code and set(spacing) == {1}
    if (is_tilted or is_forgotten) and not np.allclose(spacing, sizes, rtol=1e-5, atol=0):
        spacing = sizes
    return replace(
        scan,
        spacing=spacing,
        unit=unit,
        affine=affine,
        qform=header.get_qform() if sform_code and qform_code else None,
        sform_code=sform_code,
        qform_code=qform_code,
    )


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    if dtype.kind == "b" or dtype == np.float16 or dtype.itemsize > 8:
        raise Refusal(f"NIfTI does not hold {dtype} values; convert them to uint8 or float32")


def write(path: Path, scan: Scan, *, top_label: int | None, runner: Runner | None = None) -> None:
    scan = replace(scan, affine=world_affine(scan))
    is_from_zyx = scan.axis_order == "zyx"
    if is_from_zyx:
        scan = transposed(scan)  # Fiji and ITK take the first axis for x.
    stored = _stored_values(scan)
    is_long = max(stored.shape) > _NIFTI_1_MAX_LENGTH
    # A new header: a reused one would bring its scale factor and its patient details along.
    header = (nibabel.Nifti2Header if is_long else nibabel.Nifti1Header)()
    header.set_data_dtype(stored.dtype)
    header.set_data_shape(stored.shape)
    unit, rescale = _stored_unit(scan.unit)
    affine = world_affine(scan)
    header.set_sform(rescale @ affine, code=scan.sform_code)
    header.set_qform(rescale @ (affine if scan.qform is None else scan.qform), code=scan.qform_code)
    if scan.spacing and not irregularities(scan):  # a template's sform may have other steps
        header["pixdim"][1 : 1 + len(scan.spacing)] = rescale[0, 0] * np.array(scan.spacing)
    header["xyzt_units"] = _UNIT_CODES.get(unit, 0)
    if scan.time_step and scan.time_axis == 0:
        header["pixdim"][4] = scan.time_step
        header["xyzt_units"] |= min(_SECONDS)
    header["descrip"] = _FROM_ZYX if is_from_zyx else b""
    if top_label is not None:
        header.set_intent("label")
        header["cal_max"] = top_label
    elif stored.ndim == 5:
        header.set_intent("vector")
    header.write_to(start := io.BytesIO())
    in_order = stored.transpose(range(stored.ndim)[::-1])
    if runner:
        store(in_order, created(path, in_order.shape, stored.dtype, start.getvalue()), runner)
        return
    with path.open("wb") as file, gzip.GzipFile("", "wb", 1, file, 0) as packed:
        packed.write(start.getvalue())
        packed.writelines(plane.tobytes() for plane in in_order)


def _stored_values(scan: Scan) -> Array:
    """Move the axes ([t,] i, j [, k] [, c]) to the file's (i, j, k, t, c)."""
    data, has_channels = scan.data, scan.channel_axis == -1
    if has_channels and data.shape[-1] == 3 and data.dtype == np.uint8:
        data = mapped(partial(unstructured_to_structured, dtype=_RGB), data, ndim=data.ndim - 1)
        has_channels = False
    if scan.time_axis is None and not has_channels:
        return data
    n_channels = data.shape[-1] if has_channels else 1
    frames = 1 if scan.time_axis is None else len(data)
    data = np.moveaxis(data.reshape((frames, *(*scan.spatial_shape, 1)[:3], n_channels)), 0, 3)
    return data if has_channels else data[..., 0]


def _stored_unit(unit: str | None) -> tuple[str, np.ndarray]:
    """Give the nearest unit that NIfTI knows, and the matrix that converts to it."""
    unit = standard_unit(unit) or ""
    stored = _UNIT_STAND_INS.get(unit, unit)
    return stored, np.diag([*[factor(unit, stored)] * 3, 1.0])
