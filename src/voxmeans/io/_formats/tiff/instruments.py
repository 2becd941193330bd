"""What microscopes and map makers put in TIFF tags of their own."""

from dataclasses import replace
from functools import partial

import numpy as np
from tifffile import TiffFile, TiffPage

from voxmeans._base.units import MILLIMETRES, factor, standard_unit
from voxmeans._engine.arrays.kinds import mapped
from voxmeans.io._scan import Scan

# The size and unit along y and x.
PixelSize = list[tuple[float, str | None]]

NO_DATA_TAG = 42113
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_GATAN_TAGS = ((65010, 65004), (65009, 65003))  # the size and the unit, along y and along x
_ZEISS_WIDTH = 1024  # its "Pixel Size" is for a picture this wide, whatever was saved
_GEO_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # in metres
_METRIC_GRIDS = range(32601, 32761), range(25828, 25839), (3035, 3857)  # EPSG's UTM, and two more
_PROJECTED = 1


def pixel_size(tiff: TiffFile) -> PixelSize | None:
    """None if no instrument has a say. A size of 0 is an instrument that states no length."""
    page = tiff.pages.first
    if scan := (tiff.fei_metadata or {}).get("Scan"):
        sizes = (float(scan.get(key) or 0) for key in ("PixelHeight", "PixelWidth"))
        return [(size * factor("m", "um"), "um") for size in sizes]
    if zeiss := tiff.sem_metadata:
        for key, scale in (
            ("ap_image_pixel_size", 1.0),
            ("ap_pixel_size", _ZEISS_WIDTH / page.imagewidth),
        ):
            if len(stated := zeiss.get(key, ())) == 3:
                return [(float(stated[1]) * scale, standard_unit(stated[2]))] * 2
    if all(code in page.tags for codes in _GATAN_TAGS for code in codes):
        found = [
            (float(page.tags[size].value), standard_unit(str(page.tags[unit].value)))
            for size, unit in _GATAN_TAGS
        ]
        # A diffraction pattern is in 1/nm.
        return [(size if unit in MILLIMETRES else 0.0, unit) for size, unit in found]
    if geo := tiff.geotiff_metadata:
        is_flat = geo.get("GTModelTypeGeoKey") == _PROJECTED  # else it is in degrees
        is_metric = any(geo.get("ProjectedCSTypeGeoKey", 0) in codes for codes in _METRIC_GRIDS)
        metres = _GEO_UNITS.get(geo.get("ProjLinearUnitsGeoKey", 9001 * is_metric))
        turned = np.array(geo.get("ModelTransformation", np.zeros((4, 4))))[:2, :2]
        width, height = geo.get("ModelPixelScale", np.linalg.norm(turned, axis=0))[:2]
        scale, unit = (metres or 1.0) * is_flat, "m" if metres else None
        return [(float(height) * scale, unit), (float(width) * scale, unit)]
    return None


def with_instrument_tags(scan: Scan, tiff: TiffFile, *, as_labels: bool) -> Scan:
    """Mask an information bar and declared gaps, and keep a map's place."""
    page = tiff.pages.first
    tags = (page.tags[code] for code in _GEO_TAGS if code in page.tags)
    scan = replace(scan, geotags=tuple((t.code, int(t.dtype), t.count, t.value) for t in tags))
    height = (tiff.fei_metadata or {}).get("Image", {}).get("ResolutionY", 0)
    if 0 < height < page.imagelength:
        grid = scan.data.shape[: -1 if scan.channel_axis else None]
        scan = _masked(scan, np.broadcast_to(np.arange(grid[-2])[:, np.newaxis] < height, grid))
        scan = scan.remarking(f"The information bar, from row {height} on, is left out.")
    if (no_data := _no_data(page)) is not None and not as_labels:
        n_axes = scan.data.ndim - bool(scan.channel_axis)
        is_data = partial(_is_data, no_data=no_data, n_axes=n_axes)
        scan = _masked(scan, mapped(is_data, scan.data, ndim=n_axes))
    return scan


def _no_data(page: TiffPage) -> float | None:
    stated = page.tags.valueof(NO_DATA_TAG)
    return None if stated is None or not stated.strip() else float(stated.replace(",", "."))


def _is_data(values: np.ndarray, no_data: float, n_axes: int) -> np.ndarray:
    if values.dtype.kind == "f":
        limit = float(np.finfo(values.dtype).max)
        # The text has more digits than the values, or fewer.
        is_gap = np.isnan(values) | np.isclose(values, np.clip(no_data, -limit, limit), 1e-6, 0)
    else:
        is_gap = values == no_data
    return ~is_gap.all(axis=tuple(range(n_axes, values.ndim)))


def _masked(scan: Scan, valid: np.ndarray) -> Scan:
    both = valid if scan.mask is None else mapped(np.logical_and, scan.mask, valid)
    return replace(scan, mask=both)
