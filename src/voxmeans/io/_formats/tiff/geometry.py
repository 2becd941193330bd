"""The spacing and unit that a TIFF file states."""

import math
from dataclasses import replace
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

from voxmeans.io._note import NOTE_KEY, with_note
from voxmeans.io._scan import Scan
from voxmeans.io._units import MILLIMETRES, standard_unit

# The size and unit along z, y and x; a size of 0 is not stated.
Steps = list[tuple[float, str | None]]

_RESOLUTION_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
# What programs write when they know nothing of the specimen.
_PLACEHOLDER_DPI = (1, 72, 96)


def with_geometry(scan: Scan, tiff: TiffFile) -> Scan:
    """Add the spacing, if the file states it for every spatial axis, and a noted affine."""
    imagej = tiff.imagej_metadata or {}
    if tiff.is_ome:
        ome = ElementTree.fromstring(tiff.ome_metadata or "")
        steps = _ome_steps(ome)
        key, _, note = ome.findtext("{*}Image/{*}Description", "").partition("=")
        scan = with_note(scan, note if key == NOTE_KEY else None)
    elif "unit" in imagej or "spacing" in imagej:
        steps = _imagej_steps(tiff.pages.first, imagej)
    else:
        steps = _plain_steps(tiff.pages.first)
    scan = with_note(scan, imagej.get(NOTE_KEY))
    steps = steps[-len(scan.spatial_shape) :]
    if not all(0 < size < math.inf for size, _ in steps):
        return scan
    unit = steps[-1][1]
    spacing = tuple(_converted(size, own_unit, unit) for size, own_unit in steps)
    return replace(scan, spacing=spacing, unit=unit)


def _ome_steps(ome: ElementTree.Element) -> Steps:
    pixels = ome.find("{*}Image/{*}Pixels")
    stated = {} if pixels is None else pixels.attrib
    return [
        (
            float(stated.get(f"PhysicalSize{axis}", 0)),
            standard_unit(stated.get(f"PhysicalSize{axis}Unit", "um")),
        )
        for axis in "ZYX"
    ]


def _imagej_steps(page: TiffPage, imagej: dict) -> Steps:
    unit = imagej.get("unit", "")
    # ImageJ leaves out a slice spacing of 1.
    sizes = (abs(float(imagej.get("spacing", 1))), *_pixel_size(page))
    units = (imagej.get("zunit", unit), imagej.get("yunit", unit), unit)
    # ImageJ writes letters outside ASCII as escapes.
    names = (
        str(name).encode("latin-1", "backslashreplace").decode("unicode_escape") for name in units
    )
    return list(zip(sizes, map(standard_unit, names), strict=True))


def _plain_steps(page: TiffPage) -> Steps:
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    height, width = _pixel_size(page)
    if height == width and width > 0:
        dpi = MILLIMETRES["inch"] / (width * MILLIMETRES[unit or "inch"])
        if round(dpi) in _PLACEHOLDER_DPI or (width == 1 and unit == "cm"):
            height = width = 0.0
    return [(0.0, unit), (height, unit), (width, unit)]


def _pixel_size(page: TiffPage) -> tuple[float, float]:
    def size(tag: str) -> float:
        pixels, length = page.tags.valueof(tag, (0, 1))
        return length / pixels if pixels else 0.0

    return size("YResolution"), size("XResolution")


def _converted(size: float, unit: str | None, target: str | None) -> float:
    if unit == target or unit not in MILLIMETRES or target not in MILLIMETRES:
        return size
    return size * MILLIMETRES[unit] / MILLIMETRES[target]
