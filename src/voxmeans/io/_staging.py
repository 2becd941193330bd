"""A Zarr store or a folder of numbered slices appears, like a file, whole or not at all."""

import fnmatch
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from voxmeans._atomic import EXISTS, atomic_path, check_destination, check_folder, worded
from voxmeans.io._formats import ZARR, format_named, is_store


def is_slices(path: Path) -> bool:
    return "*" in path.name


def is_unfinished(path: Path) -> bool:
    return any(part.lower().endswith(".zarr.partial") for part in path.parts[-3:])


def check_output(path: Path, *, overwrite: bool, resume: Any = None) -> None:
    """Raise the OSError that `staged` would."""
    if is_slices(path):
        folder = path.parent
        check_folder(folder.absolute())
        names = [entry.name for entry in folder.iterdir()] if folder.exists() else []
        if not all(
            fnmatch.fnmatchcase(name, _as_glob(path)) and (folder / name).is_file()
            for name in names
        ):
            raise FileExistsError(
                f"Cannot write {path}: its folder holds other files; give the slices a new folder."
            )
        if names and not overwrite:
            raise FileExistsError(f"Cannot write {path}: {EXISTS}")
    elif format_named(path) is ZARR:
        check_folder(path)
        if os.path.lexists(path) and not is_store(path):
            raise FileExistsError(
                f"Cannot write {path}: it exists, and is no Zarr store; choose another name."
            )
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(f"Cannot write {path}: {EXISTS}")
        if resume is not None:
            _can_resume(path, overwrite, resume)
    else:
        check_destination(path, overwrite=overwrite)


@contextmanager
def staged(path: Path, *, overwrite: bool, resume: Any = None) -> Iterator[Path]:
    """Give a temporary name for any output, and move what is written there to `path`.

    With `resume`, an unfinished Zarr store is kept, and taken up again by a call with the same.
    """
    is_zarr = format_named(path) is ZARR
    if not (is_zarr or is_slices(path)):
        with atomic_path(path, overwrite=overwrite) as temporary:
            yield temporary
        return
    check_output(path, overwrite=overwrite, resume=resume)
    final, is_kept = (path if is_zarr else path.parent).absolute(), is_zarr and resume is not None
    work = _partial(final) if is_kept else final.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with worded(path):
            if not (is_kept and _can_resume(path, overwrite, resume)):
                shutil.rmtree(work, ignore_errors=True)
                work.mkdir()
                with atomic_path(work / "run.json", overwrite=False) as record:
                    record.write_text(json.dumps(resume))
            new = work / f"unfinished.{final.name[-32:]}"
            yield new if is_zarr else new / path.name
            check_output(path, overwrite=overwrite)
            (work / "run.json").write_text("null")  # what follows cannot be resumed
            is_kept = False
            if os.path.lexists(final):
                final.rename(work / "old")
            try:
                new.rename(final)
            finally:
                if not final.exists() and os.path.lexists(work / "old"):
                    (work / "old").rename(final)
    finally:
        if not (is_kept and any(work.glob("done*/*"))):
            shutil.rmtree(work, ignore_errors=True)


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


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
            f"Cannot write {path}: {work} holds an unfinished run from other settings or another "
            "input; repeat that run, or to start anew "
            "pass overwrite=True (--force on the command line)."
        )
    return False


def _as_glob(path: Path) -> str:
    return path.name.replace("[", "[[]").replace("?", "[?]").replace("*", "[0-9]*")
