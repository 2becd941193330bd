"""Flags that several commands share, and the parsing of flag values."""

import math
import re
import shlex
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from voxmeans._base.choices import FEATURE_NAMES, MAX_CLUSTERS, MAX_WORKERS, STARTS

FILE = click.Path(path_type=Path)
_NEEDS = {"unit": "spacing", "no_thickness": "morphometry"}
_NEEDS |= dict.fromkeys(("split", "min_size", "save_objects"), "objects")

output = click.option("-o", "--output", type=FILE, required=True, help="The file to write.")
force = click.option("--force", is_flag=True, help="Replace files that exist.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")


class _FitOption(click.Option):
    """A flag that goes to the keyword of `voxmeans.fit` with its name."""


fit_option = partial(click.option, cls=_FitOption)


def fit_names(context: click.Context) -> list[str]:
    return [str(one.name) for one in context.command.params if isinstance(one, _FitOption)]


def features(text: str) -> dict[str, float]:
    """Parse `histogram` or `lab,position=0.3`."""
    weights = {}
    for part in text.split(","):
        name, _, weight = part.strip().partition("=")
        if name not in FEATURE_NAMES or name in weights:
            raise ValueError(f"name each of {', '.join(FEATURE_NAMES)} at most once, not {name!r}.")
        weights[name] = positive(weight or "1")
    return weights


def positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError(f"{text!r} is not a number above 0.")
    return number


def n_clusters(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= MAX_CLUSTERS):
        raise ValueError(f"give auto or a whole number from 1 to {MAX_CLUSTERS}, not {text!r}.")
    return text if text == "auto" else int(text)


def grid_size(text: str) -> float | str:
    return text if text in ("auto", "gpi") else positive(text)


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"give numbers with commas between them, not {text!r}.") from None


def start(text: str) -> str | list[float]:
    if text[:1].isalpha() and text not in STARTS:
        raise ValueError(f"give one of {', '.join(STARTS)}, or a level for each class.")
    return text if text in STARTS else numbers(text)


def names(text: str) -> tuple[str, ...]:
    if not all(found := tuple(part.strip() for part in text.split(","))):
        raise ValueError("give a name for each class, with commas between them.")
    return found


def group(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+(\+\d+)+", text):
        raise ValueError(f"give labels with + between them, such as 2+3, not {text!r}.")
    return tuple(map(int, text.split("+")))


def box(text: str) -> tuple[slice, ...]:
    if not re.fullmatch(r"\d*:\d*(,\d*:\d*){1,2}", text):
        raise ValueError(f"give a range for each axis, such as 0:100,:,50:250, not {text!r}.")
    ends = (part.split(":") for part in text.split(","))
    return tuple(slice(int(first or 0), int(last) if last else None) for first, last in ends)


def mask(text: str) -> Path | str:
    return text if text == "sample" else Path(text)


def spacing(text: str) -> tuple[float, ...]:
    return tuple(positive(part) for part in text.split(","))


def shape(text: str) -> tuple[int, ...]:
    sides = text.replace("x", ",").split(",")
    if len(sides) not in (2, 3) or not all(side.strip().isdecimal() for side in sides):
        raise ValueError(f"give 2 or 3 whole numbers, such as 64,128,128, not {text!r}.")
    return tuple(map(int, sides))


def channel_axis(text: str) -> int | str | None:
    if text in ("auto", "none"):
        return "auto" if text == "auto" else None
    if not text.removeprefix("-").isdecimal():
        raise ValueError(f"give an axis such as -1, or none, not {text!r}.")
    return int(text)


def size(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text) > 1):
        raise ValueError(f"give auto or a whole number from 2, not {text!r}.")
    return text if text == "auto" else int(text)


def factor(text: str) -> float | str:
    return text if text == "auto" else 0.0 if text.strip("0.") == "" else positive(text)


def _ending_in(*suffixes: str) -> Callable[[str], Path]:
    def path(text: str) -> Path:
        if not text.lower().endswith(suffixes):
            raise ValueError(f"give a name that ends in {suffixes[0]}.")
        return Path(text)

    return path


k = fit_option(
    "-k",
    "--n-clusters",
    type=n_clusters,
    metavar="N|auto",
    help="The number of classes.  [default: auto]",
)
report = click.option(
    "--report",
    type=_ending_in(".html", ".htm"),
    metavar="FILE.html",
    help="Also write a self-contained report.",
)
preview = click.option(
    "--preview",
    type=_ending_in(".png"),
    metavar="FILE.png",
    help="Also write the middle slice beside its labels.",
)
csv = click.option("--csv", type=FILE, help="Also write the class table.")
workers = click.option(
    "--workers", type=click.IntRange(1, MAX_WORKERS), help="Threads.  [default: all cores]"
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on this dask.distributed cluster. Its workers must see the same files.",
)


def _all_of(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda so_far, option: option(so_far), options[::-1], command)


mask_option = click.option(
    "--mask",
    type=mask,
    metavar="FILE|sample",
    help="Use only where this file is not 0, or inside the specimen's outline.",
)
crop = click.option(
    "--crop",
    type=box,
    metavar="[Z0:Z1,]Y0:Y1,X0:X1",
    help="Use only this box, in the order of the printed axes. Outputs keep their place.",
)
spacing_options = _all_of(
    click.option(
        "--spacing",
        type=spacing,
        metavar="STEP[,STEP...]",
        help="The size of a pixel, in place of the file's: [Z,]Y,X, but I,J,K for NIfTI.",
    ),
    click.option("--unit", help="The unit of --spacing, such as mm or um."),
)
structure_options = _all_of(
    click.option(
        "--objects",
        type=(click.IntRange(1), FILE),
        metavar="LABEL FILE.csv",
        help="List the separate objects of one class, with their sizes and shapes.",
    ),
    click.option("--split", is_flag=True, help="Part touching objects at their necks."),
    click.option("--min-size", type=click.IntRange(1), help="Drop objects of fewer voxels."),
    click.option("--save-objects", type=FILE, help="Also write the image of their numbers."),
    click.option(
        "--morphometry",
        is_flag=True,
        help="Add each class's open and closed parts, surface, Euler number and thickness.",
    ),
    click.option(
        "--no-thickness",
        is_flag=True,
        help="Leave out thickness, which needs the labels in memory.",
    ),
    click.option(
        "--save-class",
        type=(click.IntRange(1), FILE),
        metavar="LABEL FILE",
        help="Also write one class as a binary image; or as a mesh, to FILE.stl.",
    ),
)


def check_shared(values: dict[str, Any]) -> None:
    if values["scheduler"] and values["workers"]:
        raise click.UsageError("--workers has no effect with --scheduler.")
    for name, needed in _NEEDS.items():
        if values[name] and not values[needed]:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --{needed}.")


def take_structure(values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Remove the flags of `structure_options`, and give their outputs and their settings."""
    from voxmeans._pipeline.structure import Structure

    (label, table), (binary_class, binary) = (
        values.pop(name) or (None, None) for name in ("objects", "save_class")
    )
    files = {"objects": table, "object_labels": values.pop("save_objects"), "binary": binary}
    of_objects = values.pop("split"), values.pop("min_size") or 0
    asked = Structure(label, *of_objects, values.pop("morphometry"), not values.pop("no_thickness"))
    return files, {"binary_class": binary_class, "structure": asked}


def command_line(context: click.Context) -> str:
    return shlex.join(["voxmeans", *context.obj])
