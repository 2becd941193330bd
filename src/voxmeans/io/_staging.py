"""A long output grows in a work folder that one run owns, and appears whole or not at all."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from voxmeans._base.atomic import (
    EXISTS,
    atomic_path,
    check_destination,
    check_folder,
    keep_mode,
    worded,
)
from voxmeans.io._formats.registry import ZARR, format_named, is_store

_SLICES_WORK = ".slices.partial"


def is_slices(path: Path) -> bool:
    return "*" in path.name


def is_unfinished(path: Path) -> bool:
    return any(part.lower().endswith(".zarr.partial") for part in path.parts[-3:])


def check_output(path: Path, *, overwrite: bool, resume: Any = None) -> None:
    """Raise the OSError that `staged` would."""
    if is_slices(path):
        check_folder(path if path.parent.exists() else path.parent)
        exists = bool(_old_slices(path))
    elif format_named(path) is ZARR:
        check_folder(path)
        if (exists := os.path.lexists(path)) and not is_store(path):
            raise FileExistsError(
                f"Cannot write {path}: it exists, and is no Zarr store; choose another name."
            )
        if resume is not None:
            _can_resume(path, overwrite, resume)
    else:
        check_destination(path, overwrite=overwrite)
        return
    if exists and not overwrite:
        raise FileExistsError(f"Cannot write {path}: {EXISTS}")


@contextmanager
def owned(folder: Path, output: Path) -> Iterator[None]:
    """Keep other runs out of a work folder. The system frees the lock if this one is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder.with_name(f".{folder.name.lstrip('.')}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise FileExistsError(
            f"Cannot write {output}: another run is writing it; wait for that, or stop it."
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def staged(path: Path, *, is_long: bool, overwrite: bool, resume: Any = None) -> Iterator[Path]:
    """Give a temporary name for any output, and move what is written there to `path`.

    With `resume`, an unfinished Zarr store is kept, and taken up again by a call with the same.
    """
    is_zarr = format_named(path) is ZARR
    if not (is_long or is_zarr or is_slices(path)):
        with atomic_path(path, overwrite=overwrite) as temporary:
            yield temporary
        return
    resume = resume if is_zarr else None
    check_output(path, overwrite=overwrite, resume=resume)
    if is_slices(path):
        with worded(path), _folder_for(path), _work(path.parent / _SLICES_WORK, path) as work:
            yield (new := work / "new" / path.name)
            check_output(path, overwrite=overwrite)
            _replace_slices(new.parent, path)
        return
    final = path.resolve() if is_zarr else path.absolute()
    folder = final.with_name(f".{final.name[-200:]}.partial") if resume is None else _partial(path)
    with worded(path), _work(folder, path, overwrite, resume) as work:
        yield (new := work / f"unfinished.{path.name[-32:]}")
        check_output(path, overwrite=overwrite)
        (work / "run.json").write_text("null")  # what follows cannot be resumed
        _swap(new, final, work / "old")


@contextmanager
def _work(folder: Path, path: Path, overwrite: bool = False, resume: Any = None) -> Iterator[Path]:
    """Its name follows the output's, so that a rerun clears, or takes up, what a kill left."""
    with owned(folder, path):
        if resume is None or not _can_resume(path, overwrite, resume):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            with atomic_path(folder / "run.json", overwrite=False) as record:
                record.write_text(json.dumps(resume))
        try:
            yield folder.absolute()
        finally:
            if not any(folder.glob("done*/*")) or (folder / "run.json").read_text() == "null":
                shutil.rmtree(folder, ignore_errors=True)


def _swap(new: Path, final: Path, old: Path) -> None:
    """A folder cannot replace another in one step."""
    keep_mode(final, new)
    if final.is_dir():
        final.rename(old)
    try:
        new.replace(final)
    finally:
        if old.exists() and not final.exists():
            old.rename(final)


def _partial(path: Path) -> Path:
    return path.resolve().with_name(f"{path.name}.partial")


def _can_resume(path: Path, overwrite: bool, resume: Any) -> bool:
    work = _partial(path)
    if not work.exists() or not any(work.glob("[!.]*")):
        return False
    if not (work / "run.json").is_file():
        raise FileExistsError(f"Cannot write {path}: {work} is in the way; move it.")
    if (work / "run.json").read_text() == json.dumps(resume):
        return True
    if not overwrite:
        raise FileExistsError(
            f"Cannot write {path}: {work.name} holds an unfinished run from other settings or "
            "another input; repeat that run, or to start anew "
            "pass overwrite=True (--force on the command line)."
        )
    return False


@contextmanager
def _folder_for(pattern: Path) -> Iterator[None]:
    is_new = not pattern.parent.exists()
    pattern.parent.mkdir(exist_ok=True)
    try:
        yield
    finally:
        if is_new and not any(pattern.parent.iterdir()):
            pattern.parent.rmdir()


def _old_slices(pattern: Path) -> list[Path]:
    """Refuse a folder with any other file, which might be taken for a slice or be lost."""
    ours = re.compile(r"\d{4,}".join(map(re.escape, pattern.name.split("*"))))
    files = sorted(pattern.parent.glob("[!.]*"))
    if not all(ours.fullmatch(file.name) and file.is_file() for file in files):
        raise FileExistsError(
            f"Cannot write {pattern}: its folder holds other files; give the slices a new folder."
        )
    return files


def _replace_slices(source: Path, pattern: Path) -> None:
    """The outer slices go last and come first: meanwhile, a reader finds a gap and refuses."""
    old, new = _old_slices(pattern), sorted(source.iterdir())
    for file in new if old else ():
        keep_mode(old[0], file)
    for file in (*old[2:-1], *old[2:][-1:], *old[:2]):
        file.unlink()
    for file in (*new[2:][-1:], *new[:2], *new[2:-1]):
        file.rename(pattern.with_name(file.name))
