"""CIE L*a*b* colour (D65) of an sRGB picture."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from voxmeans._features.base import Feature, Grid, Setup, bulk_range
from voxmeans._jit import helper, kernel
from voxmeans._volume_block import Block

_TOP = 65535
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
                f'The "lab" feature needs red, green and blue, but the image has '
                f'{len(setup.values)} channel(s); use "intensity".'
            )
        if setup.values.dtype == np.uint8 and setup.values.max() > 1:
            return cls(255.0)
        low, high = bulk_range(setup.values)
        for white in (1.0, 255.0, 65535.0):
            if low.min() >= -0.25 * white and high.max() <= 1.5 * white:
                return cls(white)
        raise ValueError(
            f'The "lab" feature needs sRGB values from 0 to 1, 255 or 65535, but these run from '
            f"{low.min():g} to {high.max():g}; scale them first."
        )

    def width(self, n_channels: int) -> int:
        return 3

    def suits(self, n_channels: int) -> bool:
        return n_channels == 3 and self.white > 0

    def vectors(self, block: Block, grid: Grid, index: np.ndarray | None = None) -> np.ndarray:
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
def _compress(row: int, red: np.float32, green: np.float32, blue: np.float32) -> np.float32:
    """Lab's cube root, by square roots and two Halley steps, since those vectorise."""
    mix = _RGB_TO_RELATIVE_XYZ
    light = mix[row, 0] * red + mix[row, 1] * green + mix[row, 2] * blue
    root = np.sqrt(np.sqrt(light))
    for _ in range(2):
        cube = root * root * root
        root *= (cube + light + light) / (cube + cube + light)
    toe = np.float32(7.787) * light + np.float32(16 / 116)
    return root if light > np.float32(0.008856) else toe


@kernel
def _to_lab(rgb: np.ndarray, gain: float, linear_light: np.ndarray, lab: np.ndarray) -> None:
    for channel in range(3):
        for i in range(rgb.shape[1]):
            level = rgb[channel, i] * gain + 0.5
            lab[channel, i] = linear_light[np.uint32(min(level, _TOP) if level > 0 else 0)]
    first, second, third = lab[0], lab[1], lab[2]
    for i in range(len(first)):
        red, green, blue = first[i], second[i], third[i]
        x = _compress(0, red, green, blue)
        y = _compress(1, red, green, blue)
        z = _compress(2, red, green, blue)
        first[i] = np.float32(116) * y - np.float32(16)
        second[i] = np.float32(500) * (x - y)
        third[i] = np.float32(200) * (y - z)
