"""Linear back projection, and SIRT."""

import numpy as np

from voxmeans.ct._scan import Scan


def linear_back_projection(scan: Scan) -> np.ndarray:
    """The mean of the rays through each pixel (Shi et al., Eq. 12)."""
    per_pixel = _reciprocal(scan.projector.back(np.ones_like(scan.sinogram[:, 0], np.float32)))
    return scan.slices(
        lambda row: scan.projector.back(scan.sinogram[:, row]) * per_pixel, "Reconstructing"
    )


def sirt(scan: Scan, num_iter: int) -> np.ndarray:
    """From zero, and never below it."""
    projector = scan.projector
    per_ray = _reciprocal(projector.forward(projector.support))
    per_pixel = _reciprocal(projector.back(np.ones_like(per_ray)))

    def of_row(row: int) -> np.ndarray:
        image = np.zeros_like(per_pixel)
        for _ in range(num_iter):
            image += per_pixel * projector.back(
                per_ray * (scan.sinogram[:, row] - projector.forward(image))
            )
            np.maximum(image, 0, out=image)
        return image

    return scan.slices(of_row, "Reconstructing")


def _reciprocal(sums: np.ndarray) -> np.ndarray:
    return np.divide(1, sums, out=np.zeros_like(sums), where=sums > 1e-4 * sums.max())
