"""Linear back projection, and SIRT."""

import numpy as np

from voxmeans._engine.arrays.kinds import Array
from voxmeans.ct._acquisition import Acquisition


def linear_back_projection(scan: Acquisition) -> Array:
    """The mean of the rays through each pixel (Shi et al., Eq. 12)."""
    projector = scan.projector
    per_pixel = _reciprocal(projector.back(np.ones(scan.sinogram.shape[::2], np.float32)))
    return scan.slices(lambda views: projector.back(views) * per_pixel, "Reconstructing")


def sirt(scan: Acquisition, num_iter: int) -> Array:
    """From zero, and never below it."""
    projector = scan.projector
    per_ray = _reciprocal(projector.forward(projector.support))
    per_pixel = _reciprocal(projector.back(np.ones_like(per_ray)))

    def of_row(views: np.ndarray) -> np.ndarray:
        image = np.zeros_like(per_pixel)
        for _ in range(num_iter):
            image += per_pixel * projector.back(per_ray * (views - projector.forward(image)))
            np.maximum(image, 0, out=image)
        return image

    return scan.slices(of_row, "Reconstructing")


def _reciprocal(sums: np.ndarray) -> np.ndarray:
    return np.divide(1, sums, out=np.zeros_like(sums), where=sums > 1e-4 * sums.max())
