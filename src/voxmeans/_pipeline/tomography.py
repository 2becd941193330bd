"""A run of `voxmeans reconstruct`."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import voxmeans
from voxmeans import ct, io
from voxmeans._base.atomic import together
from voxmeans._engine.arrays.kinds import as_lazy, is_deferred
from voxmeans._engine.boxes import Progress, Runner
from voxmeans._pipeline import beamline, messages, outcome, records, resources, spreadsheet
from voxmeans._pipeline.beamline import Values
from voxmeans._pipeline.settings import check_distinct
from voxmeans.io._output import writing
from voxmeans.io._staging import check_output
from voxmeans.io._streaming import is_large

_INPUTS = ("angles", "flats", "darks")
_OUTPUTS = ("output", "save_image", "report", "preview", "csv")


def run(source: Path, command: str, values: Values, progress: Progress | None) -> outcome.Result:
    outputs = [values[name] for name in _OUTPUTS if values[name]]
    given = [source, *(values[name] for name in _INPUTS if values[name])]
    files = [file for path in given for file in io.source_files(path) if file.exists()]
    check_distinct([*given, *files], outputs)
    origin = {
        "version": voxmeans.__version__,
        "settings": _settings(values),
        "inputs": records.stamp(files),
    }
    for path in outputs:
        check_output(path, overwrite=values["force"], resume=origin)
    projections = beamline.read(source, values)
    image_path = values["save_image" if values["segment"] else "output"]
    side = values["size"] if isinstance(values["size"], int) else projections.data.shape[-1]
    shape = (*projections.data.shape[1:-1], side, side)
    for path in filter(None, {values["output"], image_path}):
        dtype = np.float32 if path == image_path else np.uint8
        io.check_writable(path, shape, dtype, labels=False, overwrite=values["force"])

    with ExitStack() as held:
        workers = held.enter_context(resources.workers_of(values["workers"], values["scheduler"]))
        values, runner = values | {"workers": workers}, Runner(workers, progress)
        scratch = resources.Scratch(values["output"], runner, held)
        sinogram, geometry, notes = beamline.prepared(projections, values, scratch)
        if is_large(4 * math.prod(shape)) and len(shape) == 3:  # few views can make many voxels
            sinogram = as_lazy(sinogram)
        options, curve = _options(sinogram, geometry, values, runner.progress)
        keep = partial(scratch.kept, stage="Reconstructing") if is_deferred(sinogram) else None
        phases = (
            ct.find_phases(sinogram, geometry, **options, keep=keep) if values["segment"] else None
        )
        image = phases.image if phases else ct.reconstruct(sinogram, geometry, **options)
        scan = beamline.placed(image, geometry, sinogram.shape[-1], projections, values)
        result = outcome.of_run(command, _settings(values), source, values["output"], scan)
        result |= {"center": geometry.center, "size": image.shape[-1], "notes": notes}
        if curve:
            points = {"sizes": curve.sizes.tolist(), "scores": curve.scores.tolist()}
            result["size_curve"] = {"size": curve.size} | points
            notes.append(f"Held-out views support a size of {curve.size}.")
        write = partial(
            writing,
            like=scan,
            runner=runner,
            channel_axis=None,
            overwrite=values["force"],
            resume=origin,
        )
        if image_path:
            held.enter_context(write(image_path, image, labels=False))
        if phases:
            labels, _ = held.enter_context(write(values["output"], phases.labels, labels=True))
            held.enter_context(together())
            _deliver(replace(phases, labels=labels), scan, sinogram, result, values)
    return result


def _options(
    sinogram: np.ndarray,
    geometry: ct.ParallelBeam | ct.FanBeam,
    values: Values,
    progress: Progress | None,
) -> tuple[Values, ct.SizeCurve | None]:
    """The keywords of the reconstruction, and the size curve if the size or a report needs it."""

    def given(*names: str) -> Values:
        return messages.given(progress=progress, **{name: values[name] for name in names})

    shared = ("beam_hardening", "workers", "n_clusters")
    options = given(*shared, "method", "size", "voxel_size", "filter_name", "num_iter")
    if values["size"] != "auto" and not (values["report"] and len(sinogram) >= 8):
        return options, None
    curve = ct.select_size(sinogram, geometry, **given(*shared, *["method"] * values["segment"]))
    if values["size"] == "auto":
        options["size"] = curve.size
    return options, curve


def _settings(values: Values) -> Values:
    return {
        name: str(value) if isinstance(value, Path) else value
        for name, value in values.items()
        if name not in (*_OUTPUTS, "as_json", "force", "workers", "scheduler")
    }


def _deliver(
    phases: ct.Phases, scan: io.Scan, sinogram: np.ndarray, result: outcome.Result, values: Values
) -> None:
    """Measure the phases, add them to the result, and write what was asked for."""
    force, route, factor = values["force"], phases.method, phases.beam_hardening
    # The intervals hold for noise, not for the faults of few views.
    model = phases.model if route == "fbp" else None
    rows = voxmeans.measure(
        phases.labels, phases.image, spacing=scan.spacing, model=model, workers=values["workers"]
    )
    result["notes"].append(f"The route was {route}, with a beam-hardening factor of {factor:.3g}.")
    result |= outcome.of_model(phases.model) | {
        "route": route,
        "beam_hardening": factor,
        "classes": rows,
    }
    pictures = {name: values[name] for name in ("report", "preview")}
    outcome.draw(
        result, phases.image, phases.labels, **pictures, overwrite=force, sinogram=sinogram
    )
    if values["csv"]:
        spreadsheet.write_csv(values["csv"], spreadsheet.class_rows([result]), overwrite=force)
