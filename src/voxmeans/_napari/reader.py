"""Open in napari the formats that it cannot read itself, with their scale."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from voxmeans import io
from voxmeans._base.units import MILLIMETRES
from voxmeans.io._sources import image_files
from voxmeans.io._world import origin_along_axes

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Of folders, only those of DICOM files are taken."""
    if not isinstance(path, str) or (Path(path).is_dir() and not image_files(Path(path))[1]):
        return None
    return read


def read(path: str) -> list[LayerData]:
    scan = io.read(path).with_channel_axis("auto")
    options: dict[str, Any] = {"name": io.stem(path), "rgb": False}
    n_before, n = int(scan.time_axis == 0), len(scan.spatial_shape)
    if scan.spacing:
        options["scale"] = (1.0,) * n_before + scan.spacing
    if scan.spacing and scan.unit in MILLIMETRES:
        options["units"] = ("pixel",) * n_before + (scan.unit,) * n
    if scan.affine is not None:
        options["translate"] = (0.0,) * n_before + tuple(origin_along_axes(scan))
    if not scan.channel_axis:
        return [(scan.data, options, "image")]
    if scan.data.shape[-1] == 3 and scan.data.dtype == "uint8":
        return [(scan.data, options | {"rgb": True}, "image")]
    return [
        (scan.data[..., channel], options | {"name": f"{options['name']} {channel + 1}"}, "image")
        for channel in range(scan.data.shape[-1])
    ]
