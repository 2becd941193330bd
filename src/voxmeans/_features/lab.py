"""CIE L*a*b* colour (D65) of an sRGB picture."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import load, square_root, store, where
from voxmeans._engine.block import Block
from voxmeans._features.base import Feature, Setup, VoxelGrid, bulk_range

_TOP = 65535
_LANES = 32
_STRIP = 512
_RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_RGB_TO_RELATIVE_XYZ = (_RGB_TO_XYZ / [[0.95047], [1.0], [1.08883]]).astype(np.float32)


@dataclass(frozen=True)
class Lab(Feature):
    name = "lab"

    white: float  # the value of a full channel

    @classmethod
    def fit(cls, setup: Setup) -> Self:
        if len(setup.values) != 3:
            raise ValueError(
                f'The "{cls.name}" feature needs red, green and blue, but the image has '
                f'{len(setup.values)} channel(s); use "intensity".'
            )
        if setup.values.dtype == np.uint8 and setup.values.max() > 1:
            return cls(255.0)
        low, high = bulk_range(setup.values)
        for white in (1.0, 255.0, 65535.0):
            if low.min() >= -0.25 * white and high.max() <= 1.5 * white:
                return cls(white)
        raise ValueError(
            f'The "{cls.name}" feature needs sRGB values from 0 to 1, 255 or 65535, but these run '
            f"from {low.min():g} to {high.max():g}; scale them first."
        )

    def width(self, n_channels: int) -> int:
        return 3

    def suits(self, n_channels: int) -> bool:
        return n_channels == 3 and self.white > 0

    def vectors(self, block: Block, grid: VoxelGrid, index: np.ndarray | None = None) -> np.ndarray:
        rgb = np.ascontiguousarray(block.core_values(index))
        rgb.flags.writeable = False
        lab = np.empty(rgb.shape, np.float32)
        _to_lab(rgb, _TOP / self.white, _linear_light(), lab)
        return lab


@cache
def _linear_light() -> np.ndarray:
    level = np.arange(_TOP + 1) / _TOP
    light = np.where(level > 0.04045, ((level + 0.055) / 1.055) ** 2.4, level / 12.92)
    return light.astype(np.float32)


@helper
def _compress(row: int, red: Any, green: Any, blue: Any) -> Any:
    """Lab's cube root: a cubic in the square root comes within 1.1%, for one of Halley's steps."""
    mix = _RGB_TO_RELATIVE_XYZ
    light = red * mix[row, 0] + green * mix[row, 1] + blue * mix[row, 2]
    half = square_root(light)
    root = ((half * 0.46065 - 1.04428) * half + 1.51943) * half + 0.07503
    cube = root * root * root
    root *= (cube + light + light) / (cube + cube + light)
    return where(light > 0.008856, root, light * 7.787 + 16 / 116)


@kernel
def _to_lab(rgb: np.ndarray, gain: float, linear_light: np.ndarray, lab: np.ndarray) -> None:
    n, codes = rgb.shape[1], np.empty(_STRIP, np.uint16)
    strip = np.zeros((3, _STRIP), np.float32)
    for first in range(0, n, _STRIP):
        for channel in range(3):
            values = rgb[channel, first : first + _STRIP]
            for i in range(len(values)):
                level = values[i] * gain + 0.5
                codes[i] = np.int32(min(level, _TOP) if level > 0 else 0)
            for i in range(len(values)):
                strip[channel, i] = linear_light[codes[i]]
        for at in range(0, _STRIP, _LANES):
            red, green = load(strip, at, _LANES), load(strip, _STRIP + at, _LANES)
            blue = load(strip, 2 * _STRIP + at, _LANES)
            x, y = _compress(0, red, green, blue), _compress(1, red, green, blue)
            store(strip, at, y * 116 - 16)
            store(strip, _STRIP + at, (x - y) * 500)
            store(strip, 2 * _STRIP + at, (y - _compress(2, red, green, blue)) * 200)
        for channel in range(3):
            out = lab[channel, first : first + _STRIP]
            for i in range(len(out)):
                out[i] = strip[channel, i]
