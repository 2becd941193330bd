"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

EXISTS = (
    "it already exists; choose another name, or pass overwrite=True (--force on the command line)."
)

_group: ContextVar[ExitStack | None] = ContextVar("group", default=None)


def check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: the folder {path.parent} does not exist; create it first."
        )
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise PermissionError(
            f"Cannot write {path}: the folder {path.parent} is not writable; choose another."
        )


def check_destination(path: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Raise the OSError that `atomic_path` would raise for this path."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder; give a file name.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a device or a pipe; give a file name.")
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"Cannot write {path}: {EXISTS}")
    check_folder(path)


@contextmanager
def worded(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.strerror is None:
            raise  # Not the system's message, but one that names its file.
        raise type(error)(
            f"Cannot write {path}: {error.strerror[:1].lower()}{error.strerror[1:]}; "
            "check the path and free space."
        ) from error


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """Give a temporary name to write to, and rename it to `path` on success.

    Parameters
    ----------
    path : str or path-like
        The final name.
    overwrite : bool
        Whether an existing file may be replaced.

    Yields
    ------
    pathlib.Path
        An unused name in the same folder, with the same suffix. After an error or an
        interrupt, that file is removed and `path` is as it was.

    Raises
    ------
    OSError
        If the folder is missing or read-only, the disk is full, or the file exists and
        `overwrite` is false.
    """
    path = Path(path)
    check_destination(path, overwrite=overwrite)
    # Not tempfile, whose files only their owner can read. Writers go by the end of the name.
    temporary = path.with_name(f".{os.urandom(8).hex()}.{path.name[-32:]}")
    with ExitStack() as own:
        own.callback(temporary.unlink, missing_ok=True)
        with worded(path):
            yield temporary
        own.enter_context(_renamed_on_success(temporary, path, overwrite))
        if (group := _group.get()) is not None:
            group.push(own.pop_all())


@contextmanager
def together() -> Iterator[None]:
    """What `atomic_path` writes in here gets its name only at the end, if all went well."""
    with ExitStack() as group:
        token = _group.set(group)
        try:
            yield
        finally:
            _group.reset(token)


def keep_mode(old: Path, new: Path) -> None:
    """A file that only its owner could read must not be replaced by a public one."""
    if old.exists():
        shutil.copymode(old, new)


@contextmanager
def _renamed_on_success(temporary: Path, path: Path, overwrite: bool) -> Iterator[None]:
    yield
    with worded(path):
        # Another process may have taken the name during a long write.
        check_destination(path, overwrite=overwrite)
        keep_mode(path, temporary)
        temporary.replace(path)
