"""Surface and Euler number, both as sums over small neighbourhoods, so that blocks add up."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from voxmeans._engine.boxes import Shape

_N_DIRECTIONS = 20_000


@lru_cache(maxsize=8)
def crofton_weights(steps: tuple[float, ...], shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The offsets to a voxel's neighbours, and the surface that each adds if it is not the voxel's.

    By Crofton's formula, a surface follows from how often lines cross it. Each direction counts by
    the part of all directions that lies nearest to it. In one slice, the surface is a perimeter.
    """
    is_flat = shape[0] == 1
    ways = itertools.product((0,) if is_flat else (-1, 0, 1), (-1, 0, 1), (-1, 0, 1))
    offsets = np.array([way for way in ways if any(way)])
    lengths = np.linalg.norm(offsets * steps, axis=1)
    # A Fibonacci lattice spreads directions evenly over the sphere, or the circle.
    numbers = np.arange(_N_DIRECTIONS) + 0.5
    heights, turns = (
        (1 - 2 * numbers / _N_DIRECTIONS) * (not is_flat),
        numbers * math.pi * (3 - 5**0.5),
    )
    radii = np.sqrt(1 - heights**2)
    directions = np.column_stack([heights, radii * np.sin(turns), radii * np.cos(turns)])
    nearest = (directions @ (offsets * steps / lengths[:, np.newaxis]).T).argmax(axis=1)
    shares = np.bincount(nearest, minlength=len(offsets)) / _N_DIRECTIONS
    weights = (math.pi if is_flat else 4) * math.prod(steps) * (shares + shares[::-1]) / 2 / lengths
    return offsets, weights.astype(np.float32)


def euler_part(members: np.ndarray, is_last: Sequence[bool]) -> int:
    """What a block adds to corners - edges + faces - cubes. It has a rim of one voxel all round.

    A block counts what lies on the low sides of its voxels, and the last also its far side.
    """
    own = members[tuple(slice(None if last else -1) for last in is_last)]
    cells = [(own, -1)]
    for axis in range(3):
        low, high = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        cells = [
            pair
            for one, sign in cells
            for pair in ((one[high], sign), (one[low] | one[high], -sign))
        ]
    return sum(sign * int(np.count_nonzero(one)) for one, sign in cells)
