"""Nikon's ND2, through nd2. Each stage position is an image."""

from pathlib import Path

import nd2
import numpy as np

from voxmeans.io._formats.microscopy import check_size, chosen_index, scan_of
from voxmeans.io._scan import Scan


def read(path: Path, *, as_labels: bool, series: int | None = None) -> Scan:
    with nd2.ND2File(path) as file:
        count, sizes = file.sizes.get("P", 1), dict(file.sizes)
        index = chosen_index(series, count)
        check_size(tuple(n for axis, n in sizes.items() if axis != "P"), file.dtype)
        values = np.array(file.asarray(index if "P" in sizes else None))
        channels = [] if file.is_legacy else file.metadata.channels or []
        is_stated = channels[0].volume.axesCalibrated if channels else (False,) * 3
        steps = zip("XYZ", file.voxel_size(), is_stated, strict=True)
        return scan_of(values, "".join(sizes), {a: s for a, s, ok in steps if ok}, series, count)
