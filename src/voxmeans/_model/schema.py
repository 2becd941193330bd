"""Version 2 of the model file: every key, the kind of its value, and the attribute that holds it.

A key here is a promise to users' files. An attribute may be renamed freely.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.grid import Grid
from voxmeans._features import Histogram, Intensity, Lab, Mean, Position, Stains, Texture
from voxmeans._features.space import Space
from voxmeans._intensity.classes import Cuts, Gaussians
from voxmeans._intensity.classifier import Background, Intensities
from voxmeans._intensity.deblurring import Deblurring
from voxmeans._intensity.doubt import Doubt
from voxmeans._intensity.projection import Projection
from voxmeans._markers.planes import FeatureBank
from voxmeans._model.derived import Regrouped, Seeded, Thresholds
from voxmeans._spatial.diffusion import Diffusion
from voxmeans._spatial.relax import Strengths, WhitenedClasses
from voxmeans._spatial.votes import Votes
from voxmeans._texture.bank import Bank
from voxmeans._texture.pooling import Window
from voxmeans._texture.student_t import Textures


class Kind(ABC):
    @abstractmethod
    def encode(self, value: Any) -> Any: ...

    @abstractmethod
    def decode(self, value: Any) -> Any: ...


@dataclass(frozen=True)
class Scalar(Kind):
    python_type: type

    def encode(self, value: Any) -> Any:
        return self.python_type(value)

    def decode(self, value: Any) -> Any:
        if self.python_type is float and type(value) in (int, float) and math.isfinite(value):
            return float(value)
        if self.python_type is float or type(value) is not self.python_type:
            raise ValueError(f"a value is not a finite {self.python_type.__name__}")
        return value


class Numbers(Kind):
    """Nested lists of numbers, as an array."""

    def encode(self, value: Any) -> Any:
        return value.tolist()

    def decode(self, value: Any) -> Any:
        if not np.isfinite(array := np.array(value, np.float64)).all():
            raise ValueError("a value is not a finite number")
        return array


@dataclass(frozen=True)
class ListOf(Kind):
    item: Kind

    def encode(self, value: Any) -> Any:
        return list(map(self.item.encode, value))

    def decode(self, value: Any) -> Any:
        return tuple(map(self.item.decode, value))


@dataclass(frozen=True)
class Nullable(Kind):
    present: Kind

    def encode(self, value: Any) -> Any:
        return None if value is None else self.present.encode(value)

    def decode(self, value: Any) -> Any:
        return None if value is None else self.present.decode(value)


class Record(Kind):
    """An object. Each key gives a kind, or else the attribute's name and a kind."""

    def __init__(self, make: Callable[..., Any], **keys: Kind | tuple[str, Kind]) -> None:
        self.make = make
        self.keys = {
            key: own if isinstance(own, tuple) else (key, own) for key, own in keys.items()
        }

    def encode(self, value: Any) -> Any:
        return {key: kind.encode(getattr(value, name)) for key, (name, kind) in self.keys.items()}

    def attributes(self, value: Any) -> dict[str, Any]:
        return {name: kind.decode(value[key]) for key, (name, kind) in self.keys.items()}

    def decode(self, value: Any) -> Any:
        return self.make(**self.attributes(value))


class OneOf(Kind):
    """One of several objects, told apart by the key "name"."""

    def __init__(self, **records: Record) -> None:
        self.records = records

    def encode(self, value: Any) -> Any:
        name = next(name for name, record in self.records.items() if record.make is type(value))
        return {"name": name} | self.records[name].encode(value)

    def decode(self, value: Any) -> Any:
        return self.records[value["name"]].decode(value)


FLAG, WHOLE, REAL, TEXT = map(Scalar, (bool, int, float, str))
WHOLES, REALS, ARRAY = ListOf(WHOLE), ListOf(REAL), Numbers()

_FEATURE = OneOf(
    intensity=Record(Intensity),
    lab=Record(Lab, white=REAL),
    stains=Record(Stains, white=REAL),
    position=Record(Position, ndim=WHOLE),
    mean=Record(Mean, reach=REAL, origin=REALS, step=REALS),
    histogram=Record(Histogram, reach=REAL, n_bins=WHOLE, low=REALS, high=REALS, total=WHOLE),
    texture=Record(
        Texture,
        bank=Record(Bank, middle=REALS, span=REALS, limit=REAL, axes=WHOLES, size=WHOLES),
        window=Record(Window, group=WHOLES, widths=REALS),
        projection=ARRAY,
    ),
)
_STRENGTHS = Record(
    Strengths,
    blur=REALS,
    n_sweeps=WHOLE,
    reach=REALS,
    **dict.fromkeys(("smoothing", "variance", "leak", "gain", "memory", "step", "caution"), REAL),
)
_CLASSES = OneOf(
    cuts=Record(Cuts, cuts=ARRAY, slopes=ARRAY),
    gaussians=Record(Gaussians, means=ARRAY, whitenings=ARRAY, offsets=ARRAY, bounds=ARRAY),
    deblurring=Record(
        Deblurring,
        whitening=ARRAY,
        phases=("classes", Record(WhitenedClasses, levels=ARRAY, precisions=ARRAY, log_odds=ARRAY)),
        strengths=_STRENGTHS,
    ),
)
_PROJECTION = Record(Projection, origin=ARRAY, matrix=ARRAY, loadings=ARRAY)
_CLASSIFIER = OneOf(
    thresholds=Record(Thresholds, cuts=ARRAY),
    regrouped=Record(Regrouped, labels=WHOLES),
    seeded=Record(
        Seeded,
        projection=_PROJECTION,
        features=(
            "bank",
            Record(FeatureBank, bounds=ARRAY, span=ARRAY, nearness=REALS, n_widths=WHOLE),
        ),
        weights=ARRAY,
    ),
    nearest_center=Record(Votes, reach=REALS, smoothing=REAL),
    textures=Record(
        Textures, means=ARRAY, whitenings=ARRAY, aspect=REALS, width=REAL, smoothing=REAL
    ),
    intensities=Record(
        Intensities,
        projection=_PROJECTION,
        background=Record(
            Background,
            kind=TEXT,
            degree=Nullable(WHOLE),
            windows=REALS,
            shape=WHOLES,
            ranges=ARRAY,
            pivots=ARRAY,
            slopes=ARRAY,
        ),
        denoising=("diffusion", Record(Diffusion, n_steps=WHOLE, conductances=REALS)),
        rule=TEXT,
        classes=_CLASSES,
        blur=REAL,
        noise=REAL,
        doubt=Nullable(Record(Doubt, edges=ARRAY, rivals=ARRAY)),
    ),
)
MODEL = Record(
    dict,
    method=TEXT,
    centers=ARRAY,
    inertia=REAL,
    n_iter=WHOLE,
    converged=FLAG,
    n_pixels=WHOLE,
    space=(
        "_space",
        Record(
            Space,
            features=ListOf(_FEATURE),
            n_channels=WHOLE,
            spacing=Nullable(REALS),
            offset=REALS,
            gains=REALS,
            channel_gains=Nullable(REALS),
        ),
    ),
    evidence=Nullable(
        Record(
            Evidence,
            n_clusters=WHOLE,
            runner_up=WHOLE,
            criterion=TEXT,
            candidates=WHOLES,
            scores=REALS,
        )
    ),
    grid=Nullable(Record(Grid, size=REAL, objective=REAL)),
    padding=Nullable(REALS),
    unit=Nullable(TEXT),
    names=Nullable(ListOf(TEXT)),
    skips_padding=("_skips_padding", FLAG),
    classifier=("_classifier", _CLASSIFIER),
)
MODEL.keys["beneath"] = "_beneath", Nullable(MODEL)
