"""The values and axes of a TIFF file."""

import math
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from voxmeans._engine.arrays.kinds import Array, mapped
from voxmeans.io._axis_roles import ordered
from voxmeans.io._colour import colour_scan, inverted
from voxmeans.io._errors import TRUNCATED, Refusal, check_claimed_size, require
from voxmeans.io._formats.tiff.geometry import with_geometry
from voxmeans.io._formats.tiff.instruments import with_instrument_tags
from voxmeans.io._formats.tiff.pages import stored_values
from voxmeans.io._scan import Scan

_DESCRIPTION_TAG = 270
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def read(path: Path, *, as_labels: bool) -> Scan:
    with TiffFile(path) as tiff:
        series = [one for one in tiff.series if not one.keyframe.is_reduced] or tiff.series
        _check_complete(tiff, series)
        try:
            stored, axes = stored_values(series)
        except Exception as error:
            # Only tifffile knows which compressions it can decode unaided.
            if isinstance(error, ImportError) or "imagecodecs" in str(error):
                require("imagecodecs", extra="codecs")
            raise
        samples, has_time = ordered(stored, axes, "an ImageJ hyperstack or OME-TIFF")
        scan = _interpreted(samples, series[0].keyframe, as_labels=as_labels)
        if not as_labels:
            scan = replace(scan, data=_calibrated(scan.data, tiff.imagej_metadata or {}))
        if (tiff.imagej_metadata or {}).get("cf", 0) > 3:
            scan = scan.remarking("ImageJ's calibration is no polynomial, and is not applied.")
        scan = replace(scan, time_axis=0 if has_time else None)
        return with_geometry(with_instrument_tags(scan, tiff, as_labels=as_labels), tiff)


def parts(path: Path) -> list[Path]:
    with TiffFile(path) as tiff:
        if not tiff.is_ome:
            return []
        ome = ElementTree.fromstring(tiff.ome_metadata or "")
    # A file that was renamed still knows itself by its identifier.
    others = [one for one in ome.findall(".//{*}UUID") if one.text != ome.get("UUID")]
    named = [one.get("FileName") for one in others]
    named += [one.get("MetadataFile") for one in ome.findall("{*}BinaryOnly")]
    return [path.parent / name for name in dict.fromkeys(named) if name]


def _calibrated(stored: Array, imagej: dict) -> Array:
    """ImageJ keeps signed and calibrated values as unsigned ones, and a polynomial."""
    if imagej.get("cf") not in range(4) or stored.dtype.kind != "u":
        return stored
    terms = [float(imagej.get(f"c{n}", 0)) for n in range(imagej["cf"] + 2)]
    if terms == [-32768, 1]:
        return mapped(_signed, stored)
    return stored if terms == [0, 1] else mapped(partial(_polynomial, terms=terms), stored)


def _signed(values: np.ndarray) -> np.ndarray:
    return (values.astype(np.int32) - 32768).astype(np.int16)


def _polynomial(values: np.ndarray, terms: list[float]) -> np.ndarray:
    return np.polynomial.polynomial.polyval(values, terms).astype(np.float32)


def _check_complete(tiff: TiffFile, series: list[TiffPageSeries]) -> None:
    """Refuse the damage for which tifffile returns fewer slices, or slices of zeros."""
    file = tiff.filehandle
    if not series or (tiff.is_imagej and series[0].kind == "generic"):
        raise Refusal(TRUNCATED)
    for one in series:
        is_raw = one.keyframe.compression == COMPRESSION.NONE and not one.is_multifile
        itemsize = one.keyframe.bitspersample / 8 if is_raw else one.dtype.itemsize
        check_claimed_size(
            one.shape, itemsize, room=file.size if is_raw else math.inf, streams=True
        )
    if _chain_is_cut(tiff) or _last_page_is_cut(tiff) or _description_is_cut(tiff):
        raise Refusal(TRUNCATED)
    if tiff.is_ome and any(page is None for page in series[0]):
        raise Refusal("some of its planes are missing; keep all files of the set in one folder")


def _chain_is_cut(tiff: TiffFile) -> bool:
    end_of_chain = bytes(tiff.tiff.offsetsize)
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(len(end_of_chain)) != end_of_chain


def _last_page_is_cut(tiff: TiffFile) -> bool:
    page = tiff.pages[-1]
    if page.compression == COMPRESSION.NONE:
        return False  # Reading finds that out, and the byte counts of raw pages are often wrong.
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    return max(ends) > tiff.filehandle.size


def _description_is_cut(tiff: TiffFile) -> bool:
    """OME puts its axes at the very end, and without them time would pass for depth."""
    layout, file, page = tiff.tiff, tiff.filehandle, tiff.pages.first
    file.seek(page.offset)
    (n_tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    entry = f"{layout.byteorder}H{layout.tagsize - 2}x"  # its code, and then the rest
    entries = struct.iter_unpack(entry, file.read(n_tags * layout.tagsize))
    is_listed = any(code == _DESCRIPTION_TAG for code, *_ in entries)
    return is_listed and _DESCRIPTION_TAG not in page.tags


def _interpreted(samples: Array, page: TiffPage, *, as_labels: bool) -> Scan:
    """Turn stored samples into brightness or colour, and alpha into a mask."""
    alpha, n = None, samples.ndim - 1
    for index, meaning in enumerate(page.extrasamples, start=-len(page.extrasamples)):
        if meaning in _ALPHA:
            samples, alpha = (
                mapped(partial(np.delete, obj=index, axis=-1), samples, ndim=n),
                samples[..., index],
            )
            break
    is_rgb = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    # In ImageJ, OME and Zeiss files, a palette is only a way to display measured values.
    is_measured = page.is_imagej or page.is_ome or page.is_sem
    has_colours = page.photometric == PHOTOMETRIC.PALETTE and not is_measured
    if has_colours and not as_labels and page.colormap is not None:
        colours = page.colormap.T
        # The standard has 16-bit entries, but some writers store 8-bit ones.
        colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        samples, is_rgb = mapped(partial(np.take, colours, axis=0), samples[..., 0]), True
    elif page.photometric == PHOTOMETRIC.MINISWHITE and not (as_labels or page.is_imagej):
        samples = mapped(partial(inverted, bits=page.bitspersample), samples)
    elif page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[-1] == 4:
        samples, is_rgb = mapped(_rgb_of_cmyk, samples, ndim=n), True
    return colour_scan(samples, alpha=alpha, is_rgb=is_rgb)


def _rgb_of_cmyk(inks: np.ndarray) -> np.ndarray:
    full = 1 if inks.dtype.kind == "f" else np.iinfo(inks.dtype).max
    rgb = (full - inks[..., :3]) * ((full - inks[..., 3:]) / np.float32(full))
    return (rgb if inks.dtype.kind == "f" else np.rint(rgb)).astype(inks.dtype)
