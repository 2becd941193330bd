"""Cells seen through a window, along the directions in which regions differ most."""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._engine.boxes import Shape
from voxmeans._texture.bank import LEAST_ENERGY, CellMap

N_DIRECTIONS = 12
_MOST_POINTS = 4096
_RIDGE = 0.02
_RIPPLE = 0.3  # of the noise that random cells would leave: a pattern beats against their grid
_UNTRIMMED = 0.01  # the weight of steps that may cross a border: a clean pattern has no other noise
_LEAST_SPREAD = 0.01  # of a feature within a texture
_SHADING = 0.3  # the drift of brightness within a texture, in units of its contrast


@dataclass(frozen=True)
class Window:
    """A Gaussian window over cells that are first merged in groups, for speed."""

    group: tuple[int, ...]
    widths: tuple[float, ...]  # along z, y and x, in groups

    @classmethod
    def of(cls, widths: np.ndarray) -> "Window":
        """For standard deviations in cells."""
        group = np.where(widths > 1.9, 2, 1)
        return cls(tuple(group.tolist()), tuple((widths / group).tolist()))

    @property
    def is_sound(self) -> bool:
        in_range = set(self.group) <= {1, 2} and all(0 <= width <= 9 for width in self.widths)
        return in_range and len(self.group) == len(self.widths) == 3

    @property
    def size(self) -> float:
        """The number of groups that make one independent observation."""
        return math.prod(max(2 * math.sqrt(math.pi) * width, 1) for width in self.widths)

    @property
    def reach(self) -> Shape:
        """In cells, with a group to spare at the cut and one for interpolation."""
        return tuple(
            side * (math.floor(2.8 * width) + 3) if width > 0 else 0
            for side, width in zip(self.group, self.widths, strict=True)
        )

    def over(self, cells: CellMap) -> CellMap:
        return cells.coarsened(self.group).pooled(self.widths)


@dataclass(frozen=True)
class PooledCells:
    """Windows that lie side by side mostly share a texture, so their differences show its noise.

    The projection whitens that noise, and keeps the directions in which the image varies beyond it.
    """

    window: Window
    pooled: CellMap
    projection: np.ndarray  # (d, N_DIRECTIONS)
    clarity: float  # the spread of the whole image, in units of the noise

    @classmethod
    def of(cls, cells: CellMap, window: Window, n_channels: int) -> "PooledCells":
        pooled = window.over(cells)
        features, trust = pooled.features.reshape(len(pooled.means), -1), pooled.trust
        places = _spread_places(trust, window)
        own = features.take(places, axis=1).astype(np.float64)
        weights = trust.reshape(-1)[places].astype(np.float64)
        mean = own @ weights / weights.sum()
        centred = (own - mean[:, np.newaxis]) * np.sqrt(weights / weights.sum())
        total = centred @ centred.T

        floor = np.full(len(own), _LEAST_SPREAD**2)
        contrast = LEAST_ENERGY * np.exp(mean[: pooled.n_energies].mean())
        floor[-n_channels:] = (_SHADING * contrast / 10) ** 2
        floor[-n_channels] = (_SHADING * contrast) ** 2
        least = np.diag(floor) + _RIPPLE * _cell_noise(cells) / window.size / math.prod(
            window.group
        )
        steps, pair_weights = _steps(features, trust, places, window)
        n_axes, alike = np.count_nonzero(window.widths), pair_weights
        is_usual = pair_weights >= 0.5 * pair_weights.max()
        for _ in range(3):
            weights = alike + _UNTRIMMED * pair_weights
            weighted = steps * np.sqrt(weights / (2 * weights.sum() + 1e-9))
            noise = weighted @ weighted.T
            noise += np.diag(_RIDGE * np.diag(noise)) + least
            projection = _slow_directions(total, noise)
            lengths, alike = np.square(projection.T @ steps).sum(axis=0), pair_weights.copy()
            # Axis by axis, or the evenness along stripes would hide the ripple across them.
            for turn in (slice(first, None, n_axes) for first in range(n_axes)):
                if is_usual[turn].any():
                    alike[turn] *= lengths[turn] <= np.quantile(lengths[turn][is_usual[turn]], 0.6)
        projection /= math.sqrt(max(np.quantile(lengths[is_usual], 0.3) / 2 / N_DIRECTIONS, 0.3))
        clarity = math.sqrt(np.einsum("an,ab,bn", projection, total, projection) / N_DIRECTIONS)
        return cls(window, pooled, projection, clarity)

    @cached_property
    def planes(self) -> np.ndarray:
        return projected(self.pooled.features, self.projection)

    @cached_property
    def flatness(self) -> np.ndarray:
        """The trust, less wherever the window lies across a border."""
        planes, trust = self.planes, self.pooled.trust
        squared_slope = np.zeros(trust.shape, np.float32)
        for axis in np.flatnonzero(self.window.widths).tolist():
            ahead, behind = self._beside(axis, 1)
            steps = planes.take(ahead, 1 + axis) - planes.take(behind, 1 + axis)
            seen = np.minimum(trust.take(ahead, axis), trust.take(behind, axis)) > 0
            squared_slope += np.einsum("n...,n...->...", steps, steps) * seen
        # A border is a ridge. A slope that is as steep all around belongs to the texture.
        about = squared_slope
        for axis in np.flatnonzero(self.window.widths).tolist():
            for places in self._beside(axis, 3):
                about = np.minimum(about, squared_slope.take(places, axis))
        usual = max(np.quantile(squared_slope[trust >= 0.5 * trust.max()], 0.3), 1.0)
        ratio = squared_slope / (2.5 * np.maximum(about, np.float32(usual)))
        return trust / (1 + ratio * ratio * ratio)

    def _beside(self, axis: int, n_widths: float) -> tuple[np.ndarray, ...]:
        side = self.pooled.trust.shape[axis]
        lag = max(round(n_widths * self.window.widths[axis]), 1)
        return tuple((np.arange(side) + step).clip(0, side - 1) for step in (lag, -lag))

    @cached_property
    def places(self) -> np.ndarray:
        return _spread_places(self.pooled.trust, self.window)


def projected(features: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return np.tensordot(projection.astype(np.float32), features, (0, 0))


def _spread_places(trust: np.ndarray, window: Window) -> np.ndarray:
    """Flat positions of valid groups: a few for each window, and not too many in all."""
    valid = np.flatnonzero(trust)
    count = int(np.clip(12 * len(valid) / window.size, 512, _MOST_POINTS))
    if len(valid) <= count:
        return valid
    jitter = np.arange(count) * 0.618034 % 1
    return valid[((np.arange(count) + jitter) * (len(valid) / count)).astype(np.intp)]


def _steps(
    features: np.ndarray, trust: np.ndarray, places: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """From each place to a window beside it, along each axis in turn; and their trust."""
    others = np.array(np.unravel_index(places, trust.shape))
    axes = np.flatnonzero(window.widths)
    for turn, axis in enumerate(axes):
        along = others[axis, turn :: len(axes)]
        # Of many lengths, so that they do not keep step with a pattern.
        lag = np.rint(window.widths[axis] * (1.3 + 1.5 * (np.arange(len(along)) * 0.414214 % 1)))
        lag = lag.astype(np.intp).clip(1)
        along[:] = np.where(
            along + lag < trust.shape[axis], along + lag, np.maximum(along - lag, 0)
        )
    beside = np.ravel_multi_index(tuple(others), trust.shape)
    steps = features.take(beside, axis=1) - features.take(places, axis=1)
    return steps.astype(np.float64), np.minimum(trust.flat[places], trust.flat[beside])


def _cell_noise(cells: CellMap) -> np.ndarray:
    """The covariance of single cells about their neighbours."""
    near = Window((1, 1, 1), tuple(0.8 * (side > 1) or 0.0 for side in cells.trust.shape))
    if not any(near.widths):
        return np.zeros(())
    places = _spread_places(cells.trust, near)[::3]
    steps, weights = _steps(cells.features.reshape(len(cells.means), -1), cells.trust, places, near)
    return (steps * weights) @ steps.T / (2 * weights.sum() + 1e-9)


def _slow_directions(total: np.ndarray, noise: np.ndarray) -> np.ndarray:
    whitening = np.linalg.inv(np.linalg.cholesky(noise))
    ratios, directions = np.linalg.eigh(whitening @ total @ whitening.T)
    ratios, directions = ratios[: -N_DIRECTIONS - 1 : -1], directions[:, : -N_DIRECTIONS - 1 : -1]
    return whitening.T @ directions * np.sqrt(np.maximum(1 - 1 / np.maximum(ratios, 1), 0.01))
