"""Leica's LIF, through liffile."""

from pathlib import Path

import liffile

from voxmeans._base.units import factor
from voxmeans.io._formats.microscopy import check_size, chosen_index, scan_of
from voxmeans.io._scan import Scan

# A sweep of the emitted or the exciting wavelength makes channels.
_ROLES = str.maketrans("λΛ", "CC")


def read(path: Path, *, as_labels: bool, series: int | None = None) -> Scan:
    with liffile.LifFile(path) as file:
        count = len(file.images)
        image = file.images[chosen_index(series, count)]
        check_size(image.shape, image.dtype)
        steps = {
            axis: abs(places[-1] - places[0]) / (len(places) - 1) * factor("m", "um")
            for axis, places in image.coords.items()
            if axis in "ZYX" and len(places) > 1
        }
        axes = "".join(name[0] for name in image.dims).translate(_ROLES)
        return scan_of(image.asarray(), axes, steps, series, count)
