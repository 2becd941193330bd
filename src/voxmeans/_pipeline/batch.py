"""Many inputs in one process. One that fails does not stop the rest."""

import glob
import hashlib
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

import voxmeans
from voxmeans import io
from voxmeans._engine.boxes import Progress
from voxmeans._engine.volume import Volume
from voxmeans._fit.joint import kind_of
from voxmeans._pipeline import inputs, job
from voxmeans._pipeline.messages import DATA_ERRORS, UsageError, one_line
from voxmeans._pipeline.outcome import Result
from voxmeans._pipeline.records import RunRecord, digest, recorded_names
from voxmeans._pipeline.settings import Outputs, Settings


def expanded(sources: Sequence[Path]) -> list[Path]:
    """Windows' shells leave `*.tif` to the program. For a batch, it means each file by itself."""
    if sys.platform != "win32":
        return list(sources)
    matches = ([] if one.exists() else sorted(glob.glob(str(one))) for one in sources)  # noqa: PTH207
    return [Path(name) for one, own in zip(sources, matches, strict=True) for name in own or [one]]


def without_own_outputs(sources: Sequence[Path], folder: Path) -> list[Path]:
    """Where outputs lie among the inputs, `*.png` names them too on the second run."""
    made = {folder.resolve() / name for name in recorded_names(folder)}
    return [source for source in sources if source.resolve() not in made] or list(sources)


def plan(sources: Sequence[Path], asked: Outputs, suffix: str | None) -> list[Outputs]:
    """The outputs of each input. Inputs that share a name keep their folders' names too."""
    stems = [io.stem(source) for source in sources]
    n_uses = Counter(stem.casefold() for stem in stems)
    folders = [source.resolve().parent for source in sources]
    # By parts, since folders on two drives have no common path.
    levels = zip(*(folder.parts for folder in folders), strict=False)
    n_common = sum(takewhile(bool, (len(set(level)) == 1 for level in levels)))
    planned = []
    for source, stem, folder in zip(sources, stems, folders, strict=True):
        if n_uses[stem.casefold()] > 1:
            stem = "_".join([*(part.strip(":\\/") for part in folder.parts[n_common:]), stem])
        planned.append(asked.for_input(asked.labels, stem, suffix or _suffix_for(source)))
    first_use: dict[str, Path] = {}
    for source, outputs in zip(sources, planned, strict=True):
        if (name := outputs.labels.name.casefold()) in first_use:
            raise UsageError(
                f"{first_use[name]} and {source} both lead to {outputs.labels}; rename one."
            )
        first_use[name] = source
    return planned


def _suffix_for(source: Path) -> str:
    try:
        return io.default_suffix(source)
    except DATA_ERRORS:  # reading it will say why
        return ".tif"


def run(
    sources: Sequence[Path],
    planned: Sequence[Outputs],
    settings: Settings,
    saved: voxmeans.Model | None,
    force: bool,
    progress: Progress | None,
) -> list[Result]:
    """A result for each input, with a "status" of "done", "skipped" or "failed"."""
    failures: dict[Path, str] = {}
    digests = {}
    for source in sources:
        try:
            digests[source] = digest(io.source_files(source))
        except DATA_ERRORS as error:
            failures[source] = one_line(error)
    given = [file for path in settings.side_files for file in io.source_files(path)]
    shared = {
        "version": voxmeans.__version__,
        # The mask and the model count by their contents, not by their names.
        "settings": settings.described() | {"mask": settings.mask == "sample", "model": None},
        "files": digest([*given, *filter(None, [settings.model])]),
        "joint": hashlib.sha256("".join(digests.values()).encode()).hexdigest()
        if settings.joint
        else None,
    }

    def alike_frames() -> Iterator[io.Scan]:
        first = None
        for source in digests:
            try:
                frames = list(inputs.frames(inputs.read(source, settings)))
                kind = kind_of(Volume(frames[0].data, channel_axis=frames[0].channel_axis))
                if kind != (first := first or kind):
                    raise ValueError(f"It is {kind}, but the joint model is for {first}.")
            except DATA_ERRORS as error:
                failures[source] = one_line(error)
            else:
                yield from frames

    @cache
    def model() -> voxmeans.Model | None:
        try:
            return job.fit_jointly(alike_frames(), settings, progress) if settings.joint else saved
        except DATA_ERRORS as error:
            for source in sources:
                failures.setdefault(source, f"The joint fit failed. {one_line(error)}")
            return None

    results = []
    for number, (source, outputs) in enumerate(zip(sources, planned, strict=True), start=1):

        def report(stage: str, done: int, total: int, number: int = number) -> None:
            if progress:
                progress(f"File {number} of {len(sources)}: {stage.lower()}", done, total)

        try:
            if source in failures:
                raise OSError(failures[source])
            record = RunRecord(outputs, shared | {"input": digests[source]}, settings.binary_class)
            if not force and (result := record.finished_result()):
                results.append(result | {"input": str(source), "status": "skipped"})
                continue
            if not force:
                record.check_replaceable()
            fitted = model()
            if source in failures:
                raise OSError(failures[source])
            result = job.run(source, settings, outputs, fitted, True, report, record.claim)
            record.write(result)
            results.append(result | {"status": "done"})
        except DATA_ERRORS as error:
            results.append({"input": str(source), "status": "failed", "error": one_line(error)})
    return results
