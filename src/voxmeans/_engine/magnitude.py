"""How large an image's values are, which tells its scale from another bit depth's."""

import numpy as np

from voxmeans._engine.boxes import Runner
from voxmeans._engine.volume import Volume


def magnitudes(volume: Volume, runner: Runner) -> np.ndarray:
    """The absolute values of up to 3,072 valid voxels, in their largest channel."""
    places = (
        ((np.arange(n := min(side, most)) + 0.5) * side / n).astype(np.intp)
        for side, most in zip(volume.shape, (3, 32, 32), strict=True)
    )
    block = volume.read_grid(tuple(places), runner)
    sizes = np.abs(block.values.astype(np.float64)).max(axis=0)
    return sizes.ravel() if block.valid is None else sizes[block.valid]
