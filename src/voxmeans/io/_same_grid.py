"""Whether two scans lie on one grid."""

import itertools

import numpy as np

from voxmeans.io._scan import Scan
from voxmeans.io._units import MILLIMETRES

_TOLERANCE = 0.1  # voxels


def check_same_grid(first: Scan, second: Scan, *, names: tuple[str, str]) -> None:
    """Raise ValueError if the shapes differ, or geometry that both files state does.

    Parameters
    ----------
    first, second : Scan
    names : (str, str)
        What to call them in the message.
    """
    cause = None
    if first.spatial_shape != second.spatial_shape:
        cause = f"its shape is {first.spatial_shape}, not {second.spatial_shape}"
    elif first.spacing and second.spacing:
        known = first.unit in MILLIMETRES and second.unit in MILLIMETRES
        to_second = MILLIMETRES[str(first.unit)] / MILLIMETRES[str(second.unit)] if known else 1.0
        if not np.allclose(np.multiply(first.spacing, to_second), second.spacing, 1e-3, 0):
            cause = f"its spacing is {first.spacing}, not {second.spacing}"
        elif first.affine is not None and second.affine is not None:
            ends = [(0, side - 1) for side in (*first.spatial_shape, 1)[:3]]
            corners = np.array(list(itertools.product(*ends, [1]))).T
            gaps = (to_second * first.affine - second.affine)[:3] @ corners
            if np.abs(gaps).max() > _TOLERANCE * min(second.spacing):
                cause = "its origin or orientation differs"
    if cause:
        raise ValueError(
            f"{names[0]} is not on the grid of {names[1]}: {cause}; resample it first."
        )
