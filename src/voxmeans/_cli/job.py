"""One input of `voxmeans segment`: read, check, fit, label, measure and write."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import voxmeans
from voxmeans import io
from voxmeans._atomic import check_destination
from voxmeans._blocks import Progress
from voxmeans._cli import inputs, outcome
from voxmeans._cli.settings import Outputs, Settings
from voxmeans._volume import NothingValidError


def run(
    source: Path,
    settings: Settings,
    outputs: Outputs,
    model: voxmeans.Model | None,
    overwrite: bool,
    progress: Progress | None,
    before_writing: Callable[[], None] = lambda: None,
) -> outcome.Result:
    """With no model, fit one on this input. Nothing is written until all is computed."""
    for path in outputs.paths:
        check_destination(path, overwrite=overwrite)
    scan = inputs.read(source, settings)
    _check_formats(scan, outputs)
    frames = list(inputs.frames(scan))
    if model is None and len(frames) > 1:
        model = fit_jointly(frames, settings, progress)
    elif model is None:
        given = inputs.arguments(frames[0], settings) | settings.fit_options
        model = voxmeans.fit(**given, spacing=scan.spacing_mm, progress=progress)
    if (settings.binary_class or 0) > model.n_clusters:
        raise ValueError(
            f"There is no class {settings.binary_class}: {source} has {model.n_clusters}."
        )

    images = [_images(frame, model, settings, outputs, progress) for frame in frames]
    rows = []
    for number, (frame, made) in enumerate(zip(frames, images, strict=True)):
        measured = voxmeans.measure(
            made["labels"],
            frame.data,
            spacing=frame.spacing,
            thickness=frame.thickness,
            slice_axis=outcome.slice_axis(scan),
            model=model,
            find_sample=not settings.mask,
            channel_axis=frame.channel_axis,
            workers=settings.workers,
        )
        rows += [({} if scan.time_axis is None else {"frame": number}) | row for row in measured]

    if not rows:
        raise NothingValidError

    before_writing()
    notes: set[str | None] = set()
    for name in images[0]:
        if path := getattr(outputs, name):
            values = (
                images[0][name]
                if scan.time_axis is None
                else np.stack([one[name] for one in images])
            )
            axis = -1 if images[0][name].ndim > len(scan.spatial_shape) else None
            is_labels = name in ("labels", "binary")
            notes.add(
                io.write(
                    path,
                    values,
                    like=scan,
                    channel_axis=axis,
                    labels=is_labels,
                    overwrite=overwrite,
                )
            )
    if outputs.model:
        model.save(outputs.model, overwrite=overwrite)
    result = outcome.of_run(settings.command, settings.described(), source, outputs.labels, scan)
    result |= outcome.of_model(model) | {"notes": sorted(filter(None, notes)), "classes": rows}
    if (settings.model or settings.joint or len(frames) > 1) and scan.mask is None:
        result["padding"] = model.padding_of(frames[0].data, channel_axis=scan.channel_axis)
    outcome.draw(
        result | {"frame": None if scan.time_axis is None else 0},
        frames[0].data,
        images[0]["labels"],
        report=outputs.report,
        preview=outputs.preview,
        field=images[0].get("shading_field"),
        overwrite=overwrite,
    )
    return result


def fit_jointly(
    frames: Iterable[io.Scan], settings: Settings, progress: Progress | None
) -> voxmeans.Model:
    return voxmeans.fit_jointly(
        (replace(frame, spacing=frame.spacing_mm) for frame in frames),
        **settings.fit_options,
        mask="sample" if settings.mask == "sample" else None,
        workers=settings.workers,
        progress=progress,
    )


def _images(
    frame: io.Scan,
    model: voxmeans.Model,
    settings: Settings,
    outputs: Outputs,
    progress: Progress | None,
) -> dict[str, np.ndarray]:
    """The labels of one frame, and whichever other images are wanted, by their output's name."""
    given: dict[str, Any] = {**inputs.arguments(frame, settings), "progress": progress}
    labels = model.predict(**given, spacing=frame.spacing_mm)
    images = {"labels": labels}
    if outputs.binary:
        images["binary"] = labels == settings.binary_class
    if outputs.mean_colors:
        images["mean_colors"] = voxmeans.mean_colors(
            labels, frame.data, channel_axis=frame.channel_axis, workers=settings.workers
        )
    if outputs.probabilities:
        images["probabilities"] = model.predict_proba(**given, spacing=frame.spacing_mm)
    if outputs.corrected or outputs.shading_field or (outputs.report and "blur" in model.estimates):
        images["corrected"], images["shading_field"] = model.correct(**given)
    return images


def _check_formats(scan: io.Scan, outputs: Outputs) -> None:
    """Refuse an output that cannot hold its result before any time is spent."""
    grid = scan.data.shape[:-1] if scan.channel_axis else scan.data.shape
    for path, shape, dtype in (
        (outputs.labels, grid, np.uint8),
        (outputs.binary, grid, np.uint8),
        (outputs.mean_colors, scan.data.shape, scan.data.dtype),
        (outputs.probabilities, (*grid, 2), np.float32),
        (outputs.corrected, scan.data.shape, np.float32),
        (outputs.shading_field, scan.data.shape, np.float32),
    ):
        if path:
            axis = -1 if len(shape) > len(grid) else None
            io.check_writable(path, shape, dtype, channel_axis=axis, labels=False, overwrite=True)
