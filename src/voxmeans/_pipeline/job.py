"""One input of `voxmeans segment`: read, check, fit, label, measure and write."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import voxmeans
from voxmeans import io
from voxmeans._base import choices
from voxmeans._base.atomic import together
from voxmeans._engine.arrays.kinds import Array, mapped, stacked
from voxmeans._engine.arrays.passes import each_box, loaded
from voxmeans._engine.arrays.tasks import loose_boxes
from voxmeans._engine.boxes import Progress, Runner
from voxmeans._engine.volume import NothingValidError
from voxmeans._model.derived import Regrouped
from voxmeans._pipeline import inputs, outcome, records, resources
from voxmeans._pipeline.delivery import Delivery
from voxmeans._pipeline.settings import Outputs, Settings
from voxmeans.io._mesh import check_mesh, is_mesh
from voxmeans.io._output import writing
from voxmeans.io._staging import check_output


def run(
    source: Path,
    settings: Settings,
    outputs: Outputs,
    model: voxmeans.Model | None,
    overwrite: bool,
    progress: Progress | None,
    before_writing: Callable[[], None] = lambda: None,
    write_tables: Callable[[list[outcome.Result]], None] = lambda _: None,
) -> outcome.Result:
    """With no model, fit one on this input. No file gets its name until all are complete."""
    origin = records.origin_of(source, settings, model, outputs)
    for path in outputs.paths:
        check_output(path, overwrite=overwrite, resume=origin)
    runner, notes = Runner(settings.workers, progress), set[str | None]()
    with ExitStack() as held:
        scratch = resources.Scratch(outputs.labels, runner, held)
        scan, guides = inputs.read_with_guides(source, settings)
        notes.update(scan.remarks)
        check_outputs(scan, outputs, settings)
        n_axes = scan.data.ndim - bool(scan.channel_axis)
        scan = replace(
            scan, data=scratch.ready(scan.data, n_axes), mask=scratch.ready(scan.mask, n_axes)
        )
        guides = {name: scratch.ready(one, n_axes) for name, one in guides.items()}
        frames = list(inputs.frames(scan))

        write = writer(outputs, scan, runner, held, notes, overwrite, origin)
        model, labels = _labelled(frames, guides, settings, model, progress)
        labels = write("labels", labels)
        rows = measured(frames, labels, model, settings, runner, scan)
        delivery = Delivery(frames, labels, settings, runner)
        of_objects = delivery.measure(rows)
        delivery.write_images(outputs, write)
        others = [
            _other_images(*pair, guides.get("priors"), model, settings, outputs, progress)
            for pair in zip(frames, labels, strict=True)
        ]
        if outputs.fractions:
            _add_partial_sizes(rows, [one["fractions"] for one in others], scan, runner)
        for name in (name for name in others[0] if getattr(outputs, name)):
            write(name, [one[name] for one in others])

        result = outcome.of_run(
            settings.command, settings.described(), source, outputs.labels, scan
        )
        result |= outcome.of_model(model) | {"notes": sorted(filter(None, notes)), "classes": rows}
        result |= of_objects
        if (settings.model or settings.joint or len(frames) > 1) and scan.mask is None:
            result["padding"] = model.padding_of(frames[0].data, channel_axis=scan.channel_axis)
        before_writing()
        held.enter_context(together())
        write_tables([result])
        delivery.write_others(outputs, overwrite=overwrite)
        if outputs.model:
            model.save(outputs.model, overwrite=overwrite)
        outcome.draw(
            result | {"frame": None if scan.time_axis is None else 0},
            frames[0].data,
            labels[0],
            report=outputs.report,
            preview=outputs.preview,
            field=others[0].get("shading_field"),
            overwrite=overwrite,
        )
    return result


def writer(
    outputs: Outputs,
    like: io.Scan,
    runner: Runner,
    held: ExitStack,
    notes: set[str | None],
    overwrite: bool,
    origin: Any,
) -> Callable[[str, list[Array]], list[Array]]:
    """A function that writes an output from an array for each frame. `held` gives it its name."""

    def write(name: str, values: list[Array]) -> list[Array]:
        stored, remark = held.enter_context(
            writing(
                getattr(outputs, name),
                values[0] if like.time_axis is None else stacked(values),
                like,
                runner,
                channel_axis=-1 if values[0].ndim > len(like.spatial_shape) else None,
                labels=name in ("labels", "binary", "object_labels"),
                overwrite=overwrite,
                resume=origin,
            )
        )
        notes.add(remark)
        return [stored] if like.time_axis is None else list(stored)

    return write


def segment_in_memory(
    given: dict[str, Any], options: dict[str, Any] | voxmeans.Model, progress: Progress
) -> tuple[np.ndarray, voxmeans.Model, list[dict[str, Any]]]:
    """For an image that is already open: its labels, model and class table."""
    if isinstance(options, voxmeans.Model):
        labels, model = options.predict(**given, progress=progress), options
    else:
        labels, model = voxmeans.segment(**given, **options, progress=progress, return_model=True)
    labels = loaded(labels, Runner())
    measured = {name: given[name] for name in ("image", "spacing", "channel_axis")}
    rows = voxmeans.measure(
        labels, **measured, model=model, find_sample=given["mask"] is None, progress=progress
    )
    return labels, model, rows


def objects_in_memory(
    labels: np.ndarray, label: int, options: dict[str, Any]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    found = voxmeans.objects(labels, label, **options)
    return found.labels, found.table


def fit_jointly(
    frames: Iterable[io.Scan], settings: Settings, progress: Progress | None
) -> voxmeans.Model:
    return voxmeans.fit_jointly(
        (replace(frame, **inputs.scale(frame)) for frame in frames),
        **settings.options,
        mask="sample" if settings.mask == "sample" else None,
        workers=settings.workers,
        progress=progress,
    )


def _labelled(
    frames: list[io.Scan],
    guides: dict[str, Array],
    settings: Settings,
    model: voxmeans.Model | None,
    progress: Progress | None,
) -> tuple[voxmeans.Model, list[Array]]:
    given: list[dict[str, Any]] = [
        inputs.arguments(frame, settings) | inputs.scale(frame) | {"progress": progress}
        for frame in frames
    ]
    if model is None and len(frames) == 1:
        labels, fitted = voxmeans.segment(
            **given[0], **guides, **settings.options, return_model=True
        )
        found = [labels]
    else:
        fitted = model or fit_jointly(frames, settings, progress)
        found = [fitted.predict(**one, **guides) for one in given]
    return _merged_and_named(fitted, found, settings)


def _merged_and_named(
    model: voxmeans.Model, labels: list[Array], settings: Settings
) -> tuple[voxmeans.Model, list[Array]]:
    """The names are those of the classes before the merging or after it, as their number shows."""
    names = settings.names
    if settings.merge:
        if names and len(names) == len(model._labels):
            model, names = model.named(names), None
        model = model.merged(*settings.merge)
        assert isinstance(model._classifier, Regrouped)
        numbers = np.array([0, *model._classifier.labels], np.min_scalar_type(model.n_clusters))
        labels = [mapped(partial(np.take, numbers), one) for one in labels]
    is_named = not settings.model and not settings.merge  # by the fit
    return model.named(names) if names and not is_named else model, labels


def measured(
    frames: list[io.Scan],
    labels: list[Array],
    model: voxmeans.Model | None,
    settings: Settings,
    runner: Runner,
    scan: io.Scan,
    *,
    has_image: bool = True,
) -> list[dict[str, Any]]:
    rows = []
    for number, (frame, own) in enumerate(zip(frames, labels, strict=True)):
        found = voxmeans.measure(
            own,
            frame.data if has_image else None,
            spacing=frame.spacing,
            thickness=frame.thickness,
            slice_axis=outcome.slice_axis(frame),
            model=model,
            find_sample=not (settings.mask or inputs.is_clinical(frame)),
            channel_axis=frame.channel_axis,
            workers=runner.workers,
            progress=runner.progress,
        )
        rows += [({} if scan.time_axis is None else {"frame": number}) | row for row in found]
    if not rows:
        raise NothingValidError
    return rows


def _add_partial_sizes(
    rows: list[dict[str, Any]], frames: list[Array], scan: io.Scan, runner: Runner
) -> None:
    """The sums of the partial volumes, in the unit of the spacing."""
    n_axes = len(scan.spatial_shape)

    def total(_: Any, part: np.ndarray) -> np.ndarray:
        return part.sum(axis=tuple(range(n_axes)), dtype=np.float64)

    passes = (
        each_box(total, [one], loose_boxes([one], one.shape[:-1], 1 << 20), runner, "Adding")
        for one in frames
    )
    sums, key = [sum(parts, np.zeros(1)) for parts in passes], "area" if n_axes == 2 else "volume"
    for row in rows:
        row["partial_count"] = float(sums[row.get("frame", 0)][row["label"] - 1])
        if scan.spacing:
            row[f"partial_{key}"] = row["partial_count"] * math.prod(scan.spacing)


def _other_images(
    frame: io.Scan,
    labels: Array,
    priors: Array,
    model: voxmeans.Model,
    settings: Settings,
    outputs: Outputs,
    progress: Progress | None,
) -> dict[str, Array]:
    """Whichever are wanted of one frame, by their output's name."""
    given: dict[str, Any] = {**inputs.arguments(frame, settings), "progress": progress}
    images = {}
    # With very many classes, the method is plain k-means, and estimates no blur.
    has_background = "blur" in model.estimates and choices.has_background(
        model.method, model.features
    )
    if outputs.mean_colors:
        images["mean_colors"] = voxmeans.mean_colors(
            labels, frame.data, channel_axis=frame.channel_axis, workers=settings.workers
        )
    if outputs.probabilities:
        images["probabilities"] = model.predict_proba(**given, **inputs.scale(frame), priors=priors)
    if outputs.fractions:
        images["fractions"] = model.predict_fractions(**given, **inputs.scale(frame), priors=priors)
    if outputs.corrected or outputs.shading_field or (outputs.report and has_background):
        images["corrected"], images["shading_field"] = model.correct(**given)
    return images


def check_outputs(
    scan: io.Scan, outputs: Outputs, settings: Settings, *, writes_labels: bool = True
) -> None:
    """Refuse an output that cannot be made, or cannot hold its result, before any time is spent."""
    settings.structure.check(scan)
    grid = scan.data.shape[:-1] if scan.channel_axis else scan.data.shape
    for path, shape, dtype in (
        (outputs.labels if writes_labels else None, grid, np.uint8),
        (outputs.binary, grid, np.uint8),
        (outputs.object_labels, grid, np.uint8),
        (outputs.mean_colors, scan.data.shape, scan.data.dtype),
        (outputs.probabilities, (*grid, 2), np.float32),
        (outputs.fractions, (*grid, 2), np.float32),
        (outputs.corrected, scan.data.shape, np.float32),
        (outputs.shading_field, scan.data.shape, np.float32),
    ):
        if path and path == outputs.binary and is_mesh(path):
            check_mesh(path, scan)
        elif path:
            axis = -1 if len(shape) > len(grid) else None
            io.check_writable(path, shape, dtype, channel_axis=axis, labels=False, overwrite=True)
