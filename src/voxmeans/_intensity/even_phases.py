"""Fit even phases and their blur to a few tiles: label them, regress on the labels, and again."""

from dataclasses import dataclass, replace

import numpy as np

from voxmeans._base.jit import kernel
from voxmeans._base.quantiles import quantiles
from voxmeans._intensity.deblurring import MAX_WIDTH, Deblurring, PhaseParameters
from voxmeans._intensity.score import Answer
from voxmeans._intensity.search import Search
from voxmeans._intensity.survey import Survey
from voxmeans._intensity.tiles import Tiles
from voxmeans._spatial.buffer import PaddedBuffer, gaussian_taps
from voxmeans._spatial.diffusion import Diffusion

_NEIGHBOURS = gaussian_taps((0.5, 0.5, 0.5))  # so that a gap follows each row and slice
_ANCHOR = 20.0  # voxels' worth of trust in a level's last value
_FIRST_BLUR, _HIDDEN_BLUR = 0.8, 0.5  # voxels
_VOXELS, _N_TILES = 1 << 17, 27
_PURE = np.float32(0.98)
_GAP = 3  # voxels between tiles, across which hardly any smoothing reaches
_TOLERANCE = 0.01  # the gain in cost at which a fit has settled
# A halftone explains any grey, but at the price of long borders. Uneven classes show in a misfit
# that neighbours share, beyond what the scanner's noise does.
_BORDER_COST, _LIKENESS_COST = 0.6, 9.0
_MOST_LIKENESS = 0.45  # beyond this, classes are too uneven for the sweeps to be worth a trial
_TWO_CLASS_COST = 0.03  # with no third class to mistake edges for, the sweeps have less to add
_MOST_LOSS = 0.15  # in misfit


@dataclass(frozen=True)
class Regression:
    """The phases that best explain an image by its blurred labels, and how well they do."""

    phases: PhaseParameters
    likeness: float  # the correlation of the misfit two voxels apart

    @property
    def misfit(self) -> float:
        """The log of the standard deviation that remains."""
        return float(np.linalg.slogdet(self.phases.covariance)[1] / 2 / len(self.phases.covariance))

    @property
    def cost(self) -> float:
        entropy = 1e-6 - self.phases.shares @ np.log(self.phases.shares)
        return float(self.misfit + _BORDER_COST * np.log(self.phases.borders / entropy))


@dataclass(frozen=True)
class EvenPhases:
    """What an answer's labels say of the image's blur, and the sweeps if they are earned."""

    phases: PhaseParameters
    is_even: bool = True  # whether the classes are even but for their noise
    deblurring: Deblurring | None = None
    n_iter: int = 0
    converged: bool = True


def fit_phases(search: Search, answer: Answer, levels: np.ndarray) -> EvenPhases:
    """Deblur if that explains the image better than the answer does, or if a blur was given."""
    survey, overrides = search.survey, search.overrides
    planes, labels = _labelled_tiles(survey, answer)
    k, nearness = len(levels), np.sqrt(survey.conductances)
    steps = np.array(survey.volume.voxel_steps)
    blur = (
        _FIRST_BLUR * nearness if overrides.blur is None else overrides.blur * steps.min() / steps
    )
    misfits = np.abs(planes[:, labels > 0] - levels.T[:, labels[labels > 0] - 1])
    spreads = np.maximum(1.48 * quantiles(misfits, 0.5), 1)
    start = PhaseParameters(levels, np.diag(spreads**2), np.ones(k), tuple(blur.tolist()), 0.0)
    plain = regress(planes, labels, start, search, np.zeros(k))
    # A log scale may only have joined the rims of even objects to them, which looks uneven.
    may_be_even = plain.likeness < _MOST_LIKENESS or answer.proposal.rule == "log"
    may_gain = may_be_even and survey.has_order and not answer.is_clear_cut
    if k == 1 or (not may_gain and not overrides.blur):
        return EvenPhases(plain.phases, may_be_even)
    plain = regress(planes, labels, plain.phases, search, np.zeros(k))

    # Blur hides how far out the darkest and the brightest class lie, if they are thin. A class
    # between them would only drift, since the labels' own errors pull at it.
    trust = np.pad(np.full(k - 2, float(labels.size)), 1)
    # The answer's labels call the grey on an edge a class, and so understate the blur.
    hidden = _HIDDEN_BLUR if overrides.blur is None else 0.0
    wider = tuple((plain.phases.blur + hidden * nearness).tolist())
    peaks = search.peak_levels(answer)
    found = Regression(
        replace(plain.phases, levels=levels if peaks is None else peaks, blur=wider), 0.0
    )
    n_iter, last, converged = 0, np.inf, False
    while n_iter < search.max_num_iter and not converged:
        deblurring = Deblurring.of(found.phases, survey.conductances, overrides.smoothing)
        swept = deblurring.swept(planes).labels * (labels > 0)
        found = regress(planes, swept, found.phases, search, trust)
        n_iter, last, converged = n_iter + 1, found.cost, found.cost > last - _TOLERANCE
    doubt = _LIKENESS_COST * max(found.likeness, 0) ** 3 + (_TWO_CLASS_COST if k == 2 else 0)
    # Giving up a class also shortens the borders, but leaves more unexplained.
    keeps_classes = found.misfit < plain.misfit + _MOST_LOSS and (
        peaks is not None or (found.phases.shares > 0.1 * plain.phases.shares).all()
    )
    if not (overrides.blur or (found.cost + doubt < plain.cost and keeps_classes)):
        return EvenPhases(plain.phases)
    deblurring = Deblurring.of(found.phases, survey.conductances, overrides.smoothing)
    return EvenPhases(found.phases, True, deblurring, n_iter, converged)


def _labelled_tiles(survey: Survey, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
    """A few tiles side by side, without their background, and the answer's labels of them."""
    tiles = Tiles.draw(survey.volume, survey.channels, _VOXELS, survey.runner, _N_TILES)
    field = answer.view.field
    planes = survey.projection.planes(tiles.values, tiles.valid)
    denoised = Diffusion(answer.view.n_steps, survey.conductances).applied(planes, tiles.frame)
    if field:
        f = tiles.frame.framed(np.stack([field.over(box) for box in tiles.boxes], axis=1))
        planes, denoised = field.removed(planes, f), field.removed(denoised, f)
    labels = answer.proposal.classes.labels(denoised) * tiles.valid
    planes, labels = tiles.frame.tiles(planes), tiles.frame.tiles(labels[np.newaxis])
    return _stacked(planes, np.nan), _stacked(labels, 0)[0]


def _stacked(tiles: np.ndarray, missing: float) -> np.ndarray:
    """(count, tile, z, y, x) as one (count, z, y, x) of long rows, with gaps between the tiles."""
    count, n_tiles, depth, height, width = tiles.shape
    spaced = np.full((count, depth, height, n_tiles, width + _GAP), missing, tiles.dtype)
    spaced[..., :width] = np.moveaxis(tiles, 1, 3)
    return spaced.reshape(count, depth, height, -1)[..., :-_GAP]


def regress(
    planes: np.ndarray,
    labels: np.ndarray,
    start: PhaseParameters,
    search: Search,
    trust: np.ndarray,
) -> Regression:
    """One Gauss-Newton step on the levels and the blur. Labels run from 1, and 0 is missing."""
    overrides, is_near = search.overrides, search.survey.is_near
    fits_blur = overrides.blur is None
    (k, n_planes), taps = start.levels.shape, gaussian_taps(start.blur)
    # On the buffer every array is flat, and the gaps count as missing.
    buffer = PaddedBuffer(labels.shape, taps, _NEIGHBOURS)
    laid_out = buffer.planes(1 + n_planes)
    buffer.view(laid_out)[0] = labels
    np.copyto(buffer.view(laid_out)[1:], planes, where=labels > 0)
    pure = (laid_out[0] == np.arange(1, k + 1, dtype=np.float32).reshape(-1, 1, 1)).astype("f4")
    flat_labels, values = laid_out[0].ravel(), laid_out[1:].reshape(n_planes, -1)

    steps, bounds = (buffer.slice, buffer.row, 1), 4 * np.sqrt(start.covariance.diagonal())
    terms, pairs = np.empty((k + 4 * n_planes, len(flat_labels)), np.float32), np.zeros((2, 3))
    terms[:k] = buffer.smoothed(pure, taps).reshape(k, -1)
    levels = start.levels.astype(np.float32)
    inner_misfit, n_inner = _fill_terms(
        flat_labels, values, levels, bounds.astype("f4"), steps, terms, pairs
    )

    products = (terms @ terms.T).astype(np.float64)
    shifts = np.linalg.solve(products[:k, :k] + np.diag(_ANCHOR + trust), products[:k, k:])
    rest = (products[k:, k:] - products[k:, :k] @ shifts).reshape(4, n_planes, 4, n_planes)
    of_blur = np.einsum("acbc->ab", rest) / start.covariance.diagonal().mean()
    widening = np.linalg.solve(of_blur[:3, :3] + np.eye(3), of_blur[:3, 3]) * fits_blur
    # The step is linear, and would overshoot to no blur at all.
    narrowest = (0.3 * np.square(start.blur) - 0.03).clip(0)
    variances = np.clip(np.square(start.blur) + widening, narrowest, MAX_WIDTH**2)
    # With no edge across an axis, its blur cannot be seen; it is then no more than the others'.
    is_crossed = pairs[1] > 0.1 * pairs[1].max()
    if fits_blur and is_crossed.any():
        variances = np.minimum(variances, variances[is_crossed].max())
    mix, sizes = np.append(np.square(start.blur) - variances, 1), products[:k, :k].sum(axis=0)
    covariance = np.einsum("a,acbd,b->cd", mix, rest, mix) / sizes.sum()
    # Labels that follow the noise would hide it, and channels that move together have their own.
    own = 0.05 * covariance.diagonal() if n_planes > 1 else 0
    covariance += np.diag(np.maximum(0.9 - covariance.diagonal(), own))
    phases = PhaseParameters(
        start.levels + np.einsum("jac,a->jc", shifts.reshape(k, 4, n_planes), mix),
        np.eye(n_planes) if overrides.noise else covariance,
        (sizes + 1) / (sizes.sum() + k),
        tuple(np.sqrt(variances).tolist()),
        (pairs[1, is_near].sum() + 1) / (pairs[0, is_near].sum() + 1),
    )
    flat = inner_misfit.ravel()
    likeness = sum(flat[2 * step :] @ flat[: -2 * step] for step in (1, buffer.row)) / (
        2 * max(flat @ flat, n_planes * n_inner, 1)
    )
    return Regression(phases, float(likeness))


@kernel
def _fill_terms(
    labels: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    bounds: np.ndarray,
    steps: tuple[int, int, int],
    terms: np.ndarray,
    pairs: np.ndarray,
) -> tuple[np.ndarray, int]:
    """From the blurred classes in its first rows: their shares, the curvatures, and the misfit.

    A wider blur would add curvature to the fitted image. `pairs` counts the neighbours along each
    axis, and those that differ. The result is the misfit inside the classes alone, since on an edge
    the labels' own errors are alike; and the number of such voxels.
    """
    (k, n_planes), n, zero = levels.shape, len(labels), np.float32(0)
    scale, purest, fitted = (
        np.zeros(n, np.float32),
        np.zeros(n, np.float32),
        np.empty(n, np.float32),
    )
    for j in range(k):
        scale += terms[j]
    for i in range(n):
        scale[i] = np.float32(1) / max(scale[i], np.float32(1e-9)) if labels[i] > 0 else zero
    for j in range(k):
        share = terms[j]
        for i in range(n):
            share[i] *= scale[i]
            purest[i] = max(purest[i], share[i])
    inner = np.empty((n_planes, n), np.float32)
    for plane in range(n_planes):
        fitted[:] = 0
        for j in range(k):
            share, level = terms[j], levels[j, plane]
            for i in range(n):
                fitted[i] += level * share[i]
        misfit, own, most = terms[k + 3 * n_planes + plane], values[plane], bounds[plane]
        for i in range(n):
            misfit[i] = min(max(own[i] - fitted[i], -most), most)
            inner[plane, i] = misfit[i] if purest[i] > _PURE else zero
        for axis, step in enumerate(steps):
            curvature = terms[k + axis * n_planes + plane]
            beyond, further, later = labels[step:], fitted[step:], curvature[step:]
            curvature[:] = 0
            for i in range(len(beyond)):
                is_pair = (labels[i] > 0) & (beyond[i] > 0)
                scale[i] = np.float32(0.5) * (further[i] - fitted[i]) if is_pair else zero
                curvature[i] = scale[i]
            for i in range(len(beyond)):
                later[i] -= scale[i]
    for axis, step in enumerate(steps):
        beyond, n_pairs, n_parted = labels[step:], 0, 0
        for i in range(len(beyond)):
            is_pair = (labels[i] > 0) & (beyond[i] > 0)
            n_pairs += 1 if is_pair else 0
            n_parted += 1 if is_pair & (labels[i] != beyond[i]) else 0
        pairs[0, axis], pairs[1, axis] = n_pairs, n_parted
    return inner, int(np.count_nonzero(purest > _PURE))
