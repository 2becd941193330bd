"""The order of a series' frames, and their place in the world."""

import itertools
from dataclasses import replace

import numpy as np

from voxmeans._base.quantiles import weighted_median
from voxmeans.io._errors import Refusal
from voxmeans.io._formats.dicom.frames import Frame
from voxmeans.io._scan import Scan
from voxmeans.io._world import LPS_TO_RAS, SCANNER_SPACE, TOLERANCE

_SAME_DEPTH = 0.02  # of a step; positions are rounded, and differ so from one time to the next
_MOST_STEP = 5.0  # mm


def in_order(frames: list[Frame]) -> list[list[Frame]]:
    """Give a list of slices for each point in time, rising along the normal."""
    frames = sorted(frames, key=lambda frame: (frame.instance, frame.index))
    if frames[0].position is None:
        _check_numbering(frames)
        return [[frame] for frame in frames] if frames[0].is_cine else [frames]
    frames.sort(key=lambda frame: frame.moment)
    depths = _positions(frames) @ _unit_axes(frames[0])[:, 0]
    order = np.argsort(depths)
    gaps = np.diff(depths[order])
    # The median over the distance covered, so that neither repeats nor one jump decide it.
    step = weighted_median(gaps, np.minimum(gaps, _MOST_STEP)) if gaps.any() else 0
    same = max(_SAME_DEPTH * min(step, _MOST_STEP), 1e-4)
    repeats = np.split(order, np.flatnonzero(gaps > same) + 1)
    if len({len(indices) for indices in repeats}) > 1:
        first, second, *_ = (frames[index].path.name for index in max(repeats, key=len))
        raise Refusal(
            f"some of its slices lie at one position, such as {first} and {second}, and others "
            "do not; keep the files of one acquisition, or all of a time series"
        )
    volumes = np.sort(repeats).T
    _check_gaps([frames[index] for index in volumes[0]], np.diff(depths[volumes[0]]))
    return [[frames[index] for index in volume] for volume in volumes]


def _check_gaps(slices: list[Frame], steps: np.ndarray) -> None:
    """A scanner may change its step, but then it still counts the slices one by one."""
    counts = np.abs(np.diff([one.instance for one in slices]))
    for n in np.flatnonzero(steps > 1.5 * steps.min(initial=np.inf)):
        n_steps = steps[n] / steps.min()
        is_counted_on = counts[n] == counts.min() > 0 and counts.max() < len(slices) / 2
        if abs(n_steps - round(n_steps)) < 0.05 and not is_counted_on:
            raise Refusal(
                f"{round(n_steps) - 1} slice(s) are missing between {slices[n].path.name} and "
                f"{slices[n + 1].path.name}; restore them"
            )


def with_geometry(stack: Scan, volumes: list[list[Frame]]) -> Scan:
    """Split a stack of all frames into time and depth, and place it."""
    slices, first = volumes[0], volumes[0][0]
    outer = [count for count in (len(volumes), len(slices)) if count > 1]
    scan = replace(
        stack,
        data=stack.data.reshape(*outer, *stack.data.shape[1:]),
        mask=None if stack.mask is None else stack.mask.reshape(*outer, *first.shape),
        time_axis=0 if len(volumes) > 1 else None,
    )
    if first.pixel_spacing is None:
        return scan
    spacing = tuple(first.pixel_spacing.tolist())
    if first.position is None:
        if len(slices) == 1:
            return replace(scan, spacing=spacing, unit="mm")
        return (
            replace(scan, spacing=(first.slice_step, *spacing), unit="mm")
            if first.slice_step
            else scan
        )
    scan = replace(scan, unit="mm", sform_code=SCANNER_SPACE, qform_code=SCANNER_SPACE)
    affine = np.eye(4)
    affine[:3] = np.column_stack([_unit_axes(first) * (1, *spacing), first.position])
    affine = LPS_TO_RAS @ affine
    if len(slices) == 1:
        affine[:, 0] *= first.slice_step or 1
        return replace(scan, spacing=spacing, affine=affine[:, [1, 2, 0, 3]])
    origins = _positions(slices) @ LPS_TO_RAS[:3, :3]
    step, is_even = _step(np.linalg.solve(affine[:3, :3], (origins - origins[0]).T).T)
    affine[:3, 0] = affine[:3, :3] @ step
    return replace(
        scan,
        spacing=(float(step[0]), *spacing),
        affine=affine,
        slice_origins=None if is_even else origins,
    )


def _step(offsets: np.ndarray) -> tuple[np.ndarray, bool]:
    """Give the typical step, and whether it reaches every slice.

    Offsets and step are in millimetres along the normal, then in pixels along y and x.
    """
    step = offsets[-1] / (len(offsets) - 1)
    # Positions are stored as rounded text, which must pass for neither tilt nor uneven steps.
    if np.abs(offsets[-1, 1:]).max() <= TOLERANCE:
        step[1:] = 0
    errors = offsets - np.outer(np.arange(len(offsets)), step)
    if np.abs(errors / (step[0], 1, 1)).max() <= TOLERANCE:
        return step, True
    return step * np.median(np.diff(offsets[:, 0])) / step[0], False


def _unit_axes(frame: Frame) -> np.ndarray:
    """Give the normal, y and x as columns, exactly square to each other as ITK demands."""
    along_x, along_y = np.asarray(frame.directions)
    normal = np.cross(along_x, along_y)
    axes = np.column_stack([normal, np.cross(normal, along_x), along_x])
    return axes / np.linalg.norm(axes, axis=0)


def _positions(frames: list[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames])


def _check_numbering(frames: list[Frame]) -> None:
    files = {frame.path: frame.instance for frame in frames}
    for first, second in itertools.pairwise(files):
        if files[second] != files[first] + 1:
            raise Refusal(
                f"its images state no position, and the instance numbers of {first.name} and "
                f"{second.name} do not follow each other; give the files one by one"
            )
