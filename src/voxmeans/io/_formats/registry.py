"""The table of formats.

To add one, add a row and a module with these functions, which raise `Refusal`:

- ``read(path, *, as_labels) -> Scan``
- ``check(shape, dtype, *, channels)``, where shape leaves out the channel axis
- ``write(path, scan, *, top_label)``, where top_label is None for an ordinary image
- or, if it streams, ``write(path, scan, *, top_label, runner)``; its values may then be lazy
- ``parts(path) -> list[Path]``, if it `has_parts`: the other files that it draws on

Raw files and DICOM series need more than a path, so their ``read`` functions differ.
"""

import importlib
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from voxmeans.io._errors import Refusal, decoding, require
from voxmeans.io._resample import TILTED, UNEVEN


class Format(NamedTuple):
    name: str
    module: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    written_as: str | None = None  # for a format that is only read, the suffix of its labels
    package_and_extra: tuple[str, str] | None = None
    signature_offset: int = 0
    # The irregular slices that need no resampling.
    keeps: frozenset[str] = frozenset()
    streams: bool = False
    has_parts: bool = False
    has_series: bool = False

    @property
    def writable(self) -> bool:
        return self.written_as is None

    def matches(self, start: bytes) -> bool:
        """Whether a file's first bytes are those of this format."""
        return start.startswith(self.signatures, self.signature_offset)

    def load(self) -> ModuleType:
        """Import the format's module, so that each library costs time only when it is used."""
        if self.package_and_extra:
            package, extra = self.package_and_extra
            require(package, extra=extra)
        return importlib.import_module(f"voxmeans.io._formats.{self.module}")


_NIBABEL = ("nibabel", "nifti")
_PYNRRD = ("nrrd", "nrrd")
# NIfTI-1 and NIfTI-2 start with the length of their header.
_NIFTI_STARTS = (b"\x5c\x01\0\0", b"\0\0\x01\x5c", b"\x1c\x02\0\0", b"\0\0\x02\x1c")

_ANY_SLICES = frozenset({TILTED, UNEVEN})
NUMPY = Format("NumPy", "npy", (".npy",), (b"\x93NUMPY",), keeps=_ANY_SLICES, streams=True)
RAW = Format("Raw", "raw", (".raw", ".vol"), (), keeps=_ANY_SLICES, streams=True)
HDF5 = Format(
    "HDF5",
    "hdf5",
    (".h5", ".hdf5", ".hdf", ".nxs", ".nx"),
    (b"\x89HDF",),
    package_and_extra=("h5py", "hdf5"),
    streams=True,
    has_parts=True,
)
ZARR = Format("Zarr", "zarr", (".zarr",), (), package_and_extra=("zarr", "zarr"), streams=True)
NRRD_HEADER = Format(
    "Detached NRRD", "nrrd", (".nhdr",), (b"NRRD",), ".nrrd", _PYNRRD, has_parts=True
)
DICOM = Format(
    "DICOM",
    "dicom",
    (".dcm", ".dicom", ".ima"),
    (b"DICM",),
    written_as=".nii.gz",
    package_and_extra=("pydicom", "dicom"),
    signature_offset=128,
)
VGI = Format("Volume Graphics", "raw", (".vgi",), (), ".tif")
FORMATS = (
    Format("PNG", "png", (".png",), (b"\x89PNG",)),
    Format("JPEG", "jpeg", (".jpg", ".jpeg"), (b"\xff\xd8\xff",), written_as=".png"),
    Format("BMP", "bmp", (".bmp",), (b"BM",)),
    Format(
        "TIFF",
        "tiff",
        (".tif", ".tiff"),
        (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
        streams=True,
        has_parts=True,
    ),
    Format("NIfTI", "nifti", (".nii",), _NIFTI_STARTS, package_and_extra=_NIBABEL, streams=True),
    Format("gzip", "nifti", (".nii.gz",), (b"\x1f\x8b",), package_and_extra=_NIBABEL),
    Format(
        "NRRD",
        "nrrd",
        (".nrrd",),
        (b"NRRD",),
        package_and_extra=_PYNRRD,
        keeps=frozenset({TILTED}),
        has_parts=True,
    ),
    NRRD_HEADER,
    NUMPY,
    HDF5,
    ZARR,
    DICOM,
    RAW,
    VGI,
    Format("MGH", "nifti", (".mgz", ".mgh"), (), ".nii.gz", _NIBABEL),
    Format(
        "Analyze",
        "nifti",
        (".hdr", ".img", ".hdr.gz", ".img.gz"),
        (),
        ".nii.gz",
        _NIBABEL,
        has_parts=True,
    ),
    Format(
        "MetaImage",
        "metaimage",
        (".mha", ".mhd"),
        (),
        ".nrrd",
        ("SimpleITK", "metaimage"),
        has_parts=True,
    ),
    Format(
        "MRC",
        "mrc",
        (".mrc", ".mrcs", ".map", ".rec", ".st", ".mrc.gz", ".map.gz"),
        (),
        ".tif",
        ("mrcfile", "mrc"),
    ),
    Format("CZI", "czi", (".czi",), (b"ZISRAW",), ".tif", ("pylibCZIrw", "czi"), has_series=True),
    Format("ND2", "nd2", (".nd2",), (), ".tif", ("nd2", "nd2"), has_series=True),
    Format("LIF", "lif", (".lif",), (), ".tif", ("liffile", "lif"), has_series=True),
)
_BY_FIJI = "open it in Fiji with Bio-Formats, and save it as TIFF"
# What users bring that is not read: its name, and how to get the values out of it.
UNREAD = {
    ".txm": ("a Zeiss Xradia volume", "export TIFF slices from the scanner's software"),
    ".txrm": ("a Zeiss Xradia scan", "export TIFF projections from the scanner's software"),
    ".am": ("an Amira or Avizo file", "export it from there as 3D TIFF"),
    ".isq": ("a Scanco volume", "export DICOM or TIFF slices from the scanner's software"),
    ".aim": ("a Scanco volume", "export DICOM or TIFF slices from the scanner's software"),
    ".dm3": ("a DigitalMicrograph file", "save it from there as TIFF"),
    ".dm4": ("a DigitalMicrograph file", "save it from there as TIFF"),
    ".ims": ("an Imaris file", _BY_FIJI),
    **dict.fromkeys((".oib", ".oir", ".vsi"), ("an Olympus file", _BY_FIJI)),
}


def first_bytes(path: Path) -> bytes:
    """Read enough of a file for any signature."""
    with path.open("rb") as file:
        return file.read(DICOM.signature_offset + 4)


def is_store(path: Path) -> bool:
    """Whether a folder is a Zarr array or group, whatever its name."""
    return path.is_dir() and any(
        (path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup")
    )


def format_named(path: Path) -> Format | None:
    """Find the format that a file's suffix stands for."""
    return next((entry for entry in FORMATS if path.name.lower().endswith(entry.suffixes)), None)


def format_of(path: Path) -> Format | None:
    """Go by the suffix, or else look for DICOM, whose files often have none."""
    named = format_named(path)
    return DICOM if named is None and path.is_file() and DICOM.matches(first_bytes(path)) else named


def parts_of(path: Path) -> list[Path]:
    """The other files that one draws on, as far as it can be read."""
    named = format_named(path)
    with suppress(Refusal, OSError), decoding():  # reading it will say what is wrong
        return named.load().parts(path) if named and named.has_parts else []
    return []


def writable_format(path: Path) -> Format:
    named = format_named(path)
    if named and named.writable:
        return named
    cause = (
        f"{named.name} is only read, never written" if named else "its suffix names no known format"
    )
    raise Refusal(f"{cause}; use one of {suffix_choices(writing=True)}")


def suffix_choices(*, writing: bool) -> str:
    usable = [entry for entry in FORMATS if entry.writable or not writing]
    return ", ".join(suffix for entry in usable for suffix in entry.suffixes)
