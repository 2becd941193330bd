"""The result of a segmentation as one document, and the pictures that are drawn from it."""

import itertools
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import voxmeans
from voxmeans import io
from voxmeans._model.file import fingerprint
from voxmeans._pipeline.inputs import is_clinical

Result = dict[str, Any]

_OF_THE_MODEL = (
    "method",
    "features",
    "n_clusters",
    "inertia",
    "n_iter",
    "converged",
    "description",
    "estimates",
    "padding",
)
OF_NO_MODEL: Result = dict.fromkeys(("method", "description", "evidence", "padding"))
OF_NO_MODEL |= {"features": (), "estimates": {}}


def of_run(
    command: str, settings: dict[str, Any], source: Path, output: Path, scan: io.Scan
) -> Result:
    return {
        "version": voxmeans.__version__,
        "command": command,
        "settings": settings,
        "input": str(source),
        "output": str(output),
        "spacing": scan.spacing,
        "unit": scan.unit,
        "axes": scan.axes,
        "orientation": _orientation(scan),
        "shape": scan.data.shape,
        "slice_axis": slice_axis(scan),
    }


def of_model(model: voxmeans.Model) -> Result:
    return {name: getattr(model, name) for name in _OF_THE_MODEL} | {
        "model_id": fingerprint(model)[:8],
        "centers": model.centers.tolist(),
        "evidence": model.evidence and asdict(model.evidence),
        "grid": model.grid and asdict(model.grid),
    }


def _orientation(scan: io.Scan) -> str | None:
    """For a medical scan, the side of the patient that each axis runs to, such as "RAS"."""
    if scan.affine is None or not (
        scan.qform_code or scan.axis_order == "xyz" or is_clinical(scan)
    ):
        return None
    columns = scan.affine[:3, : len(scan.spatial_shape)].T
    cosines = columns / np.linalg.norm(columns, axis=1, keepdims=True)
    orders = itertools.permutations(range(3), len(columns))
    nearest = max(orders, key=lambda order: np.abs(cosines[range(len(order)), order]).sum())
    return "".join(
        ("RAS" if one[n] > 0 else "LPI")[n] for one, n in zip(columns, nearest, strict=True)
    )


def slice_axis(scan: io.Scan) -> int:
    return 2 if scan.axis_order == "xyz" and len(scan.spatial_shape) == 3 else 0


def draw(
    result: Result,
    image: np.ndarray,
    labels: np.ndarray,
    *,
    report: Path | None,
    preview: Path | None,
    overwrite: bool,
    field: np.ndarray | None = None,
    sinogram: np.ndarray | None = None,
) -> None:
    shown: dict[str, Any] = {"result": {"frame": None} | result, "image": image, "labels": labels}
    if report:
        from voxmeans._report.html import write_report

        write_report(report, field=field, sinogram=sinogram, overwrite=overwrite, **shown)
    if preview:
        from voxmeans._report.preview import write_preview

        write_preview(preview, overwrite=overwrite, **shown)
