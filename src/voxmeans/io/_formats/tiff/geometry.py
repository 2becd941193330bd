"""The spacing and unit that a TIFF file states."""

import math
from dataclasses import replace
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

from voxmeans._base.units import factor, standard_unit
from voxmeans.io._formats.tiff.instruments import pixel_size
from voxmeans.io._note import NOTE_KEY, with_note
from voxmeans.io._scan import SECONDS, Scan

# The size and unit along z, y and x; a size of 0 is not stated.
Steps = list[tuple[float, str | None]]

_RESOLUTION_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
_FINEST_PRINT = 2540  # dots per inch
_FINEST_METRIC_PRINT = 605  # up to here, dots per centimetre are a converted print resolution too
_SCANNER_DPI = (720, 1200, 2400)


def with_geometry(scan: Scan, tiff: TiffFile) -> Scan:
    """Add the spacing, if the file states it for every spatial axis, and a noted affine."""
    imagej = tiff.imagej_metadata or {}
    note, time_step = imagej.get(NOTE_KEY), _seconds(imagej, "finterval", "tunit")
    if tiff.is_ome:
        ome = ElementTree.fromstring(tiff.ome_metadata or "")
        pixels = ome.find("{*}Image/{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        key, _, text = ome.findtext("{*}Image/{*}Description", "").partition("=")
        steps, note = _ome_steps(stated), text if key == NOTE_KEY else None
        time_step = _seconds(stated, "TimeIncrement", "TimeIncrementUnit")
    elif "unit" in imagej or "spacing" in imagej:
        steps = _imagej_steps(tiff.pages.first, imagej)
    else:
        steps = [(0.0, None), *(pixel_size(tiff) or _plain_steps(tiff.pages.first))]
    steps = steps[-len(scan.spatial_shape) :]
    if all(0 < size < math.inf for size, _ in steps):
        unit = steps[-1][1]
        scan = replace(scan, spacing=tuple(size * factor(u, unit) for size, u in steps), unit=unit)
    return with_note(replace(scan, time_step=time_step), note)


def _seconds(stated: dict, key: str, unit_key: str) -> float | None:
    return float(stated.get(key, 0)) * SECONDS.get(stated.get(unit_key, "s"), 0) or None


def _ome_steps(stated: dict[str, str]) -> Steps:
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
    steps = list(zip(sizes, map(standard_unit, names), strict=True))
    # ImageJ takes a picture's print resolution for its scale, and saves it as one.
    is_ours = NOTE_KEY in imagej or "spacing" in imagej
    if not is_ours and steps[-1][1] in ("inch", "cm"):
        steps[0] = 0.0, None  # no slice is a whole inch thick
    return [(0.0, None)] * 3 if _is_for_print(*steps[-1]) and not is_ours else steps


def _plain_steps(page: TiffPage) -> Steps:
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    height, width = _pixel_size(page)
    if _is_for_print(width, unit or "inch"):
        height = width = 0.0
    return [(height, unit), (width, unit)]


def _is_for_print(width: float, unit: str | None) -> bool:
    if not width or unit not in ("inch", "cm"):
        return False
    dpi = factor("inch", unit) / width
    if unit == "inch":
        return dpi <= _FINEST_PRINT
    is_round = abs(1 / width - 5 * round(0.2 / width)) < 1e-3  # so it was never in inches
    return (dpi <= _FINEST_METRIC_PRINT and not is_round) or any(
        abs(dpi - usual) < 2 for usual in _SCANNER_DPI
    )


def _pixel_size(page: TiffPage) -> tuple[float, float]:
    def size(tag: str) -> float:
        pixels, length = page.tags.valueof(tag, (0, 1))
        return length / pixels if pixels else 0.0

    return size("YResolution"), size("XResolution")
