"""The geometry of the page's charts, in the units of their SVG."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._base.units import factor, suited
from voxmeans._report.axis import Axis
from voxmeans._report.shown_slices import Stack, window
from voxmeans._report.table import Row

MAX_CLASSES = 12
_ACROSS, _UP = (54, 470), (216, 22)
_N_BINS = 110
_MAX_CANDIDATES = 10
_MAX_PROFILE_POINTS = 400
# Valley scores have no upper bound, and what matters is on which side of 1 they lie.
_HIGHEST_VALLEY = 4.0


@dataclass(frozen=True)
class HistogramChart:
    x: Axis
    y: Axis
    total: str
    classes: dict[int, str]
    means: dict[int, float]
    n_pixels: int
    outside: float


@dataclass(frozen=True)
class Bar:
    k: int
    score: float
    x: float


@dataclass(frozen=True)
class Scores:
    x: Axis
    y: Axis
    bars: list[Bar]


@dataclass(frozen=True)
class Profile:
    x: Axis
    y: Axis
    classes: dict[int, str]
    slices_per_point: int


def histogram(stack: Stack, rows: list[Row]) -> HistogramChart | None:
    values = stack.sample(stack.image).mean(axis=-1)
    if not values.size:
        return None
    edges = _bin_edges(values)

    def shares(chosen: np.ndarray) -> np.ndarray:
        return 100 * np.histogram(chosen, edges)[0] / values.size

    total = shares(values)
    title = "Value" if stack.n_channels == 1 else "Mean of the channels"
    x = Axis(title, edges[0], edges[-1], *_ACROSS)
    y = Axis("Share (%), root scale", 0, total.max() * 1.05 or 1, *_UP, is_root=True)

    def outline(heights: np.ndarray) -> str:
        return _path(x.at(edges.repeat(2)), y.at(np.pad(heights.repeat(2), 1)))

    classes, means = {}, {}
    for row in _largest(rows):
        label = row["label"]
        classes[label] = outline(shares(values[stack.sample_labels == label]))
        mean = np.array(row.get("mean"), np.float64).mean()
        if x.low <= mean <= x.high:
            means[label] = float(x.at(mean))
    outside = float(np.mean((values < x.low) | (values > x.high)))
    return HistogramChart(x, y, outline(total), classes, means, values.size, outside)


def scores(evidence: dict[str, Any]) -> Scores:
    pairs = zip(evidence["candidates"], evidence["scores"], strict=True)
    nearest = sorted(pairs, key=lambda pair: abs(pair[0] - evidence["n_clusters"]))
    shown = dict(sorted(nearest[:_MAX_CANDIDATES]))
    x = Axis("Number of classes, k", -0.5, len(shown) - 0.5, *_ACROSS)
    if evidence["criterion"] != "silhouette":
        top = min(max([1.5, *shown.values()]), _HIGHEST_VALLEY)
        y = Axis(
            "How clear the peak is" if evidence["criterion"] == "valley" else "Odds", 0, top, *_UP
        )
    else:
        y = Axis("Silhouette", min(0, *shown.values()), 1, *_UP)
    return Scores(x, y, [Bar(k, shown[k], float(x.at(place))) for place, k in enumerate(shown)])


def profile(rows: list[Row]) -> Profile | None:
    profiled = [row for row in _largest(rows) if len(row.get("profile") or ()) > 1]
    if not profiled:
        return None
    fractions = 100 * np.array([row["profile"] for row in profiled], np.float64)
    n_slices = fractions.shape[1]
    run = math.ceil(n_slices / _MAX_PROFILE_POINTS)
    starts = np.arange(0, n_slices, run)
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(np.nan_to_num(fractions), starts, axis=1)
        means = sums / np.add.reduceat(np.isfinite(fractions), starts, axis=1)
    x = Axis("Slice", 0, n_slices - 1, *_ACROSS, is_whole=True)
    y = Axis("Fraction (%)", 0, min(np.nan_to_num(means).max() * 1.1, 100) or 1, *_UP)
    across = x.at(starts + (run - 1) / 2)
    lines = {
        row["label"]: _path(across, y.at(one)) for row, one in zip(profiled, means, strict=True)
    }
    return Profile(x, y, lines, run)


@dataclass(frozen=True)
class SizeChart:
    x: Axis
    y: Axis
    line: str


def size_curve(curve: dict[str, Any]) -> SizeChart:
    x = Axis("Pixels along a side", 0, max(curve["sizes"]), *_ACROSS, is_whole=True)
    y = Axis("Misfit of held-out views", 0, 1.1 * max(curve["scores"]) or 1, *_UP)
    return SizeChart(x, y, _path(x.at(curve["sizes"]), y.at(curve["scores"])))


@dataclass(frozen=True)
class Distribution:
    x: Axis
    y: Axis
    outlines: dict[int, str]  # by label


def sizes(found: dict[str, Any], unit: str | None) -> Distribution:
    return _distribution({0: found}, "Equivalent diameter", unit)


def thicknesses(rows: list[Row], unit: str | None) -> Distribution | None:
    key = "thickness_distribution"
    found = {row["label"]: row.get(f"sample_{key}", row.get(key)) for row in _largest(rows)}
    found = {label: one for label, one in found.items() if one}
    return _distribution(found, "Local thickness", unit) if found else None


def _distribution(by_label: dict[int, Any], title: str, unit: str | None) -> Distribution:
    top = max(one["edges"][-1] for one in by_label.values())
    shown = suited(top, unit)
    scale = factor(unit, shown)
    x = Axis(f"{title} ({shown})" if unit else title, 0, top * scale, *_ACROSS)
    y = Axis(
        "Share of the volume (%)",
        0,
        105 * max(max(one["fractions"]) for one in by_label.values()),
        *_UP,
    )
    outlines = {
        label: _path(
            x.at(np.repeat(one["edges"], 2) * scale),
            y.at(100 * np.pad(np.repeat(one["fractions"], 2), 1)),
        )
        for label, one in by_label.items()
    }
    return Distribution(x, y, outlines)


def _largest(rows: list[Row]) -> list[Row]:
    """As many classes as can be told apart; the largest comes first, and is drawn behind."""
    return sorted(rows, key=lambda row: -row["count"])[:MAX_CLASSES]


def _bin_edges(values: np.ndarray) -> np.ndarray:
    """Bins that take in the tails, but no far outliers."""
    low, high = window(values)
    reach = (high - low) / 2
    levels = np.unique(values[(values >= low - reach) & (values <= high + reach)])
    if len(levels) < 2:
        return np.linspace(low, high, _N_BINS)
    span = levels[-1] - levels[0]
    # Each bin holds equally many grey levels, or whole numbers would draw a comb.
    step = np.clip(np.median(np.diff(levels)), span / 1e6, span / 16)
    width = step * max(1, round(span / step / _N_BINS))
    return levels[0] - step / 2 + width * np.arange(math.ceil((span + step) / width) + 1)


def _path(across: np.ndarray, up: np.ndarray) -> str:
    """A line that breaks at NaN. A point that stands alone is a line of no length: a dot."""
    parts, is_drawing = [], False
    for x, y in zip(across.tolist(), up.tolist(), strict=True):
        if not math.isnan(y):
            parts.append(f"L{x:g} {y:g}" if is_drawing else f"M{x:g} {y:g}h0")
        is_drawing = not math.isnan(y)
    return "".join(parts)
