"""Labels as users give them."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._engine.arrays.kinds import Array, as_array, is_dask, mapped
from voxmeans._engine.arrays.lazy import require_memory
from voxmeans._engine.arrays.passes import loaded
from voxmeans._engine.boxes import Runner
from voxmeans._engine.volume import check_spacing


def label_array(name: str, value: ArrayLike) -> Array:
    """Labels as integers; masked entries become 0."""
    labels = as_array(value)
    if labels.size == 0:
        raise ValueError(f"{name} is empty: its shape is {labels.shape}.")
    if labels.dtype.kind in "iu" and not np.ma.isMaskedArray(
        labels._meta if is_dask(labels) else labels
    ):
        return labels
    return mapped(partial(_as_integers, name), labels)


def checked_labels(labels: ArrayLike) -> Array:
    array = label_array("labels", labels)
    if array.ndim not in (2, 3):
        raise ValueError(f"labels must have 2 or 3 axes, but its shape is {array.shape}.")
    return array


def voxel_sizes(spacing: ArrayLike | None, ndim: int) -> tuple[float, ...]:
    """Along z, y and x; 1 where none is given."""
    return (1.0, 1.0, 1.0, *(check_spacing(spacing, ndim) or ()))[-3:]


def in_memory(labels: Array, bytes_per_voxel: int, work: str, remedy: str) -> np.ndarray:
    """For work that cannot stream. It is refused before anything is read."""
    require_room(bytes_per_voxel * labels.size, work, remedy)
    return loaded(labels, Runner())


def require_room(n_bytes: int, work: str, remedy: str) -> None:
    try:
        require_memory(n_bytes)
    except MemoryError as error:
        raise ValueError(f"{work} cannot work block by block: {error}; {remedy}.") from None


def _as_integers(name: str, values: np.ndarray) -> np.ndarray:
    labels = np.ma.filled(values, 0)
    if labels.dtype.kind in "iu":
        return labels
    if labels.dtype.kind == "b":
        return labels.view(np.uint8)
    is_small = labels.dtype.kind == "f" and (np.abs(labels) < np.float64(2**31)).all()
    if is_small and not (labels % 1).any():
        return labels.astype(np.int32)
    raise TypeError(f"{name} must hold whole numbers, one for each class, not {labels.dtype}.")
