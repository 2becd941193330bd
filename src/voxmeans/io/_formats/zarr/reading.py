"""A Zarr array, or the finest level of an OME-Zarr image."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from voxmeans._base.units import factor, standard_unit
from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans._engine.boxes import Box
from voxmeans.io._axis_roles import ordered
from voxmeans.io._colour import colour_scan
from voxmeans.io._errors import MAX_BYTES, Refusal, check_claimed_size
from voxmeans.io._formats.registry import is_store
from voxmeans.io._note import NOTE_KEY, with_array_note, with_note
from voxmeans.io._scan import SECONDS, Scan
from voxmeans.io._world import world_affine

_AXIS_LETTERS = {"time": "T", "channel": "C"}


class Chunked(LazyArray):
    def __init__(self, array: Any) -> None:
        self._array, self.grain = array, array.chunks
        self.shape, self.dtype = array.shape, array.dtype.newbyteorder("=")

    def read(self, box: Box) -> np.ndarray:
        values, place = np.asarray(self._array[box], self.dtype), self._array.store_path
        # A chunk that is not there reads as zeros; so does every one, if the store has gone.
        if not is_store(place.store.root / place.path):
            raise Refusal("the store was moved, or its disk is gone; put it back")
        return values


def read(path: Path, *, as_labels: bool) -> Scan:
    node = zarr.open(zarr.storage.LocalStore(path.absolute(), read_only=True), mode="r")
    if isinstance(node, zarr.Group):
        if images := _ome(node).get("multiscales"):
            return _image(node, images[0])
        members = sorted(set(node) - {"OME"})
        if len(members) == 1:
            return read(path / members[0], as_labels=as_labels)
        raise Refusal(
            f"it is a group of {len(members)} members, with no image of its own; give the path of "
            f"one, such as {path / (members or ['name'])[0]}"
        )
    scan, note = Scan(_values(node), channel_axis="auto"), node.attrs.get(NOTE_KEY)
    return with_array_note(scan, note) if isinstance(note, str) else scan


def _ome(group: zarr.Group) -> Any:
    """Version 0.5 has a key of its own, and 0.4 does not."""
    return group.attrs.get("ome", group.attrs)


def _values(array: Any) -> Chunked:
    described = array.metadata.to_dict()
    codecs = [described.get(key) for key in ("filters", "compressor", "codecs")]
    if "pickle" in json.dumps(codecs, default=str):
        raise Refusal("it holds pickled objects, which can run code; save an array of numbers")
    check_claimed_size(array.shape, array.dtype.itemsize, room=MAX_BYTES, streams=True)
    return Chunked(array)


def _image(group: zarr.Group, image: Any) -> Scan:
    level, axes = image["datasets"][0], image.get("axes")
    steps = [*level["coordinateTransformations"], *image.get("coordinateTransformations", ())]
    if systems := image.get("coordinateSystems"):  # from version 0.6
        step = level["coordinateTransformations"][0]
        name = step["output"]["name"] if isinstance(step["output"], dict) else step["output"]
        axes = next(one["axes"] for one in systems if one["name"] == name)
        steps = step.get("transformations", [step])
    if not axes or not isinstance(axes[0], dict):
        raise Refusal("it is OME-Zarr from before version 0.4; convert it to 0.4 or 0.5")
    letters = "".join(_AXIS_LETTERS.get(one.get("type"), one["name"][:1].upper()) for one in axes)
    samples, has_time = ordered(_values(group[level["path"]]), letters, "OME-Zarr")
    scan = replace(
        colour_scan(samples, alpha=None, is_rgb=False), time_axis=0 if has_time else None
    )

    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for step in steps:
        factors = np.array(step.get("scale", 1), float)
        scale, shift = scale * factors, shift * factors + step.get("translation", 0)
    spatial = [letters.index(letter) for letter in "ZYX"[-len(scan.spatial_shape) :]]
    units = [standard_unit(axes[axis].get("unit")) for axis in spatial]
    to_last = [factor(unit, units[-1]) for unit in units]
    scale[spatial], shift[spatial] = scale[spatial] * to_last, shift[spatial] * to_last
    if has_time and (seconds := SECONDS.get(axes[letters.index("T")].get("unit"))):
        scan = replace(scan, time_step=float(scale[letters.index("T")]) * seconds)
    # The format has no way to leave the scale out, and so 1 with no unit stands for that.
    if (scale[spatial] > 0).all() and (units[-1] or (scale[spatial] != 1).any()):
        scan = replace(scan, spacing=tuple(scale[spatial].tolist()), unit=units[-1])
    if shift[spatial].any():
        affine = world_affine(scan).copy()
        affine[:3, 3] = affine[:3, : len(spatial)] @ (shift[spatial] / (scan.spacing or 1))
        scan = replace(scan, affine=affine)
    note = group.attrs.get(NOTE_KEY)
    return with_note(scan, note if isinstance(note, str) else None)
