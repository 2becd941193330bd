"""What a batch made each output from, so that a rerun can tell whether to skip it."""

import hashlib
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voxmeans import Model, __version__, io
from voxmeans._base.atomic import atomic_path
from voxmeans._model.file import fingerprint
from voxmeans._pipeline.settings import Outputs, Settings

FOLDER = ".voxmeans"


def digest(paths: Iterable[Path]) -> str:
    """Of the contents, since names and dates change when files are copied."""
    whole = hashlib.sha256()
    for path in itertools.chain.from_iterable(map(_files_in, paths)):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _files_in(path: Path) -> list[Path]:
    return io.source_files(path) if path.is_dir() else [path]


def stamp(paths: Iterable[Path]) -> str:
    """Of the paths, sizes and dates: a large input would take too long to read for this."""
    marks = [
        (str(path.resolve()), (status := path.stat()).st_size, status.st_mtime_ns) for path in paths
    ]
    return hashlib.sha256(repr(marks).encode()).hexdigest()


def origin_of(source: Path, settings: Settings, model: Model | None, outputs: Outputs) -> Any:
    """All that a Zarr output is made from, so that only the same run can resume it."""
    named = vars(outputs).items()
    stores = {name: path.name for name, path in named if path and path.suffix.lower() == ".zarr"}
    if not stores:
        return None
    given = source, *settings.side_files
    return {
        "version": __version__,
        "settings": settings.described(),
        "class": settings.binary_class,
        "outputs": stores,
        "inputs": stamp(file for path in given for file in io.source_files(path) if file.exists()),
        "model": model and fingerprint(model),
    }


@dataclass(frozen=True)
class RunRecord:
    outputs: Outputs
    origin: dict[str, Any]  # the digests of the inputs, and the settings

    binary_class: int | None

    @property
    def path(self) -> Path:
        return self.outputs.labels.parent / FOLDER / f"{self.outputs.labels.name}.json"

    def finished_result(self) -> dict[str, Any] | None:
        """The result of an earlier run from the same origin, if its files are as it left them."""
        stored = self._stored()
        made = stored.get("files", {})
        same = all(
            path.exists() and made.get(path.name) == self._mark(path) for path in self.outputs.paths
        )
        return stored.get("result") if same else None

    def check_replaceable(self) -> None:
        """Only an earlier run from the same origin may be finished or added to."""
        made = self._stored().get("files", {})
        for path in filter(Path.exists, self.outputs.paths):
            if path.name not in made or made[path.name] not in (None, self._mark(path)):
                raise FileExistsError(
                    f"{path} exists, and is not what this input and these settings made; "
                    "pass --force to replace it."
                )

    def claim(self) -> None:
        """Before the outputs are written, so that a run that is then killed can be resumed."""
        self.write(None)

    def write(self, result: dict[str, Any] | None) -> None:
        files = self._stored().get("files", {})
        files |= {path.name: result and self._mark(path) for path in self.outputs.paths}
        self.path.parent.mkdir(exist_ok=True)
        with atomic_path(self.path, overwrite=True) as temporary:
            temporary.write_text(
                json.dumps({"origin": self.origin, "files": files, "result": result})
            )

    def _mark(self, path: Path) -> str:
        return digest([path]) + (
            f" class {self.binary_class}" if path == self.outputs.binary else ""
        )

    def _stored(self) -> dict[str, Any]:
        stored = _read(self.path)
        return stored if stored.get("origin") == json.loads(json.dumps(self.origin)) else {}


def recorded_names(folder: Path) -> set[str]:
    return {
        name for path in (folder / FOLDER).glob("*.json") for name in _read(path).get("files", ())
    }


def _read(path: Path) -> dict[str, Any]:
    """A record that is missing or damaged vouches for nothing."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
