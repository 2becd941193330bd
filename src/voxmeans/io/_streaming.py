"""What the formats share in leaving values on disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from voxmeans._engine.arrays.lazy import LazyArray, LazyView
from voxmeans._engine.boxes import Box, Shape
from voxmeans.io._errors import decoding, naming

LEAST_BYTES = 64 << 20  # less is simply read whole


def is_large(n_bytes: int) -> bool:
    return n_bytes > LEAST_BYTES


class Named(LazyView):
    """A file can prove damaged long after it was opened; the error still names it."""

    def __init__(self, base: LazyArray, path: Path) -> None:
        super().__init__(base, list(map(range, base.shape)), list(range(base.ndim)))
        self._path = path

    def read(self, box: Box) -> np.ndarray:
        with naming("read", self._path), decoding():
            return self._base.read(box)


class Decoded(LazyArray):
    """A picture that can only be decoded whole."""

    def __init__(self, shape: Shape, dtype: np.dtype, decode: Callable[[], np.ndarray]) -> None:
        self.shape, self.dtype, self.grain, self._decode = shape, dtype, shape, decode

    def read(self, box: Box) -> np.ndarray:
        return self._decode()[box]
