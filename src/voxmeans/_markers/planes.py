"""What is known of each voxel: its value, its surroundings at several widths, and its texture."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from voxmeans._engine.boxes import Shape
from voxmeans._spatial.atrous import smoothed

# The kinds of feature, from the plainest to the richest.
OWN, SURROUNDINGS, HISTOGRAM, TEXTURE = range(4)
N_STEPS = 5  # of the local histogram

_TEXTURED_PLANES = 2  # the first of a colour image's
_QUIET = np.float32(0.05)  # in units of the noise, so that a constant patch has a logarithm


@dataclass(frozen=True)
class FeatureBank:
    bounds: np.ndarray  # (2, plane): a wild value counts as if it lay on these
    span: np.ndarray  # (2,) the range of the first plane's histogram
    nearness: tuple[float, ...]  # along z, y and x: the voxels to one of the finest axis
    n_widths: int

    @property
    def halo(self) -> Shape:
        """One more voxel than the taps reach, for the differences."""
        reach = 2 * np.sum([self._gaps(width) for width in range(self.n_widths)], axis=0)
        return tuple((reach + (reach > 0)).tolist())

    def kinds(self, k: int) -> np.ndarray:
        """Of each feature, where the unaided fit has k classes."""
        one = np.zeros((self.bounds.shape[1], 1, 1, 1), np.float32)
        return np.array([kind for kind, _ in self.features(one, one, one[:1].repeat(k, axis=0))])

    def features(
        self, raw: np.ndarray, denoised: np.ndarray, unaided: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Kinds and (z, y, x) planes, first those of the unaided fit's probabilities.

        The arguments are (count, z, y, x), and NaN where a voxel is not valid.
        """
        low, high = self.bounds.astype(np.float32).reshape(2, -1, 1, 1, 1)
        yield from ((OWN, plane) for plane in unaided)
        for plane in unaided[len(unaided) == 2 :]:  # of two, one says it all
            yield from ((SURROUNDINGS, one) for one in self._widening(plane)[:3])
        yield from ((OWN, plane) for plane in denoised.clip(low, high))
        edges, width = (
            np.linspace(self.span[0], self.span[1], N_STEPS + 1, dtype="f4"),
            np.ptp(self.span) / N_STEPS,
        )
        for edge in edges[:-1]:
            yield OWN, (above := ((denoised[0] - edge) / np.float32(width)).clip(0, 1))
            yield from ((HISTOGRAM, one) for one in self._widening(above)[1::2])
        for number, plane in enumerate(raw.clip(low, high)):
            wider = self._widening(plane)
            yield from ((SURROUNDINGS, one) for one in (plane, *wider))
            if number < _TEXTURED_PLANES:
                yield from self._textures(plane, wider, is_first=number == 0)

    def _textures(
        self, plane: np.ndarray, wider: list[np.ndarray], is_first: bool
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The strength of edges, of fine and of coarser detail, and of each direction."""
        details = [np.abs(plane - wider[0]), np.abs(wider[0] - wider[1])]
        for width, smooth in enumerate(wider[:2]):
            slopes = [
                np.abs(_slope(smooth, axis)) * near if near else 0 * smooth
                for axis, near in self._axes
            ]
            yield HISTOGRAM, np.log(sum(slopes) + _QUIET)
            details += slopes[1:] * (is_first and width == 0)
        for detail in details:
            yield from ((TEXTURE, np.log(one + _QUIET)) for one in self._widening(detail)[1:])

    @property
    def _axes(self) -> list[tuple[int, np.float32]]:
        return list(enumerate(np.float32(near) for near in self.nearness))

    def _gaps(self, width: int) -> Shape:
        return tuple(round(2**width * near) for near in self.nearness)

    def _widening(self, plane: np.ndarray) -> list[np.ndarray]:
        gaps = map(self._gaps, range(self.n_widths))
        return list(itertools.accumulate(gaps, smoothed, initial=plane))[1:]


def _slope(plane: np.ndarray, axis: int) -> np.ndarray:
    """Between the two neighbours; 0 where one is missing."""
    slope, along = np.zeros_like(plane), np.moveaxis(plane, axis, 0)
    np.subtract(along[2:], along[:-2], out=np.moveaxis(slope, axis, 0)[1:-1])
    return (
        np.where(is_missing, 0 * plane, slope) if (is_missing := np.isnan(slope)).any() else slope
    )
