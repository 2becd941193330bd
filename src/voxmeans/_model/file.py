"""The model file: versioned JSON, laid out as `schema.py` says."""

import hashlib
import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from voxmeans._base.atomic import atomic_path
from voxmeans._model.migrations import from_version_1
from voxmeans._model.schema import MODEL

FORMAT = "voxmeans model"
VERSION = 2
MAX_BYTES = 256 << 20

Record = TypeVar("Record")


def as_text(record: object) -> str:
    document = {"format": FORMAT, "version": VERSION, **MODEL.encode(record)}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def fingerprint(record: object) -> str:
    return hashlib.sha256(json.dumps(MODEL.encode(record)).encode()).hexdigest()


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
    if document.get("version") not in (1, VERSION):
        raise ValueError(
            f"{path} has model format {document.get('version')!r}, and this voxmeans reads "
            f"formats up to {VERSION}; upgrade voxmeans."
        )
    try:
        document = from_version_1(document) if document["version"] == 1 else document
        record = _made(kind, MODEL.attributes(document))
        check(record)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged model ({cause}); fit it again.") from error
    return record


def _made(kind: type[Record], attributes: dict[str, Any]) -> Record:
    beneath = attributes["_beneath"]
    return kind(**attributes | {"_beneath": beneath and _made(kind, beneath)})
