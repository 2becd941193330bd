"""Exit codes, and errors as users read them."""

import re
from functools import partial

BAD_DATA = 1
INTERRUPTED = 130

DATA_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError)

_AS_FLAGS = {
    "pass overwrite=True (--force on the command line)": "pass --force",
    "channel_axis=None": "--channel-axis none",
    "channel_axis=-1": "--channel-axis -1",
    "channel_axis": "--channel-axis",
    "n_clusters": "-k",
    "center.": "--center.",
    "series=": "--series",
    "dataset=": "--dataset",
    "shape=": "--shape",
    "dtype=": "--dtype",
    "offset=": "--offset",
    "grid_size": "--grid-size",
    "init.": "--init.",
}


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
