"""MetaImage, through SimpleITK."""

import math
import re
from pathlib import Path

import numpy as np
import SimpleITK

from voxmeans.io._colour import colour_scan
from voxmeans.io._errors import MAX_DEFLATE_RATIO, check_claimed_size, require_parts
from voxmeans.io._scan import Scan
from voxmeans.io._slices import numbered_names
from voxmeans.io._world import LPS_TO_RAS, SCANNER_SPACE

_MOST_HEADER = 1 << 22


def parts(path: Path) -> list[Path]:
    """ITK does not tell which files it reads. They are the header's last field."""
    with path.open("rb") as file:
        found = re.search(rb"(?ms)^\s*ElementDataFile\s*[=:]\s*(.*)", file.read(_MOST_HEADER))
    if not found or found[1][:5].upper() == b"LOCAL":
        return []
    first, *listed = found[1].decode(errors="surrogateescape").strip().splitlines()
    names = listed if first.startswith("LIST") else numbered_names(first)
    return [path.parent / name.strip() for name in names]


def read(path: Path, *, as_labels: bool) -> Scan:
    require_parts(files := parts(path))
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    room = sum(file.stat().st_size for file in (path, *files)) * MAX_DEFLATE_RATIO
    check_claimed_size(reader.GetSize()[::-1], reader.GetNumberOfComponents(), room=room)
    image = reader.Execute()
    values, n = SimpleITK.GetArrayFromImage(image), min(image.GetDimension(), 3)
    samples = values.reshape(*image.GetSize()[::-1], -1)
    directions = np.reshape(image.GetDirection(), (math.isqrt(len(image.GetDirection())), -1))
    affine = np.eye(4)
    affine[:n, :n] = (directions * image.GetSpacing())[:n, :n][:, ::-1]
    affine[:n, 3] = image.GetOrigin()[:n]
    scan = colour_scan(samples, alpha=None, is_rgb=samples.dtype == np.uint8)
    return Scan(
        scan.data,
        image.GetSpacing()[:n][::-1],
        "mm" if set(image.GetSpacing()) != {1} else None,  # ITK's unit, and its default
        scan.channel_axis,
        time_axis=0 if image.GetDimension() > 3 else None,
        affine=LPS_TO_RAS @ affine,
        sform_code=SCANNER_SPACE,
        qform_code=SCANNER_SPACE,
    )
