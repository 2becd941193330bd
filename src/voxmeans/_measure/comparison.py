"""Score labels against a reference."""

from collections import Counter
from collections.abc import Sized
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.arrays.passes import each_box
from voxmeans._engine.arrays.tasks import loose_boxes
from voxmeans._engine.boxes import Box, Runner
from voxmeans._measure.label_array import label_array

MAX_LABELS = 2048

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Comparison:
    """How labels differ from a reference, once their numbers are matched one to one.

    Attributes
    ----------
    n_pixels : int
        Pixels compared.
    mis_segmented : int
        Of those, how many are in the wrong class or in none.
    error : float
        `mis_segmented / n_pixels`.
    background_error : float
        The error of calling everything the reference's largest class.
    grey_error : float
        `sum(|g - h|) / sum(|g|)`, where g is the reference read as grey levels, and h is the level
        that each label stands for.
    dice : dict
        The Dice coefficient of each class of the reference.
    matching : dict
        The reference class of each label that has one.
    """

    n_pixels: int
    mis_segmented: int
    error: float
    background_error: float
    grey_error: float
    dice: dict[int, float]
    matching: dict[int, int]


def compare(
    labels: ArrayLike, reference: ArrayLike, *, unlabelled: int | Literal["auto"] | None = "auto"
) -> Comparison:
    """Match labels to a reference, and count the pixels that differ.

    Parameters
    ----------
    labels, reference : array_like of int
        Of one shape. They may number their classes differently.
    unlabelled : int, None or "auto"
        The label that means "not segmented". Such a pixel is left out where the reference has the
        same value, and is wrong elsewhere. Pass None if every label is a class. "auto" is 0,
        but for two binary masks, and for labels that count the same number of classes from 0.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import voxmeans
    >>> found = voxmeans.compare([[1, 1, 2, 2]], [[7, 7, 7, 3]])
    >>> found.mis_segmented, found.error, found.matching
    (1, 0.25, {1: 7, 2: 3})
    """
    own, other = label_array("labels", labels), label_array("reference", reference)
    if own.shape != other.shape:
        raise ValueError(
            f"labels has shape {own.shape}, but it must match the reference's {other.shape}."
        )
    pairs = _count_pairs(own, other)
    if unlabelled == "auto":
        unlabelled = None if _is_zero_a_class(*map(set, zip(*pairs, strict=True))) else 0
    if unlabelled is not None:
        del pairs[unlabelled, unlabelled]
    if not pairs:
        raise ValueError(f"There is nothing to compare: both hold only {unlabelled}.")
    (found, rows), (true, columns) = (
        np.unique(side, return_inverse=True) for side in zip(*pairs, strict=True)
    )
    table = np.zeros((len(found), len(true)), np.int64)
    table[rows, columns] = list(pairs.values())

    classes = np.flatnonzero(found != unlabelled)
    rows, columns = linear_sum_assignment(table[classes], maximize=True)
    overlaps = table[classes[rows], columns] > 0
    rows, columns = classes[rows][overlaps], columns[overlaps]
    right, sizes, total = table[rows, columns], table.sum(axis=0), int(table.sum())
    dice = np.zeros(len(true))
    dice[columns] = 2 * right / (table.sum(axis=1)[rows] + sizes[columns])

    # A label with no match of its own stands for the class that it overlaps most.
    levels = np.where(found != unlabelled, true[table.argmax(axis=1)], 0).astype(np.float64)
    levels[rows] = true[columns]
    grey_gap = (table * np.abs(levels[:, np.newaxis] - true)).sum()
    return Comparison(
        n_pixels=total,
        mis_segmented=total - int(right.sum()),
        error=(total - int(right.sum())) / total,
        background_error=(total - int(sizes.max())) / total,
        grey_error=float(grey_gap / (sizes @ np.abs(true.astype(np.float64)) or 1)),
        dice=dict(zip(true.tolist(), dice.tolist(), strict=True)),
        matching=dict(zip(found[rows].tolist(), true[columns].tolist(), strict=True)),
    )


def _is_zero_a_class(found: set[int], true: set[int]) -> bool:
    are_masks = len(found - {0}) == 1 == len(true - {0})
    return are_masks or (0 not in true and len(found) == len(true))


def _count_pairs(labels: Array, reference: Array) -> Counter[tuple[int, int]]:
    arrays = [one if one.ndim else one.reshape(1) for one in (labels, reference)]
    pairs: Counter[tuple[int, int]] = Counter()
    seen: tuple[set[int], set[int]] = set(), set()
    boxes = loose_boxes(arrays, arrays[0].shape, _CHUNK)
    for part in each_box(_pairs_in, arrays, boxes, Runner(), "Comparing"):
        pairs.update(part)
        for known, values in zip(seen, zip(*part, strict=True), strict=True):
            known.update(values)
        _require_few(*seen)
    return pairs


def _pairs_in(box: Box, labels: np.ndarray, reference: np.ndarray) -> dict[tuple[int, int], int]:
    found, true = np.unique(labels), np.unique(reference)
    _require_few(found, true)
    counts = np.bincount(
        (found.searchsorted(labels) * len(true) + true.searchsorted(reference)).ravel()
    )
    return {
        (int(found[code // len(true)]), int(true[code % len(true)])): int(counts[code])
        for code in np.flatnonzero(counts)
    }


def _require_few(*sides: Sized) -> None:
    for name, values in zip(("labels", "reference"), sides, strict=True):
        if len(values) > MAX_LABELS:
            raise ValueError(
                f"{name} holds over {MAX_LABELS} different values; give classes, not an image."
            )
