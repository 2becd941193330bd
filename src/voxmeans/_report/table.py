"""The classes of a result, as text."""

from collections.abc import Callable
from typing import Any

from voxmeans._base.units import MILLIMETRES, factor, suited

Result = dict[str, Any]
Row = dict[str, Any]
Column = tuple[str, str, Callable[[Any], str]]  # the key, the heading, and a value as text

_MAX_CHANNELS = 8


def table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The headings, and a row of cells for each class. What was not measured has no column."""
    rows = result["classes"]
    columns: list[Column] = [
        ("frame", "Frame", str),
        ("label", "Label", str),
        ("name", "Name", str),
        ("count", "Count", str),
        ("fraction", "Fraction", percent),
        ("fraction_low", "Low", percent),
        ("fraction_high", "High", percent),
        ("sample_fraction", "In sample", percent),
        ("sample_low", "Its low", percent),
        ("sample_high", "Its high", percent),
        size_column("area", "Area", 2, rows, result["unit"]),
        size_column("volume", "Volume", 3, rows, result["unit"]),
        *([] if result.get("spacing") else [("partial_count", "By fractions", number)]),
        size_column("partial_area", "By fractions", 2, rows, result["unit"]),
        size_column("partial_volume", "By fractions", 3, rows, result["unit"]),
        ("mean", "Mean", number),
        ("std", "Std", number),
    ]
    return _cells(columns, rows, {"label", "count", "fraction"})


def shape_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The morphometry, inside the specimen's outline if there is one. It has no rows if none."""
    rows = [
        row
        | {
            key.removeprefix("sample_"): one
            for key, one in row.items()
            if key.startswith("sample_")
        }
        for row in result["classes"]
        if "euler" in row
    ]
    unit, ndim = result["unit"], len(result.get("axes", "zyx").strip("tc"))
    columns: list[Column] = [
        ("frame", "Frame", str),
        ("label", "Label", str),
        ("name", "Name", str),
        ("open_fraction", "Open", percent),
        ("closed_fraction", "Closed", percent),
        (
            "connected_fraction",
            "Spans each axis",
            lambda parts: ", ".join(map("{:.1%}".format, parts)),
        ),
        ("n_objects", "Objects", str),
        ("euler", "Euler", str),
        size_column("surface", "Surface" if ndim == 3 else "Perimeter", ndim - 1, rows, unit),
        ("specific_surface", f"Specific (1/{unit})" if unit else "Specific", number),
        ("connectivity_density", "Conn.D", number),
        size_column("thickness", "Thickness", 1, rows, unit),
    ]
    return _cells(columns, rows, set())


def object_table(
    columns: dict[str, Any], unit: str | None, most: int
) -> tuple[list[str], list[list[str]]]:
    """The main columns, for the first objects."""
    rows = [
        dict(zip(columns, one, strict=True))
        for one in zip(*(c[:most].tolist() for c in columns.values()), strict=True)
    ]
    shown: list[Column] = [
        ("label", "Object", str),
        ("count", "Count", str),
        size_column("area", "Area", 2, rows, unit),
        size_column("volume", "Volume", 3, rows, unit),
        size_column("equivalent_diameter", "Diameter", 1, rows, unit),
        ("sphericity", "Sphericity", "{:.2f}".format),
        ("mean", "Mean", number),
        ("touches_border", "At the border", lambda is_cut: "yes" if is_cut else "no"),
    ]
    return _cells(shown, rows, {"label"})


def _cells(
    columns: list[Column], rows: list[Row], always: set[str]
) -> tuple[list[str], list[list[str]]]:
    measured = always | {key for row in rows for key, value in row.items() if value is not None}
    shown = [column for column in columns if column[0] in measured]
    return [heading for _, heading, _ in shown], [
        ["-" if row.get(key) is None else text(row[key]) for key, _, text in shown] for row in rows
    ]


def size_column(key: str, name: str, power: int, rows: list[Row], unit: str | None) -> Column:
    """Lengths, areas or volumes, in the unit that suits the largest."""
    largest = max((row.get(key) or 0 for row in rows), default=0)
    target = suited(largest ** (1 / power), unit)
    if (
        power > 1
        and unit in MILLIMETRES
        and 10 <= largest ** (1 / power) * factor(unit, "mm") < 1e3
    ):
        target = "cm"
    shown = "mL" if (target, power) == ("cm", 3) else f"{target}{' ²³'[power - 1].strip()}"
    scale = factor(unit, target) ** power
    return key, f"{name} ({shown})" if unit else name, lambda size: number(size * scale)


def grid(result: Result, spacing_flag: str) -> str:
    """How the input's axes were taken, and the spacing that the sizes rest on."""
    sides = zip(result.get("axes", ""), result.get("shape", ()), strict=False)
    axes = ", ".join(f"{axis} {side}" for axis, side in sides)
    if not (spacing := result["spacing"]):
        return f"Axes {axes}. No spacing is stated, so sizes are counts; {spacing_flag} gives one."
    unit = suited(min(spacing), result["unit"])
    steps = " x ".join(f"{step * factor(result['unit'], unit):.6g}" for step in spacing)
    return f"Axes {axes}. Spacing {steps} {unit or 'in no stated unit'}."


def count_classes(result: Result) -> int:
    """Markers may skip numbers, and the LBP route's model has a class for its trails."""
    return len({row["label"] for row in result["classes"]}) or result["n_clusters"]


def shown_classes(result: Result) -> list[Row]:
    """The rows of the time frame that is drawn."""
    return [row for row in result["classes"] if row.get("frame") == result["frame"]]


def percent(fraction: float) -> str:
    return f"{fraction:.3%}"


def number(value: Any) -> str:
    """One value, or one for each channel."""
    if isinstance(value, list | tuple):
        more = ", ..." * (len(value) > _MAX_CHANNELS)
        return ", ".join(map(number, value[:_MAX_CHANNELS])) + more
    if value is None:
        return "-"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
