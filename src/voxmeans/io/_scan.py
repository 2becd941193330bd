"""An array with the axes and geometry that its file states."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Scan:
    """An image or volume, with its axes and geometry.

    Attributes
    ----------
    data : ndarray, shape ([t,] [z,] y, x [, c])
        The values, in the file's own type. The spatial axes of a NIfTI file are (i, j, k),
        as in nibabel.
    spacing : tuple of float or None
        The size of a voxel along each spatial axis of `data`.
    unit : str or None
        The unit of `spacing` and `affine`, such as "mm", "um" or "nm".
    channel_axis : {-1, None, "auto"}
        "auto" where the format does not state it.
    time_axis : {0, None}
        0 if the first axis is time.
    mask : ndarray of bool or None
        True at valid voxels, without the channel axis. None if all are valid.
    affine : ndarray, shape (4, 4), or None
        Maps spatial indices, in the order of `data`, to RAS+ world coordinates.
    qform : ndarray, shape (4, 4), or None
        The second transform of a NIfTI file that has two; `affine` is then the sform.
    sform_code, qform_code : int
        The NIfTI codes of the spaces that the transforms map to.
    """

    data: np.ndarray = field(repr=False)
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    channel_axis: int | Literal["auto"] | None = None
    time_axis: int | None = None
    mask: np.ndarray | None = field(default=None, repr=False)
    affine: np.ndarray | None = field(default=None, repr=False)
    qform: np.ndarray | None = field(default=None, repr=False)
    sform_code: int = 2
    qform_code: int = 0

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        """The shape of `data` without a stated time or channel axis."""
        start = 1 if self.time_axis == 0 else 0
        stop = -1 if self.channel_axis == -1 else None
        return self.data.shape[start:stop]
