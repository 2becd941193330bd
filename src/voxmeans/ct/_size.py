"""The number of pixels that the projections support."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import check_k, one_of, whole_number
from voxmeans._base.choices import CT_ROUTES
from voxmeans._clustering.gpi import ratio_of_thirds
from voxmeans._engine.boxes import Progress, Runner, Workers
from voxmeans.ct._acquisition import MAX_SIZE, Acquisition
from voxmeans.ct._algebraic import linear_back_projection
from voxmeans.ct._beams import Geometry
from voxmeans.ct._hardening import BeamHardening, linearised
from voxmeans.ct._phases import phases_of, route_for

_FOLDS = 4
_MOST_HELD_OUT = 8  # views in a fold
_SMALLEST = 12
_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class SizeCurve:
    """The result of `ct.select_size`.

    Attributes
    ----------
    size : int
        The best number of pixels along a side.
    sizes, scores : ndarray
        The curve. For "held-out", the root mean square misfit, where less is better; for "gpi",
        the index, where more is.
    criterion : str
    """

    size: int
    sizes: np.ndarray
    scores: np.ndarray
    criterion: str


def select_size(
    sinogram: ArrayLike,
    geometry: Geometry,
    n_clusters: int | Literal["auto"] = "auto",
    *,
    sizes: Sequence[int] | None = None,
    criterion: str = "held-out",
    method: str = "auto",
    beam_hardening: BeamHardening = "auto",
    workers: Workers = None,
    progress: Progress | None = None,
) -> SizeCurve:
    """Choose the number of pixels across the detector's field. A stack's middle row decides.

    Parameters
    ----------
    sinogram, geometry, n_clusters, method, beam_hardening, workers, progress
        As for `ct.find_phases`.
    sizes : sequence of int, optional
        By default, from 12 up to twice the detector's width if there are few views, and to its
        width otherwise.
    criterion : {"held-out", "gpi"}
        "held-out" segments without some views, and sees how well the labels predict those. "gpi"
        is the paper's: the brightest third of the linear back projection over its darkest third.

    Returns
    -------
    SizeCurve

    Examples
    --------
    >>> from voxmeans import ct
    >>> geometry = ct.ParallelBeam(range(0, 180, 10), pixel_size=1 / 64)
    >>> ct.select_size(ct.phantoms.circles(5).sinogram(geometry, 64), geometry, sizes=[16, 64]).size
    64
    """
    k, criterion = check_k(n_clusters), one_of("criterion", criterion, ("held-out", "gpi"))
    runner = Runner(workers, progress)
    scan = replace(
        Acquisition.checked(sinogram, geometry, None, None, runner).rows(1), runner=Runner(1)
    )
    method = route_for(scan, one_of("method", method, CT_ROUTES))
    if sizes is None:
        largest = min(scan.width * (2 if method == "joint" and scan.width <= 256 else 1), MAX_SIZE)
        sizes = [
            round(size)
            for size in largest * 2 ** (-np.arange(32) / 2)
            if size >= min(_SMALLEST, largest)
        ]
    ladder = sorted({whole_number("Each of sizes", size, 4, MAX_SIZE) for size in sizes})
    if not ladder:
        raise ValueError("sizes is empty.")

    if criterion == "gpi":
        scores = np.array(
            list(runner.map(lambda size: _gpi(scan.resized(size)), ladder, "Trying sizes"))
        )
        return SizeCurve(ladder[scores.argmax()], np.array(ladder), scores, criterion)
    if len(scan.sinogram) < 2 * _FOLDS:
        raise ValueError(f"Holding views out needs at least {2 * _FOLDS} of them; give a size.")
    scan, _ = linearised(scan, beam_hardening, k)
    n_phases = k or int(phases_of(scan, None, method)[0].max())
    trials = [(size, fold) for size in ladder for fold in range(_FOLDS)]
    misfits = runner.map(
        lambda trial: _held_out(scan.resized(trial[0]), trial[1], n_phases, method),
        trials,
        "Trying sizes",
    )
    by_fold = np.sqrt(np.reshape(list(misfits), (-1, _FOLDS)))
    scores = by_fold.mean(axis=1)
    # Without some of its views, a scan supports less detail than it does with all. So a finer grid
    # is taken unless it predicts clearly worse.
    excess = by_fold - by_fold[scores.argmin()]
    is_as_good = excess.mean(axis=1) <= excess.std(axis=1, ddof=1) + _TOLERANCE * scores.min()
    return SizeCurve(ladder[np.flatnonzero(is_as_good)[-1]], np.array(ladder), scores, criterion)


def _held_out(scan: Acquisition, fold: int, k: int, method: str) -> float:
    """The mean squared misfit of the views that the labels were made without."""
    ranks = np.argsort(np.argsort(scan.geometry.angles_deg % 180, kind="stable"))
    period = max(_FOLDS, len(ranks) // _MOST_HELD_OUT)
    is_held = ranks % period == fold * period // _FOLDS
    try:
        labels = phases_of(scan.views(~is_held), k, method)[0][0]
    except ValueError:  # so coarse an image has fewer values than phases
        labels = np.ones((scan.size, scan.size), np.uint8)
    paths = np.stack(
        [scan.projector.forward(labels == label) for label in range(1, k + 1)], axis=-1
    )
    measured = scan.sinogram[:, 0]
    levels = np.linalg.lstsq(paths[~is_held].reshape(-1, k), measured[~is_held].ravel())[0]
    return float(np.mean((paths[is_held] @ levels - measured[is_held]) ** 2))


def _gpi(scan: Acquisition) -> float:
    image = linear_back_projection(scan)[0][scan.projector.support]
    return ratio_of_thirds(image.clip(1e-6 * image.max() or 1))
