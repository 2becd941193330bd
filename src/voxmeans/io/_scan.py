"""An array with the axes and geometry that its file states."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from voxmeans._base.units import factor, standard_unit
from voxmeans._engine.arrays.kinds import Array, mapped
from voxmeans._engine.axes import ChannelAxis, find_channel_axis

SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3}
SECONDS |= {"min": 60.0, "minute": 60.0, "h": 3600.0, "hour": 3600.0}


def slice_normal(affine: np.ndarray) -> np.ndarray:
    """Give the unit vector that is square to the slices and points along the first axis."""
    gradient = np.linalg.inv(affine[:3, :3])[0]
    return gradient / np.linalg.norm(gradient)


@dataclass(frozen=True, eq=False)
class Scan:
    """An image or volume, with its axes and geometry.

    Attributes
    ----------
    data : ndarray or LazyArray, shape ([t,] [z,] y, x [, c])
        The values, in the file's own type. The spatial axes of a NIfTI file are (i, j, k),
        as in nibabel.
    spacing : tuple of float or None
        The size of a voxel along each spatial axis of `data`. Between tilted slices it is
        measured along their normal, so that the product is a voxel's volume.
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
    axis_order : {"zyx", "xyz", None}
        "xyz" for NIfTI's (i, j, k), and None where the format does not state it.
    slice_origins : ndarray, shape (z, 3), or None
        Where slices are unevenly spaced, the world position of each one's first voxel.
        `spacing` and `affine` then hold the median step.
    time_step : float or None
        The seconds from one frame to the next.
    geotags : tuple
        The tags that place a GeoTIFF on the map. A TIFF written like this scan gets them too.
    remarks : tuple of str
        What a user should know of how the file was read.
    """

    data: Array = field(repr=False)
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    channel_axis: ChannelAxis = None
    time_axis: int | None = None
    mask: Array = field(default=None, repr=False)
    affine: np.ndarray | None = field(default=None, repr=False)
    qform: np.ndarray | None = field(default=None, repr=False)
    sform_code: int = 2
    qform_code: int = 0
    axis_order: Literal["zyx", "xyz"] | None = None
    slice_origins: np.ndarray | None = field(default=None, repr=False)
    time_step: float | None = None
    geotags: tuple[tuple[Any, ...], ...] = field(default=(), repr=False)
    remarks: tuple[str, ...] = ()

    @property
    def thickness(self) -> np.ndarray | None:
        """Each slice's extent along the normal, in `unit`; None if they are evenly spaced.

        A slice reaches halfway to each neighbour, and an outer one as far out as in.
        """
        if self.slice_origins is None or self.affine is None:
            return None
        return np.gradient(self.slice_origins @ slice_normal(self.affine))

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        """The shape of `data` without a stated time or channel axis."""
        start = 1 if self.time_axis == 0 else 0
        stop = -1 if self.channel_axis == -1 else None
        return self.data.shape[start:stop]

    @property
    def spacing_mm(self) -> tuple[float, ...] | None:
        """`spacing` in millimetres, or as it is if its unit is not known."""
        return self.spacing and tuple(step * factor(self.unit, "mm") for step in self.spacing)

    @property
    def axes(self) -> str:
        """A letter for each axis of `data`, such as "zyx" or "txyzc"."""
        n = len(self.spatial_shape)
        space = "xyz"[:n] if self.axis_order == "xyz" else "zyx"[-n:]
        return "t" * (self.time_axis == 0) + space + "c" * (self.channel_axis == -1)

    def remarking(self, remark: str) -> "Scan":
        return replace(self, remarks=(*self.remarks, remark))

    def with_spacing(self, spacing: Sequence[float], unit: str | None = None) -> "Scan":
        """The scan with another voxel size: one number, or one for each spatial axis.

        The unit stays if none is given. The origin and the directions of the axes stay.
        Slices become evenly spaced.
        """
        ndim = len(self.spatial_shape)
        steps = tuple(spacing) * (ndim if len(spacing) == 1 else 1)
        if len(steps) != ndim:
            raise ValueError(f"spacing needs one number for each of {ndim} axes, not {steps}.")
        unit = standard_unit(unit) or self.unit
        affine = None
        if self.affine is not None:
            affine = self.affine.copy()
            affine[:3, ndim:] *= factor(self.unit, unit)
            columns = self.affine[:3, :ndim]
            old_steps = self.spacing or np.linalg.norm(columns, axis=0)
            affine[:3, :ndim] = columns * np.divide(steps, old_steps)
        return replace(
            self, spacing=steps, unit=unit, affine=affine, qform=None, slice_origins=None
        )

    def with_channel_axis(self, channel_axis: ChannelAxis) -> "Scan":
        """The scan with any channels last. A file that states its axes may be overruled only where
        it calls its channels time or depth, and then has four axes."""
        if self.channel_axis is None and self.data.ndim == 4 and isinstance(channel_axis, int):
            return self._with_channels_for(channel_axis)
        if self.channel_axis != "auto":
            if channel_axis not in ("auto", self.channel_axis):
                raise ValueError("This file states its own axes; leave out channel_axis.")
            return self
        axis, has_alpha = find_channel_axis(self.data, channel_axis)
        if axis is None:
            return replace(self, channel_axis=None)
        if has_alpha:
            return replace(
                self,
                data=self.data[..., :3],
                channel_axis=-1,
                mask=mapped(partial(np.less, 0), self.data[..., 3]),
            )
        return replace(self, data=np.moveaxis(self.data, axis, -1), channel_axis=-1)

    def _with_channels_for(self, axis: int) -> "Scan":
        """Time is NIfTI's last axis, though it is the first here; either number names it."""
        is_time = axis in (0, -4) or (self.axis_order == "xyz" and axis in (3, -1))
        if not (is_time or (axis in (1, -3) and self.axis_order != "xyz")):
            raise ValueError(
                "Only this file's time or depth can be its channels; check channel_axis."
            )
        axis = 0 if is_time else 1
        mask = self.mask if self.mask is None else self.mask[(slice(None),) * axis + (0,)]
        data = np.moveaxis(self.data, axis, -1)
        return replace(self, data=data, mask=mask, channel_axis=-1, time_axis=None)
