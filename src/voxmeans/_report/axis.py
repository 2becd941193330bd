"""Values as positions in a chart."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_MIN_INTERVALS = 3


@dataclass(frozen=True)
class Axis:
    """Places `low` at `start` and `high` at `stop`. A root scale lets small values show."""

    title: str
    low: float
    high: float
    start: float
    stop: float
    is_root: bool = False
    is_whole: bool = False

    def at(self, values: ArrayLike) -> np.ndarray:
        share = (np.clip(values, self.low, self.high) - self.low) / (self.high - self.low)
        share = np.sqrt(share) if self.is_root else share
        return np.round(self.start + share * (self.stop - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The position and the text of each."""
        span = self.high - self.low
        step = max(round_number(span / _MIN_INTERVALS), self.is_whole)
        values = [
            n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]
        if self.is_root:
            values = [0, *(round_number(self.high * share) for share in (0.05, 0.3, 1))]
        largest = max(abs(self.low), abs(self.high))
        digits = max(6, math.ceil(math.log10(largest / step)) + 1)
        return [(float(self.at(value)), f"{value:.{digits}g}") for value in values]


def round_number(limit: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that does not pass `limit`."""
    power = 10.0 ** math.floor(math.log10(limit))
    return power * next((factor for factor in (5, 2) if factor * power <= limit), 1)
