"""One model for many images."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.units import MILLIMETRES
from voxmeans._clustering.valleys import count_peaks
from voxmeans._engine.axes import with_mask
from voxmeans._engine.boxes import Runner, shape_of
from voxmeans._engine.magnitude import magnitudes
from voxmeans._engine.volume import NothingValidError, Volume
from voxmeans._features.space import Space
from voxmeans._fit.options import DEFAULT_RADIUS, Options
from voxmeans._fit.segment import DEFAULTS, arguments_of_fit, fit
from voxmeans._intensity.background import ENVELOPES
from voxmeans._intensity.classifier import Background, Correction, Intensities
from voxmeans._intensity.overrides import Overrides
from voxmeans._intensity.projection import Projection
from voxmeans._intensity.search import MOST_CLASSES, Search
from voxmeans._intensity.survey import Survey
from voxmeans._model.model import Model
from voxmeans._region.region import open_region
from voxmeans.io import Scan

_VOXELS = 1 << 23
_TILE = 1 << 17


def fit_jointly(
    images: Iterable[ArrayLike | Scan], n_clusters: int | Literal["auto"] = "auto", **options: Any
) -> Model:
    """Fit one model to several images, so that a label means the same in each.

    The images are read once, one at a time. Up to 8 million voxels are kept, as tiles that are
    shared equally among them, each with its own shading and padding taken out.

    Parameters
    ----------
    images : iterable of array_like or of voxmeans.io.Scan
        They may differ in shape, but not in their axes, channels or bit depth. A scan brings its
        own mask and channel axis, and the first scan its spacing.
    n_clusters, **options
        As for `voxmeans.fit`, but for `markers`, `priors` and the "position" feature.

    Returns
    -------
    model : Model

    Examples
    --------
    >>> import voxmeans
    >>> model = voxmeans.fit_jointly([[[10, 50]], [[50], [90]]], 3, method="kmeans")
    >>> model.predict([[50, 90]]).tolist()
    [[2, 3]]
    """
    given = arguments_of_fit(None, n_clusters, **options)
    checked, runner = Options.checked(given, DEFAULTS), Runner(given["workers"], given["progress"])
    if given["markers"] is not None or given["priors"] is not None:
        raise ValueError(
            "markers and priors belong to one image; fit on that, and apply its model."
        )
    if "position" in checked.weights:
        raise ValueError('A position belongs to one image; leave "position" out of features.')

    kept: list[list[np.ndarray]] = []
    first = scale = None
    n_held, n_allowed = 0, 2 * _VOXELS
    flattener = (
        _Flattener(checked, runner)
        if checked.has_background and checked.thresholds is None
        else None
    )
    for image in images:
        volume = _open(image, given, checked.skip_padding, runner).fitted
        first = first or (kind_of(volume), volume.ndim, volume.spacing, _unit_of(image, given))
        if kind_of(volume) != first[0]:
            raise ValueError(
                f"images must be alike, but the first is {first[0]}, and number {len(kept) + 1} "
                f"is {kind_of(volume)}."
            )
        if (own := magnitudes(volume, runner)).any():
            scale = scale or (own.max(), volume.dtype)
            _check_scale(own.max(), volume.dtype, *scale, len(kept) + 1)
        with suppress(NothingValidError):
            correction = flattener.correction(volume) if flattener else None
            kept.append(_within(_tiles(volume, correction), _VOXELS // (len(kept) + 1)))
            n_held += _count(kept[-1])
        if n_held > n_allowed:  # only now and then, or the time would grow with the square
            kept = _shared_equally(kept)
            n_held = _count(itertools.chain(*kept))
            n_allowed = 2 * max(n_held, _VOXELS)
    if first is None:
        raise ValueError("images is empty.")

    mosaic = _side_by_side(
        [*itertools.chain(*_shared_equally(kept))], (checked.radius or DEFAULT_RADIUS) + 4
    )
    settled: dict[str, Any] = {
        "mask": None,
        "spacing": first[2],
        "unit": first[3],
        "channel_axis": -1,
        "skip_padding": False,
    }
    settled |= {"shading": 0} if flattener else {}
    model = fit(mosaic[0] if first[1] == 2 else mosaic, n_clusters, **{**options, **settled})
    if flattener and isinstance(model._classifier, Intensities):
        model = replace(model, _classifier=flattener.restored(model._classifier))
    return replace(model, _skips_padding=checked.skip_padding)


class _Flattener:
    """Finds each image's background. If the first has an opening or a closing, so have all."""

    def __init__(self, options: Options, runner: Runner) -> None:
        self._options, self._runner = options, runner
        self._first: tuple[Background, Projection] | None = None
        self._is_shaded = False

    def correction(self, volume: Volume) -> Correction | None:
        channels = Space.of_channels(volume).channels(volume)
        if self._first and self._first[0].kind in ENVELOPES:
            own, projection = self._first
            survey = Survey(volume, channels, self._runner, given=projection)
            field = survey.envelope(own.kind, own.windows, own.pivots)
        else:
            survey = Survey(volume, channels, self._runner)
            options, gains = self._options, np.ones(volume.n_channels)
            overrides = Overrides(shading=options.overrides.shading)
            search = Search(
                survey, overrides, gains, options.max_num_iter, tries_envelopes=not self._first
            )
            field = search.background(min(options.k or count_peaks(search.counted), MOST_CLASSES))
            own = Background.of(field, survey, overrides.shading, search.windows)
            self._first = self._first or (own, survey.projection)
            self._is_shaded |= own.kind == "shading"
        return Correction(survey.projection, channels, (field,)) if field else None

    def restored(self, fitted: Intensities) -> Intensities:
        """The classifier of the flattened tiles, told to flatten any image that it labels."""
        assert self._first
        own, projection = self._first
        kind = own.kind if own.kind in ENVELOPES else "shading" if self._is_shaded else "none"
        level = projection.origin + own.pivots @ projection.loadings
        background = replace(
            fitted.background,
            kind=kind,
            degree=own.degree,
            windows=own.windows,
            pivots=fitted.projection.projected(level),
        )
        return replace(fitted, background=background)


def kind_of(volume: Volume) -> str:
    """Images of one kind can share a model. The same grey is 257 times as large in 16 bits."""
    depth = "8-bit " if volume.dtype == np.uint8 else ""
    return f"{depth}{volume.ndim}-D with {volume.n_channels} channel(s)"


def _check_scale(
    top: float, dtype: np.dtype, first_top: float, first: np.dtype, number: int
) -> None:
    """Images of one type are on one scale, however dark, unless one of them was scaled to 1."""
    ratio, is_scaled = top / first_top, dtype.kind == "f" and 0.5 < min(top, first_top) <= 1
    if max(ratio, 1 / ratio) > (8 if dtype != first else 50 if is_scaled else np.inf):
        raise ValueError(
            f"images must be on one scale, but the values of number {number} are {ratio:.3g} times "
            "those of the first; convert them to one scale and bit depth."
        )


def _open(
    image: ArrayLike | Scan, options: dict[str, Any], skips_padding: bool, runner: Runner
) -> Volume:
    mask, spacing = options["mask"], options["spacing"]
    if not isinstance(image, Scan):
        return open_region(image, mask, spacing, options["channel_axis"], skips_padding, runner)[0]
    data = image.data if mask is None else with_mask(image.data, image.mask)
    mask = image.mask if mask is None else mask
    spacing = image.spacing if spacing is None else spacing
    return open_region(data, mask, spacing, image.channel_axis, skips_padding, runner)[0]


def _unit_of(image: ArrayLike | Scan, options: dict[str, Any]) -> str | None:
    is_own = isinstance(image, Scan) and options["spacing"] is None and image.unit in MILLIMETRES
    return image.unit if isinstance(image, Scan) and is_own else options["unit"]


def _shared_equally(kept: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
    return [_within(tiles, _VOXELS // len(kept)) for tiles in kept]


def _count(tiles: Iterable[np.ndarray]) -> int:
    return sum(math.prod(tile.shape[:3]) for tile in tiles)


def _tiles(volume: Volume, correction: Correction | None) -> Iterator[np.ndarray]:
    """(z, y, x, channel) tiles, shuffled, so that the first few lie all over the volume."""
    boxes = volume.boxes(_TILE, (1000,) * 3)
    for rank in np.random.default_rng(0).permutation(len(boxes)):
        block = volume.read(boxes[rank])
        valid = np.ones(shape_of(block.box), bool) if block.valid is None else block.valid
        values = block.raw
        if correction:
            # Saturation is not shaded.
            is_clipped = np.isin(values, _ends_of(values.dtype))
            values = np.where(is_clipped, values, values + correction.change(block))
        if valid.any():
            yield with_mask(values.copy(), valid)


def _ends_of(dtype: np.dtype) -> list[int]:
    return [] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]


def _within(tiles: Iterable[np.ndarray], n_voxels: int) -> list[np.ndarray]:
    kept: list[np.ndarray] = []
    for tile in tiles:
        size = math.prod(tile.shape[:3])
        if size > n_voxels and not kept:  # with very many images, a part of one tile
            tile = tile[:, : max(tile.shape[1] * n_voxels // size, 16)].copy()
        elif size > n_voxels:
            break
        kept.append(tile)
        n_voxels -= size
    return kept


def _side_by_side(tiles: list[np.ndarray], gap: int) -> np.ndarray:
    """One above the other, with masked rows between, which no window reaches across."""
    if not tiles:
        raise NothingValidError
    # Unlike tiles are cut to a like size, or the mosaic would be mostly gaps.
    most = 2 * np.min([tile.shape for tile in tiles], axis=0)
    tiles = [
        tile[z : z + most[0], :, x : x + most[2]]
        for tile in tiles
        for z in range(0, len(tile), most[0])
        for x in range(0, tile.shape[2], most[2])
    ]
    depth, _, width, n_channels = np.max([tile.shape for tile in tiles], axis=0)
    tops = np.cumsum([0, *(tile.shape[1] + gap for tile in tiles)])
    dtype = np.result_type(*{tile.dtype for tile in tiles})
    mosaic = np.ma.masked_array(np.zeros((depth, tops[-1] - gap, width, n_channels), dtype), True)
    for top, tile in zip(tops, tiles, strict=False):
        mosaic[: len(tile), top : top + tile.shape[1], : tile.shape[2]] = tile
    return mosaic
