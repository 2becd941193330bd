"""DICOM files and series, through pydicom. Only values and geometry are taken from them."""

from pathlib import Path

from voxmeans.io._formats.dicom.frames import frames_of
from voxmeans.io._formats.dicom.geometry import in_order, with_geometry
from voxmeans.io._formats.dicom.series import chosen_series
from voxmeans.io._formats.dicom.values import read_planes
from voxmeans.io._scan import Scan
from voxmeans.io._stack import stacked


def read(files: list[Path], *, as_labels: bool, series: int | None) -> Scan:
    frames = chosen_series([frame for file in files for frame in frames_of(file)], series)
    volumes = in_order(frames)
    planes = read_planes([frame for volume in volumes for frame in volume], as_labels=as_labels)
    return with_geometry(stacked(planes), volumes)
