"""The result of a fit."""

from dataclasses import dataclass, field
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._axes import ChannelAxis
from voxmeans._blocks import Progress, Runner
from voxmeans._choices import MAX_CLUSTERS, METHODS
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.grid import Grid
from voxmeans._features.space import Space
from voxmeans._label import label_volume
from voxmeans._model_file import load_record, save_record
from voxmeans._volume import Volume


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
        from the sample where the fit used one.
    n_iter : int
        Lloyd iterations in the final run; 1 for the exact solver.
    converged : bool
        Whether labels stopped changing within `max_num_iter`.
    evidence : Evidence or None
        For the number of classes, if it was automatic.
    grid : Grid or None
        The box size and the objective of the grid method.
    """

    method: str
    centers: np.ndarray
    inertia: float
    n_iter: int
    converged: bool
    _space: Space = field(repr=False)
    evidence: Evidence | None = None
    grid: Grid | None = None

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

    def predict(
        self,
        image: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        channel_axis: ChannelAxis = "auto",
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> np.ndarray:
        """Label an image with these classes. Centres, bins and scales stay as they were fitted.

        Parameters
        ----------
        image : ([z,] y, x[, c]) array_like
            With as many channels as the fitted image.
        mask, channel_axis, workers, progress
            As for `voxmeans.fit`.
        spacing : sequence of float, optional
            In the unit of the fit's spacing, which is the default. Windows keep their physical
            size.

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
        volume = Volume(image, mask=mask, spacing=spacing, channel_axis=channel_axis)
        return self._label(volume, Runner(workers, progress))

    def _label(self, volume: Volume, runner: Runner) -> np.ndarray:
        if volume.n_channels != self._space.n_channels:
            raise ValueError(
                f"The model was fitted on {self._space.n_channels} channel(s), but the image has "
                f"{volume.n_channels}; check channel_axis, or fit a model on this kind of image."
            )
        return label_volume(volume, self._space, self.centers, runner)

    def save(self, path: str | PathLike[str], *, overwrite: bool = True) -> None:
        """Write the model as versioned JSON, whole or not at all."""
        save_record(self, path, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        """Read a model that `save` wrote."""
        return load_record(cls, path, cls._check)

    def _check(self) -> None:
        self._space.check()
        if self.method not in METHODS:
            raise ValueError(f"{self.method!r} is no method")
        if self.centers.shape[1:] != (len(self._space.offset),):
            raise ValueError("the centres do not fit the features")
        if not 1 <= self.n_clusters <= MAX_CLUSTERS:
            raise ValueError("the number of classes is out of range")
        if self._space.is_one_value and (np.diff(self.centers[:, 0]) < 0).any():
            raise ValueError("the centres do not ascend")
