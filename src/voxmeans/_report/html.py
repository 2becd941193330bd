"""The report: one HTML file that needs nothing else."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from voxmeans._base.units import factor, suited
from voxmeans._engine.boxes import Runner
from voxmeans._region.outline import find_outline
from voxmeans._report import charts, pictures, wording
from voxmeans._report.shown_slices import MAX_AVERAGED_CHANNELS, Stack
from voxmeans._report.table import (
    Result,
    count_classes,
    number,
    percent,
    shape_table,
    shown_classes,
    table,
)
from voxmeans._report.voxels import Voxels, voxels_of
from voxmeans.io import atomic_path

_MAX_ROWS = 1024


def write_report(
    path: Path,
    *,
    result: Result,
    image: np.ndarray,
    labels: np.ndarray,
    field: np.ndarray | None,
    overwrite: bool,
    sinogram: np.ndarray | None = None,
) -> None:
    stack = Stack(result, image, labels)
    classes = shown_classes(result)
    # A long time series is tabled only for the frame that is drawn.
    tabled = result["classes"] if len(result["classes"]) <= _MAX_ROWS else classes
    columns, cells = table(result | {"classes": tabled})
    has_outline = any("sample_count" in row for row in classes)
    voxels = voxels_of(stack, find_outline(labels, Runner()) if has_outline else None)
    sizes = (result.get("objects") or {}).get("sizes", {})
    script = (files(__package__) / "page" / "viewer.js").read_text("utf-8")
    page = _template().render(
        result=result,
        name=Path(result["input"]).name,
        shape=labels.shape,
        stack=stack,
        colours=[f"#{colour.tobytes().hex()}" for colour in stack.colours],
        k=count_classes(result),
        remarks=list(filter(None, [wording.porosity(classes), wording.objects(result)])),
        way=wording.way(result),
        choice_of_k=wording.choice_of_k(result),
        shapes=shape_table(result | {"classes": classes}),
        sizes=charts.sizes(sizes, result["unit"]) if sizes.get("n") else None,
        thicknesses=charts.thicknesses(classes, result["unit"]),
        has_outline=has_outline,
        classes=classes,
        columns=columns,
        rows=list(zip(tabled, cells, strict=True)),
        voxels=voxels,
        scan=_for_the_script(result, stack, voxels, has_outline),
        shading=None if field is None else pictures.shading(stack, field),
        histogram=charts.histogram(stack, classes),
        scores=result["evidence"] and charts.scores(result["evidence"]),
        sinogram=None if sinogram is None else pictures.sinogram(sinogram),
        size_curve=charts.size_curve(result["size_curve"]) if "size_curve" in result else None,
        profile=charts.profile(classes),
        max_classes=charts.MAX_CLASSES,
        max_channels=MAX_AVERAGED_CHANNELS,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_path(path, overwrite=overwrite) as temporary:
        # A file's name may hold bytes that are no text.
        temporary.write_bytes(page.encode("utf-8", "backslashreplace"))


def _for_the_script(
    result: Result, stack: Stack, voxels: Voxels, has_outline: bool
) -> dict[str, Any]:
    unit = suited(min(stack.spacing[-2:]) * 5, result["unit"])
    return {
        "parts": voxels.parts,
        "isExact": voxels.is_exact,
        "low": voxels.low,
        "step": voxels.step,
        "window": stack.window,
        "channels": 3 if stack.is_rgb else 1,
        "shape": stack.volume_labels.shape,
        "axes": result.get("axes", "zyx").strip("tc")[-3:],
        "spacing": [step * factor(result["unit"], unit) for step in stack.spacing],
        "unit": "µm" if unit == "um" else unit,
        "planes": [plane._asdict() for plane in stack.planes],
        "colours": stack.colours.tolist(),
        "names": {row["label"]: row["name"] for row in shown_classes(result) if "name" in row},
        "hasOutline": has_outline,
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "percent": percent,
        "setting": wording.setting,
        "grouped": "{:,}".format,
    }
    return environment.get_template("report.html")
