"""The text files in which CT scanners describe the values that lie beside them."""

import configparser
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from voxmeans._base.units import standard_unit
from voxmeans.io._errors import Refusal, require_parts
from voxmeans.io._formats import raw
from voxmeans.io._scan import Scan

_VGI_KINDS = {"float": "f", "unsigned integer": "u", "signed integer": "i", "integer": "i"}
_MOST_BYTES = 1 << 20


def vgi_of(path: Path) -> Path | None:
    """The .vgi that describes a .vol or .raw file."""
    names = (path.with_suffix(".vgi"), path.with_suffix(".VGI"), Path(f"{path}.vgi"))
    return next(filter(Path.is_file, names), None)


def values_of(vgi: Path) -> Path:
    """The scanner names the file by its path on another computer."""
    name = _fields(vgi).get("file1", "name", fallback="").strip('"')
    named = vgi.parent / re.split(r"[\\/]", name)[-1]
    return named if named.is_file() else vgi.with_suffix(".vol")


def read_vgi(path: Path) -> Scan:
    """From Volume Graphics' header, or from the values beside it."""
    vgi = vgi_of(path) or path
    fields, values = _fields(vgi), values_of(vgi) if vgi == path else path
    require_parts([values])
    if fields.has_section("file2"):
        raise Refusal("it describes several files; give their folder, with shape= and dtype=")
    stated = {key: text for part in ("representation", "file1") for key, text in _of(fields, part)}
    order = ">" if "big" in stated.get("endian", stated.get("byteorder", "")).lower() else "<"
    kind = _VGI_KINDS[stated["datatype"].lower()]
    dtype = np.dtype(f"{order}{kind}{int(stated['bitsperelement']) // 8}")
    shape = tuple(map(int, stated["size"].split()))[::-1]
    scan = raw.read(values, raw.Layout(shape, dtype, int(stated.get("skipheader", 0))))
    geometry = dict(_of(fields, "geometry"))
    steps = tuple(map(float, geometry.get("resolution", "").replace(",", ".").split()))[::-1]
    scan = replace(scan, channel_axis=None)
    if len(steps) != len(shape) or min(steps) <= 0:
        return scan
    return replace(scan, spacing=steps, unit=standard_unit(geometry.get("unit", "mm")))


def skyscan_log(first_slice: Path) -> Path | None:
    """SkyScan names its log as the slices, less their number."""
    prefix = first_slice.stem.rstrip("0123456789")
    names = (
        first_slice.with_name(one + suffix)
        for one in (prefix, prefix.rstrip("_"))
        for suffix in (".log", ".LOG")
    )
    return next(filter(Path.is_file, names), None) if prefix != first_slice.stem else None


def with_skyscan_size(scan: Scan, slices: list[Path]) -> Scan:
    if not (log := skyscan_log(slices[0])):
        return scan
    stated = dict(_of(_fields(log), "reconstruction"))
    if not re.fullmatch(r"\d+([.,]\d+)?", text := stated.get("pixel size (um)", "")):
        return scan
    size = float(text.replace(",", "."))
    # Where only every n-th slice was kept, their numbers show it.
    numbers = sorted(int(re.findall(r"\d+", one.stem)[-1]) for one in slices)
    step = numbers[1] - numbers[0] if len(numbers) > 1 else 1
    spacing = (step * size, size, size)[-len(scan.spatial_shape) :]
    return replace(scan, spacing=spacing, unit="um") if size else scan


def _of(fields: configparser.ConfigParser, section: str) -> list[tuple[str, str]]:
    return fields.items(section) if fields.has_section(section) else []


def _fields(path: Path) -> configparser.ConfigParser:
    """Both are INI files, but for a few lines. Only their ASCII parts matter."""
    with path.open(encoding="latin-1") as file:
        lines = [line.strip() for line in file.read(_MOST_BYTES).splitlines()]
    lines = [line.lower() if line[:1] == "[" else line for line in lines]
    fields = configparser.ConfigParser(strict=False, interpolation=None, delimiters=["="])
    fields.read_file(["[start]", *(one for one in lines if re.match(r"\[.+\]$|\w.*=", one))])
    return fields
