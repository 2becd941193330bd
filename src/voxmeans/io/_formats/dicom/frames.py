"""What the header of a DICOM file says of each image in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import MediaStorageDirectoryStorage, MRSpectroscopyStorage

from voxmeans.io._errors import TRUNCATED, Refusal, check_claimed_size, decoding, naming
from voxmeans.io._file import identify

# Only a blank image comes near this.
_MAX_COMPRESSION_RATIO = 2**15
_MIN_FRAME_BYTES = 8
# Messages quote no other text from a header.
_MODALITIES = ("CT", "MR", "PT", "NM", "US", "CR", "DX", "MG", "XA", "OT", "SEG", "SM")
_NO_IMAGES = (MediaStorageDirectoryStorage, MRSpectroscopyStorage)
# The rest of the image type can change in the middle of a volume.
_COMPLEX_PARTS = frozenset({"P", "PHASE", "R", "REAL", "I", "IMAGINARY"})


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2-D image. Lengths are in millimetres, and vectors in DICOM's LPS space."""

    path: Path
    index: int
    uid: str
    series_uid: str
    series_number: int
    modality: str
    contrast: tuple[str, frozenset[str]]  # Tells apart the echoes, or magnitude and phase.
    shape: tuple[int, int]
    is_cine: bool
    instance: int
    moment: tuple[float, ...]
    position: np.ndarray | None
    directions: np.ndarray | None  # Of x, then of y.
    pixel_spacing: np.ndarray | None  # Along y, then x.
    slice_step: float | None


def frames_of(path: Path) -> list[Frame]:
    """Describe the images in a file. A report or a plan has none."""
    with naming("read", path):
        identify(path)
        with decoding():
            header = pydicom.dcmread(path, stop_before_pixels=True)
            if header.file_meta.get("MediaStorageSOPClassUID") in _NO_IMAGES:
                return []
            if "Rows" not in header:
                kind = header.get("SOPClassUID")
                if kind != header.file_meta.MediaStorageSOPClassUID or "Image" in kind.name:
                    raise Refusal(TRUNCATED)
                return []
            count = int(header.get("NumberOfFrames") or 1)
            _check_size(header, count, path.stat().st_size)
            return [_frame(path, header, index, count) for index in range(count)]


def frame_group(header: Dataset, index: int, sequence: str) -> Dataset:
    """Find where attributes of a frame stand: in its own group, the shared one or the top level."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    for groups in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(sequence):
            return groups.get(sequence)[0]
    return header


def _check_size(header: Dataset, count: int, size: int) -> None:
    syntax = header.file_meta.TransferSyntaxUID
    is_packed = syntax.is_compressed or syntax.is_deflated
    shape = (count, header.Rows, header.Columns)
    itemsize = header.BitsAllocated / 8
    check_claimed_size(shape, itemsize, room=size * (_MAX_COMPRESSION_RATIO if is_packed else 1))
    if min(shape) < 1 or count * _MIN_FRAME_BYTES > size:
        raise Refusal(f"its header claims the shape {shape}, so {TRUNCATED}")


def _frame(path: Path, header: Dataset, index: int, count: int) -> Frame:
    measures = frame_group(header, index, "PixelMeasuresSequence")
    place = frame_group(header, index, "PlanePositionSequence")
    plane = frame_group(header, index, "PlaneOrientationSequence")
    content = frame_group(header, index, "FrameContentSequence")
    directions = _numbers(plane.get("ImageOrientationPatient"), 6)
    if directions is not None and not np.cross(directions[:3], directions[3:]).any():
        directions = None
    # One position for a file of many frames is only that of the first.
    is_placed = directions is not None and (count == 1 or place is not header)
    spacing = _numbers(measures.get("PixelSpacing") or header.get("ImagerPixelSpacing"), 2)
    step = _numbers(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness"), 1)
    clocks = ("TemporalPositionIdentifier", "TriggerTime", "AcquisitionNumber")
    moment = (content.get("TemporalPositionIndex"), *map(header.get, clocks))
    image_type = np.atleast_1d(header.get("ImageType", "")).tolist()
    kind = frame_group(header, index, "MRImageFrameTypeSequence")
    echo = frame_group(header, index, "MREchoSequence").get("EffectiveEchoTime")
    parts = _COMPLEX_PARTS.intersection([*image_type, kind.get("ComplexImageComponent")])
    modality = str(header.get("Modality"))
    return Frame(
        path=path,
        index=index,
        uid=str(header.get("SOPInstanceUID", path)),
        series_uid=str(header.get("SeriesInstanceUID")),
        series_number=int(header.get("SeriesNumber") or 0),
        modality=modality if modality in _MODALITIES else "image",
        contrast=(str((header.get("EchoNumbers"), echo)), parts),
        shape=(header.Rows, header.Columns),
        is_cine=count > 1 and ("FrameTime" in header or "FrameTimeVector" in header),
        instance=int(header.get("InstanceNumber") or 0),
        moment=tuple(float(clock or 0) for clock in moment),
        position=_numbers(place.get("ImagePositionPatient"), 3) if is_placed else None,
        directions=None if directions is None else directions.reshape(2, 3),
        pixel_spacing=spacing if spacing is not None and spacing.min() > 0 else None,
        slice_step=None if step is None else abs(step.item()) or None,
    )


def _numbers(value: Any, count: int) -> np.ndarray | None:
    """Give the numbers of an attribute, or None if it is absent or of no use."""
    numbers = np.array(value or [], float).ravel()
    return numbers if len(numbers) == count and np.isfinite(numbers).all() else None
