"""Numbers for each class."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import whole_number
from voxmeans._engine.arrays.kinds import Array, as_array, mapped
from voxmeans._engine.arrays.passes import Lattice, each_box
from voxmeans._engine.arrays.tasks import loose_boxes
from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.boxes import Box, Progress, Runner, Workers, in_three_axes, shape_of
from voxmeans._engine.volume import Spacing, Volume, check_spacing
from voxmeans._measure.class_sums import ClassSums, class_sums
from voxmeans._measure.interval import margins, pair_places
from voxmeans._measure.label_array import checked_labels
from voxmeans._model.model import Model
from voxmeans._region.coarse import Coarse
from voxmeans._region.outline import Outline, line_places, outline_of_labels

Row = dict[str, Any]


def measure(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    spacing: ArrayLike | None = None,
    model: Model | None = None,
    thickness: ArrayLike | None = None,
    slice_axis: int = 0,
    find_sample: bool = True,
    channel_axis: ChannelAxis = "auto",
    workers: Workers = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Count and describe each class. Label 0, "not segmented", counts in no fraction.

    Parameters
    ----------
    labels : ([z,] y, x) array_like of int
    image : ([z,] y, x[, c]) array_like, optional
        Adds each class's mean and standard deviation.
    spacing : sequence of float, optional
        Adds each class's area or volume, in the unit of the spacing.
    model : Model, optional
        The model that gave the labels. Adds an interval for each fraction, for misplaced borders
        and for answers that scored nearly as well. It is None for a colour photograph.
    thickness : (n_slices,) array_like, optional
        Each slice's own thickness, in place of the spacing along `slice_axis`. Fractions are then
        of the volume.
    slice_axis : {0, 2}
        The axis of a volume that runs across its slices; 2 for NIfTI.
    find_sample : bool
        Whether to look for a specimen with one class all about it, such as a core in air.
    channel_axis : int or "auto"
        Of the image. "auto" takes the last axis, if the image has one more than the labels.
    workers, progress
        As for `voxmeans.fit`.

    Returns
    -------
    rows : list of dict
        One for each class, ready for `pandas.DataFrame`: "label", any "name", "count", "fraction"
        and its "denominator"; "profile", its fraction in each slice; "fraction_low" and
        "fraction_high"; "area" or "volume"; "mean" and "std", lists for several channels.
        Where there is a specimen, also "sample_count", "sample_fraction" and "sample_denominator",
        for the inside of its outline; with a model, "sample_low" and "sample_high".

    Examples
    --------
    >>> import voxmeans
    >>> rows = voxmeans.measure([[1, 1, 1, 2, 0]], [[4, 5, 6, 9, 0]], spacing=(2, 2))
    >>> [(row["label"], row["fraction"], row["area"], row["mean"]) for row in rows]
    [(1, 0.75, 12.0, 5.0), (2, 0.25, 4.0, 9.0)]
    """
    classes = checked_labels(labels)
    spacing = check_spacing(spacing, classes.ndim)
    runner = Runner(workers, progress)
    slice_axis = whole_number("slice_axis", slice_axis, 0, 2) if classes.ndim == 3 else 0
    shape = (1, *classes.shape)[-3:]
    coarse = Coarse.of(shape)
    places = [pair_places(shape)] * bool(model)
    places += [list(coarse.places), *line_places(coarse)] if find_sample else []
    sums = _sums(classes, image, channel_axis, slice_axis, list(map(Lattice, places)), runner)
    if model and sums.counts.shape[1] > model.n_clusters + 1:
        raise ValueError(f"labels run beyond the {model.n_clusters} classes of this model.")
    k = model.n_clusters if model else sums.counts.shape[1] - 1
    per_slice = np.pad(sums.counts[:, 1:], [(0, 0), (0, k + 1 - sums.counts.shape[1])])
    counts = per_slice.sum(axis=0)
    if not counts.any():
        return []

    depths = _relative_thickness(thickness, spacing, slice_axis, shape[slice_axis])
    sizes = (per_slice * depths[:, np.newaxis]).sum(axis=0)
    fractions = sizes / sizes.sum()
    columns = {"label": np.arange(1, k + 1), "count": counts, "fraction": fractions}
    if model and model.names:
        columns = {"label": columns["label"], "name": np.array(model.names, object)} | columns
    columns["denominator"] = np.full(k, counts.sum())
    if model:
        units = fractions * (1 - fractions)
        changes = margins(sums.picked[0], fractions, model, units) * [[-1], [1]]
        columns["fraction_low"], columns["fraction_high"] = (fractions + changes).clip(0, 1)
    grids = sums.picked[bool(model) :]
    if (
        grids
        and not _is_soft_tissue(sums.means[1:], counts)
        and (found := outline_of_labels(coarse, grids[0], grids[1:]))
    ):
        inside = _in_sample(classes, *found, per_slice, slice_axis, runner)
        columns["sample_count"] = inside.sum(axis=0)
        columns["sample_fraction"] = depths @ inside / (depths @ inside).sum()
        columns["sample_denominator"] = np.full(k, inside.sum())
        if model:  # the specimen's own surface is no border of its pores
            pairs = sums.picked[0] * found[0].inside(places[0])
            # The voxels in doubt may all lie in the specimen, however much air there is about it.
            shares, units = columns["sample_fraction"], units * counts.sum() / inside.sum()
            losses, gains = margins(pairs, shares, model, units)
            losses = np.minimum(losses, shares)
            gains = np.minimum(gains, losses.sum() - losses)  # the rest would come from the air
            columns["sample_low"], columns["sample_high"] = (
                shares - losses,
                (shares + gains).clip(0, 1),
            )
    if spacing is not None:
        columns["area" if classes.ndim == 2 else "volume"] = sizes * math.prod(spacing)
    if image is not None:
        for name, values in (("mean", sums.means), ("std", np.sqrt(sums.variances))):
            values = np.pad(values[1:], [(0, k + 1 - len(values)), (0, 0)], constant_values=np.nan)
            columns[name] = values if values.shape[1] > 1 else values[:, 0]
    with np.errstate(invalid="ignore"):
        columns["profile"] = (per_slice / per_slice.sum(axis=1, keepdims=True)).T
    # With a model, a class that is absent keeps its row, so that tables of a series line up.
    shown = np.subtract(model._labels, 1) if model else np.flatnonzero(counts)
    return [{name: _plain(values[row]) for name, values in columns.items()} for row in shown]


def mean_colors(
    labels: ArrayLike,
    image: ArrayLike,
    *,
    channel_axis: ChannelAxis = "auto",
    workers: Workers = None,
) -> Array:
    """Paint each class in its mean grey or colour, as the papers show their results.

    Parameters
    ----------
    labels, image, channel_axis, workers
        As for `voxmeans.measure`.

    Returns
    -------
    painted : ([z,] y, x[, c]) ndarray
        In the image's type, with any channels last. It is 0 where the label is 0.

    Examples
    --------
    >>> import voxmeans
    >>> voxmeans.mean_colors([[1, 1, 2, 0]], [[4, 6, 9, 3]]).tolist()
    [[5, 5, 9, 0]]
    """
    classes, values = checked_labels(labels), as_array(image)
    colors = np.nan_to_num(_sums(classes, values, channel_axis, 0, [], Runner(workers)).means)
    if values.dtype.kind != "f":
        # The top of a 64-bit type rounds up, out of range.
        top = 1 if values.dtype.kind == "b" else np.iinfo(values.dtype).max
        colors = np.rint(colors).clip(max=np.nextafter(float(top) + 1, 0))
    colors = colors.astype(values.dtype)
    return mapped(
        partial(np.take, colors if values.ndim > classes.ndim else colors[:, 0], axis=0), classes
    )


def _plain(value: np.ndarray) -> Any:
    """As Python numbers, with None for NaN, which JSON lacks."""
    if isinstance(value, str):
        return value
    return np.where(value == value, value, None).tolist()  # type: ignore[call-overload]


def _relative_thickness(
    thickness: ArrayLike | None, spacing: Spacing | None, slice_axis: int, n_slices: int
) -> np.ndarray:
    if thickness is None:
        return np.ones(n_slices)
    depths = np.asarray(thickness, np.float64)
    if (
        spacing is None
        or len(spacing) != 3
        or depths.shape != (n_slices,)
        or not (0 < depths.min() <= depths.max() < np.inf)
    ):
        raise ValueError(
            f"thickness needs a 3-D spacing, and a number above 0 for each of {n_slices} slices."
        )
    return depths / spacing[slice_axis]


def _is_soft_tissue(means: np.ndarray, counts: np.ndarray) -> bool:
    """Whether these are Hounsfield units of air and, mostly, water: a head has no porosity."""
    if means.shape[1] != 1 or len(means) < 2:
        return False
    is_air, is_wet = np.abs(means[:, 0] + 1000) < 250, np.abs(means[:, 0]) < 150
    sizes = counts[: len(means)]
    return bool(is_air.any() and sizes[is_wet].sum() > sizes[~is_air].sum() / 2)


def _in_sample(
    labels: Array,
    outline: Outline,
    ground: int,
    per_slice: np.ndarray,
    slice_axis: int,
    runner: Runner,
) -> np.ndarray:
    """The counts of each slice inside the specimen, where the class about it is its pores."""

    def count_pores(own: Box, part: np.ndarray) -> tuple[slice, list[int]]:
        box = in_three_axes(own)
        pores = (part.reshape(shape_of(box)) == ground) & outline.inside(box)
        return box[slice_axis], [
            int(np.count_nonzero(one)) for one in pores.swapaxes(0, slice_axis)
        ]

    inside, boxes = per_slice.copy(), loose_boxes([labels], labels.shape, 1 << 20)
    inside[:, ground - 1] = 0
    for slices, n_pores in each_box(count_pores, [labels], boxes, runner, "Measuring the sample"):
        inside[slices, ground - 1] += n_pores
    return inside


def _sums(
    labels: Array,
    image: ArrayLike | None,
    channel_axis: ChannelAxis,
    slice_axis: int,
    lattices: list[Lattice],
    runner: Runner,
) -> ClassSums:
    volume = None
    if image is not None:
        image = as_array(image)
        is_picture = labels.ndim == 2 and image.shape[2:] == (4,) and image.dtype == np.uint8
        if channel_axis == "auto" and not is_picture:
            channel_axis = -1 if image.ndim > labels.ndim else None
        volume = Volume(image, channel_axis=channel_axis)
        if volume.image_shape != labels.shape:
            raise ValueError(
                f"image has shape {image.shape}, which does not match the labels' {labels.shape}."
            )
    return class_sums(labels, volume, slice_axis, lattices, runner)
