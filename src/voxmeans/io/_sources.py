"""What a path stands for, found without decoding pixels."""

import glob
import os
import re
from collections import Counter
from pathlib import Path

from voxmeans.io._formats.registry import (
    DICOM,
    HDF5,
    RAW,
    VGI,
    format_named,
    format_of,
    is_store,
    parts_of,
)
from voxmeans.io._sidecars import skyscan_log, values_of, vgi_of
from voxmeans.io._slices import name_pattern

_HEADERS = (".hdr", ".mhd", ".nhdr", ".vgi")
_PREVIEW = re.compile(r"(?i)preview|thumb|_spr\b|_pp\d\b|_arc\b")
_WILDCARD = re.compile(r"[*?]|\[.+?\]")


def source_files(path: str | os.PathLike[str]) -> list[Path]:
    """List every file that `read` might use.

    Parameters
    ----------
    path : str or path-like
        A file, a folder or a glob pattern.

    Returns
    -------
    list of pathlib.Path
        The file or the slices, sorted by name, and then the headers, logs and data files that go
        with them.
    """
    if is_store(Path(path)):
        return sorted(filter(Path.is_file, Path(path).rglob("*")))
    files, _ = image_files(Path(path))
    logs = [skyscan_log(file) for file in files[:1]]
    # TIFF slices stand alone, and there may be thousands.
    with_parts = [one for one in files if len(files) == 1 or ".tif" not in one.suffix.lower()]
    files += [*filter(None, logs), *(part for one in with_parts for part in _companions(one))]
    return list(dict.fromkeys(files))


def stem(path: str | os.PathLike[str]) -> str:
    """Give the name of an input without its format suffix, for naming outputs.

    Parameters
    ----------
    path : str or path-like
        A file, a folder or a glob pattern.

    Returns
    -------
    str
        For a pattern, the name of its folder, joined to what comes before the first wildcard.

    Examples
    --------
    >>> stem("scans/t1.nii.gz"), stem("cells.ome.tif"), stem("core/rec_*.png")
    ('t1', 'cells', 'core_rec')
    """
    path = Path(path)
    if _is_pattern(path):
        folder, start = os.path.split(_WILDCARD.split(str(path))[0])
        return f"{stem(folder)}_{start}".strip("_-. ")
    if path.is_dir() and not is_store(path):
        return path.resolve().name if path.name in ("", "..") else path.name
    return path.name[: len(path.name) - len(_format_suffix(path))]


def default_suffix(path: str | os.PathLike[str]) -> str:
    """Give the suffix of the writable format that best keeps an input's geometry.

    Parameters
    ----------
    path : str or path-like
        A file, a folder or a glob pattern.

    Returns
    -------
    str
        The input's own if it can be written; else the nearest, such as ".nii.gz" for DICOM and
        ".tif" for slices.
    """
    files, is_dicom = image_files(Path(path))
    if is_dicom:
        return ".nii.gz"
    if is_store(Path(path)):
        is_plain = _format_suffix(Path(path)) == ".zarr" and _is_array(Path(path))
        return ".zarr" if is_plain else ".ome.zarr"
    named = format_named(files[0]) if len(files) == 1 else None
    if named is None or named is RAW:
        return ".tif"
    return named.written_as or _format_suffix(files[0])


def image_files(path: Path) -> tuple[list[Path], bool]:
    """Give the file, or the images in a folder or pattern, and whether they are DICOM."""
    if is_store(path):
        return [path], False
    folder = path.parent if path.name.upper() == "DICOMDIR" else path
    if folder.is_dir():
        entries = list(folder.iterdir())
        if any(entry.name.upper() == "DICOMDIR" for entry in entries):  # a disc, with subfolders
            entries = list(folder.rglob("*"))
    elif _is_pattern(path):
        entries = _matches(path)
    else:
        return [path], format_of(path) is DICOM
    files = sorted(entry for entry in entries if entry.name[:1] != "." and not entry.is_dir())
    formats = {file: format_of(file) for file in files if file.name.upper() != "DICOMDIR"}
    if dicom_names := {name_pattern(file) for file in formats if formats[file] is DICOM}:
        # By name, so that an emptied file is refused rather than passed over.
        return [file for file in files if name_pattern(file) in dicom_names], True
    images = [file for file in formats if formats[file] not in (None, HDF5)]
    # A header stands for its own data files, and is no slice beside other images.
    headers = [file for file in images if file.suffix.lower() in _HEADERS]
    owned = {part for header in headers for part in _companions(header)} - set(headers)
    others = [file for file in images if file not in owned and file not in headers]
    images = others if len(others) > 1 or not headers else headers + others
    return images if len(images) < 2 else _without_previews(images), False


def _companions(file: Path) -> list[Path]:
    """The headers and the data files that go with a file."""
    named = format_named(file)
    found = [vgi_of(file)] if named is RAW else [values_of(file)] if named is VGI else []
    return [*filter(None, found), *parts_of(file)]


def _without_previews(images: list[Path]) -> list[Path]:
    """A preview is named as one, or lacks the number that counts the slices."""
    folder = os.path.commonpath(images)
    counts = {file: len(re.findall(r"\d+", str(file.relative_to(folder)))) for file in images}
    usual = Counter(filter(None, counts.values())).most_common(1) or [(1, 0)]
    n_named = Counter(map(name_pattern, images))

    suffixes = {file.suffix for file in images if n_named[name_pattern(file)] > 1}

    def is_preview(file: Path) -> bool:
        is_odd = counts[file] < usual[0][0] or bool(_PREVIEW.search(file.name))
        is_odd |= n_named[name_pattern(file)] == 1 and file.suffix not in suffixes
        return not counts[file] or (is_odd and n_named[name_pattern(file)] < max(n_named.values()))

    return [file for file in images if not is_preview(file)]


def _is_array(store: Path) -> bool:
    return not any(is_store(member) for member in store.iterdir())


def _is_pattern(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not os.path.lexists(path)


def _matches(pattern: Path) -> list[Path]:
    # Brackets in the name of a folder that exists are no wildcard.
    folder = next(parent for parent in pattern.parents if parent.is_dir())
    names = glob.iglob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / name for name in names]


def _format_suffix(path: Path) -> str:
    name, named = path.name.lower(), format_named(path)
    suffix = next(filter(name.endswith, named.suffixes)) if named else ""
    return (
        f".ome{suffix}"
        if suffix.startswith((".tif", ".zarr")) and name.endswith(f".ome{suffix}")
        else suffix
    )
