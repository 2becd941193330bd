"""A run of `voxmeans measure`, on labels from any program."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from voxmeans import io
from voxmeans._base.atomic import together
from voxmeans._engine.arrays.kinds import Array, mapped
from voxmeans._engine.boxes import Progress, Runner
from voxmeans._engine.volume import NothingValidError
from voxmeans._pipeline import inputs, job, outcome, resources, spreadsheet
from voxmeans._pipeline.delivery import Delivery
from voxmeans._pipeline.settings import Outputs, Settings, check_distinct
from voxmeans.io._staging import check_output


def run(
    outputs: Outputs,
    image: Path | None,
    settings: Settings,
    *,
    csv: Path | None,
    zero_is_a_class: bool,
    force: bool,
    scheduler: str | None,
    progress: Progress | None,
) -> outcome.Result:
    """`outputs.labels` is the file that is read."""
    source, written = outputs.labels, [*outputs.paths[1:], *filter(None, [csv])]
    named = filter(None, (source, image, *settings.side_files))
    check_distinct([file for path in named for file in (path, *io.source_files(path))], written)
    for path in written:
        check_output(path, overwrite=force)
    with ExitStack() as held:
        workers = held.enter_context(resources.workers_of(settings.workers, scheduler))
        runner, settings = Runner(workers, progress), replace(settings, workers=workers)
        classes = inputs.read(source, replace(settings, read_options={"as_labels": True}))
        scan = classes
        if image:
            scan = _on_grid_of(classes, image, source, settings)
        job.check_outputs(classes, outputs, settings, writes_labels=False)
        frames, given = list(inputs.frames(scan)), list(inputs.frames(classes))
        labels = shown = [_masked(one.data, one) for one in given]
        measured = partial(
            job.measured,
            frames,
            model=None,
            settings=settings,
            runner=runner,
            scan=scan,
            has_image=bool(image),
        )
        try:
            rows = measured(labels)
        except NothingValidError:
            raise ValueError(
                f"{source} has only label 0 there, so there is nothing to measure."
            ) from None
        top = max(row["label"] for row in rows)
        if zero_is_a_class or len({row["label"] for row in rows}) == 1:  # a binary mask has two
            labels = [_masked(mapped(partial(_zero_as, top + 1), one.data), one) for one in given]
            rows = measured(labels)
        delivery, notes = Delivery(frames, labels, settings, runner), set[str | None](scan.remarks)
        result = outcome.of_run(settings.command, settings.of_the_input(), source, source, scan)
        result |= delivery.measure(rows, has_image=bool(image)) | outcome.OF_NO_MODEL
        delivery.write_images(outputs, job.writer(outputs, scan, runner, held, notes, force, None))
        for row in rows:
            row["label"] %= top + 1
        result |= {
            "n_clusters": top,
            "notes": sorted(filter(None, notes)),
            "classes": rows,
        }
        held.enter_context(together())
        delivery.write_others(outputs, overwrite=force)
        if csv:
            spreadsheet.write_csv(csv, spreadsheet.class_rows([result]), overwrite=force)
        drawn = result | {"frame": None if scan.time_axis is None else 0}
        outcome.draw(
            drawn,
            frames[0].data,
            shown[0],
            report=outputs.report,
            preview=outputs.preview,
            overwrite=force,
        )
    return result


def _masked(labels: Array, frame: io.Scan) -> Array:
    return labels if frame.mask is None else mapped(np.multiply, labels, frame.mask)


def _zero_as(number: int, labels: np.ndarray) -> np.ndarray:
    return np.where(labels, labels, np.min_scalar_type(number).type(number))


def _on_grid_of(classes: io.Scan, image: Path, source: Path, settings: Settings) -> io.Scan:
    """The image's values, with the labels' geometry unless only the image states a spacing."""
    whole = io.read(source, as_labels=True, lazy=True) if settings.crop else classes
    scan = io.read(image, lazy=True).with_channel_axis("auto")
    if settings.spacing:  # it overrules both files
        whole, scan = (replace(one, spacing=None) for one in (whole, scan))
    scan = io.match_grid(scan, whole, names=(str(image), str(source)))
    scan = io.crop(scan, settings.crop) if settings.crop else scan
    if scan.data.shape[: classes.data.ndim] != classes.data.shape:
        raise ValueError(f"{image} needs a frame for each of {source}.")
    if scan.spacing and not classes.spacing:
        return scan
    return replace(classes, data=scan.data, channel_axis=scan.channel_axis)
