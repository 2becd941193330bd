"""From projections to labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import check_k, one_of
from voxmeans._base.choices import CT_ROUTES
from voxmeans._engine.arrays.kinds import Array, as_lazy, is_deferred, mapped, stacked
from voxmeans._engine.arrays.lazy import LazyArray, require_memory
from voxmeans._engine.arrays.passes import loaded
from voxmeans._engine.boxes import Progress, Runner, Workers
from voxmeans._fit.segment import fit
from voxmeans._model.model import Model
from voxmeans.ct._acquisition import Acquisition
from voxmeans.ct._algebraic import linear_back_projection
from voxmeans.ct._beams import Geometry
from voxmeans.ct._coverage import Coverage
from voxmeans.ct._fbp import filtered_back_projection
from voxmeans.ct._few_views import jointly
from voxmeans.ct._hardening import BeamHardening, linearised

_LEAST_FBP_GAP = 0.04  # of the highest level; ripples in a clean image are smaller
_JOINT_BYTES = 48  # for each voxel

Keep = Callable[[Array], Array]

_LEAST_ARC = 160  # degrees; under it, filtered back projection smears the edges that no ray grazes


@dataclass(frozen=True, eq=False)
class Phases:
    """The result of `ct.find_phases`.

    Attributes
    ----------
    labels, image : ([row,] size, size) ndarray
        The phases, from 1, and the reconstruction that they were found in.
    model : Model
    method : {"fbp", "joint", "lbp"}
        The route that was taken.
    center, voxel_size, beam_hardening : float
        As given, or as found.
    """

    labels: Array
    image: Array
    model: Model
    method: str
    center: float
    voxel_size: float
    beam_hardening: float


def find_phases(
    sinogram: ArrayLike,
    geometry: Geometry,
    n_clusters: int | Literal["auto"] = "auto",
    *,
    method: str = "auto",
    size: int | None = None,
    voxel_size: float | None = None,
    beam_hardening: BeamHardening = "auto",
    workers: Workers = None,
    progress: Progress | None = None,
    keep: Keep | None = None,
) -> Phases:
    """Reconstruct and segment, and keep the image and the model beside the labels.

    Parameters
    ----------
    sinogram, geometry, size, voxel_size, beam_hardening, workers, progress
        As for `ct.reconstruct`.
    n_clusters : int or "auto"
        The number of phases, air included.
    method : {"auto", "fbp", "joint", "lbp"}
        "fbp" segments a filtered back projection by the adaptive method. "joint" reconstructs by
        total variation, while drawing pixels to the phases' levels; "auto" takes it for few views
        or an arc under 160 degrees.
        "lbp" is the paper's route: linear back projection, then grid-based k-means with one more
        class for the trails, which is then given to the background.
    keep : callable, optional
        For a lazy or a Dask sinogram: takes the slices, which are read several times, and gives
        them stored. By default they are loaded into memory. The joint route always works there.

    Returns
    -------
    Phases
    """
    k, method = check_k(n_clusters), one_of("method", method, CT_ROUTES)
    scan = Acquisition.checked(sinogram, geometry, size, voxel_size, Runner(workers, progress))
    method = route_for(scan, method)
    scan, factor = linearised(
        scan, 0.0 if method == "lbp" and beam_hardening == "auto" else beam_hardening, k
    )
    labels, volume, model = phases_of(scan, k, method, keep)
    center = float(scan.geometry.center or 0)
    return Phases(
        scan.shaped(labels), scan.shaped(volume), model, method, center, scan.voxel_size, factor
    )


def segment(
    sinogram: ArrayLike,
    geometry: Geometry,
    n_clusters: int | Literal["auto"] = "auto",
    **options: Any,
) -> Array:
    """Split a scanned object into its phases. It takes every option of `ct.find_phases`.

    Returns
    -------
    labels : ([row,] size, size) ndarray of uint8
        1..k from dark to bright. Outside the circle that the rays reach they are 1, as air; or 0,
        if the object reaches past the detector.

    Examples
    --------
    >>> import voxmeans
    >>> from voxmeans import ct
    >>> geometry = ct.ParallelBeam(range(0, 180, 15), pixel_size=1 / 64)
    >>> discs = ct.phantoms.circles(5)
    >>> labels = ct.segment(discs.sinogram(geometry, 64), geometry)
    >>> voxmeans.compare(labels, discs.labels(64)).error < 0.01
    True
    """
    return find_phases(sinogram, geometry, n_clusters, **options).labels


def route_for(scan: Acquisition, method: str) -> str:
    if method != "auto":
        return method
    lacks_angles = Coverage.of(scan.geometry.angles_deg).arc < _LEAST_ARC
    return "joint" if scan.has_few_views or lacks_angles else "fbp"


def phases_of(
    scan: Acquisition, k: int | None, method: str, keep: Keep | None = None
) -> tuple[Array, Array, Model]:
    """The (row, y, x) labels and reconstruction, and the model."""
    evidence, keep = None, keep or partial(loaded, runner=scan.runner, stage="Reconstructing")
    if method == "fbp":
        volume = keep(filtered_back_projection(scan, "shepp-logan"))
        options: dict[str, Any] = {"n_clusters": k or "auto"}
    elif method == "lbp":
        volume = keep(linear_back_projection(scan))
        options = {"n_clusters": (k or 2) + 1, "method": "grid", "grid_size": "gpi"}
    else:
        try:
            require_memory(_JOINT_BYTES * scan.sinogram.shape[1] * scan.size**2)
        except MemoryError as error:
            raise ValueError(
                f"The joint route works in memory, and {error}; "
                'give a smaller size, or method="fbp".'
            ) from error
        scan = replace(scan, sinogram=loaded(scan.sinogram, scan.runner))
        volume, levels, evidence = jointly(scan.uncropped(), k)
        volume = scan.cropped(volume)
        # Its edges are nearly sharp, and it has no noise to estimate.
        gap = np.diff(levels).min(initial=np.ptp(volume) or 1)
        options = {"init": levels, "blur": 0.5, "noise": gap / 4, "shading": 0}

    support = scan.projector.support
    in_view = (
        stacked([as_lazy(support)] * len(volume))
        if is_deferred(volume)
        else np.broadcast_to(support, volume.shape)
    )
    given: dict[str, Any] = {
        "image": scan.shaped(volume),
        "mask": scan.shaped(in_view),
        "channel_axis": None,
    }
    given |= {"workers": scan.runner.workers, "progress": scan.runner.progress}
    model = fit(**given, **options)
    if (
        method == "fbp"
        and not k
        and len(levels := _distinct(model.centers[:, 0])) < model.n_clusters
    ):
        evidence = model.evidence and model.evidence.revised(len(levels))
        model = fit(**given, init=levels)
    elif getattr(model._classifier, "rule", None) == "log":
        # A phase attenuates evenly, so that scale would only add their rims to small objects.
        model = replace(fit(**given, init=model.centers), evidence=model.evidence)
    numbers = np.arange(model.n_clusters + 1, dtype=np.min_scalar_type(model.n_clusters))
    if method == "lbp":
        numbers -= numbers > 1
    numbers[0] = not scan.is_truncated
    labels = mapped(numbers.take, model.predict(**given).reshape(volume.shape))
    if isinstance(labels, LazyArray):
        labels.top = int(numbers[-1])
    return labels, volume, replace(model, evidence=evidence or model.evidence)


def _distinct(levels: np.ndarray) -> np.ndarray:
    levels = levels.clip(0)
    groups = np.cumsum(np.diff(levels, prepend=levels[0]) > _LEAST_FBP_GAP * levels[-1])
    return np.bincount(groups, levels) / np.bincount(groups)
