"""Compare the pixels that voxmeans reads with those of an independent reader.

    python benchmarks/formats.py FOLDER

Reads every file and every DICOM series under FOLDER. The other reader is OpenCV for PNG, JPEG and
BMP, Pillow for TIFF, and SimpleITK for the rest. Exits with 1 if any differs.
"""

import argparse
import bz2
import itertools
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import SimpleITK
from PIL import Image, ImageSequence, UnidentifiedImageError

from voxmeans import io

SAME, AMBIGUOUS, DIFFERENT = "same", "refused with a real ambiguity", "different"
SUBFILE_TAG, DESCRIPTION_TAG, SAMPLE_FORMAT_TAG = 254, 270, 339


def opencv_pixels(path):
    pixels = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)  # Applies EXIF.
    return pixels[..., ::-1]


def pillow_pixels(path):
    """The pages, arranged by the file's own description as ([t,] [z,] y, x [, c])."""
    with Image.open(path) as image:
        description = image.tag_v2.get(DESCRIPTION_TAG, "")
        is_signed = image.tag_v2.get(SAMPLE_FORMAT_TAG) == (2,)
        has_colours = image.mode == "P" and not description.startswith("ImageJ")
        pages = [
            np.array(page.convert("RGB") if has_colours else page)
            for page in ImageSequence.Iterator(image)
            if not page.tag_v2.get(SUBFILE_TAG, 0) & 1  # A thumbnail.
        ]
    if all(small.shape[0] == large.shape[0] // 2 for large, small in itertools.pairwise(pages)):
        pages = pages[:1]  # A pyramid.
    if len({page.shape for page in pages}) > 1:
        return None
    stack = np.stack(pages)
    if is_signed and stack.dtype == np.uint8:
        stack = stack.view(np.int8)
    if stack.ndim == 4:
        return stack[..., :3]
    if "<OME" in description:
        stated = ElementTree.fromstring(description).find("{*}Image/{*}Pixels").attrib
        order = stated["DimensionOrder"][:1:-1]
        sizes = [int(stated[f"Size{axis}"]) for axis in order]
    elif description.startswith("ImageJ") and "channels=" in description:
        stated, order = dict(re.findall(r"(\w+)=(\d+)", description)), "TZC"
        sizes = [int(stated.get(key, 1)) for key in ("frames", "slices", "channels")]
    else:
        return stack
    stack = stack.reshape(*sizes, *stack.shape[1:])
    return stack.transpose([f"{order}YX".index(axis) for axis in "TZYXC"])


def itk_pixels(source):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(source))


def nrrd_pixels(path):
    """SimpleITK is built without bzip2, so it gets such a file unpacked."""
    header, _, values = path.read_bytes().partition(b"\n\n")
    if b"encoding: bzip2" not in header:
        return itk_pixels(path)
    with tempfile.TemporaryDirectory() as folder:
        unpacked = Path(folder, path.name)
        unpacked.write_bytes(header.replace(b"bzip2", b"raw") + b"\n\n" + bz2.decompress(values))
        return itk_pixels(unpacked)


def other_pixels(path):
    """None where the file alone does not settle the array."""
    name = path.name.lower()
    if name.endswith((".png", ".jpg", ".jpeg", ".bmp")):
        return opencv_pixels(path)
    if name.endswith((".tif", ".tiff")):
        try:
            return pillow_pixels(path)
        except UnidentifiedImageError:  # Pillow has no mode for many channels.
            return itk_pixels(path)
    if name.endswith(".nrrd"):
        return nrrd_pixels(path)
    if name.endswith((".raw", ".vol")):
        return None
    return itk_pixels(path).T if name.endswith((".nii", ".nii.gz")) else itk_pixels(path)


def verdict(path, expected, **options):
    try:
        scan = io.read(path, **options)
    except ValueError as error:
        return (AMBIGUOUS if expected is None else DIFFERENT), str(error)
    if expected is None:
        return DIFFERENT, f"{path}: read, although it is ambiguous"
    found, expected = scan.data.squeeze(), expected.squeeze()
    if found.dtype == bool and expected.dtype != bool:
        found = found * 255
    if scan.channel_axis is None and expected.shape == (*found.shape, 3):
        found = np.stack([found] * 3, axis=-1)
    if found.shape != expected.shape:
        return DIFFERENT, f"{path}: shape {found.shape}, not {expected.shape}"
    n_wrong = np.count_nonzero(found != expected)
    return (DIFFERENT, f"{path}: {n_wrong} values differ") if n_wrong else (SAME, "")


def series_verdicts(folder):
    reader = SimpleITK.ImageSeriesReader
    uids = reader.GetGDCMSeriesIDs(str(folder))
    for uid in uids:
        expected = itk_pixels(reader.GetGDCMSeriesFileNames(str(folder), uid))
        # The two readers number the series differently.
        tries = [verdict(folder, expected, series=n + 1) for n in range(len(uids))]
        yield next((one for one in tries if one[0] == SAME), tries[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    notes = [path for path in files if re.search(r"license|readme|\.(md|txt)$", path.name.lower())]
    results = [verdict(path, other_pixels(path)) for path in files if path not in notes]
    n_files = len(results)
    for parent in sorted({path.parent for path in files}):
        results += series_verdicts(parent)
    for outcome, detail in results:
        if outcome != SAME:
            print(f"{outcome}: {detail}")
    counts = Counter(outcome for outcome, _ in results)
    print(f"{n_files} files and {len(results) - n_files} DICOM series; {len(notes)} notes skipped")
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in (SAME, AMBIGUOUS, DIFFERENT)))
    return int(counts[DIFFERENT] > 0)


if __name__ == "__main__":
    sys.exit(main())
