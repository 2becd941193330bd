"""The result of a fit."""

from dataclasses import dataclass, field
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import check_unit
from voxmeans._base.choices import MAX_CLUSTERS, METHODS, has_background
from voxmeans._base.units import factor
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.grid import Grid
from voxmeans._engine.arrays.kinds import Array, is_dask
from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Progress, Runner, Workers, one_blas_thread
from voxmeans._engine.magnitude import magnitudes
from voxmeans._engine.volume import Filler, NothingValidError, Volume
from voxmeans._features.space import Space
from voxmeans._intensity.classifier import Correction, Intensities
from voxmeans._intensity.survey import Survey
from voxmeans._model.file import load_record, save_record
from voxmeans._model.labeller import CenterLabeller, IntensityLabeller, Labeller, TextureLabeller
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
    _skips_padding: bool = field(default=False, repr=False)
    _classifier: Intensities | Textures | Votes = field(default=Votes(), repr=False)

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
        return self._classifier.estimates

    @property
    def description(self) -> str:
        """In plain words, how the fit chose to tell the classes apart."""
        return self._classifier.description

    @one_blas_thread
    def predict(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        unit: str | None = None,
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
        volume = self._open(image, mask, self._in_own_unit(spacing, unit), channel_axis, runner)
        return self._labeller(volume, runner).labels(volume, runner)

    @one_blas_thread
    def predict_proba(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        unit: str | None = None,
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
        volume = self._open(image, mask, self._in_own_unit(spacing, unit), channel_axis, runner)
        return self._labeller(volume, runner).probabilities(volume, runner)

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
        if not (
            isinstance(self._classifier, Intensities) and has_background(self.method, self.features)
        ):
            raise ValueError(
                'This model holds no shading; fit the "adaptive" method on intensity, with a '
                "degree of shading."
            )
        runner = Runner(workers, progress)
        volume = self._open(image, mask, None, channel_axis, runner)
        _, correction = self._adapted(self._classifier, volume, runner)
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

    def _in_own_unit(self, spacing: ArrayLike | None, unit: str | None) -> ArrayLike | None:
        scale = factor(check_unit(unit), self.unit)
        return spacing if spacing is None or scale == 1 else np.multiply(spacing, scale)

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
        if self.n_clusters > 1 and self.features[0] in ("intensity", "mean"):
            self._check_scale(volume, runner)
        return volume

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
        if isinstance(own, Textures):
            return TextureLabeller(volume, space, own)
        if isinstance(own, Intensities):
            return IntensityLabeller(*self._adapted(own, volume, runner, survey))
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
        if isinstance(classifier, Intensities):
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
        if self._space.is_one_value and (np.diff(self.centers[:, 0]) < 0).any():
            raise ValueError("the centres do not ascend")
