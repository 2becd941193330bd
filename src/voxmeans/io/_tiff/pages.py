"""The pages of a TIFF file as one array, left on disk wherever that pays."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from voxmeans._arrays.kinds import Array
from voxmeans._arrays.lazy import require_memory
from voxmeans._arrays.stored import StoredArray
from voxmeans.io._errors import TRUNCATED, Refusal
from voxmeans.io._streaming import Decoded, is_large


def stored_values(series: list[TiffPageSeries]) -> tuple[Array, str]:
    """The one series, or the several that appending pages makes; and the names of the axes."""
    first = series[0]
    if len(series) == 1:
        if first.transform is None and first.size and first.dataoffset is not None:
            return _plain(
                first.shape, first.keyframe, [(first.keyframe, first.dataoffset)]
            ), first.axes
        if first.transform is not None or not is_large(first.nbytes):
            return first.asarray(), first.axes
        return _of_pages(first.shape, list(first)), first.axes
    plane = first.keyframe
    for one in series:
        if (one.keyframe.shape, one.dtype) != (plane.shape, first.dtype):
            raise Refusal(
                f"its pages differ, {plane.shape} {first.dtype} and {one.keyframe.shape} "
                f"{one.dtype}; save each image to a file of its own"
            )
        outer_axes = one.axes.removesuffix(plane.axes)
        if one.kind == "ome" or outer_axes not in ("", "Z", "I", "Q") or one.is_truncated:
            raise Refusal(f"it holds {len(series)} separate images; save each to a file of its own")
    # Series group the pages by encoding, not by position.
    pages = sorted((page for one in series for page in one if page), key=lambda page: page.index)
    return _of_pages((len(pages), *plane.shape), pages), "Z" + plane.axes


def _of_pages(shape: tuple[int, ...], pages: list[Any]) -> Array:
    plane = pages[0].keyframe
    if all(page.keyframe.is_final and page.is_contiguous for page in pages):
        return _plain(shape, plane, [(page, page.dataoffsets[0]) for page in pages])
    require_memory(3 * plane.nbytes)
    n_outer = next(n for n in range(len(shape)) if np.prod(shape[:n]) == len(pages))
    places = [(_path_of(page), page.offset) for page in pages]
    values = Decoded(shape[:n_outer], shape[n_outer:], plane.dtype, partial(_decoded, places))
    _decoded(places, 0)  # a missing codec shows now
    return values


def _plain(shape: tuple[int, ...], plane: Any, starts: list[tuple[Any, int]]) -> StoredArray:
    dtype = plane.dtype.newbyteorder(plane.parent.byteorder)
    values = StoredArray(shape, dtype, [(_path_of(page), offset) for page, offset in starts])
    if any(at + values.nbytes // len(starts) > page.parent.filehandle.size for page, at in starts):
        raise Refusal(TRUNCATED)
    return values


def _path_of(page: Any) -> Path:
    return Path(page.parent.filehandle.path)


def _decoded(places: list[tuple[Path, int]], number: int) -> np.ndarray:
    path, offset = places[number]
    with TiffFile(path) as tiff:
        tiff.filehandle.seek(offset)
        return TiffPage(tiff, index=number).asarray()
