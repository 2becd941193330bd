"""The shape of each class as a whole: its connections, surface and thickness."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.boxes import Progress, Runner, Workers, one_blas_thread, whole_box
from voxmeans._engine.volume import check_spacing
from voxmeans._measure import pieces
from voxmeans._measure.class_table import Row, measure
from voxmeans._measure.label_array import checked_labels, in_memory
from voxmeans._measure.thickness import BYTES_PER_VOXEL, local_thickness
from voxmeans._region.outline import find_outline

MAX_CLASSES = 64

_N_BINS = 24


@one_blas_thread
def morphometry(
    labels: ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    thickness: bool = True,
    find_sample: bool = True,
    workers: Workers = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Measure the structure of each class. Diagonal neighbours touch.

    Label 0 is outside the specimen. But where no two classes touch, as in a binary mask, it is
    their ground: they then have a surface against it, and it does not open them.

    Parameters
    ----------
    labels : ([z,] y, x) array_like of int
    spacing : sequence of float, optional
        Lengths, areas and volumes are in its unit.
    thickness : bool
        Whether to measure local thickness, which needs the labels in memory. All else streams.
    find_sample, workers, progress
        As for `voxmeans.measure`.

    Returns
    -------
    rows : list of dict
        One for each class: "label" and "fraction"; "open_fraction", which reaches the outside, and
        "closed_fraction"; "connected_fraction", a list of the parts that span each axis;
        "n_objects"; "surface", without the faces where the image cuts it; "specific_surface", per
        segmented volume; "euler"; "connectivity_density"; and the mean "thickness", with
        "thickness_std" and "thickness_distribution". Where there is a specimen in air, the figures
        that the air changes are also given for the inside of its outline, as "sample_...".

    Examples
    --------
    >>> import numpy as np, voxmeans
    >>> solid, pore = voxmeans.morphometry(np.pad([[2]], 2, constant_values=1), find_sample=False)
    >>> solid["euler"], pore["closed_fraction"], pore["open_fraction"]
    (0, 0.04, 0.0)
    """
    classes, runner = checked_labels(labels), Runner(workers, progress)
    ndim, shape = classes.ndim, (1, *classes.shape)[-3:]
    steps = (1.0, *(check_spacing(spacing, ndim) or (1.0,) * ndim))[-3:]
    if thickness:
        remedy = "crop the labels, or pass thickness=False"
        classes = in_memory(classes, BYTES_PER_VOXEL, "Local thickness", remedy)
    counted = measure(classes, find_sample=find_sample, workers=workers, progress=progress)
    if len(counted) > MAX_CLASSES:
        raise ValueError(
            f"labels hold {len(counted)} classes and the limit is {MAX_CLASSES}; give classes, not "
            "numbered objects."
        )
    found = [
        _Summary(pieces.find_pieces(classes, one["label"], None, steps, runner)) for one in counted
    ]
    is_masked = any(one.meets_others for one in found)
    ends = np.array([(0, 0, 0), shape])
    if is_masked:
        ends = np.array(
            [np.min([one.ends[0] for one in found], 0), np.max([one.ends[1] for one in found], 0)]
        )
    rows = [
        own.row(row, is_masked, ends, math.prod(steps), ndim)
        for own, row in zip(found, counted, strict=True)
    ]
    for row, own in zip(rows, counted, strict=True) if thickness else ():
        row |= _thickness(classes, own, steps, runner)
    return rows


class _Summary:
    """The few figures of a class's pieces that are needed, so that only one class's are held."""

    def __init__(self, found: pieces.Pieces) -> None:
        counts = found.sums[:, pieces.COUNT]
        self.meets_others, self.euler, self.n_objects = found.meets_others, found.euler, len(counts)
        self.surfaces = found.sums[:, [pieces.SURFACE, pieces.ON_ZERO, pieces.ON_EDGE]].sum(axis=0)
        self.closed = {one: counts[~found.touch_border(one)].sum() for one in (False, True)}
        self.ends = np.array([found.lows.min(axis=0), found.highs.max(axis=0)])
        self.spanning = counts @ ((found.lows == self.ends[0]) & (found.highs == self.ends[1]))

    def row(self, counted: Row, is_masked: bool, ends: np.ndarray, voxel: float, ndim: int) -> Row:
        whole, on_zero, on_edge = self.surfaces.tolist()
        surface, closed = (
            max(whole - on_edge - is_masked * on_zero, 0.0),
            float(self.closed[is_masked]),
        )
        spanning = (self.spanning * (self.ends == ends).all(axis=0))[-ndim:]
        row = {"label": counted["label"]}
        for prefix in ("", "sample_") if "sample_count" in counted else ("",):
            count, total = counted[f"{prefix}count"], counted[f"{prefix}denominator"]
            row |= {
                f"{prefix}fraction": counted[f"{prefix}fraction"],
                f"{prefix}open_fraction": max(count - closed, 0) / total,
                f"{prefix}closed_fraction": min(closed, count) / total,
                f"{prefix}specific_surface": surface / (total * voxel),
                f"{prefix}connectivity_density": max(1 - self.euler, 0) / (total * voxel),
            }
        return row | {
            "connected_fraction": (spanning / counted["denominator"]).tolist(),
            "n_objects": self.n_objects,
            "surface": surface,
            "euler": self.euler,
        }


def _thickness(classes: Array, counted: Row, steps: tuple[float, ...], runner: Runner) -> Row:
    members = (classes == counted["label"]).reshape((1, *classes.shape)[-3:])
    measured = partial(_of_class, steps=steps, runner=runner)
    row = measured(members)
    if "sample_count" not in counted:
        return row
    is_air = counted["sample_count"] < counted["count"]
    if is_air and (outline := find_outline(classes, runner)):
        members &= outline.inside(whole_box(members.shape))
        return row | {f"sample_{key}": one for key, one in measured(members).items()}
    return row | {f"sample_{key}": one for key, one in row.items()}


def _of_class(members: np.ndarray, steps: tuple[float, ...], runner: Runner) -> dict[str, Any]:
    if not members.any():
        return dict.fromkeys(("thickness", "thickness_std", "thickness_distribution"))
    values = local_thickness(members, steps, runner)[members]
    counts, edges = np.histogram(values, _N_BINS, (0, 1.001 * float(values.max())))
    return {
        "thickness": float(values.mean(dtype=np.float64)),
        "thickness_std": float(values.std(dtype=np.float64)),
        "thickness_distribution": {
            "edges": edges.tolist(),
            "fractions": (counts / len(values)).tolist(),
        },
    }
