"""JPEG, through Pillow. It is never written, as its compression would change labels."""

from pathlib import Path

from PIL.JpegImagePlugin import JpegImageFile

from voxmeans.io._formats import pillow
from voxmeans.io._scan import Scan


def read(path: Path, *, as_labels: bool) -> Scan:
    with JpegImageFile(path) as image:
        # JPEG spends at least a bit on 64 pixels, so it packs bytes no tighter than deflate.
        pillow.check_header(path, image, bits_per_pixel=8)
        return pillow.upright_scan(image, pillow.decode(image, as_labels=as_labels))
