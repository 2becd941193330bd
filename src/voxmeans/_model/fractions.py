"""Partial volumes: each class's part of each voxel.

The labels about a voxel say which classes can share it, and about how. Its own value then corrects
that, as far as the noise allows: the linear estimate of least squared error.
"""

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.volume import Filler
from voxmeans._model.labeller import Labeller
from voxmeans._spatial.atrous import smoothed

_OWN_LABEL = 0.1  # its weight beside that of the neighbours' labels
_SHARPNESS = 2.5  # the power that narrows the smoothed labels to about a voxel
_LEAST_PART = 0.05  # less is likelier noise


def fraction_filler(
    labeller: Labeller,
    levels: np.ndarray | None,
    gains: np.ndarray,
    noise: float,
    gaps: tuple[int, ...],
) -> Filler:
    """`levels` are the pure classes' (k, channel) values times `gains`, if they differ so."""
    reach, k = tuple(2 * gap for gap in gaps), labeller.k

    def fill(block: Block, out: np.ndarray) -> None:
        wider, core = block.widened(reach)
        labels = np.empty(wider.core_shape, np.min_scalar_type(k))
        labeller.label(wider, labels.reshape(-1))
        gap = np.float32(0) if block.valid is None else np.where(block.valid[wider.core], 0, np.nan)
        pure = ((labels == label) + np.float32(gap) for label in range(1, k + 1))
        parts = np.stack([_mixed(one, gaps)[core] for one in pure], axis=-1)
        is_shared = parts.max(axis=-1) < 1
        shared = _normalised(parts[is_shared] ** _SHARPNESS)
        if levels is not None:
            shared = _unmixed(
                shared, labeller.corrected(block)[block.core][is_shared] * gains, levels, noise
            )
        parts[is_shared] = _normalised(
            shared * (shared >= shared.max(1, keepdims=True) * _LEAST_PART)
        )
        out[:] = np.nan_to_num(parts)

    halo = tuple(own + more for own, more in zip(labeller.halo, reach, strict=True))
    return Filler(fill, np.float32, min(labeller.size, (1 << 23) // k), halo, (k,))


def _mixed(pure: np.ndarray, gaps: tuple[int, ...]) -> np.ndarray:
    return _OWN_LABEL * pure + (1 - _OWN_LABEL) * smoothed(pure, gaps)


def _unmixed(parts: np.ndarray, values: np.ndarray, levels: np.ndarray, noise: float) -> np.ndarray:
    """For (n, k) parts and (n, channel) values. The channels are taken one by one."""
    scale = np.ptp(levels) or 1
    for value, level in zip(values.T / scale, levels.T / scale, strict=True):
        expected = parts @ level
        offsets = level - expected[:, np.newaxis]
        covariances = parts * offsets
        variances = (covariances * offsets).sum(axis=1) + (noise / scale) ** 2 + 1e-12
        steps = covariances * ((value - expected) / variances)[:, np.newaxis]
        parts = _normalised((parts + steps).clip(0))
    return parts


def _normalised(parts: np.ndarray) -> np.ndarray:
    return parts / parts.sum(axis=1, keepdims=True)
