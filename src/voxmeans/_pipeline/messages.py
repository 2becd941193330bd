"""Errors as the command's users read them."""

import re
from functools import partial
from typing import Any

DATA_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError)

_AS_FLAGS = {
    "pass overwrite=True (--force on the command line)": "pass --force",
    "channel_axis=None": "--channel-axis none",
    "channel_axis=-1": "--channel-axis -1",
    "channel_axis": "--channel-axis",
    'mask="sample"': "--mask sample",
    "n_clusters": "-k",
    "pass thickness=False": "pass --no-thickness",
    "crop.": "--crop.",
    "priors.": "--priors.",
    "center.": "--center.",
    "series=": "--series",
    "dataset=": "--dataset",
    "shape=": "--shape",
    "dtype=": "--dtype",
    "offset=": "--offset",
    "max_num_iter": "--max-num-iter",
    "n_bins": "--n-bins",
    "grid_size": "--grid-size",
    "init.": "--init.",
    **{f"{name} has": f"--{name} has" for name in ("radius", "blur", "noise", "shading")},
}


class UsageError(Exception):
    """The arguments of a run contradict each other, whatever the data."""


def given(**values: Any) -> dict[str, Any]:
    """The flags that were typed. The library holds the defaults of the others."""
    return {name: value for name, value in values.items() if value is not None}


def one_line(error: Exception) -> str:
    """The library's message, with its keywords spelt as flags."""
    if isinstance(error, MemoryError):
        return "There is not enough memory for this input; crop or split it."
    message = str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"Cannot open {error.filename}: {(error.strerror or '').lower()}."
    # Keywords stand in the remedy. What comes before it may hold the user's own file names.
    cause, mark, remedy = message.rpartition("; " if "; " in message else ": ")
    for keyword, flag in _AS_FLAGS.items():
        remedy = re.sub(rf"(?<![\w/]){re.escape(keyword)}(?=(\S?))", partial(_spelt, flag), remedy)
    return cause + mark + remedy


def _spelt(flag: str, found: re.Match[str]) -> str:
    has_value = found[0].endswith("=") and found[1] not in ("", ".", ",")
    return f"{flag} " if has_value else flag
