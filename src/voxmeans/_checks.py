"""Checks of arguments, with messages that name the argument and the remedy."""

import math
from collections.abc import Collection
from numbers import Integral, Real


def whole_number(name: str, value: object, low: int, high: int) -> int:
    message = f"{name} must be a whole number from {low} to {high}, not {value!r}."
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(message)
    if not low <= int(value) <= high:
        raise ValueError(message)
    return int(value)


def positive_number(name: str, value: object, *, or_zero: bool = False) -> float:
    message = f"{name} must be a finite number above{' or at' * or_zero} 0, not {value!r}."
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(message)
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not or_zero):
        raise ValueError(message)
    return number


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
