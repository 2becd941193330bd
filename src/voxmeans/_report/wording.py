"""Sentences about a result, for the command and for the report."""

from typing import Any

from voxmeans._base.units import factor, suited
from voxmeans._report.table import Result, number

_CLOSE = 1.5  # a score within this factor of 1 could have fallen the other way


def way(result: Result) -> str | None:
    """What set the classes."""
    given = (name for name in ("markers", "thresholds", "priors") if result["settings"].get(name))
    return next(given, result["method"])


def choice_of_k(result: Result) -> str | None:
    """Why this number of classes, how close the choice was, and what to type for another."""
    if saved := result["settings"].get("model"):
        return (
            f"The classes are those of the saved model {saved}, which was fitted on another scan."
        )
    if not (evidence := result["evidence"]) or result.get("route") == "lbp":
        return None
    k, other = evidence["n_clusters"], evidence["runner_up"]
    scores = dict(zip(evidence["candidates"], evidence["scores"], strict=True))
    if evidence["criterion"] == "odds":
        why = f"The image has {k} texture(s) that can be told apart"
    else:
        why = f"The histogram of the image's even regions has {k} clear peak(s)"
    why += ", and the classes were fitted to all images together" * bool(
        result["settings"].get("joint")
    )
    weakest, next_best = (
        scores.get(k, float("inf")) if k > 1 else float("inf"),
        scores.get(k + 1, 0),
    )
    if weakest < _CLOSE:
        how = "That was close: the weakest only just counts"
    elif next_best > 1 / _CLOSE:
        how = "That was close: one more nearly counts"
    else:
        how = "That was not a close call"
    return f"{why}. {how}. For {other}, the runner-up, add -k {other}."


def porosity(rows: list[dict[str, Any]]) -> str | None:
    """Only where the class about the specimen is the darkest, as air is."""
    if not rows or rows[0].get("sample_count", rows[0]["count"]) == rows[0]["count"]:
        return None
    pores = rows[0]
    ends = [pores.get(key) for key in ("sample_low", "sample_high")]
    interval = f" ({ends[0]:.1%} to {ends[1]:.1%})" if None not in ends else ""
    return (
        f"The porosity is {pores['sample_fraction']:.2%}{interval}: class {pores['label']} "
        "inside the specimen's outline."
    )


def objects(result: Result) -> str | None:
    if not (found := result.get("objects")):
        return None
    sizes, text = found["sizes"], f"Class {found['label']} has {found['count']} object(s)"
    text += " in its first frame" * ("frame" in result["classes"][0])
    if not sizes["n"]:
        return f"{text}; none is clear of the border."
    unit = suited(sizes["d50"], result["unit"])
    scale = factor(result["unit"], unit)
    diameters = ", ".join(
        f"{key.upper()} {number(sizes[key] * scale)}" for key in ("d10", "d50", "d90")
    )
    unit = unit or ("in the unit of the spacing" if result["spacing"] else "pixels")
    whole = f"The {sizes['n']} clear of the border"
    size = "area" if len(result["axes"].strip("tc")) == 2 else "volume"
    return f"{text}. {whole} have diameters, by {size}, of {diameters} {unit}."


def setting(value: Any) -> str:
    """As it would be typed."""
    if isinstance(value, dict):
        return ", ".join(
            name if weight == 1 else f"{name}={weight:g}" for name, weight in value.items()
        )
    if isinstance(value, list | tuple):
        return ("; " if value and isinstance(value[0], list | tuple) else ", ").join(
            map(setting, value)
        )
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)
