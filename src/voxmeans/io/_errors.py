"""What the formats share in refusing a file."""

import importlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

MAX_BYTES = 2**38
MAX_DEFLATE_RATIO = 1032
COPY_AGAIN = "copy or export it again"
TRUNCATED = f"it is truncated or damaged; {COPY_AGAIN}"


class Refusal(Exception):
    """A cause and a remedy, to which `naming` adds the file."""


class MissingExtra(Refusal):
    """A refusal that installing an extra lifts."""


@contextmanager
def naming(action: str, path: Path) -> Iterator[None]:
    """Turn refusals and system errors into built-in exceptions that name the file."""
    try:
        yield
    except Refusal as refusal:
        kind = ImportError if isinstance(refusal, MissingExtra) else ValueError
        raise kind(f"Cannot {action} {path}: {refusal}.") from refusal.__cause__
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        remedy = "the path and its permissions" if action == "read" else "the path and free space"
        raise type(error)(f"Cannot {action} {path}: {cause}; check {remedy}.") from error


def require(package: str, *, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise MissingExtra(
            f'it needs {package}; run pip install ".[{extra}]" in your clone of voxmeans'
        ) from error


def check_claimed_size(shape: tuple[int, ...], itemsize: float, *, room: float) -> None:
    """Refuse a header before memory is set aside for it; `room` is what the file can hold."""
    claimed = math.prod(map(int, shape)) * itemsize
    if claimed > MAX_BYTES:
        raise Refusal(
            f"its header claims the shape {shape}, past the limit of {MAX_BYTES >> 30} GiB; "
            f"split it if that is its real size, or else {COPY_AGAIN}"
        )
    if claimed > room:
        raise Refusal(f"it is too short for the shape {shape} in its header, so {TRUNCATED}")
