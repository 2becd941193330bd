"""BMP, through Pillow."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from voxmeans.io._errors import Refusal
from voxmeans.io._formats import pillow
from voxmeans.io._scan import Scan


def read(path: Path, *, as_labels: bool) -> Scan:
    with path.open("rb") as file:
        image = BmpImageFile(file)
        pillow.check_header(path, image, bits_per_pixel=1)
        return pillow.upright_scan(image, pillow.decode(image, as_labels=as_labels))


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    pillow.check_picture("BMP", shape, dtype, channels, ("uint8",))


def write(path: Path, scan: Scan, *, top_label: int | None) -> None:
    if top_label is not None and top_label > 255:
        raise Refusal(f"BMP holds labels up to 255, not {top_label}; use .png or .tif")
    # Given a file, Pillow can miss that the disk is full.
    pillow.encode(scan.data, top_label=top_label).save(encoded := BytesIO(), "BMP")
    path.write_bytes(encoded.getbuffer())
