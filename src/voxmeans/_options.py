"""The options of a fit, checked once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._checks import one_of, positive_number, whole_number
from voxmeans._choices import (
    MAX_BINS,
    MAX_BLUR,
    MAX_CLUSTERS,
    MAX_DEGREE,
    MAX_ITERATIONS,
    MAX_RADIUS,
    METHODS,
    STARTS,
)
from voxmeans._features import FEATURES
from voxmeans._intensity.overrides import Overrides

DEFAULT_RADIUS = 4

Features = str | Sequence[str] | Mapping[str, float]
Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class Options:
    k: int | None
    method: str
    weights: dict[str, float]
    radius: int | None
    n_bins: int
    init: str | np.ndarray
    grid_size: float | str
    max_num_iter: int
    rng: Seed
    overrides: Overrides
    skip_padding: bool

    @property
    def windowed(self) -> bool:
        return any(FEATURES[name].windowed for name in self.weights)

    @classmethod
    def checked(
        cls,
        n_clusters: int | str,
        method: str,
        features: Features,
        radius: int | None,
        n_bins: int,
        init: str | ArrayLike,
        grid_size: float | str,
        max_num_iter: int,
        rng: Seed,
        smoothing: float | str,
        blur: float | str,
        noise: float | str,
        shading: int | str,
        skip_padding: bool,
    ) -> "Options":
        k = check_k(n_clusters)
        start = one_of("init", init, STARTS) if isinstance(init, str) else _given_centers(init, k)
        if method == "grid" and not (isinstance(start, str) and start in ("auto", "grid")):
            raise ValueError("The grid method starts from its own boxes; leave out init.")
        if (
            grid_size != "auto"
            and method != "grid"
            and not (isinstance(start, str) and start == "grid")
        ):
            raise ValueError('grid_size has no effect unless the method or init is "grid".')
        strengths = {"smoothing": smoothing, "blur": blur, "noise": noise, "shading": shading}
        for name in (name for name, value in strengths.items() if value != "auto"):
            if method != "adaptive" or (
                name != "smoothing" and list(_weights(features)) != ["intensity"]
            ):
                raise ValueError(f"{name} has no effect with this method and these features.")
        return cls(
            k if isinstance(start, str) else len(start),
            one_of("method", method, METHODS),
            _weights(features),
            None if radius is None else whole_number("radius", radius, 0, MAX_RADIUS),
            whole_number("n_bins", n_bins, 2, MAX_BINS),
            start,
            check_grid_size(grid_size),
            whole_number("max_num_iter", max_num_iter, 1, MAX_ITERATIONS),
            check_seed(rng),
            Overrides(
                _unless_auto("smoothing", smoothing, 1000, or_zero=True),
                _unless_auto("blur", blur, MAX_BLUR, or_zero=True),
                _unless_auto("noise", noise, math.inf),
                None if shading == "auto" else whole_number("shading", shading or 0, 0, MAX_DEGREE),
            ),
            bool(skip_padding) and method == "adaptive",
        )


def _unless_auto(name: str, value: float | str, most: float, or_zero: bool = False) -> float | None:
    if value == "auto":
        return None
    if (number := positive_number(name, value, or_zero=or_zero)) > most:
        raise ValueError(f"{name} must be at most {most:g}, not {number:g}.")
    return number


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
        raise ValueError(
            f"{subject} only {n_distinct} distinct {noun}{'s' * (n_distinct > 1)}, too few for "
            f"{k} classes; set n_clusters to {n_distinct}{' or fewer' * (n_distinct > 1)}."
        )


def _weights(features: Features) -> dict[str, float]:
    if isinstance(features, list | tuple):
        features = {one_of("features", name, FEATURES): 1 for name in features}
    if not isinstance(features, Mapping):
        return {one_of("features", features, FEATURES): 1.0}
    weights = {
        one_of("features", name, FEATURES): positive_number(
            f"The weight of {name!r} in features", weight, or_zero=True
        )
        for name, weight in features.items()
    }
    if not any(weights.values()):
        raise ValueError("features needs at least one feature with a weight above 0.")
    heaviest = max(weights.values())
    return {name: weights[name] / heaviest for name in FEATURES if weights.get(name)}


def _given_centers(init: ArrayLike, k: int | None) -> np.ndarray:
    centers = np.asarray(init)
    if centers.dtype.kind not in "biuf" or centers.ndim not in (1, 2):
        raise TypeError(f"init must be one of {STARTS}, or an array with a row for each centre.")
    if check_k(len(centers)) != (k or len(centers)):
        raise ValueError(f"init has {len(centers)} centres, but n_clusters is {k}.")
    if not np.isfinite(centers).all():
        raise ValueError("init must hold finite numbers only.")
    return centers.reshape(len(centers), -1).astype(np.float64)
