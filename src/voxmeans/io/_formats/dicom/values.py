"""The values of DICOM frames, in the modality's units."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder, pixel_array
from pydicom.uid import JPEGExtended12Bit, JPEGLSTransferSyntaxes

from voxmeans.io._colour import colour_scan, inverted
from voxmeans.io._errors import Refusal, decoding, naming, require
from voxmeans.io._formats.dicom.frames import Frame, frame_group
from voxmeans.io._scan import Scan


def read_planes(frames: list[Frame], *, as_labels: bool) -> list[Scan]:
    by_file: dict[Path, list[Frame]] = defaultdict(list)
    for frame in frames:
        by_file[frame.path].append(frame)
    planes = {}
    for path, own_frames in by_file.items():
        with naming("read", path), decoding():
            dataset = pydicom.dcmread(path)
            stored = _decoded(dataset).reshape(-1, *own_frames[0].shape, dataset.SamplesPerPixel)
            for frame in own_frames:
                planes[frame] = _plane(stored[frame.index], dataset, frame.index, as_labels)
    return [planes[frame] for frame in frames]


def _decoded(dataset: Dataset) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        is_available = get_decoder(syntax).is_available
    except NotImplementedError:
        is_available = False
    if not is_available or (syntax == JPEGExtended12Bit and dataset.BitsStored > 8):
        require("gdcm", extra="dicom")
        name = syntax.name if syntax.keyword else "a private one"
        raise Refusal(f"its compression, {name}, is not supported; export it uncompressed")
    plugin = ""
    if syntax in JPEGLSTransferSyntaxes:
        # GDCM aborts the process if the header and the JPEG-LS stream differ in size.
        require("jpeg_ls", extra="dicom")
        plugin = "pyjpegls"
    stored = pixel_array(dataset, decoding_plugin=plugin)
    return stored.astype(stored.dtype.newbyteorder("="), copy=False)


def _plane(samples: np.ndarray, dataset: Dataset, index: int, as_labels: bool) -> Scan:
    if samples.shape[-1] > 1:
        return colour_scan(samples, alpha=None, is_rgb=True)
    stored = samples[..., 0]
    mask = _unpadded(stored, dataset)
    meaning = dataset.PhotometricInterpretation
    if meaning == "PALETTE COLOR" and not as_labels:
        colours = apply_color_lut(stored, dataset)[..., :3]
        return replace(colour_scan(colours, alpha=None, is_rgb=True), mask=mask)
    if meaning == "MONOCHROME1" and not as_labels:
        stored = inverted(stored, dataset.get("BitsStored", 0))
    scale = frame_group(dataset, index, "PixelValueTransformationSequence")
    return Scan(_rescaled(stored, scale), mask=mask)


def _unpadded(stored: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    stated = map(dataset.get, ("PixelPaddingValue", "PixelPaddingRangeLimit"))
    # The cast wraps, as some scanners state a negative value as an unsigned one.
    limits = np.array([value for value in stated if value is not None], int).astype(stored.dtype)
    if len(limits) == 0:
        return None
    mask = (stored < limits.min()) | (stored > limits.max())
    return None if mask.all() else mask


def _rescaled(stored: np.ndarray, scale: Dataset) -> np.ndarray:
    """Apply the frame's own slope and intercept. Whole numbers stay integers."""
    if scale.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, scale)
    slope = float(scale.get("RescaleSlope") or 1)
    intercept = float(scale.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return stored
    values = stored * slope + intercept
    if stored.dtype.kind != "f" and slope.is_integer() and intercept.is_integer():
        for dtype in (np.int16, np.int32):
            if np.iinfo(dtype).min <= values.min() and values.max() <= np.iinfo(dtype).max:
                return values.astype(dtype)
    return values.astype(np.result_type(stored.dtype, np.float32))
