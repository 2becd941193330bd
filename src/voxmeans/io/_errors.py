"""What the formats share in refusing a file."""

import errno
import importlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from voxmeans._engine.arrays.lazy import require_memory
from voxmeans.io._quiet import quiet

MAX_BYTES = 2**44
MAX_DEFLATE_RATIO = 1032
COPY_AGAIN = "copy or export it again"
TRUNCATED = f"it is truncated or damaged; {COPY_AGAIN}"
TOO_LARGE = (
    "it does not fit in memory; convert it to a format that streams, such as a TIFF stack, "
    "uncompressed .nii or Zarr"
)
_OF_THE_SYSTEM = (errno.ENOENT, errno.EACCES, errno.EIO, errno.EMFILE)
_WORKING_COPIES = 3  # a reader's own copies, and then the labels


class Refusal(Exception):
    """A cause and a remedy, to which `naming` adds the file."""


class MissingExtra(Refusal):
    """A refusal that installing an extra lifts."""


@contextmanager
def naming(action: str, path: Path | str) -> Iterator[None]:
    """Turn refusals and system errors into built-in exceptions that name the file."""
    try:
        yield
    except Refusal as refusal:
        kind = ImportError if isinstance(refusal, MissingExtra) else ValueError
        raise kind(f"Cannot {action} {path}: {refusal}.") from refusal.__cause__
    except MemoryError as error:
        raise ValueError(f"Cannot {action} {path}: {TOO_LARGE}.") from error
    except OSError as error:
        if action != "read" or error.strerror is None:
            raise  # It is worded already, or `atomic_path` will word it.
        raise type(error)(
            f"Cannot read {path}: {error.strerror.lower()}; check the path and its permissions."
        ) from error


@contextmanager
def decoding() -> Iterator[None]:
    """Silence a format's library, and turn its failures into refusals."""
    try:
        with quiet():
            yield
    except Refusal:
        raise
    except MemoryError as error:
        raise Refusal(TOO_LARGE) from error
    except Exception as error:  # On damaged data, the libraries raise errors of every kind.
        if isinstance(error, OSError) and error.errno in _OF_THE_SYSTEM:
            raise OSError(error.errno, os.strerror(error.errno)) from None
        # Their messages quote the header, which may name a patient.
        raise Refusal(TRUNCATED) from None


def require_parts(files: Iterable[Path]) -> None:
    for file in files:
        if not file.is_file():
            # A damaged header may run on into other text.
            name = file.name if re.fullmatch(r"[\w.+-]{1,60}", file.name) else "a file of the set"
            raise Refusal(f"{name} is missing; keep the header and its data files in one folder")


def require(package: str, *, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise MissingExtra(
            f'it needs {package}; run pip install ".[{extra}]" in your clone of voxmeans'
        ) from error


def check_claimed_size(
    shape: tuple[int, ...], itemsize: float, *, room: float, streams: bool = False
) -> None:
    """Refuse a header before memory is set aside for it; `room` is what the file can hold."""
    claimed = math.prod(map(int, shape)) * itemsize
    if claimed > MAX_BYTES:
        raise Refusal(
            f"its header claims the shape {shape}, past the limit of {MAX_BYTES >> 40} TiB; "
            f"split it if that is its real size, or else {COPY_AGAIN}"
        )
    if claimed > room:
        raise Refusal(f"it is too short for the shape {shape} in its header, so {TRUNCATED}")
    if not streams:
        require_memory(_WORKING_COPIES * claimed)
