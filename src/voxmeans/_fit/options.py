"""The options of a fit, checked once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxmeans._base.checks import (
    Seed,
    check_grid_size,
    check_k,
    check_names,
    check_seed,
    check_unit,
    one_of,
    positive_number,
    whole_number,
)
from voxmeans._base.choices import (
    MAX_BINS,
    MAX_BLUR,
    MAX_DEGREE,
    MAX_ITERATIONS,
    MAX_RADIUS,
    METHODS,
    STARTS,
    has_background,
)
from voxmeans._features import FEATURES
from voxmeans._intensity.overrides import Overrides

DEFAULT_RADIUS = 4
DEFAULT_ITERATIONS = 300

_OF_A_FIT = ("method", "features", "init", "max_num_iter", "smoothing", "blur", "noise", "shading")

Features = str | Sequence[str] | Mapping[str, float]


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
    unit: str | None
    same_units: bool
    thresholds: np.ndarray | None
    names: tuple[str, ...] | None

    @property
    def windowed(self) -> bool:
        return any(FEATURES[name].windowed for name in self.weights)

    @property
    def has_background(self) -> bool:
        return has_background(self.method, self.weights)

    @property
    def named_init(self) -> str | None:
        return self.init if isinstance(self.init, str) else None

    @classmethod
    def checked(cls, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> "Options":
        """From the arguments of `fit`, by name."""
        k = check_k(given["n_clusters"])
        init = given["init"]
        radius = given["radius"]
        shading = given["shading"]
        start = one_of("init", init, STARTS) if isinstance(init, str) else _given_centers(init, k)
        options = cls(
            k if isinstance(start, str) else len(start),
            one_of("method", given["method"], METHODS),
            _weights(given["features"]),
            None if radius is None else whole_number("radius", radius, 0, MAX_RADIUS),
            whole_number("n_bins", given["n_bins"], 2, MAX_BINS),
            start,
            check_grid_size(given["grid_size"]),
            whole_number("max_num_iter", given["max_num_iter"], 1, MAX_ITERATIONS),
            check_seed(given["rng"]),
            Overrides(
                _unless_auto("smoothing", given["smoothing"], 1000, or_zero=True),
                _unless_auto("blur", given["blur"], MAX_BLUR, or_zero=True),
                _unless_auto("noise", given["noise"], math.inf),
                None if shading == "auto" else whole_number("shading", shading or 0, 0, MAX_DEGREE),
            ),
            bool(given["skip_padding"]) and given["method"] == "adaptive",
            check_unit(given["unit"]),
            bool(given["same_units"]),
            None if given["thresholds"] is None else _thresholds(given["thresholds"]),
            None if given["names"] is None else check_names(given["names"]),
        )
        options = options._with_implied_k(given, defaults)
        if options.method == "grid" and options.named_init not in ("auto", "grid"):
            raise ValueError("The grid method starts from its own boxes; leave out init.")
        for name, (has_effect, condition) in options._conditions().items():
            if not has_effect and given[name] != defaults[name]:
                raise ValueError(f"{name} has no effect unless {condition}.")
        return options

    def _with_implied_k(self, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> "Options":
        """Refuse two ways to set the classes. The markers' own number is known only later."""
        ways = [name for name in ("markers", "thresholds", "priors") if given[name] is not None]
        ways += ["init"] * (self.named_init is None)
        if len(ways) > 1:
            raise ValueError(f"{ways[0]} and {ways[1]} both say what the classes are; give one.")
        counts = {"n_clusters": self.k, "names": self.names and len(self.names)}
        if given["priors"] is not None:
            counts["priors"] = check_k(np.shape(given["priors"])[-1])
        if self.thresholds is not None:
            counts["thresholds"] = len(self.thresholds) + 1
            for name in _OF_A_FIT:
                if given[name] != defaults[name]:
                    raise ValueError(f"{name} has no effect with thresholds, which fit nothing.")
        stated = {name: count for name, count in counts.items() if count}
        if len(set(stated.values())) > 1:
            listed = " and ".join(f"{count} by {name}" for name, count in stated.items())
            raise ValueError(f"The numbers of classes differ: {listed}.")
        if given["priors"] is not None and counts["priors"] == 1:
            raise ValueError("priors need a map for each class, and so at least two.")
        names = self.names
        if names and isinstance(self.init, np.ndarray):  # the labels will run from dark to bright
            names = tuple(names[n] for n in self.init.mean(axis=1).argsort(kind="stable"))
        return replace(self, k=next(iter(stated.values()), None), names=names)

    def _conditions(self) -> dict[str, tuple[bool, str]]:
        on_intensity = self.has_background, 'the method is "adaptive", on intensity'
        return dict.fromkeys(("blur", "noise", "shading"), on_intensity) | {
            "smoothing": (self.method == "adaptive", 'the method is "adaptive"'),
            "grid_size": ("grid" in (self.method, self.named_init), 'the method or init is "grid"'),
            "radius": (self.windowed, 'a feature is "mean", "histogram" or "texture"'),
            "n_bins": ("histogram" in self.weights, 'a feature is "histogram"'),
        }

    def refuse_iterations(self, reason: str) -> None:
        """For a route that only the image shows to have none to limit."""
        if self.max_num_iter != DEFAULT_ITERATIONS:
            raise ValueError(f"max_num_iter has no effect here, since {reason}; leave it out.")


def _unless_auto(name: str, value: float | str, most: float, or_zero: bool = False) -> float | None:
    if value == "auto":
        return None
    if (number := positive_number(name, value, or_zero=or_zero)) > most:
        raise ValueError(f"{name} must be at most {most:g}, not {number:g}.")
    return number


def _thresholds(given: ArrayLike) -> np.ndarray:
    cuts = np.atleast_1d(np.asarray(given))
    if cuts.dtype.kind not in "iuf" or cuts.ndim != 1 or not cuts.size:
        raise TypeError("thresholds must be one number, or a list of them.")
    check_k(len(cuts) + 1)
    if not np.isfinite(cuts).all() or (np.diff(cuts.astype(np.float64)) <= 0).any():
        raise ValueError("thresholds must be finite, and rise from each to the next.")
    return cuts.astype(np.float64)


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
