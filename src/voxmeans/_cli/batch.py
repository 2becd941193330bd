"""Many inputs in one process. One that fails does not stop the rest."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import click

import voxmeans
from voxmeans import io
from voxmeans._blocks import Progress
from voxmeans._cli import inputs, job
from voxmeans._cli.errors import DATA_ERRORS, one_line
from voxmeans._cli.outcome import Result
from voxmeans._cli.records import Record, digest
from voxmeans._cli.settings import Outputs, Settings


def plan(sources: Sequence[Path], asked: Outputs, suffix: str | None) -> list[Outputs]:
    """The outputs of each input. Inputs that share a name keep their folders' names too."""
    stems = [io.stem(source) for source in sources]
    n_uses = Counter(stem.casefold() for stem in stems)
    folders = [source.absolute().parent for source in sources]
    common = Path(os.path.commonpath(folders))
    planned = []
    for source, stem, folder in zip(sources, stems, folders, strict=True):
        if n_uses[stem.casefold()] > 1:
            stem = "_".join([*folder.relative_to(common).parts, stem])
        planned.append(asked.for_input(asked.labels, stem, suffix or _suffix_for(source)))
    first_use: dict[str, Path] = {}
    for source, outputs in zip(sources, planned, strict=True):
        if (name := outputs.labels.name.casefold()) in first_use:
            raise click.UsageError(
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
    given = [*io.source_files(settings.mask_file)] if settings.mask_file else []
    shared = {
        "version": voxmeans.__version__,
        "settings": settings.described() | {"binary_class": settings.binary_class},
        "files": digest([*given, *filter(None, [settings.model])]),
        "joint": sorted(digests.values()) if settings.joint else None,
    }

    def readable_frames() -> Iterator[io.Scan]:
        kind = None
        # In an order that does not depend on how the inputs were listed.
        for source in sorted(digests, key=digests.__getitem__):
            try:
                scan = inputs.read(source, settings)
            except DATA_ERRORS:
                continue
            own = len(scan.spatial_shape), scan.channel_axis and scan.data.shape[-1]
            if own == (kind := kind or own):
                yield from inputs.frames(scan)

    @cache
    def model() -> voxmeans.Model | None:
        return job.fit_jointly(readable_frames(), settings, progress) if settings.joint else saved

    results = []
    for number, (source, outputs) in enumerate(zip(sources, planned, strict=True), start=1):

        def report(stage: str, done: int, total: int, number: int = number) -> None:
            if progress:
                progress(f"File {number} of {len(sources)}: {stage.lower()}", done, total)

        try:
            if source in failures:
                raise OSError(failures[source])
            record = Record(outputs, shared | {"input": digests[source]})
            if not force and (result := record.finished_result()):
                results.append(result | {"input": str(source), "status": "skipped"})
                continue
            if not force:
                record.check_replaceable()
            fitted = model()
            result = job.run(source, settings, outputs, fitted, True, report, record.claim)
            record.write(result)
            results.append(result | {"status": "done"})
        except DATA_ERRORS as error:
            results.append({"input": str(source), "status": "failed", "error": one_line(error)})
    return results
