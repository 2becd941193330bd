"""Label a few tiles, and learn from them how the classes look."""

from dataclasses import dataclass, replace

import numpy as np

from voxmeans._adaptive.appearance import Appearance, Classifier
from voxmeans._adaptive.canvas import Canvas, gaussian_taps
from voxmeans._adaptive.relax import likeliest, memberships
from voxmeans._adaptive.rules import MAX_WIDTH
from voxmeans._blocks import Box, Shape, box_at, cube_within, whole_box

_VOXELS = 1 << 18
_TILES = 12
_NEIGHBOURS = gaussian_taps((0.5, 0.5, 0.5))  # so that a gap follows each row and slice
_TRIFLE = 0.05  # a squared misfit, in units of the noise, whose ratios mean nothing
_ANCHOR = 20.0  # voxels' worth of trust in a level's last value


@dataclass(frozen=True)
class Tile:
    offsets: np.ndarray  # (channel, z, y, x) float32: values without shading, from `origin`
    origin: np.ndarray
    valid: np.ndarray | None


def tile_boxes(shape: Shape, places: np.ndarray, classes: np.ndarray) -> list[Box]:
    """The whole of a small volume; else tiles about probes, half of them shared among classes."""
    if np.prod(shape) <= 1.5 * _VOXELS:
        return [whole_box(shape)]
    members = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    n_tiles = max(_TILES, len(members))
    sides = np.array(cube_within(shape, _VOXELS / n_tiles))
    marks = (np.arange(n_tiles) + 0.5) * 0.618034 % 1
    boxes = []
    for number, mark in enumerate(marks):
        shared = number < max(n_tiles // 2, len(members))
        among = members[number % len(members)] if shared else np.arange(len(classes))
        corner = np.clip(places[:, among[int(mark * len(among))]] - sides // 2, 0, shape - sides)
        boxes.append(box_at(corner, sides))
    return boxes


def observe(tile: Tile, classifier: Classifier, look: Appearance) -> list[np.ndarray]:
    """Label a tile, blur the labels, and return sums of how the data differs from that."""
    k, shape = len(look.levels), tile.offsets.shape[1:]
    values = classifier.whitened(
        tile.offsets + np.float32(tile.origin - classifier.origin).reshape(-1, 1, 1, 1)
    )
    shares = memberships(values, tile.valid, classifier.classes, classifier.strengths)
    # On the canvas every array is flat, and the gaps count as masked.
    taps, n_channels = gaussian_taps(look.blur), len(values)
    canvas = Canvas(shape, taps, _NEIGHBOURS)
    planes, inside = canvas.planes(1 + n_channels), True if tile.valid is None else tile.valid
    np.copyto(canvas.view(planes)[0], likeliest(shares), where=inside)
    np.copyto(canvas.view(planes)[1:], values, where=inside)
    pure = (planes[0] == np.arange(1, k + 1, dtype=np.float32).reshape(-1, 1, 1)).astype(np.float32)
    planes = planes.reshape(len(planes), -1)
    labels, valid = planes[0], planes[0] > 0

    terms = np.zeros((k + 4 * n_channels, len(labels)), np.float32)
    mixed, misfit = terms[:k], terms[-n_channels:]
    mixed[:] = canvas.smoothed(pure, taps).reshape(k, -1)
    mixed *= valid / np.maximum(mixed.sum(axis=0), np.float32(1e-9))
    fitted = classifier.classes.levels.T.astype(np.float32) @ mixed
    np.clip(planes[1:] - fitted, -4, 4, out=misfit)

    # A wider blur adds curvature to the fitted image.
    curvatures, changes = terms[k:-n_channels].reshape(3, n_channels, -1), np.zeros((2, 3))
    for axis, step in enumerate((canvas.slice, canvas.row, 1)):
        both = valid[:-step] & valid[step:]
        flow = (fitted[:, step:] - fitted[:, :-step]) * (both * np.float32(0.5))
        curvatures[axis, :, :-step] += flow
        curvatures[axis, :, step:] -= flow
        differ = both & (labels[:-step] != labels[step:])
        changes[:, axis] = np.count_nonzero(both), np.count_nonzero(differ)

    flat = misfit.ravel()
    likeness = np.array([flat[1:] @ flat[:-1], flat @ flat], np.float64)
    is_pure = (mixed > 0.98).astype(np.float32)
    sums = np.stack([is_pure.sum(axis=1), is_pure @ (misfit * misfit).mean(axis=0)])
    return [(terms @ terms.T).astype(np.float64), sums.astype(np.float64), changes, likeness]


def learn(
    sums: list[np.ndarray],
    classifier: Classifier,
    look: Appearance,
    noise: np.ndarray,
    trust: np.ndarray,
    learn_blur: bool,
) -> Appearance:
    """One Gauss-Newton step on the levels and the blur, and the misfit that then remains."""
    products, (n_inside, misfit_inside), (n_steps, n_changes), (alike, squares) = sums
    k, n_channels = look.levels.shape
    n_voxels = products[:k, :k].sum()
    of_classes = products[:k, :k] + np.diag(_ANCHOR + trust)
    shifts = np.linalg.solve(of_classes, products[:k, k:])
    rest = products[k:, k:] - products[k:, :k] @ shifts
    rest = rest.reshape(4, n_channels, 4, n_channels)
    of_blur = np.einsum("acbc->ab", rest)
    widening = np.linalg.solve(of_blur[:3, :3] + np.eye(3), of_blur[:3, 3]) * learn_blur
    variances = np.clip(np.square(look.blur) + widening, 0, MAX_WIDTH**2)
    # With no edge across an axis, its blur cannot be seen; it is then no more than the others'.
    crossed = n_changes > 0.1 * n_changes.max()
    if learn_blur and crossed.any():
        variances = np.minimum(variances, variances[crossed].max())
    mix = np.append(np.square(look.blur) - variances, 1)
    misfit = np.einsum("a,acbd,b->cd", mix, rest, mix) / n_voxels

    unwhiten = np.linalg.inv(classifier.whitening)
    levels = look.levels + np.einsum("jac,a->jc", shifts.reshape(k, 4, n_channels), mix) @ unwhiten
    covariance = floored(unwhiten.T @ misfit @ unwhiten, levels, noise)
    labelled = products[:k, :k].sum(axis=0) / n_voxels
    grain = ((noise[:, np.newaxis] * classifier.whitening) ** 2).sum() / n_channels
    overall = squares / n_voxels / n_channels
    usual = misfit_inside.sum() / n_inside.sum() if n_inside.sum() > _ANCHOR else overall
    own = (misfit_inside + _ANCHOR * usual) / (n_inside + _ANCHOR)
    spreads = ((own + _TRIFLE) / (usual + _TRIFLE)) ** (0.5 * n_inside / (n_inside + 10 * _ANCHOR))
    return replace(
        look,
        levels=levels,
        covariance=covariance,
        spreads=spreads.clip(1 / 4, 4),
        blur=tuple(np.sqrt(variances).tolist()),
        changes=tuple((n_changes / np.maximum(n_steps, 1)).tolist()),
        vanished=tuple(np.flatnonzero(labelled < 0.1 * look.shares).tolist()),
        variety=float(1 - (labelled**2).sum() + 1e-4),
        mottling=float(np.sqrt((usual + _TRIFLE) / (grain + _TRIFLE))),
        raggedness=float(np.sqrt((overall + _TRIFLE) / (usual + _TRIFLE))),
        correlation=float(alike / (squares + 1e-9)),
    )


def floored(covariance: np.ndarray, levels: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Labels that follow the noise would hide it, and a clean image has none to divide by."""
    shortfall = np.maximum(0.9 * noise**2 - np.diag(covariance), 0)
    spans = np.ptp(levels, axis=0)
    least = 1e-5 * np.where(spans > 0, spans, spans.max() or 1.0) ** 2
    # Channels that move together must not be taken for a direction with no noise at all.
    return covariance + np.diag(shortfall + least + 0.05 * np.diag(covariance) * (len(noise) > 1))
