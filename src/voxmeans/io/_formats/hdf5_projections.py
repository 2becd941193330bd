"""Projections in HDF5, in the Data Exchange or the NXtomo layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from voxmeans._base.units import MILLIMETRES, standard_unit
from voxmeans._engine.arrays.kinds import Array, stacked
from voxmeans.io._errors import Refusal, decoding, naming, require
from voxmeans.io._formats.registry import HDF5
from voxmeans.io._streaming import Named

_PROJECTION, _FLAT, _DARK = 0, 1, 2  # NXtomo's image keys


def read_hdf5(path: Path) -> dict[str, Any]:
    with naming("read", path):
        h5py = require("h5py", extra="hdf5")
        path.stat()  # a missing file is not a damaged one
        with decoding(), h5py.File(path, "r") as file:
            return _data_exchange(file["exchange"]) if "exchange/data" in file else _nxtomo(file)


def write_data_exchange(
    path: Path, counts: np.ndarray, flat: np.ndarray, angles_deg: np.ndarray
) -> None:
    with naming("write", path), require("h5py", extra="hdf5").File(path, "w") as file:
        file["implements"] = "exchange"
        file["exchange/data"], file["exchange/data_white"] = counts, flat
        file["exchange/theta"] = angles_deg
        file["exchange/theta"].attrs["units"] = "degrees"


def _data_exchange(group: Any) -> dict[str, Any]:
    names = {"data": "data", "flats": "data_white", "darks": "data_dark"}
    found = {key: _frames(group[name]) for key, name in names.items() if name in group}
    found = {key: values for key, values in found.items() if values.size or key == "data"}
    for key in found:
        if _text(group[names[key]].attrs.get("axes", "")).startswith("y:"):  # stored as sinograms
            found[key] = found[key].swapaxes(0, 1)
    return found | {"angles_deg": _degrees(group["theta"]) if "theta" in group else None}


def _nxtomo(file: Any) -> dict[str, Any]:
    def scans_among(names: Iterable[str]) -> list[str]:
        return [name for name in names if f"{name}/instrument/detector/image_key" in file]

    # Diamond puts the scan in a subentry.
    groups = (name for name in file if hasattr(file.get(name), "keys"))
    entries = scans_among(f"{name}/{inner}" for name in groups for inner in file[name])
    entries = entries or scans_among(file)
    if len(entries) != 1:
        held = (
            f"{len(entries)} NXtomo scans"
            if entries
            else "neither Data Exchange nor NXtomo projections"
        )
        raise Refusal(f"it holds {held}; save one scan in one of those layouts")
    detector = file[entries[0]]["instrument/detector"]
    keys, frames = _values(detector["image_key"]), _frames(detector["data"])
    used = keys == _PROJECTION
    if "image_key_control" in detector:  # -1 marks a view that was taken again, to check alignment
        used &= _values(detector["image_key_control"]) == _PROJECTION
    if not used.any():
        raise Refusal("its image_key marks no frame as a projection; give the scan, not its flats")
    angles = _degrees(file[entries[0]]["sample/rotation_angle"])
    fields = {
        name: _picked(frames, keys == key)
        for name, key in (("flats", _FLAT), ("darks", _DARK))
        if key in keys
    }
    found = {"data": _picked(frames, used), "angles_deg": angles[used], **fields}
    # The sample's comes last, and wins: optics may lie between it and the detector.
    for group in (detector, file[entries[0]]["sample"]):
        if (size := group.get("x_pixel_size")) is not None:
            unit = standard_unit(_text(size.attrs.get("units", size.attrs.get("unit", ""))))
            if unit in MILLIMETRES and (step := float(np.ravel(size[()])[0])) > 0:
                found["pixel_size"] = step * MILLIMETRES[unit]
    return found


def _picked(frames: Array, is_used: np.ndarray) -> Array:
    numbers = np.arange(len(frames))[is_used].tolist()
    if numbers[-1] - numbers[0] < len(numbers):
        return frames[numbers[0] : numbers[-1] + 1]
    return stacked([frames[number] for number in numbers])


def _frames(dataset: Any) -> Array:
    return Named(HDF5.load().lazy_values(dataset), Path(dataset.file.filename))


def _values(dataset: Any) -> np.ndarray:
    return np.asarray(HDF5.load().lazy_values(dataset))


def _degrees(dataset: Any) -> np.ndarray:
    angles = _values(dataset).astype(np.float64).ravel()
    unit = _text(dataset.attrs.get("units", dataset.attrs.get("unit", "")))
    return np.degrees(angles) if unit.lower().startswith("rad") else angles


def _text(value: Any) -> str:
    value = np.ravel(value)[0]
    return value.decode() if isinstance(value, bytes) else str(value)
