"""Move tilted or unevenly spaced slices onto a rectangular grid, and back."""

import math
from dataclasses import replace

import numpy as np

from voxmeans.io._scan import Scan, slice_normal
from voxmeans.io._world import TOLERANCE, world_affine

TILTED, UNEVEN = "tilted", "unevenly spaced"
# Two slices that nearly coincide must not blow up the output.
_MAX_SLICES_PER_SLICE = 8


def irregularities(scan: Scan) -> set[str]:
    """Say which of TILTED and UNEVEN the slices are."""
    if scan.affine is None or scan.axis_order != "zyx" or len(scan.spatial_shape) != 3:
        return set()
    found = set() if scan.slice_origins is None else {UNEVEN}
    if np.abs(_slice_offsets(scan)[1][:, 1:]).max() > TOLERANCE:
        found.add(TILTED)
    return found


class RectangularGrid:
    """The grid that holds all slices of a scan, parallel to them and with their pixel size."""

    def __init__(self, scan: Scan) -> None:
        affine, offsets = _slice_offsets(scan)
        depths, shifts = offsets[:, 0], np.rint(offsets[:, 1:]).astype(int)
        steps = np.diff(depths)
        extent = depths[-1] + (steps[0] + steps[-1]) / 2
        # No coarser than the smallest step, so that no slice is lost.
        count = min(math.ceil(extent / steps.min() - 1e-3), _MAX_SLICES_PER_SLICE * len(depths))
        step = extent / count
        new_depths = (np.arange(count) + 0.5) * step - steps[0] / 2
        affine[:, 3] = affine @ [new_depths[0], *shifts.min(axis=0), 1]
        affine[:, 0] *= step
        height, width = scan.spatial_shape[1:]
        self._scan = scan
        self._windows = [np.s_[y : y + height, x : x + width] for y, x in shifts - shifts.min(0)]
        self._nearest_old = _nearest(depths, new_depths)
        self._nearest_new = _nearest(new_depths, depths)
        self._geometry = replace(
            scan,
            spacing=tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist()),
            affine=affine,
            mask=None,
            qform=None,
            slice_origins=None,
        )
        self.shape = (count, *(np.ptp(shifts, axis=0) + np.array([height, width])).tolist())

    def blank(self) -> Scan:
        """Give the grid as a scan that takes no memory."""
        nothing = np.broadcast_to(False, self.shape)
        return replace(self._geometry, data=nothing, time_axis=None, channel_axis=None)

    def resampled(self) -> Scan:
        """Give the scan on this grid, with 0 where no slice reaches."""
        old = np.asarray(self._scan.data)
        frames = old.shape[: (1 if self._scan.time_axis == 0 else 0)]
        new = np.zeros((*frames, *self.shape, *old.shape[len(frames) + 3 :]), old.dtype)
        for frame in np.ndindex(frames):
            for index, source in enumerate(self._nearest_old):
                new[frame][index][self._windows[source]] = old[frame][source]
        return replace(self._geometry, data=new)

    def restored(self, other: Scan) -> Scan:
        """Give another scan, which lies on this grid, on the original slices."""
        start = 1 if other.time_axis == 0 else 0

        def picked(array: np.ndarray) -> np.ndarray:
            array = np.asarray(array)
            places = zip(self._nearest_new, self._windows, strict=True)
            frames = (slice(None),) * start
            return np.stack([array[(*frames, index, *window)] for index, window in places], start)

        return replace(
            self._scan,
            data=picked(other.data),
            mask=None if other.mask is None else picked(other.mask),
            time_axis=other.time_axis,
            channel_axis=other.channel_axis,
        )


def _slice_offsets(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Give an affine with the unit normal as its first axis, and each slice's place under it."""
    affine = world_affine(scan).copy()
    origins = scan.slice_origins
    if origins is None:
        origins = affine[:3, 3] + np.outer(np.arange(scan.spatial_shape[0]), affine[:3, 0])
    affine[:3, 0] = slice_normal(affine)
    return affine, np.linalg.solve(affine[:3, :3], (origins - affine[:3, 3]).T).T


def _nearest(rising: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.searchsorted((rising[1:] + rising[:-1]) / 2, targets)
