"""Part touching grains at their necks: a watershed of the distance to the surface."""

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._measure.thickness import distances
from voxmeans._region.components import connected

_NECK = 0.9  # of the smaller grain's radius; a wider one is no neck
_LEAST_DIP = 0.5  # voxels, beyond what the grid itself makes
_SMOOTHING = 0.7  # voxels
_LARGEST_HOLE = 0.25  # across, of the radius of the largest grain in its clump


def parted(members: np.ndarray, steps: tuple[float, ...], workers: int) -> np.ndarray:
    """Numbers from 1, in no order, for the grains of a boolean (z, y, x) volume."""
    from scipy import ndimage

    real = [step for step, side in zip(steps, members.shape, strict=True) if side > 1] or [1.0]
    coarsest = float(np.mean(real))
    filled = _without_holes(members, steps, workers)
    widths = _SMOOTHING * coarsest / np.array(steps) * (np.array(members.shape) > 1)
    depths = ndimage.gaussian_filter(distances(filled, steps, workers), widths, truncate=3)
    depths = np.pad(depths * filled / np.float32(coarsest), 1)
    inside = np.flatnonzero(np.pad(filled, 1))
    order = inside[np.argsort(-depths.ravel()[inside], kind="stable")]
    strides = np.array(depths.strides) // depths.itemsize
    offsets = (np.argwhere(np.ones((3, 3, 3))) - 1) @ strides
    grains = np.zeros(depths.shape, np.int32)
    _flood(depths.ravel(), order, offsets[offsets != 0], grains.reshape(-1))
    return grains[1:-1, 1:-1, 1:-1] * members


def _without_holes(members: np.ndarray, steps: tuple[float, ...], workers: int) -> np.ndarray:
    """A speck inside a nucleus would be ringed by several peaks. A gap between grains is larger."""
    (holes, n_holes), (clumps, n_clumps) = connected(~members), connected(members)
    radii, limits = np.zeros(n_clumps + 1, np.float32), np.zeros(n_holes + 1)
    np.maximum.at(radii, clumps[members], distances(members, steps, workers)[members] / min(steps))
    is_rim = members[..., :-1] & ~members[..., 1:]
    limits[holes[..., 1:][is_rim]] = _LARGEST_HOLE * radii[clumps[..., :-1][is_rim]]
    ndim = sum(side > 1 for side in members.shape) or 1
    return members | (np.bincount(holes.ravel()) < limits.clip(2) ** ndim)[holes]


@helper
def _root(parents: np.ndarray, grain: int) -> int:
    while parents[grain] != grain:
        parents[grain] = parents[parents[grain]]
        grain = parents[grain]
    return grain


@kernel
def _flood(depths: np.ndarray, order: np.ndarray, offsets: np.ndarray, grains: np.ndarray) -> None:
    """From the deepest voxel outwards. Where two grains meet with no neck, the smaller joins."""
    parents, peaks, count = (
        np.empty(len(order) + 1, np.int32),
        np.empty(len(order) + 1, np.float32),
        0,
    )
    for at in order:
        depth, own, highest = depths[at], 0, -1.0
        for offset in offsets:
            if grains[at + offset] and depths[at + offset] > highest:
                own, highest = grains[at + offset], depths[at + offset]
        if not own:
            count += 1
            own, parents[count], peaks[count] = count, count, depth
        grains[at] = own
        for offset in offsets:
            if grains[at + offset] and grains[at + offset] != own:
                first, second = _root(parents, own), _root(parents, grains[at + offset])
                older, younger = min(first, second), max(first, second)
                if depth >= min(_NECK * peaks[younger], peaks[younger] - _LEAST_DIP):
                    parents[younger] = older
    for at in order:
        grains[at] = _root(parents, grains[at])
