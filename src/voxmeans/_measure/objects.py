"""The separate objects of one class, and a table of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.cached import cached_property
from voxmeans._base.checks import positive_number, whole_number
from voxmeans._engine.arrays.kinds import Array, as_array, mapped
from voxmeans._engine.boxes import Progress, Runner, Workers, one_blas_thread
from voxmeans._measure import pieces
from voxmeans._measure.label_array import checked_labels, in_memory, voxel_sizes
from voxmeans._measure.splitting import parted

SPLIT_BYTES = 48  # for each voxel
_N_BINS = 24


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects of a class, numbered from 1 in the order of their first voxels.

    Attributes
    ----------
    table : dict of ndarray
        A column for each measure, and a row for each object. See `voxmeans.objects`.
    """

    table: dict[str, np.ndarray]
    _paint: Callable[[], Array] = field(repr=False)

    def __len__(self) -> int:
        return len(self.table["label"])

    @cached_property
    def labels(self) -> Array:
        """Each object's number, and 0 elsewhere. It is lazy if the classes were."""
        return self._paint()

    @cached_property
    def sizes(self) -> dict[str, Any]:
        """The distribution of equivalent diameters, without the objects that the border cuts.

        "d10", "d50" and "d90" are by volume, as a sieve gives them; "by_number" has the same three
        by count. "edges" bound the bins of "counts" and "fractions", the latter by volume. "n" is
        the number of objects in it; if it is 0, there are no other keys.
        """
        whole = ~self.table["touches_border"]
        diameters, counts = self.table["equivalent_diameter"][whole], self.table["count"][whole]
        if not len(counts):
            return {"n": 0}

        def percentiles(weights: np.ndarray | None) -> dict[str, float]:
            found = np.percentile(diameters, [10, 50, 90], method="inverted_cdf", weights=weights)
            return dict(zip(("d10", "d50", "d90"), found.tolist(), strict=True))

        edges = np.linspace(0, diameters.max() * 1.001, _N_BINS + 1)
        return percentiles(counts) | {
            "n": len(counts),
            "by_number": percentiles(None),
            "edges": edges.tolist(),
            "counts": np.histogram(diameters, edges)[0].tolist(),
            "fractions": np.histogram(diameters, edges, weights=counts / counts.sum())[0].tolist(),
        }


@one_blas_thread
def objects(
    labels: ArrayLike,
    label: int,
    *,
    image: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    min_size: int = 0,
    split: bool = False,
    zero: str = "auto",
    workers: Workers = None,
    progress: Progress | None = None,
) -> Objects:
    """Find and measure the objects of one class. Diagonal neighbours touch.

    Parameters
    ----------
    labels : ([z,] y, x) array_like of int
        A lazy or a Dask array is read block by block.
    label : int
        The class.
    image : ([z,] y, x[, c]) array_like, optional
        Adds each object's "mean"; or "mean-0" and so on, for channels.
    spacing : sequence of float, optional
        Lengths, areas and volumes are in its unit.
    min_size : int
        Objects of fewer voxels are dropped.
    split : bool
        Whether touching grains or nuclei are parted at their necks. This needs them in memory.
    zero : {"auto", "outside", "ground"}
        As for `voxmeans.morphometry`. An object that reaches the outside touches the border.
    workers, progress
        As for `voxmeans.fit`.

    Returns
    -------
    Objects
        Its table has "label", "count", "area" or "volume", "equivalent_diameter", "surface" (in
        2-D the perimeter), "sphericity" (in 2-D the circularity), "centroid-0", ..., "bbox-0", ...
        (in voxels), "axis_major_length", in 3-D "axis_middle_length", "axis_minor_length", the
        longest axis's "direction-0", ..., and "touches_border".

    Examples
    --------
    >>> import voxmeans
    >>> found = voxmeans.objects([[2, 1, 1, 2], [1, 2, 1, 1]], 2)
    >>> found.labels.tolist(), found.table["count"].tolist()
    ([[1, 0, 0, 2], [0, 1, 0, 0]], [2, 1])
    """
    classes, runner = checked_labels(labels), Runner(workers, progress)
    label, ndim = whole_number("label", label, 1, 2**63 - 1), classes.ndim
    min_size = positive_number("min_size", min_size, or_zero=True)  # type: ignore[assignment]
    steps = voxel_sizes(spacing, ndim)
    values = None if image is None else as_array(image)
    if values is not None and (values.shape[:ndim] != classes.shape or values.ndim > ndim + 1):
        raise ValueError(
            f"image has shape {values.shape}, but must be the labels' {classes.shape}, with any "
            "channels last."
        )
    grains = None
    if split:
        members = mapped(lambda part: part == label, classes)
        members = in_memory(members, SPLIT_BYTES, "split", "crop the labels, or leave out split")
        grains = parted(members.reshape((1, *members.shape)[-3:]), steps, runner.n_workers)
        grains = grains.reshape(members.shape)
    found = pieces.find_pieces(classes, label, values, steps, runner, grains)
    is_kept = found.sums[:, pieces.COUNT] >= min_size
    numbers = (np.cumsum(is_kept) * is_kept).astype(np.min_scalar_type(is_kept.sum()))
    table = _table(found, np.array(steps), ndim, values is not None and values.ndim > ndim)
    table["touches_border"] = found.touch_border(pieces.is_zero_outside(zero, found.surfaces))
    if not is_kept.all():
        table = {name: column[is_kept] for name, column in table.items()}
    table = {"label": np.arange(1, is_kept.sum() + 1)} | table
    return Objects(table, lambda: found.painted(numbers))


def _table(
    found: pieces.Pieces, steps: np.ndarray, ndim: int, has_channels: bool
) -> dict[str, np.ndarray]:
    def columns(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{name}-{number}": column for number, column in enumerate(values.T)}

    sums, counts = found.sums, found.sums[:, pieces.COUNT]
    sizes, surfaces = counts * math.prod(steps), sums[:, pieces.SURFACE]
    diameters = (sizes * (4 if ndim == 2 else 6) / math.pi) ** (1 / ndim)
    roundness = math.pi * diameters ** (ndim - 1) / np.maximum(surfaces, 1e-300)
    centers = sums[:, pieces.PLACES] / counts[:, np.newaxis]
    scatter, (rows, others) = np.zeros((len(counts), 3, 3)), pieces.PAIRS
    products = sums[:, pieces.PRODUCTS] / counts[:, np.newaxis]
    scatter[:, others, rows] = (
        (products - centers[:, rows] * centers[:, others]) * steps[rows] * steps[others]
    )
    variances, axes = np.linalg.eigh(scatter[:, -ndim:, -ndim:])
    # Those of the ellipse or ellipsoid with the same second moments.
    lengths = np.sqrt((16 if ndim == 2 else 20) * variances[:, ::-1].clip(0))
    names = ("major", "minor") if ndim == 2 else ("major", "middle", "minor")
    longest = axes[..., -1]
    signs = np.take_along_axis(longest, np.abs(longest).argmax(axis=1, keepdims=True), 1)
    means = sums[:, pieces.VALUES] / counts[:, np.newaxis]
    return {
        "count": counts.astype(np.int64),
        "area" if ndim == 2 else "volume": sizes,
        "equivalent_diameter": diameters,
        "surface": surfaces,
        "sphericity": np.minimum(roundness, 1) ** (4 - ndim),
        **columns("centroid", (centers * steps)[:, -ndim:]),
        **columns("bbox", np.hstack([found.lows[:, -ndim:], found.highs[:, -ndim:]])),
        **{f"axis_{name}_length": one for name, one in zip(names, lengths.T, strict=True)},
        **columns("direction", longest * np.sign(signs)),
        **(columns("mean", means) if has_channels else dict(zip(["mean"], means.T, strict=False))),
    }
