"""From projections to labels."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._blocks import Progress, Runner
from voxmeans._checks import one_of
from voxmeans._choices import CT_ROUTES
from voxmeans._clustering.evidence import Evidence
from voxmeans._model import Model
from voxmeans._options import check_k
from voxmeans._segment import fit
from voxmeans.ct._algebraic import linear_back_projection
from voxmeans.ct._fbp import filtered_back_projection
from voxmeans.ct._geometry import Geometry
from voxmeans.ct._hardening import BeamHardening, fitted_levels, linearised
from voxmeans.ct._levels import levels_for, plateaus
from voxmeans.ct._scan import Scan
from voxmeans.ct._variation import Solver, total_variation

_LEAST_GAP = 0.06  # of the highest level, between phases that few views can tell apart
_PULLS = (0.01, 0.02, 0.04)
_STEPS_PER_PULL = 30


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

    labels: np.ndarray
    image: np.ndarray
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
    workers: int | None = None,
    progress: Progress | None = None,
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
        total variation, while drawing pixels to the phases' levels; "auto" takes it for few views.
        "lbp" is the paper's route: linear back projection, then grid-based k-means with one more
        class for the trails, which is then given to the background.

    Returns
    -------
    Phases
    """
    k, method = check_k(n_clusters), one_of("method", method, CT_ROUTES)
    scan = Scan.checked(sinogram, geometry, size, voxel_size, Runner(workers, progress))
    method = route_for(scan, method)
    scan, factor = linearised(
        scan, 0.0 if method == "lbp" and beam_hardening == "auto" else beam_hardening
    )
    labels, volume, model = phases_of(scan, k, method)
    center = float(scan.geometry.center or 0)
    return Phases(
        scan.shaped(labels), scan.shaped(volume), model, method, center, scan.voxel_size, factor
    )


def segment(
    sinogram: ArrayLike,
    geometry: Geometry,
    n_clusters: int | Literal["auto"] = "auto",
    **options: Any,
) -> np.ndarray:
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


def route_for(scan: Scan, method: str) -> str:
    return ("joint" if scan.has_few_views else "fbp") if method == "auto" else method


def phases_of(scan: Scan, k: int | None, method: str) -> tuple[np.ndarray, np.ndarray, Model]:
    """The (row, y, x) labels and reconstruction, and the model."""
    evidence = None
    if method == "fbp":
        volume = filtered_back_projection(scan, "shepp-logan")
        options: dict[str, Any] = {"n_clusters": k or "auto"}
    elif method == "lbp":
        volume = linear_back_projection(scan)
        options = {"n_clusters": (k or 2) + 1, "method": "grid"}
    else:
        volume, levels, evidence = _joint(scan, k)
        # Its edges are nearly sharp, and it has no noise to estimate.
        gap = np.diff(levels).min(initial=np.ptp(volume) or 1)
        options = {"init": levels, "blur": 0.5, "noise": gap / 4, "shading": 0}

    in_view = np.broadcast_to(scan.projector.support, volume.shape)
    given: dict[str, Any] = {
        "image": scan.shaped(volume),
        "mask": scan.shaped(in_view),
        "channel_axis": None,
    }
    given |= {"workers": scan.runner.workers, "progress": scan.runner.progress}
    model = fit(**given, **options)
    labels = model.predict(**given).reshape(volume.shape)
    if method == "lbp":
        labels -= labels > 1
    if not scan.is_truncated:
        np.maximum(labels, 1, out=labels)
    return labels, volume, replace(model, evidence=evidence or model.evidence)


def _joint(scan: Scan, k: int | None) -> tuple[np.ndarray, np.ndarray, Evidence | None]:
    volume = total_variation(scan)
    found = plateaus(volume, scan.projector.support, _LEAST_GAP)
    evidence = Evidence.of_valleys(found)
    levels, solver = levels_for(found, k or evidence.n_clusters, volume), Solver(scan)
    for pull in _PULLS if len(levels) > 1 else ():
        levels = np.sort(fitted_levels(scan, volume, levels, with_hardening=False)[0]).clip(0)

        def of_row(
            row: int, volume: np.ndarray = volume, levels: np.ndarray = levels, pull: float = pull
        ) -> np.ndarray:
            return solver.improve(volume[row], scan.sinogram[:, row], _STEPS_PER_PULL, levels, pull)

        volume = scan.slices(of_row, "Drawing to the phases")
    return volume, levels, None if k else evidence
