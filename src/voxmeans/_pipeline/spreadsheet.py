"""The class table and the profiles as CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from voxmeans._base.atomic import atomic_path

Row = dict[str, Any]

_ROWS_AT_ONCE = 4096
_FORMULA_STARTS = ("=", "+", "-", "@")


def class_rows(results: Iterable[Row]) -> Iterator[Row]:
    for result in results:
        for row in result.get("classes", ()):
            flat = {"input": result["input"]}
            for key, value in row.items():
                if key != "profile" and not key.endswith("distribution"):
                    channels = enumerate(value, start=1) if isinstance(value, list) else ()
                    flat |= {f"{key}_{n}": one for n, one in channels} or {key: value}
            settings = json.dumps(result["settings"])
            yield flat | {
                "unit": result["unit"],
                "model_id": result.get("model_id"),
                "version": result["version"],
                "settings": settings,
            }


def profile_rows(results: Iterable[Row]) -> Iterator[Row]:
    for result in results:
        for row in result.get("classes", ()):
            keys = {"input": result["input"]} | {
                key: row[key] for key in ("frame", "label") if key in row
            }
            for number, fraction in enumerate(row["profile"]):
                yield keys | {"slice": number, "fraction": fraction}


def write_csv(path: Path, rows: Iterable[Row], *, overwrite: bool) -> None:
    """Without `overwrite`, a table is replaced only by one that holds all of its lines."""
    rows = [{key: _as_text(value) for key, value in row.items()} for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    content = text.getvalue().encode("utf-8", "backslashreplace")
    loses_nothing = path.is_file() and set(path.read_bytes().splitlines()) <= set(
        content.splitlines()
    )
    with atomic_path(path, overwrite=overwrite or loses_nothing) as temporary:
        temporary.write_bytes(content)


def write_columns(path: Path, frames: list[dict[str, np.ndarray]], *, overwrite: bool) -> None:
    """Tables of numbers, one for each time frame, a few thousand rows at a time."""
    is_series = len(frames) > 1
    with (
        atomic_path(path, overwrite=overwrite) as temporary,
        temporary.open("w", newline="") as file,
    ):
        csv.writer(file).writerow(["frame"] * is_series + list(frames[0]))
        for number, table in enumerate(frames):
            fields = ("%.8g" if one.dtype.kind == "f" else "%d" for one in table.values())
            line = f"{number}," * is_series + ",".join(fields) + "\r\n"
            for first in range(0, len(table["label"]), _ROWS_AT_ONCE):
                parts = (one[first : first + _ROWS_AT_ONCE].tolist() for one in table.values())
                file.writelines(line % row for row in zip(*parts, strict=True))


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(6) == b"input,"


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a file name such as "=1+1"; an apostrophe keeps it text."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
