"""The shape of each class as a whole: its connections, surface and thickness."""

import math

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.recipe import Recipe
from voxmeans._engine.boxes import (
    Box,
    Progress,
    Runner,
    Workers,
    block_shape,
    in_three_axes,
    one_blas_thread,
)
from voxmeans._measure import pieces
from voxmeans._measure.class_table import Row, measure
from voxmeans._measure.label_array import checked_labels, in_memory, voxel_sizes
from voxmeans._measure.thickness import BYTES_PER_VOXEL, local_thickness
from voxmeans._region.outline import Outline, find_outline

MAX_CLASSES = 64

_N_BINS = 24
_AMOUNTS = ("closed_fraction", "n_objects", "surface")


@one_blas_thread
def morphometry(
    labels: ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    zero: str = "auto",
    thickness: bool = True,
    find_sample: bool = True,
    workers: Workers = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Measure the structure of each class. Diagonal neighbours touch.

    Parameters
    ----------
    labels : ([z,] y, x) array_like of int
    spacing : sequence of float, optional
        Lengths, areas and volumes are in its unit.
    zero : {"auto", "outside", "ground"}
        What label 0 is. The outside opens what reaches it, and adds no surface. A ground does the
        opposite, and counts in the volume of the two densities. "auto" takes it for a ground where
        the classes hardly touch each other, as in a binary mask.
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
        "thickness_std" and "thickness_distribution". Where there is a specimen in air, each figure
        is also given for the inside of its outline, as "sample_...".

    Examples
    --------
    >>> import numpy as np, voxmeans
    >>> solid, pore = voxmeans.morphometry(np.pad([[2]], 2, constant_values=1), find_sample=False)
    >>> solid["euler"], pore["closed_fraction"], pore["open_fraction"]
    (0, 0.04, 0.0)
    """
    classes, runner = checked_labels(labels), Runner(workers, progress)
    steps = voxel_sizes(spacing, classes.ndim)
    if thickness:
        remedy = "crop the labels, or pass thickness=False"
        classes = in_memory(classes, BYTES_PER_VOXEL, "Local thickness", remedy)
    counted = measure(classes, find_sample=find_sample, workers=workers, progress=progress)
    if len(counted) > MAX_CLASSES:
        raise ValueError(
            f"labels hold {len(counted)} classes and the limit is {MAX_CLASSES}; give classes, not "
            "numbered objects."
        )
    rows = _rows(classes, counted, steps, zero, runner)
    for row in rows if thickness else ():
        row |= _thickness(classes, row["label"], steps, runner)
    if not (
        counted and "sample_count" in counted[0] and (outline := find_outline(classes, runner))
    ):
        return rows

    air = max(counted, key=lambda row: row["count"] - row["sample_count"])["label"]
    specimen = _without_air(classes, air, outline.narrowed(), runner)
    inner = measure(specimen, find_sample=False, workers=workers, progress=progress)
    by_label = {row["label"]: row for row in _rows(specimen, inner, steps, "outside", runner)}
    for row, whole in zip(rows, counted, strict=True):
        own = by_label.get(row["label"], dict.fromkeys(row) | dict.fromkeys(_AMOUNTS, 0))
        fraction = whole["sample_fraction"]
        closed = min(
            own["closed_fraction"] * inner[0]["denominator"] / whole["sample_denominator"], fraction
        )
        own |= {"fraction": fraction, "closed_fraction": closed, "open_fraction": fraction - closed}
        if thickness:
            is_air = row["label"] == air
            own = row | own | (_thickness(specimen, air, steps, runner) if is_air else {})
        row |= {f"sample_{key}": value for key, value in own.items() if key != "label"}
    return rows


def _without_air(labels: Array, air: int, outline: Outline, runner: Runner) -> Array:
    def fill(box: Box, out: np.ndarray, part: np.ndarray) -> None:
        out[:] = part * ((part != air) | outline.inside(in_three_axes(box)).reshape(part.shape))

    unit = block_shape(labels.shape, 1 << 20)
    recipe = Recipe(fill, labels.shape, labels.dtype, unit, lambda box: box, is_pointwise=True)
    return recipe.applied([labels], runner, "Leaving out the air")


def _rows(
    labels: Array, counted: list[Row], steps: tuple[float, ...], zero: str, runner: Runner
) -> list[Row]:
    found = [
        _Summary(pieces.find_pieces(labels, row["label"], None, steps, runner)) for row in counted
    ]
    is_masked = pieces.is_zero_outside(zero, sum((one.surfaces for one in found), np.zeros(2)))
    ends, size = np.array([(0, 0, 0), (1, *labels.shape)[-3:]]), labels.size
    if is_masked and found:
        lows, highs = np.swapaxes([one.ends for one in found], 0, 1)
        ends, size = np.array([lows.min(axis=0), highs.max(axis=0)]), counted[0]["denominator"]
    volume, rows = size * math.prod(steps), []
    for own, row in zip(found, counted, strict=True):
        surface = float(own.surfaces[0] if is_masked else own.surfaces.sum())
        closed, total = float(own.closed[is_masked]), row["denominator"]
        spanning = (own.spanning * (own.ends == ends).all(axis=0))[-labels.ndim :]
        rows.append(
            {
                "label": row["label"],
                "fraction": row["fraction"],
                "open_fraction": (row["count"] - closed) / total,
                "closed_fraction": closed / total,
                "connected_fraction": (spanning / total).tolist(),
                "n_objects": own.n_objects,
                "surface": surface,
                "specific_surface": surface / volume,
                "euler": own.euler,
                "connectivity_density": max(1 - own.euler, 0) / volume,
            }
        )
    return rows


class _Summary:
    """The few figures of a class's pieces that are needed, so that only one class's are held."""

    def __init__(self, found: pieces.Pieces) -> None:
        counts = found.sums[:, pieces.COUNT]
        self.surfaces, self.euler, self.n_objects = found.surfaces, found.euler, len(counts)
        self.closed = {one: counts[~found.touch_border(one)].sum() for one in (False, True)}
        self.ends = np.array([found.lows.min(axis=0), found.highs.max(axis=0)])
        self.spanning = counts @ ((found.lows == self.ends[0]) & (found.highs == self.ends[1]))


def _thickness(labels: np.ndarray, label: int, steps: tuple[float, ...], runner: Runner) -> Row:
    members = (labels == label).reshape((1, *labels.shape)[-3:])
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
