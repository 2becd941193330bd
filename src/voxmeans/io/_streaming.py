"""What the formats share in leaving values on disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from voxmeans._arrays.lazy import LazyArray, View
from voxmeans._blocks import Box, Shape, shape_of
from voxmeans.io._errors import decoding, naming

LEAST_BYTES = 64 << 20  # less is simply read whole


def is_large(n_bytes: int) -> bool:
    return n_bytes > LEAST_BYTES


class Named(View):
    """A file can prove damaged long after it was opened; the error still names it."""

    def __init__(self, base: LazyArray, path: Path) -> None:
        super().__init__(base, list(map(range, base.shape)), list(range(base.ndim)))
        self._path = path

    def read(self, box: Box) -> np.ndarray:
        with naming("read", self._path), decoding():
            return self._base.read(box)


class Decoded(LazyArray):
    """Planes that can only be decoded whole. `decode` takes a plane's number."""

    def __init__(
        self, outer: Shape, plane: Shape, dtype: np.dtype, decode: Callable[[int], np.ndarray]
    ) -> None:
        self.shape, self.dtype, self.grain = outer + plane, dtype, (1,) * len(outer) + plane
        self._numbers, self._decode = np.arange(np.prod(outer, dtype=int)).reshape(outer), decode

    def read(self, box: Box) -> np.ndarray:
        values, n = np.empty(shape_of(box), self.dtype), self._numbers.ndim
        for index, number in np.ndenumerate(self._numbers[box[:n]]):
            values[index] = self._decode(int(number)).reshape(self.shape[n:])[box[n:]]
        return values
