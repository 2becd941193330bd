"""PNG, through Pillow; 16-bit colour through imagecodecs, as Pillow cuts it to 8 bits."""

from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import PngImageFile, PngInfo

from voxmeans.io._errors import Refusal, require
from voxmeans.io._formats import pillow
from voxmeans.io._note import NOTE_KEY, geometry_note, with_note
from voxmeans.io._scan import Scan

_BIT_DEPTH_OFFSET = 24


def read(path: Path, *, as_labels: bool) -> Scan:
    with path.open("rb") as file:
        bit_depth = file.read(_BIT_DEPTH_OFFSET + 1)[-1]
        file.seek(0)
        image = PngImageFile(file)
        pillow.check_header(path, image, bits_per_pixel=bit_depth)
        if image.n_frames > 1:
            raise Refusal("it is an animation; save its frames as a TIFF stack")
        if bit_depth == 16 and image.mode in ("RGB", "RGBA", "LA"):
            pixels = require("imagecodecs", extra="codecs").png_decode(path.read_bytes())
        else:
            pixels = pillow.decode(image, as_labels=as_labels)
            if image.mode != "P" and "transparency" in image.info:
                pixels = _with_keyed_alpha(pixels, image.info["transparency"], bit_depth)
        return with_note(pillow.upright_scan(image, pixels), image.info.get(NOTE_KEY))


def _with_keyed_alpha(pixels: np.ndarray, key: int | tuple[int, ...], bit_depth: int) -> np.ndarray:
    """Add an alpha channel that is 0 at the one colour declared transparent."""
    colour = np.asarray(key)
    if bit_depth in (2, 4):
        colour = colour * (255 // (2**bit_depth - 1))  # Pillow stretches the pixels, not the key.
    return np.dstack([pixels, (pixels != colour.astype(pixels.dtype)).any(axis=-1)])


def check(shape: tuple[int, ...], dtype: np.dtype, *, channels: int) -> None:
    pillow.check_picture("PNG", shape, dtype, channels, ("uint8", "uint16"))
    if channels == 3 and dtype == np.uint16:
        require("imagecodecs", extra="codecs")


def write(path: Path, scan: Scan, *, top_label: int | None) -> None:
    if top_label is not None and top_label > 65535:
        raise Refusal(f"PNG holds labels up to 65535, not {top_label}; use .tif")
    if scan.channel_axis == -1 and scan.data.dtype == np.uint16:
        codecs = require("imagecodecs", extra="codecs")
        path.write_bytes(codecs.png_encode(np.ascontiguousarray(scan.data)))
        return
    chunks = PngInfo()
    if scan.spacing is not None or scan.affine is not None:
        chunks.add_text(NOTE_KEY, geometry_note(scan))
    pillow.encode(scan.data, top_label=top_label).save(path, "PNG", pnginfo=chunks)
