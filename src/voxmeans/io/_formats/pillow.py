"""What PNG, JPEG and BMP share.

The formats call Pillow's classes directly: `Image.open` applies a size limit that is too low
for micrographs, and that can only be lifted for the whole process.
"""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from voxmeans.io._colour import colour_scan
from voxmeans.io._errors import COPY_AGAIN, MAX_DEFLATE_RATIO, Refusal, check_claimed_size
from voxmeans.io._palette import palette
from voxmeans.io._scan import Scan

MAX_PIXELS = 2**31

# For each EXIF orientation: whether to swap the axes, then the steps along y and x.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def check_header(path: Path, image: Image.Image, *, bits_per_pixel: int) -> None:
    """Refuse a size that is absurd, or that the file is too short for."""
    if image.width * image.height > MAX_PIXELS:
        raise Refusal(
            f"its header claims {image.width} x {image.height} pixels, past the limit of "
            f"{MAX_PIXELS:,}; save it as TIFF if that is its real size, or else {COPY_AGAIN}"
        )
    room = path.stat().st_size * MAX_DEFLATE_RATIO
    check_claimed_size((image.height, image.width), bits_per_pixel / 8, room=room)


def decode(image: Image.Image, *, as_labels: bool) -> np.ndarray:
    """Give the pixels as grey or RGB, either with or without alpha, shape (y, x, 1 to 4)."""
    if image.mode == "P" and not as_labels:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    elif image.mode == "CMYK":
        image = image.convert("RGB")
    pixels = np.asarray(image)
    if image.mode == "1":
        pixels = pixels.view(np.uint8) != 0  # Pillow stores True as 255, which compiled code sees.
    return np.atleast_3d(pixels)


def upright_scan(image: Image.Image, pixels: np.ndarray) -> Scan:
    """Turn decoded pixels the way that the image's EXIF data say, and split off alpha."""
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    swap, y_step, x_step = _ORIENTATIONS.get(orientation, (False, 1, 1))
    pixels = (pixels.swapaxes(0, 1) if swap else pixels)[::y_step, ::x_step]
    has_alpha = pixels.shape[-1] in (2, 4)
    samples = np.require(pixels[..., :-1] if has_alpha else pixels, requirements=["C", "W"])
    return colour_scan(samples, alpha=pixels[..., -1] if has_alpha else None, is_rgb=True)


def check_picture(
    name: str, shape: tuple[int, ...], dtype: np.dtype, channels: int, types: tuple[str, ...]
) -> None:
    """Refuse all but one grey or RGB picture of the given types."""
    remedy = "use .tif, .nii.gz or .npy"
    if len(shape) != 2:
        raise Refusal(f"{name} holds one 2-D image, not the shape {shape}; {remedy}")
    if channels not in (1, 3):
        raise Refusal(f"{name} holds 1 or 3 channels, not {channels}; {remedy}")
    if dtype.name not in types:
        raise Refusal(f"{name} holds {' or '.join(types)} values, not {dtype}; {remedy}")


def encode(data: np.ndarray, *, top_label: int | None) -> Image.Image:
    """Make an image, with the label colours if the values are 8-bit labels."""
    image = Image.fromarray(np.ascontiguousarray(data))
    if top_label is not None and data.dtype == np.uint8:
        # All 256, or Pillow would pack several pixels into a byte, which some readers rescale.
        image.putpalette(palette(255).tobytes())
    return image
