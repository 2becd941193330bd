"""The classes of a result, as text."""

from collections.abc import Callable
from typing import Any

Result = dict[str, Any]
Row = dict[str, Any]

_MAX_CHANNELS = 8


def table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The headings, and a row of cells for each class. What was not measured has no column."""
    rows = result["classes"]
    unit = result["unit"]
    columns: list[tuple[str, str, Callable[[Any], str]]] = [
        ("frame", "Frame", str),
        ("label", "Label", str),
        ("count", "Count", str),
        ("fraction", "Fraction", percent),
        ("fraction_low", "Low", percent),
        ("fraction_high", "High", percent),
        ("sample_fraction", "In sample", percent),
        ("sample_low", "Its low", percent),
        ("sample_high", "Its high", percent),
        ("area", f"Area ({unit}^2)" if unit else "Area", number),
        ("volume", f"Volume ({unit}^3)" if unit else "Volume", number),
        ("mean", "Mean", number),
        ("std", "Std", number),
    ]
    measured = {key for row in rows for key, value in row.items() if value is not None}
    measured |= {"label", "count", "fraction"}
    shown = [column for column in columns if column[0] in measured]
    return [heading for _, heading, _ in shown], [
        ["-" if row.get(key) is None else text(row[key]) for key, _, text in shown] for row in rows
    ]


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
