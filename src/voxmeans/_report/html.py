"""The report: one HTML file that needs nothing else."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from voxmeans._report import charts, pictures
from voxmeans._report.axis import round_number
from voxmeans._report.shown_slices import MAX_AVERAGED_CHANNELS, Stack
from voxmeans._report.table import Result, number, percent, shown_classes, table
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
    script = (files(__package__) / "page" / "viewer.js").read_text("utf-8")
    page = _template().render(
        result=result,
        name=Path(result["input"]).name,
        shape=labels.shape,
        stack=stack,
        colours=[f"#{colour.tobytes().hex()}" for colour in stack.colours],
        scale_bar=round_number(stack.extent / 4) if result["spacing"] and result["unit"] else None,
        classes=classes,
        columns=columns,
        rows=list(zip(tabled, cells, strict=True)),
        slices=pictures.slices(stack),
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


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "percent": percent, "grouped": "{:,}".format}
    return environment.get_template("report.html")
