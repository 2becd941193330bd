"""The table of formats.

To add one, add a row and a module with these functions, which raise `Refusal`:

- ``read(path, *, as_labels) -> Scan``
- ``check(shape, dtype, *, channels)``, where shape leaves out the channel axis
- ``write(path, scan, *, top_label)``, where top_label is None for an ordinary image
"""

import importlib
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from voxmeans.io._errors import Refusal, require


class Format(NamedTuple):
    name: str
    module: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    writable: bool = True
    package_and_extra: tuple[str, str] | None = None

    def load(self) -> ModuleType:
        """Import the format's module, so that each library costs time only when it is used."""
        if self.package_and_extra:
            package, extra = self.package_and_extra
            require(package, extra=extra)
        return importlib.import_module(f"voxmeans.io.{self.module}")


_NIBABEL = ("nibabel", "nifti")
# NIfTI-1 and NIfTI-2 start with the length of their header.
_NIFTI_STARTS = (b"\x5c\x01\0\0", b"\0\0\x01\x5c", b"\x1c\x02\0\0", b"\0\0\x02\x1c")

FORMATS = (
    Format("PNG", "_png", (".png",), (b"\x89PNG",)),
    Format("JPEG", "_jpeg", (".jpg", ".jpeg"), (b"\xff\xd8\xff",), writable=False),
    Format("BMP", "_bmp", (".bmp",), (b"BM",)),
    Format("TIFF", "_tiff", (".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    Format("NIfTI", "_nifti", (".nii",), _NIFTI_STARTS, package_and_extra=_NIBABEL),
    Format("gzip", "_nifti", (".nii.gz",), (b"\x1f\x8b",), package_and_extra=_NIBABEL),
    Format("NumPy", "_npy", (".npy",), (b"\x93NUMPY",)),
)


def format_named(path: Path, *, writing: bool) -> Format:
    """Find the format that a file's suffix stands for."""
    usable = [entry for entry in FORMATS if entry.writable or not writing]
    choices = ", ".join(suffix for entry in usable for suffix in entry.suffixes)
    for entry in FORMATS:
        if path.name.lower().endswith(entry.suffixes):
            if entry not in usable:
                raise Refusal(f"{entry.name} is only read, never written; use one of {choices}")
            return entry
    raise Refusal(f"its suffix names no known format; use one of {choices}")
