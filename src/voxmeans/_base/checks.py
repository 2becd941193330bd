"""Checks of arguments, with messages that name the argument and the remedy."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from voxmeans._base.choices import MAX_CLUSTERS
from voxmeans._base.units import MILLIMETRES, standard_unit

Seed = int | np.random.Generator | None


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


def check_seed(rng: Seed) -> Seed:
    if rng is None or isinstance(rng, np.random.Generator):
        return rng
    return whole_number("rng", rng, 0, 2**128)


def check_k(n_clusters: int | str) -> int | None:
    """The number of classes, or None if it is to be found."""
    if isinstance(n_clusters, str):
        if n_clusters != "auto":
            raise ValueError(f'n_clusters must be a whole number or "auto", not {n_clusters!r}.')
        return None
    return whole_number("n_clusters", n_clusters, 1, MAX_CLUSTERS)


def check_grid_size(grid_size: float | str) -> float | str:
    if isinstance(grid_size, str):
        return one_of("grid_size, if not a number,", grid_size, ("auto", "gpi"))
    return positive_number("grid_size", grid_size)


def require_distinct(n_distinct: int, k: int, subject: str, noun: str) -> None:
    if n_distinct < k:
        plural, fewer = ("s", " or fewer") if n_distinct > 1 else ("", "")
        raise ValueError(
            f"{subject} only {n_distinct} distinct {noun}{plural}, too few for "
            f"{k} classes; set n_clusters to {n_distinct}{fewer}."
        )


def check_unit(spelling: str | None) -> str | None:
    return None if spelling is None else one_of("unit", standard_unit(spelling), MILLIMETRES)


def check_names(names: Collection[str], count: int | None = None) -> tuple[str, ...]:
    if isinstance(names, str) or not all(isinstance(one, str) and one.strip() for one in names):
        raise TypeError("names must be a list with a word for each class.")
    if count not in (None, len(names)):
        raise ValueError(f"There are {len(names)} names for {count} classes; give one for each.")
    return tuple(names)
