"""Zeiss's CZI, through pylibCZIrw. Each scene is an image, with its tiles joined."""

from pathlib import Path

import numpy as np
from pylibCZIrw import czi

from voxmeans._base.units import factor
from voxmeans.io._formats.microscopy import check_size, chosen_index, scan_of
from voxmeans.io._scan import Scan


def read(path: Path, *, as_labels: bool, series: int | None = None) -> Scan:
    with czi.open_czi(str(path.absolute())) as file:
        scenes = list(file.scenes_bounding_rectangle.items())
        scenes = scenes or [(None, file.total_bounding_rectangle)]
        scene, box = scenes[chosen_index(series, len(scenes))]
        ranges = {a: range(*file.total_bounding_box.get(a, (0, 1))) for a in "TZC"}
        counts = tuple(map(len, ranges.values()))
        check_size((*counts, box.h, box.w), np.dtype(np.uint16))
        planes = [
            file.read(tuple(box), {a: ranges[a][n] for a, n in zip("TZC", at, strict=True)}, scene)
            for at in np.ndindex(counts)
        ]
        scaling = file.metadata["ImageDocument"]["Metadata"].get("Scaling") or {}
    distances = (scaling.get("Items") or {}).get("Distance") or []
    distances = [distances] if isinstance(distances, dict) else distances
    steps = {one["@Id"]: float(one.get("Value") or 0) * factor("m", "um") for one in distances}
    values = np.reshape(planes, (*counts, *planes[0].shape))[..., ::-1]  # from blue, green, red
    if values.shape[-1] == 1:
        return scan_of(values[..., 0], "TZCYX", steps, series, len(scenes))
    return scan_of(values, "TZCYXS", steps, series, len(scenes))
