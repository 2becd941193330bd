"""A whole run of `voxmeans segment`, on one input or on many."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import voxmeans
from voxmeans import io
from voxmeans._base.atomic import check_destination, together
from voxmeans._engine.boxes import Progress
from voxmeans._fit.options import Options
from voxmeans._fit.segment import DEFAULTS
from voxmeans._pipeline import batch, job, resources, spreadsheet
from voxmeans._pipeline.messages import DATA_ERRORS, UsageError, one_line
from voxmeans._pipeline.outcome import Result
from voxmeans._pipeline.settings import Outputs, Settings, check_distinct


def run(
    sources: Sequence[Path],
    settings: Settings,
    asked: Outputs,
    *,
    is_batch: bool,
    suffix: str | None,
    csv: Path | None,
    profile: Path | None,
    progress: Progress | None,
    force: bool,
    scheduler: str | None,
) -> list[Result]:
    try:
        Options.checked(DEFAULTS | settings.options, DEFAULTS)
    except ValueError as error:
        raise UsageError(one_line(error)) from error
    if is_batch:
        sources = batch.without_own_outputs(batch.expanded(sources), asked.labels)
    planned = batch.plan(sources, asked, suffix) if is_batch else [asked]
    read = [
        settings.model,
        *(file for path in (*sources, *settings.side_files) for file in _files(path)),
    ]
    check_distinct(read, [csv, profile, *(path for one in planned for path in one.paths)])
    for source in filter(Path.is_dir, sources):
        if source.resolve() == planned[0].labels.resolve().parent:
            raise UsageError(
                f"Labels in {source} would be taken for its slices; write them elsewhere."
            )
    tables = {csv: spreadsheet.class_rows, profile: spreadsheet.profile_rows}
    if is_batch:
        asked.labels.mkdir(parents=True, exist_ok=True)
    for path in filter(None, tables):
        # A rerun of a batch may find its own table, which is judged once the rows are known.
        check_destination(path, overwrite=force or (is_batch and spreadsheet.is_ours(path)))
    saved = voxmeans.Model.load(settings.model) if settings.model else None

    def write_tables(found: list[Result]) -> None:
        for table, rows in tables.items():
            if table and any("classes" in result for result in found):
                spreadsheet.write_csv(table, rows(found), overwrite=force)

    with resources.workers_of(settings.workers, scheduler) as workers:
        settings = replace(settings, workers=workers)
        if not is_batch:
            given = sources[0], settings, asked, saved, force, progress
            return [job.run(*given, write_tables=write_tables)]
        found = batch.run(sources, planned, settings, saved, force, progress)
    with together():
        write_tables(found)
    return found


def _files(source: Path | None) -> list[Path]:
    if source is None:
        return []
    try:
        return [source, *io.source_files(source)]
    except DATA_ERRORS:  # reading it will say why
        return [source]
