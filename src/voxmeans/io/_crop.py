"""A part of a scan that keeps its place in the world."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxmeans.io._scan import Scan
from voxmeans.io._world import world_affine

_TIE_POINTS, _TRANSFORMATION = 33922, 34264  # GeoTIFF's tags


def crop(scan: Scan, box: Sequence[slice]) -> Scan:
    """Give the part of a scan in a box.

    Parameters
    ----------
    scan : Scan
    box : sequence of slice
        One for each spatial axis, in the order of `scan.data`, such as `numpy.s_[10:50, :, 5:]`.

    Returns
    -------
    Scan
        What is written like it lies where the box lay.
    """
    shape = scan.spatial_shape
    spans = [range(side)[part] for side, part in zip(shape, box, strict=False)]
    is_beyond = any((part.stop or 0) > side for side, part in zip(shape, box, strict=False))
    if len(box) != len(shape) or is_beyond or not all(one and one.step == 1 for one in spans):
        raise ValueError(
            f"The box must be a range within each of the axes {scan.axes}, whose sides in space "
            f"are {shape}; check crop."
        )
    key = (slice(None),) * (scan.time_axis == 0) + tuple(slice(r.start, r.stop) for r in spans)
    move = np.eye(4)
    move[: len(shape), 3] = [one.start for one in spans]
    affine, origins = world_affine(scan) @ move, scan.slice_origins
    if origins is not None:
        origins = origins[box[0]] + affine[:3, 1:3] @ move[1:3, 3]
        affine[:3, 3] = origins[0]
    is_unplaced = scan.affine is None and not scan.sform_code
    return replace(
        scan,
        data=scan.data[key],
        mask=None if scan.mask is None else scan.mask[key],
        affine=affine,
        qform=None if scan.qform is None else scan.qform @ move,
        sform_code=1 if is_unplaced else scan.sform_code,
        slice_origins=origins if origins is not None and len(origins) > 1 else None,
        geotags=tuple(_moved(tag, spans[-1].start, spans[-2].start) for tag in scan.geotags),
    )


def _moved(tag: tuple[Any, ...], x: int, y: int) -> tuple[Any, ...]:
    code, kind, count, values = tag
    if code == _TIE_POINTS:
        values = tuple((np.reshape(values, (-1, 6)) - [x, y, 0, 0, 0, 0]).ravel())
    elif code == _TRANSFORMATION:
        matrix = np.reshape(values, (4, 4))
        values = tuple(np.column_stack([matrix[:, :3], matrix @ [x, y, 0, 1]]).ravel())
    return code, kind, count, values
