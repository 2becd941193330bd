"""The result of a fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import check_names, check_unit
from voxmeans._base.choices import MAX_CLUSTERS, METHODS, has_background
from voxmeans._base.units import factor
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.grid import Grid
from voxmeans._engine.arrays.kinds import Array, is_dask, mapped
from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Progress, Runner, Workers, one_blas_thread
from voxmeans._engine.magnitude import magnitudes
from voxmeans._engine.volume import Filler, NothingValidError, Volume
from voxmeans._features.space import Space, gains_to_first
from voxmeans._intensity.classifier import Correction, Intensities
from voxmeans._intensity.survey import Survey
from voxmeans._model.derived import (
    AtlasLabeller,
    Features,
    Regrouped,
    RegroupedLabeller,
    Seeded,
    SeededLabeller,
    Thresholds,
    correction_under,
)
from voxmeans._model.file import load_record, save_record
from voxmeans._model.fractions import fraction_filler
from voxmeans._model.labeller import (
    CenterLabeller,
    IntensityLabeller,
    Labeller,
    TextureLabeller,
    ThresholdLabeller,
)
from voxmeans._region.region import open_region
from voxmeans._spatial.votes import Votes
from voxmeans._texture.student_t import Textures

_FAR = 30  # times as large or as small: no drift between scans, but another scale


@dataclass(frozen=True, eq=False)
class Model:
    """Classes fitted to an image by `voxmeans.fit`. A model never changes.

    Attributes
    ----------
    method : str
    centers : (k, d) ndarray
        A row for each class, from dark to bright, in the features' own units. Mixed features
        stand side by side in the order of `features`.
    inertia : float
        The sum of squared distances from the fitted pixels to their centres. It is estimated
        from the sample where the fit used one. For "adaptive" on intensity, it is what remains
        once blur and background are allowed for.
    n_iter : int
        The iterations that gave these classes; 1 for the exact solver.
    converged : bool
        Whether the fit settled within `max_num_iter`.
    n_pixels : int
        How many pixels were valid; an estimate where `inertia` is one.
    evidence : Evidence or None
        For the number of classes, if it was automatic.
    grid : Grid or None
        The box size and the objective of the grid method.
    padding : tuple of float or None
        The value, in each channel, of the padding that was found about the fitted image.
    unit : str or None
        Of the fitted image's spacing.
    names : tuple of str or None
        One for each class.
    """

    method: str
    centers: np.ndarray
    inertia: float
    n_iter: int
    converged: bool
    n_pixels: int
    _space: Space = field(repr=False)
    evidence: Evidence | None = None
    grid: Grid | None = None
    padding: tuple[float, ...] | None = None
    unit: str | None = None
    names: tuple[str, ...] | None = None
    _skips_padding: bool = field(default=False, repr=False)
    _classifier: Intensities | Textures | Votes | Thresholds | Seeded | Regrouped = field(
        default=Votes(), repr=False
    )
    _beneath: "Model | None" = field(default=None, repr=False)  # of seeded and regrouped classes

    def __post_init__(self) -> None:
        centers = np.array(self.centers, np.float64)
        centers.flags.writeable = False
        object.__setattr__(self, "centers", centers)

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the features, in the order of the columns of `centers`."""
        return tuple(feature.name for feature in self._space.features)

    @property
    def estimates(self) -> dict[str, float]:
        """The "smoothing", "blur" and "noise" that the adaptive method estimated or was given."""
        return getattr(self._fitted._classifier, "estimates", {})

    @property
    def description(self) -> str:
        """In plain words, how the fit chose to tell the classes apart."""
        if isinstance(self._classifier, Regrouped):
            assert self._beneath
            return self._beneath.description
        return self._classifier.description

    @property
    def _fitted(self) -> "Model":
        """The unaided fit that lies beneath all else."""
        return self._beneath._fitted if self._beneath else self

    @property
    def _labels(self) -> list[int]:
        """Those that it can give: markers may skip numbers."""
        own = self._classifier
        return sorted(
            set(own.labels if isinstance(own, Regrouped) else range(1, len(self.centers) + 1))
        )

    def named(self, names: Sequence[str]) -> "Model":
        """The model with a name for each class."""
        given = dict(zip(self._labels, check_names(names, len(self._labels)), strict=True))
        return replace(self, names=tuple(given.get(n + 1, "") for n in range(self.n_clusters)))

    def merged(self, *groups: Sequence[int]) -> "Model":
        """A model with these groups of labels as its classes, numbered from 1.

        If the groups leave labels out, each of those is a group too, and all go by their lowest
        labels. A group's centre is the mean of its classes', and its name joins theirs.

        Examples
        --------
        >>> import voxmeans
        >>> model = voxmeans.fit([[10, 50, 90]], 3, method="kmeans", names=["air", "clay", "sand"])
        >>> model.merged([1], [2, 3]).predict([[10, 50, 90]]).tolist(), model.merged([2, 3]).names
        ([[1, 2, 2]], ('air', 'clay + sand'))
        """
        sets = [list(np.atleast_1d(group).tolist()) for group in groups]
        listed = [label for group in sets for label in group]
        if not all(sets) or len(set(listed)) < len(listed) or not set(listed) <= set(self._labels):
            raise ValueError(
                f"Each class can be merged once, and the labels are {self._labels}; {sets} does "
                "not fit that."
            )
        if rest := [[label] for label in self._labels if label not in listed]:
            sets = sorted(sets + rest, key=min)
        new = {label: number for number, group in enumerate(sets, 1) for label in group}
        model = self._regrouped(tuple(new.get(n + 1, 1) for n in range(self.n_clusters)))
        names = self.names and tuple(
            " + ".join(self.names[int(n) - 1] for n in one) for one in sets
        )
        return replace(model, names=names)

    def _regrouped(self, labels: tuple[int, ...]) -> "Model":
        members = np.equal.outer(np.arange(1, max(labels) + 1), labels)
        members &= np.isin(np.arange(1, self.n_clusters + 1), self._labels)
        centers = members @ self.centers / np.maximum(members.sum(axis=1, keepdims=True), 1)
        own = {"centers": centers, "names": None, "evidence": None}
        return replace(self, **own, _classifier=Regrouped(labels), _beneath=self)  # type: ignore[arg-type]

    @one_blas_thread
    def predict(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        unit: str | None = None,
        priors: ArrayLike | None = None,
        channel_axis: ChannelAxis = "auto",
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> Array:
        """Label an image with these classes. Only its background and padding are found anew.

        Parameters
        ----------
        image : ([z,] y, x[, c]) array_like
            With as many channels as the fitted image.
        mask, channel_axis, workers, progress
            As for `voxmeans.fit`.
        priors : ([z,] y, x, k) array_like
            This image's atlas, for a model that was fitted under one.
        spacing : sequence of float, optional
            By default, the fit's. Windows keep their physical size.
        unit : str, optional
            Of `spacing`. By default, the fit's.

        Returns
        -------
        labels : ([z,] y, x) ndarray of uint8, or of uint16 above 255 classes
            1..k from dark to bright, and 0 where a pixel is masked or not finite.

        Examples
        --------
        >>> import voxmeans
        >>> model = voxmeans.fit([[10, 12], [90, 94]], 2, method="kmeans")
        >>> model.predict([[0, 40, 60]]).tolist()
        [[1, 1, 2]]
        """
        runner = Runner(workers, progress)
        volume = self._open_to_label(image, mask, spacing, unit, priors, channel_axis, runner)
        return self._labeller(volume, runner).labels(volume, runner)

    @one_blas_thread
    def predict_proba(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        unit: str | None = None,
        priors: ArrayLike | None = None,
        channel_axis: ChannelAxis = "auto",
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> Array:
        """The probability of each class at each pixel. The parameters are those of `predict`.

        Returns
        -------
        probabilities : ([z,] y, x, k) ndarray of float32
            Column j is for label j + 1. They add up to 1, or are all 0 where the label is 0.

        Examples
        --------
        >>> import voxmeans
        >>> model = voxmeans.fit([[10, 12], [90, 92]], 2, method="kmeans")
        >>> model.predict_proba([[11, 51]]).round(2).tolist()
        [[[1.0, 0.0], [0.5, 0.5]]]
        """
        runner = Runner(workers, progress)
        volume = self._open_to_label(image, mask, spacing, unit, priors, channel_axis, runner)
        return self._labeller(volume, runner).probabilities(volume, runner)

    @one_blas_thread
    def predict_fractions(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        unit: str | None = None,
        priors: ArrayLike | None = None,
        channel_axis: ChannelAxis = "auto",
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> Array:
        """Each class's part of each pixel: partial volumes. The parameters are those of `predict`.

        Returns
        -------
        fractions : ([z,] y, x, k) ndarray of float32
            Column j is for label j + 1, and its sum is that class's size in pixels. They add up to
            1, or are all 0 where the label is 0.

        Examples
        --------
        >>> import voxmeans
        >>> model = voxmeans.fit([[10, 10, 90, 90]], 2, method="kmeans")
        >>> model.predict_fractions([[10, 10, 30, 90, 90]])[0, :, 1].tolist()
        [0.0, 0.0, 0.25, 1.0, 1.0]
        """
        runner = Runner(workers, progress)
        volume = self._open_to_label(image, mask, spacing, unit, priors, channel_axis, runner)
        return self._fractions(volume, runner)

    def _fractions(self, volume: Volume, runner: Runner) -> Array:
        if isinstance(self._classifier, Regrouped):  # a merged class has no one value
            assert self._beneath
            members = np.equal.outer(self._classifier.labels, np.arange(1, self.n_clusters + 1))
            parts = self._beneath._fractions(volume, runner)
            return mapped(partial(_times, members.astype(np.float32)), parts, ndim=volume.ndim)
        gains = np.array(self._space.channel_gains or 1.0)
        levels = self.centers * gains if self.features == ("intensity",) else None
        noise = math.sqrt(self.inertia / max(self.n_pixels, 1) / self.centers.shape[1])
        steps = np.array(volume.voxel_steps)
        gaps = tuple((steps < 3 * steps.min()).astype(int).tolist())
        filler = fraction_filler(self._labeller(volume, runner), levels, gains, noise, gaps)
        return volume.filled(filler, runner, "Finding fractions")

    @one_blas_thread
    def correct(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        channel_axis: ChannelAxis = "auto",
        workers: Workers = None,
        progress: Progress | None = None,
    ) -> tuple[Array, Array]:
        """Take the shading out of an image, as `predict` does. The parameters are the same.

        Returns
        -------
        corrected : ([z,] y, x[, c]) ndarray of float32
            The image without its shading. Pixels that are not segmented keep their values.
        field : ([z,] y, x[, c]) ndarray of float32
            What the shading adds to a pixel of middling value; 0 where none was found.
        """
        fitted = self._fitted
        if not (
            isinstance(fitted._classifier, Intensities)
            and has_background(self.method, self.features)
        ):
            raise ValueError(
                'This model holds no shading; fit the "adaptive" method on intensity, with a '
                "degree of shading."
            )
        runner = Runner(workers, progress)
        volume = self._open(image, mask, None, channel_axis, runner)
        _, correction = fitted._adapted(fitted._classifier, volume, runner)
        extra = (volume.n_channels,) if volume.n_channels > 1 else ()

        def correct(block: Block, out: np.ndarray) -> None:
            out[:] = (block.raw + correction.change(block)).reshape(out.shape)

        def shade(block: Block, out: np.ndarray) -> None:
            out[:] = correction.background(block.box).reshape(out.shape)

        corrected, shading = (
            volume.filled(Filler(one, np.float32, 1 << 20, extra=extra), runner, "Correcting")
            for one in (correct, shade)
        )
        return corrected, shading

    def padding_of(
        self, image: ArrayLike, *, channel_axis: ChannelAxis = "auto"
    ) -> tuple[float, ...] | None:
        """The value of the padding that `predict`, with no mask, leaves out of this image."""
        return open_region(image, None, None, channel_axis, self._skips_padding, Runner())[1]

    def _open_to_label(
        self,
        image: ArrayLike,
        mask: ArrayLike | None,
        spacing: ArrayLike | None,
        unit: str | None,
        priors: ArrayLike | None,
        channel_axis: ChannelAxis,
        runner: Runner,
    ) -> Volume:
        scale = factor(check_unit(unit), self.unit)
        spacing = spacing if spacing is None or scale == 1 else np.multiply(spacing, scale)
        return self._with_priors(self._open(image, mask, spacing, channel_axis, runner), priors)

    def _open(
        self,
        image: ArrayLike,
        mask: ArrayLike | None,
        spacing: ArrayLike | None,
        channel_axis: ChannelAxis,
        runner: Runner,
    ) -> Volume:
        volume, _ = open_region(image, mask, spacing, channel_axis, self._skips_padding, runner)
        if volume.n_channels != self._space.n_channels:
            raise ValueError(
                f"The model was fitted on {self._space.n_channels} channel(s), but the image has "
                f"{volume.n_channels}; check channel_axis, or fit a model on this kind of image."
            )
        is_fitted = not isinstance(self._fitted._classifier, Thresholds)  # cuts hold on any image
        if is_fitted and self.n_clusters > 1 and self.features[0] in ("intensity", "mean"):
            self._fitted._check_scale(volume, runner)
        if is_fitted and self._space.channel_gains and not is_dask(volume.arrays[0]):
            ratios = np.divide(gains_to_first(volume, runner), self._space.channel_gains)
            if np.abs(np.log(ratios)).max() > np.log(_FAR) / 2:
                raise ValueError(
                    "One channel is on another scale than in the model's fit; convert it to that."
                )
        return volume

    def _with_priors(self, volume: Volume, priors: ArrayLike | None) -> Volume:
        fitted = self._fitted
        if (priors is None) == (getattr(fitted._classifier, "rule", None) == "atlas"):
            raise ValueError(
                "This model was fitted under an atlas; give this image's priors."
                if priors is None
                else "This model was fitted without an atlas; leave out priors."
            )
        if priors is not None and np.shape(priors)[volume.ndim :] != (fitted.n_clusters,):
            raise ValueError(f"priors need a last axis of {fitted.n_clusters}, one for each class.")
        return volume if priors is None else volume.carrying(priors=priors)

    def _check_scale(self, volume: Volume, runner: Runner) -> None:
        """Refuse values that lie nowhere near any class, since one class would take them all."""
        levels = np.abs(self.centers[:, : volume.n_channels]).max(axis=1)
        is_off = volume.dtype.kind in "iu" and levels.max() > 2 * np.iinfo(volume.dtype).max
        # Nothing of a Dask array is computed until its labels are asked for.
        if not is_dask(volume.arrays[0]) and (sizes := magnitudes(volume, runner)).any():
            is_fractions = volume.dtype.kind == "f" and sizes.max() <= 1 < levels.max() / 50
            is_off |= is_fractions and not 0 < levels.min() <= 1
            # A crop may hold only a ground that is nearly black.
            is_off |= _FAR * sizes.max() < levels.min() > levels.max() / _FAR
            is_near = (sizes > 0) & (sizes < 2 * levels.max())
            is_off |= np.median(sizes) > _FAR * levels.max() and is_near.mean() < 0.02
        if is_off:
            raise ValueError(
                f"The model's classes reach {levels.max():.4g}, but the image is on another scale "
                "or bit depth; convert it to the scale of the fit, or fit a model on such images."
            )

    def _labeller(self, volume: Volume, runner: Runner, survey: Survey | None = None) -> Labeller:
        """`survey` is the volume's, if a fit has already made it."""
        space, own = self._space, self._classifier
        if isinstance(own, Seeded | Regrouped):
            assert self._beneath
            beneath = self._beneath._labeller(volume, runner, survey)
            if isinstance(own, Regrouped):
                return RegroupedLabeller(beneath, own.labels)
            nearness = (space.voxel_ratios(volume) * own.bank.nearness).clip(max=4)
            bank = replace(own.bank, nearness=tuple(nearness.tolist()))
            features = Features(beneath, correction_under(beneath, own.projection), bank)
            return SeededLabeller(features, own.weights)
        if isinstance(own, Thresholds):
            return ThresholdLabeller(volume.dtype, own.cuts)
        if isinstance(own, Textures):
            return TextureLabeller(volume, space, own)
        if isinstance(own, Intensities):
            labeller = IntensityLabeller(*self._adapted(own, volume, runner, survey))
            return AtlasLabeller(labeller) if own.rule == "atlas" else labeller
        # The features of neighbouring pixels are not independent: count at most three of them.
        variance = self.inertia * space.unit**2 / max(self.n_pixels, 1) / min(len(space.offset), 3)
        return CenterLabeller(volume, space, self.centers, max(variance, 1e-12), own)

    def _adapted(
        self, fitted: Intensities, volume: Volume, runner: Runner, survey: Survey | None = None
    ) -> tuple[Intensities, Correction]:
        """The classifier on a volume's grid, and that volume's own backgrounds."""
        own = fitted.rescaled(self._space.voxel_ratios(volume))
        survey = survey or Survey(
            volume.fitted, self._space.channels(volume), runner, given=own.projection
        )
        try:
            fields = own.fields(survey, self.centers)
        except NothingValidError:
            fields = ()
        return own, Correction(own.projection, survey.channels, fields)

    def save(self, path: str | PathLike[str], *, overwrite: bool = True) -> None:
        """Write the model as versioned JSON, whole or not at all."""
        save_record(self, path, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        """Read a model that `save` wrote."""
        return load_record(cls, path, cls._check)

    def _check(self) -> None:
        self._space.check()
        space, classifier = self._space, self._classifier
        beneath, k = self._beneath, self.n_clusters
        if beneath:
            beneath._check()
        if self.names and len(self.names) != k:
            raise ValueError("the names do not fit the classes")
        if isinstance(classifier, Seeded) and beneath and beneath.n_clusters == k:
            classifier.check(k, len(space.offset) if "blur" in self.estimates else space.n_channels)
        elif isinstance(classifier, Seeded | Regrouped):
            labels = getattr(classifier, "labels", ())
            if (
                not beneath
                or len(labels) != beneath.n_clusters
                or min(labels) < 1
                or max(labels) != k
            ):
                raise ValueError("the classes do not fit those beneath")
        elif isinstance(classifier, Thresholds):
            if classifier.cuts.shape != (k - 1,) or not space.is_one_value:
                raise ValueError("the thresholds do not fit the classes")
        elif isinstance(classifier, Intensities):
            if any(feature.windowed for feature in space.features):
                raise ValueError("the classes do not fit the features")
            classifier.check(self.n_clusters, len(space.offset))
        elif isinstance(classifier, Votes):
            classifier.check()
        elif not space.texture:
            raise ValueError("the textures have no filters")
        else:
            classifier.check(self.n_clusters, space.texture.bank.n_features)
        if self.method not in METHODS:
            raise ValueError(f"{self.method!r} is no method")
        if self.centers.shape[1:] != (len(self._space.offset),):
            raise ValueError("the centres do not fit the features")
        if not 1 <= self.n_clusters <= MAX_CLUSTERS:
            raise ValueError("the number of classes is out of range")
        if (
            isinstance(classifier, Votes)
            and space.is_one_value
            and (np.diff(self.centers[:, 0]) < 0).any()
        ):
            raise ValueError("the centres do not ascend")


def _times(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows @ matrix
