"""The projections and their geometry, as the file and the flags give them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from voxmeans import ct, io
from voxmeans._base.units import MILLIMETRES, standard_unit
from voxmeans._engine.arrays.kinds import Array, is_deferred
from voxmeans._pipeline.messages import given
from voxmeans._pipeline.resources import Scratch
from voxmeans.ct._prepare import prepared as line_integrals
from voxmeans.ct._sinogram import checked_sinogram
from voxmeans.ct._tilt import upright
from voxmeans.io._streaming import is_large

Values = dict[str, Any]


def read(source: Path, values: Values) -> ct.Projections:
    projections = ct.read_projections(source, lazy=True)
    stated: Values = {name: _frames(values[name]) for name in ("flats", "darks") if values[name]}
    n_views = len(projections.data)
    if projections.data.shape[1:-1] == (1,):  # one row makes a picture, not a stack of one
        stated["data"] = projections.data[:, 0]
    if projections.pixel_size and values["unit"] and not values["pixel_size"]:
        if (unit := standard_unit(values["unit"])) not in MILLIMETRES:
            raise ValueError(f"The file's pixel size cannot be put in {unit}; give --pixel-size.")
        stated["pixel_size"] = projections.pixel_size / MILLIMETRES[unit]
    if values["angles"]:
        stated["angles_deg"] = _angles(values["angles"])
    elif values["arc"]:
        stated["angles_deg"] = np.arange(n_views) * values["arc"] / n_views
    elif projections.angles_deg is None:
        raise ValueError(f"{source} holds no angles; give --angles FILE, or --arc 180 or 360.")
    return replace(projections, **stated)


def _frames(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r")
    scan = io.read(path, lazy=True)
    # Three or four frames are often saved as the channels of one.
    return np.moveaxis(scan.data, -1, 0) if scan.channel_axis == -1 else scan.data


def _angles(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.load(path).ravel()
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        angles = np.array(
            [float(line) for line in lines if line.strip() and not line.startswith("#")]
        )
    except ValueError as error:
        raise ValueError(
            f"{path} must hold one angle on each line, with a decimal point."
        ) from error
    return angles


def prepared(
    projections: ct.Projections, values: Values, scratch: Scratch
) -> tuple[Array, ct.ParallelBeam | ct.FanBeam, list[str]]:
    """The line integrals, their geometry with its centre, and what there is to say of them."""
    pixel_size = values["pixel_size"] or projections.pixel_size
    if values["source_origin"] and not pixel_size:
        raise ValueError("A fan beam needs --pixel-size, in the unit of its distances.")
    beam = {
        "angles_deg": projections.angles_deg,
        "center": values["center"],
        "pixel_size": pixel_size or 1.0,
    }
    distances = given(
        source_origin=values["source_origin"], source_detector=values["source_detector"]
    )
    geometry = ct.FanBeam(**beam, **distances) if distances else ct.ParallelBeam(**beam)

    sinogram, notes, progress = projections.data, [], scratch.runner.progress
    is_streamed = scratch.runner.cluster or is_large(4 * sinogram.size)
    sinogram = (
        scratch.by_rows(sinogram) if is_streamed and sinogram.ndim == 3 else np.asarray(sinogram)
    )
    if projections.are_counts if values["counts"] is None else values["counts"]:
        fields = projections.flats, projections.darks
        sinogram, n_repaired, n_stripes = line_integrals(
            sinogram, *fields, values["remove_stripes"], geometry, scratch.runner
        )
        if (
            values["counts"] is None
            and projections.flats is None
            and n_repaired > 0.05 * sinogram.size
        ):
            raise ValueError(
                "The detector's ends are bright, yet many values are not counts, so the "
                "projections look transposed; their axes must be (angle, [row,] column)."
            )
        if is_deferred(sinogram):  # it is read several times
            sinogram = scratch.kept(sinogram.swapaxes(0, 1), "Preparing").swapaxes(0, 1)
        source = "air at the detector's end" if projections.flats is None else "the flats"
        notes.append(
            f"The projections are counts, corrected by {source}; {n_repaired} readings were "
            f"repaired, and the stripes of {n_stripes} detector pixels removed."
        )
    else:
        notes.append("The projections are line integrals.")
    if sinogram.ndim == 3 and geometry.center is None:
        stack, _ = checked_sinogram(sinogram, geometry, scratch.runner)
        sinogram, tilt = upright(stack, geometry, scratch.runner)
        if tilt:
            notes.append(f"The axis was tilted by {tilt:.2f} degrees, which is corrected.")
        if tilt and is_deferred(sinogram):
            sinogram = scratch.kept(sinogram.swapaxes(0, 1), "Correcting the tilt").swapaxes(0, 1)
    if geometry.center is None:
        geometry = replace(
            geometry,
            center=ct.find_center(sinogram, geometry, workers=values["workers"], progress=progress),
        )
        notes.append(f"The centre of rotation was found at column {geometry.center:.2f}.")
    return sinogram, geometry, notes


def placed(
    image: Array,
    geometry: ct.ParallelBeam | ct.FanBeam,
    width: int,
    projections: ct.Projections,
    values: Values,
) -> io.Scan:
    """The slices with their spacing, if that is known. Detector pixels are taken to be square."""
    if not (values["pixel_size"] or projections.pixel_size):
        return io.Scan(image)
    row_height = geometry.pixel_size / geometry.magnification
    step = values["voxel_size"] or row_height * width / image.shape[-1]
    unit = values["unit"] or (None if values["pixel_size"] else "mm")
    return io.Scan(image).with_spacing((row_height, step, step)[-image.ndim :], unit)
