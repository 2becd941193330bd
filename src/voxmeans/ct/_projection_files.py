"""Projections as scanners save them."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from voxmeans import io
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import loaded
from voxmeans._engine.boxes import Runner
from voxmeans.ct._sinogram import spread_part
from voxmeans.io._errors import naming
from voxmeans.io._formats.hdf5_projections import read_hdf5
from voxmeans.io._formats.registry import HDF5


@dataclass(frozen=True, eq=False)
class Projections:
    """The contents of a file of projections; None is what the file does not hold.

    Attributes
    ----------
    data : (angle, [row,] column) ndarray
    flats, darks : (frame, [row,] column) ndarray or None
    angles_deg : ndarray or None
    pixel_size : float or None
        In millimetres.
    """

    data: Array
    flats: Array = None
    darks: Array = None
    angles_deg: np.ndarray | None = None
    pixel_size: float | None = None

    def __post_init__(self) -> None:
        if self.data.ndim not in (2, 3) or self.data.size == 0:
            raise ValueError(
                f"The projections have shape {self.data.shape}, not (angle, [row,] column)."
            )

    @property
    def are_counts(self) -> bool:
        """Whether the data is what the detector counted, and not yet line integrals.

        It is if there are flats or darks, or if the detector's ends, which see air, are bright.
        """
        if self.flats is not None or self.darks is not None:
            return True
        few = spread_part(
            self.data if self.data.ndim == 3 else self.data[:, np.newaxis], 16, 64, Runner()
        ).astype(np.float64)
        return bool(np.nanmedian(few[..., [0, -1]]) > np.nanmean(few))


def read_projections(path: str | PathLike[str], *, lazy: bool = False) -> Projections:
    """Read Data Exchange or NXtomo HDF5, or any stack that `voxmeans.io.read` does.

    Parameters
    ----------
    path : str or path-like
    lazy : bool
        Leave the frames on disk, as `voxmeans.io.read` does.

    Returns
    -------
    Projections
    """
    if Path(path).suffix.lower() in HDF5.suffixes:
        found = read_hdf5(Path(path))
        with naming("read", Path(path)):
            for name in () if lazy else found:
                found[name] = loaded(found[name], Runner())
        return Projections(**found)
    scan = io.read(path, lazy=lazy)
    if scan.channel_axis == -1 or scan.data.ndim > 3:
        raise ValueError(
            f"{path} has the shape {scan.data.shape}; projections have one channel, on the axes "
            "(angle, [row,] column)."
        )
    return Projections(scan.data)
