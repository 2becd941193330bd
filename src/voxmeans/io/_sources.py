"""What a path stands for, found without decoding pixels."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from voxmeans.io._errors import Refusal, decoding
from voxmeans.io._formats.registry import (
    DICOM,
    HDF5,
    NRRD_HEADER,
    RAW,
    format_named,
    format_of,
    is_store,
)
from voxmeans.io._slices import name_pattern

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
        The file or the slices, sorted by name, and then the data file of each .nhdr header.
    """
    if is_store(Path(path)):
        return sorted(filter(Path.is_file, Path(path).rglob("*")))
    files, _ = image_files(Path(path))
    for header in [file for file in files if format_named(file) is NRRD_HEADER]:
        with suppress(Refusal), decoding():  # `read` says what is wrong with the header.
            files.append(NRRD_HEADER.load().data_file(header))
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
        ".nii.gz" for DICOM, ".tif" for slices and raw files, ".png" for JPEG, ".nrrd" for
        .nhdr, ".ome.zarr" for a Zarr group, and otherwise the input's own.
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
    if named.writable:
        return _format_suffix(files[0])
    return ".nrrd" if named is NRRD_HEADER else ".png"


def image_files(path: Path) -> tuple[list[Path], bool]:
    """Give the file, or the images in a folder or pattern, and whether they are DICOM."""
    if is_store(path):
        return [path], False
    if path.is_dir():
        entries = list(path.iterdir())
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
    if len(images) < 2:
        return images, False
    # An image with no number, such as a preview, has no place in the stack.
    folder = os.path.commonpath(images)
    return [file for file in images if re.search(r"\d", str(file.relative_to(folder)))], False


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
