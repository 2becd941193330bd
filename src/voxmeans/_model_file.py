"""The model file: the fields of a model and of its parts, as versioned JSON."""

import json
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from voxmeans._atomic import atomic_path
from voxmeans._features import FEATURES, Feature

FORMAT = "voxmeans model"
VERSION = 1
MAX_BYTES = 256 << 20

Record = TypeVar("Record")


def as_text(record: object) -> str:
    document = {"format": FORMAT, "version": VERSION, **_encode(record)}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def save_record(record: object, path: str | PathLike[str], *, overwrite: bool) -> None:
    with atomic_path(path, overwrite=overwrite) as temporary:
        temporary.write_text(as_text(record), encoding="utf-8")


def load_record(
    kind: type[Record], path: str | PathLike[str], check: Callable[[Record], None]
) -> Record:
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is too large to be a voxmeans model.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a voxmeans model: it is not complete JSON.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a voxmeans model; Model.save or --save-model writes one.")
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} has model format {document.get('version')!r}, and this voxmeans reads "
            f"format {VERSION}; upgrade voxmeans."
        )
    try:
        record = _decode(kind, document)
        check(record)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged model ({cause}); fit it again.") from error
    return record


def _encode(value: Any) -> Any:
    if is_dataclass(value):
        named = {"name": value.name} if isinstance(value, Feature) else {}
        return named | {f.name.lstrip("_"): _encode(getattr(value, f.name)) for f in fields(value)}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _decode(kind: Any, value: Any) -> Any:
    if isinstance(kind, UnionType):
        (present,) = (option for option in get_args(kind) if option is not NoneType)
        return None if value is None else _decode(present, value)
    if kind is Feature:
        kind = FEATURES[value["name"]]
    if is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind)
        return kind(*(_decode(hints[f.name], value[f.name.lstrip("_")]) for f in fields(kind)))
    if get_origin(kind) is tuple:
        return tuple(_decode(get_args(kind)[0], item) for item in value)
    if kind is np.ndarray and np.isfinite(array := np.array(value, np.float64)).all():
        return array
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if kind is not float and type(value) is kind:
        return value
    raise ValueError(f"a value is not a finite {kind.__name__}")
