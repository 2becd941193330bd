"""Write a Zarr array; or, where the name ends in .ome.zarr, OME-Zarr 0.5 with a pyramid."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from voxmeans._base.units import standard_unit
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.lazy import LazyArray
from voxmeans._engine.arrays.passes import each_task, task_boxes
from voxmeans._engine.boxes import Box, Runner, Shape
from voxmeans.io._errors import Refusal
from voxmeans.io._formats.zarr.reading import Chunked
from voxmeans.io._note import NOTE_KEY, array_note, with_x_last
from voxmeans.io._palette import palette
from voxmeans.io._scan import Scan
from voxmeans.io._world import origin_along_axes

_CHUNK_SIZE = 1 << 20
_SMALLEST_LEVEL = 128  # along its longest side
_MOST_COLOURS = 1024
_OME_UNITS = {
    "pm": "picometer",
    "angstrom": "angstrom",
    "km": "kilometer",
    "nm": "nanometer",
    "um": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "inch": "inch",
}


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    if dtype.itemsize > 8:
        raise Refusal(f"Zarr does not hold {dtype} values; convert them to float64")


def write(path: Path, scan: Scan, *, top_label: int | None, runner: Runner) -> None:
    """`path` lies in a folder of its own, where a record of each finished task is kept."""
    n_before, n_spatial = (1 if scan.time_axis == 0 else 0), len(scan.spatial_shape)
    if not path.name.lower().endswith(".ome.zarr"):
        spatial = range(n_before, n_before + n_spatial)
        array, _ = _filled(path, "", scan.data, spatial, None, runner)
        array.attrs[NOTE_KEY] = array_note(scan)
        return
    (scan, note), has_channels = with_x_last(scan), scan.channel_axis == -1
    before = [scan.time_step or 1.0] * n_before + [1.0] * has_channels
    data = np.moveaxis(scan.data, -1, n_before) if has_channels else scan.data
    names = [*"t" * n_before, *"c" * has_channels, *"zyx"[-n_spatial:]]
    spatial = range(len(names) - n_spatial, len(names))
    steps = np.array(scan.spacing or (1,) * n_spatial, float)
    datasets: list[dict[str, Any]] = []
    top = top_label or 0
    while len(datasets) < 2 or max(data.shape[-n_spatial:]) > _SMALLEST_LEVEL // 2:
        array, highest = _filled(path, str(len(datasets)), data, spatial, names, runner)
        top = max(top, highest)
        transforms = [{"type": "scale", "scale": before + steps.tolist()}]
        if (origin := origin_along_axes(scan)).any():
            transforms += [
                {"type": "translation", "translation": [0.0] * spatial.start + origin.tolist()}
            ]
        datasets.append({"path": str(len(datasets)), "coordinateTransformations": transforms})
        # Thick slices are thinned only once the other axes have caught up.
        is_long = np.array(data.shape[-n_spatial:]) > 1
        strides = 1 + (is_long & (steps < 1.5 * steps.min(where=is_long, initial=np.inf)))
        data, steps = Chunked(array)[..., *(np.s_[::n] for n in strides.tolist())], steps * strides
    ome: Any = {
        "version": "0.5",
        "multiscales": [{"axes": _axes(names, scan), "datasets": datasets, "type": "nearest"}],
    }
    if top_label is not None:
        colours = palette(min(max(top, 1), _MOST_COLOURS)).tolist()
        entries = [{"label-value": n, "rgba": [*rgb, 255]} for n, rgb in enumerate(colours) if n]
        ome["image-label"] = {"colors": entries}
    zarr.open_group(path, mode="a").attrs.update({"ome": ome, NOTE_KEY: note})


def _axes(names: list[str], scan: Scan) -> list[dict[str, str]]:
    unit = _OME_UNITS.get(standard_unit(scan.unit) or "") if scan.spacing else None
    others = {
        "t": {"type": "time"} | ({"unit": "second"} if scan.time_step else {}),
        "c": {"type": "channel"},
    }
    space = {"type": "space"} | ({"unit": unit} if unit else {})
    return [{"name": name} | others.get(name, space) for name in names]


def _chunks(data: Array, spatial: range) -> Shape:
    """About cubes, made of the blocks that a lazy result is computed in: none is done twice."""
    own = data.grain if isinstance(data, LazyArray) else (1,) * data.ndim
    is_blocked = all(own[axis] > 1 or data.shape[axis] == 1 for axis in spatial)
    sides = [side if is_blocked or axis not in spatial else 1 for axis, side in enumerate(own)]
    if spatial.stop < data.ndim:
        sides[-1] = data.shape[-1]
    while math.prod(sides) <= _CHUNK_SIZE // 2:
        if not (short := [axis for axis in reversed(spatial) if sides[axis] < data.shape[axis]]):
            break
        sides[min(short, key=sides.__getitem__)] *= 2
    return tuple(map(min, sides, data.shape))


def _filled(
    path: Path, name: str, data: Array, spatial: range, names: list[str] | None, runner: Runner
) -> tuple[zarr.Array, int]:
    """Write whichever tasks have no record yet. Give the array, and its highest whole value."""
    array: Any = zarr.open_array(
        zarr.storage.LocalStore(path.absolute()),
        path=name,
        mode="a",
        shape=data.shape,
        dtype=data.dtype,
        chunks=_chunks(data, spatial),
        dimension_names=names,
        codecs=[zarr.codecs.BytesCodec(), ZstdCodec(level=1)],
    )
    done = path.parent.absolute() / f"done{name}"
    done.mkdir(exist_ok=True)

    def chunks_in(box: Box) -> Box:
        return tuple(
            slice(p.start // n, -(-p.stop // n)) for p, n in zip(box, array.chunks, strict=True)
        )

    def write_task(box: Box, values: np.ndarray) -> int:
        array[box] = values
        (done / "_".join(f"{part.start}-{part.stop}" for part in chunks_in(box))).touch()
        return int(values.max()) if values.dtype.kind == "u" else 0

    is_done = np.zeros(array.cdata_shape, bool)
    for record in done.glob("[0-9]*"):
        is_done[*(slice(*map(int, span.split("-"))) for span in record.name.split("_"))] = True
    boxes = task_boxes(data, array.chunks, runner)
    jobs = [(box, box) for box in boxes if not is_done[chunks_in(box)].all()]
    highest = max(each_task(write_task, [data], jobs, runner, "Writing"), default=0)
    for leftover in (path / name).rglob("*.partial"):  # of a chunk that a kill cut short
        leftover.unlink()
    return array, highest
