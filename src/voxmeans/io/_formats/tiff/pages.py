"""The pages of a TIFF file as one array, left on disk wherever that pays."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.lazy import LazyArray, require_memory
from voxmeans._engine.arrays.stored import StoredArray
from voxmeans._engine.boxes import Box, Shape, moved, shape_of, whole_box, within
from voxmeans.io._errors import TRUNCATED, Refusal
from voxmeans.io._streaming import is_large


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
    outer = shape[: next(n for n in range(len(shape)) if np.prod(shape[:n]) == len(pages))]
    values = _Packed(outer, plane, [(_path_of(page), page.offset) for page in pages])
    require_memory(3 * math.prod(values.grain) * values.dtype.itemsize)
    values.read((slice(0, 1),) * values.ndim)  # a missing codec shows now
    return values.reshape(shape)


class _Packed(LazyArray):
    """Compressed pages. Small ones are decoded whole, and large ones by strip or tile."""

    def __init__(self, outer: Shape, plane: Any, places: list[tuple[Path, int]]) -> None:
        self.shape, self.dtype, self._places = outer + plane.shaped, plane.dtype, places
        self._numbers = np.arange(len(places)).reshape(outer)
        rows = (1, min(plane.rowsperstrip, plane.imagelength), plane.imagewidth)
        tile = (plane.tiledepth, plane.tilelength, plane.tilewidth) if plane.is_tiled else rows
        self._segment = (1, *tile, plane.shaped[-1]) if is_large(4 * plane.nbytes) else plane.shaped
        self.grain = (1,) * len(outer) + self._segment

    def read(self, box: Box) -> np.ndarray:
        values, n = np.zeros(shape_of(box), self.dtype), self._numbers.ndim
        for index, number in np.ndenumerate(self._numbers[box[:n]]):
            path, offset = self._places[number]
            with TiffFile(path) as tiff:
                tiff.filehandle.seek(offset)
                page = TiffPage(tiff, index=int(number))
                if self._segment == page.shaped:
                    values[index] = page.asarray(squeeze=False)[box[n:]]
                else:
                    self._decode(page, box[n:], values[index])
        return values

    def _decode(self, page: Any, box: Box, out: np.ndarray) -> None:
        counts = -(-np.array(page.shaped) // self._segment)
        spans = (
            range(p.start // n, -(-p.stop // n)) for p, n in zip(box, self._segment, strict=True)
        )
        for place in itertools.product(*spans):
            number, file = int(np.ravel_multi_index(place, counts)), page.parent.filehandle
            file.seek(page.dataoffsets[number])
            packed = file.read(page.databytecounts[number]) or None  # a tile may be left out
            segment = page.decode(packed, number, jpegtables=page.jpegtables)[0]
            if segment is not None:
                own = moved(
                    whole_box((1, *segment.shape)), tuple(np.multiply(place, self._segment))
                )
                both = tuple(
                    slice(max(a.start, b.start), min(a.stop, b.stop))
                    for a, b in zip(own, box, strict=True)
                )
                out[within(both, box)] = segment[np.newaxis][within(both, own)]


def _plain(shape: tuple[int, ...], plane: Any, starts: list[tuple[Any, int]]) -> StoredArray:
    dtype = plane.dtype.newbyteorder(plane.parent.byteorder)
    values = StoredArray(shape, dtype, [(_path_of(page), offset) for page, offset in starts])
    if any(at + values.nbytes // len(starts) > page.parent.filehandle.size for page, at in starts):
        raise Refusal(TRUNCATED)
    return values


def _path_of(page: Any) -> Path:
    return Path(page.parent.filehandle.path)
