"""`project`, `back_project` and `reconstruct`."""

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import one_of, positive_number, whole_number
from voxmeans._base.choices import CT_METHODS, MAX_ITERATIONS
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.boxes import Progress, Runner, Workers
from voxmeans.ct._acquisition import MAX_SIZE, Acquisition
from voxmeans.ct._algebraic import linear_back_projection, sirt
from voxmeans.ct._beams import Geometry
from voxmeans.ct._fbp import FILTERS, filtered_back_projection
from voxmeans.ct._hardening import BeamHardening, linearised
from voxmeans.ct._projector import Projector
from voxmeans.ct._sinogram import check_geometry, checked_sinogram
from voxmeans.ct._variation import total_variation


def reconstruct(
    sinogram: ArrayLike,
    geometry: Geometry,
    *,
    method: str = "fbp",
    size: int | None = None,
    voxel_size: float | None = None,
    filter_name: str = "ramp",
    num_iter: int = 100,
    beam_hardening: BeamHardening = 0.0,
    workers: Workers = None,
    progress: Progress | None = None,
) -> Array:
    """Reconstruct a slice, or one for each row of the detector.

    Parameters
    ----------
    sinogram : (angle, [row,] column) array_like
        Line integrals; `prepare` makes them from counts.
    geometry : ParallelBeam or FanBeam
        If it has no `center`, that is found from the sinogram.
    method : {"fbp", "sirt", "tv", "lbp"}
        Filtered back projection; non-negative SIRT; total variation, for few views; or the
        paper's linear back projection, which gives the mean line integral through each pixel.
    size : int, optional
        Pixels along each side.
    voxel_size : float, optional
        In the unit of the geometry. By default, the image spans the detector's width at the axis,
        with a pixel for each column.
    filter_name : {"ramp", "shepp-logan", "cosine", "hamming", "hann"}
        Of "fbp", from the sharpest to the smoothest.
    num_iter : int
        Steps of "sirt".
    beam_hardening : float or "auto"
        Each line integral p becomes `p + beam_hardening * p**2`. "auto" estimates the factor.
    workers, progress
        As for `voxmeans.fit`.

    Returns
    -------
    image : ([row,] size, size) ndarray of float32
        Attenuation per unit length; 0 outside the circle that the rays reach. For a lazy or a Dask
        sinogram, it is an array of the same kind.

    Examples
    --------
    >>> from voxmeans import ct
    >>> geometry = ct.ParallelBeam(range(180), pixel_size=1 / 64)
    >>> disc = ct.phantoms.Discs([(0, 0, 0.3, 1)])
    >>> round(float(ct.reconstruct(disc.sinogram(geometry, 64), geometry)[32, 32]), 2)
    1.0
    """
    method = one_of("method", method, CT_METHODS)
    filter_name = one_of("filter_name", filter_name, FILTERS)
    num_iter = whole_number("num_iter", num_iter, 1, MAX_ITERATIONS)
    scan = Acquisition.checked(sinogram, geometry, size, voxel_size, Runner(workers, progress))
    scan, _ = linearised(scan, beam_hardening)
    if method == "fbp":
        return scan.shaped(filtered_back_projection(scan, filter_name))
    if method == "lbp":
        return scan.shaped(linear_back_projection(scan))
    whole = scan.uncropped()
    return scan.shaped(
        scan.cropped(total_variation(whole) if method == "tv" else sirt(whole, num_iter))
    )


def project(
    image: ArrayLike,
    geometry: Geometry,
    *,
    width: int | None = None,
    voxel_size: float | None = None,
    workers: int | None = None,
) -> np.ndarray:
    """The line integrals of an image whose middle is on the axis.

    Parameters
    ----------
    image : ([row,] size, size) array_like
    geometry : ParallelBeam or FanBeam
    width : int, optional
        Detector columns; by default, as many as the image has.
    voxel_size : float, optional
        By default, the width of a column at the axis.
    workers : int, optional

    Returns
    -------
    sinogram : (angle, [row,] width) ndarray of float32

    Examples
    --------
    >>> from voxmeans import ct
    >>> ct.project([[1, 0], [2, 4]], ct.ParallelBeam([0, 90])).round(4).tolist()
    [[3.0, 4.0], [6.0, 1.0]]
    """
    check_geometry(geometry)
    slices = np.asarray(image, np.float32)
    if (
        slices.ndim not in (2, 3)
        or slices.shape[-1] != slices.shape[-2]
        or not np.isfinite(slices).all()
    ):
        raise ValueError(
            f"image must be finite, with square slices, but its shape is {slices.shape}."
        )
    size = slices.shape[-1]
    width = whole_number("width", size if width is None else width, 2, MAX_SIZE)
    projector = _whole_square(geometry, width, size, voxel_size, workers)
    rows = [projector.forward(one) for one in slices.reshape(-1, size, size)]
    return np.stack(rows, axis=1) if slices.ndim == 3 else rows[0]


def back_project(
    sinogram: ArrayLike,
    geometry: Geometry,
    *,
    size: int | None = None,
    voxel_size: float | None = None,
    workers: int | None = None,
) -> np.ndarray:
    """The exact adjoint of `project`, with the same parameters; `size` is the image's side."""
    stack, _ = checked_sinogram(np.asarray(sinogram), geometry, Runner(workers))
    size = whole_number("size", stack.shape[2] if size is None else size, 2, MAX_SIZE)
    projector = _whole_square(geometry, stack.shape[2], size, voxel_size, workers)
    slices = np.stack([projector.back(one) for one in stack.swapaxes(0, 1)])
    return slices if np.ndim(sinogram) == 3 else slices[0]


def _whole_square(
    geometry: Geometry, width: int, size: int, voxel_size: float | None, workers: int | None
) -> Projector:
    at_axis = geometry.pixel_size / geometry.magnification
    voxel_size = at_axis if voxel_size is None else positive_number("voxel_size", voxel_size)
    return Projector(geometry._centered(width), width, size, voxel_size, np.inf, Runner(workers))
