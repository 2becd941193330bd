"""Numbers for each class."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._axes import ChannelAxis
from voxmeans._blocks import Box, Progress, Runner, split
from voxmeans._checks import label_array
from voxmeans._class_sums import ClassSums, class_sums
from voxmeans._outline import outline_of_labels
from voxmeans._volume import Volume, check_spacing

Row = dict[str, Any]


def measure(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    spacing: ArrayLike | None = None,
    find_sample: bool = True,
    channel_axis: ChannelAxis = "auto",
    workers: int | None = None,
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
    find_sample : bool
        Whether to look for a specimen with one class all about it, such as a core in air.
    channel_axis : int or "auto"
        Of the image. "auto" takes the last axis, if the image has one more than the labels.
    workers, progress
        As for `voxmeans.fit`.

    Returns
    -------
    rows : list of dict
        One for each class, ready for `pandas.DataFrame`: "label", "count", "fraction" and its
        "denominator"; "area" or "volume"; "mean" and "std", which are lists for several channels.
        Where there is a specimen, also "sample_count", "sample_fraction" and "sample_denominator",
        for the inside of its outline.

    Examples
    --------
    >>> import voxmeans
    >>> rows = voxmeans.measure([[1, 1, 1, 2, 0]], [[4, 5, 6, 9, 0]], spacing=(2, 2))
    >>> [(row["label"], row["fraction"], row["area"], row["mean"]) for row in rows]
    [(1, 0.75, 12.0, 5.0), (2, 0.25, 4.0, 9.0)]
    """
    labels = label_array("labels", labels)
    spacing = check_spacing(spacing, labels.ndim)
    runner = Runner(workers, progress)
    sums = _sums(labels, image, channel_axis, runner)
    counts = sums.counts.sum(axis=0).tolist()
    denominator = sum(counts[1:])
    inside = _counts_in_sample(labels, counts, runner) if find_sample else None
    rows = []
    for label, count in enumerate(counts):
        if label == 0 or count == 0:
            continue
        row = {"label": label, "count": count}
        row |= {"fraction": count / denominator, "denominator": denominator}
        if inside:
            row |= {"sample_count": inside[label], "sample_denominator": sum(inside[1:])}
            row["sample_fraction"] = inside[label] / sum(inside[1:])
        if spacing is not None:
            row["area" if labels.ndim == 2 else "volume"] = count * math.prod(spacing)
        if image is not None:
            row["mean"] = sums.means[label].squeeze().tolist()
            row["std"] = np.sqrt(sums.variances[label]).squeeze().tolist()
        rows.append(row)
    return rows


def mean_colors(
    labels: ArrayLike,
    image: ArrayLike,
    *,
    channel_axis: ChannelAxis = "auto",
    workers: int | None = None,
) -> np.ndarray:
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
    labels, image = label_array("labels", labels), np.asanyarray(image)
    colors = np.nan_to_num(_sums(labels, image, channel_axis, Runner(workers)).means)
    if image.dtype.kind != "f":
        # The top of a 64-bit type rounds up, out of range.
        colors = np.rint(colors).clip(max=np.nextafter(float(image.max()) + 1, 0))
    colors = colors.astype(image.dtype)
    return (colors if image.ndim > labels.ndim else colors[:, 0])[labels]


def _counts_in_sample(labels: np.ndarray, counts: list[int], runner: Runner) -> list[int] | None:
    labels = labels.reshape(-1, *labels.shape[-2:])
    if not (found := outline_of_labels(labels)):
        return None
    outline, ground = found

    def count_pores(box: Box) -> int:
        return int(np.count_nonzero((labels[box] == ground) & outline.inside(box)))

    n_pores = sum(runner.map(count_pores, split(labels.shape, 1 << 20), "Measuring the sample"))
    return [n_pores if label == ground else count for label, count in enumerate(counts)]


def _sums(
    labels: np.ndarray, image: ArrayLike | None, channel_axis: ChannelAxis, runner: Runner
) -> ClassSums:
    if labels.ndim not in (2, 3):
        raise ValueError(f"labels must have 2 or 3 axes, but its shape is {labels.shape}.")
    volume = None
    if image is not None:
        image = np.asanyarray(image)
        is_picture = labels.ndim == 2 and image.shape[2:] == (4,) and image.dtype == np.uint8
        if channel_axis == "auto" and not is_picture:
            channel_axis = -1 if image.ndim > labels.ndim else None
        volume = Volume(image, channel_axis=channel_axis)
        if volume.image_shape != labels.shape:
            raise ValueError(
                f"image has shape {image.shape}, which does not match the labels' {labels.shape}."
            )
    return class_sums(labels if labels.ndim == 3 else labels[np.newaxis], volume, runner)
