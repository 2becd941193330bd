"""MRC and CCP4 maps, through mrcfile. The axes stay in their stored order, sections first."""

from pathlib import Path

import mrcfile
import numpy as np
from mrcfile.utils import data_dtype_from_header, data_shape_from_header

from voxmeans._base.units import factor
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.stored import StoredArray
from voxmeans.io._errors import MAX_DEFLATE_RATIO, Refusal, check_claimed_size
from voxmeans.io._scan import Scan

_IMOD_STAMP = 1146047817
_IMOD_FIELDS = 152  # the byte at which its stamp and its flags lie


def read(path: Path, *, as_labels: bool) -> Scan:
    with mrcfile.open(path, permissive=True, header_only=True) as file:
        header, sizes = file.header, file.voxel_size.item()
    if not 0 <= header.mode <= 101 or min(header.nx, header.ny, header.nz) < 1:
        raise Refusal("it has no MRC header; if it is raw, pass shape= and dtype=")
    shape, dtype = data_shape_from_header(header), data_dtype_from_header(header)
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, _IMOD_FIELDS)
    if dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1:  # IMOD's bytes have no sign
        dtype = np.dtype(np.uint8)
    offset, size = header.nbytes + int(header.nsymbt), path.stat().st_size
    if path.suffix.lower() == ".gz":
        check_claimed_size(shape, dtype.itemsize, room=size * MAX_DEFLATE_RATIO)
        with mrcfile.open(path, permissive=True) as file:
            data: Array = file.data.view(dtype).astype(dtype.newbyteorder("="))
    else:
        check_claimed_size(shape, dtype.itemsize, room=size - offset, streams=True)
        data = StoredArray(shape, dtype, [(path, offset)])
    order = [int(header[name]) - 1 for name in ("maps", "mapr", "mapc")]
    order = order if sorted(order) == [0, 1, 2] else [2, 1, 0]
    data = data[0] if data.ndim == 3 and len(data) == 1 else data
    steps = [float(f"{sizes[axis] * factor('angstrom', 'nm'):.7g}") for axis in order][-data.ndim :]
    is_stated = all(0 < step < np.inf for step in steps)
    return Scan(
        data,
        tuple(steps) if is_stated else None,
        "nm" if is_stated else None,
        time_axis=0 if data.ndim == 4 else None,
    )
