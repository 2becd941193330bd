"""Geometry as one line of JSON, for formats that have no field of their own for it."""

import json
from dataclasses import replace

import numpy as np

from voxmeans._base.units import factor
from voxmeans.io._scan import Scan
from voxmeans.io._world import transposed

NOTE_KEY = "voxmeans"


def geometry_note(scan: Scan, **more: int | None) -> str:
    """Describe the geometry of a scan."""
    fields = {
        "shape": scan.spatial_shape,
        "spacing": scan.spacing,
        "unit": scan.unit,
        "affine": scan.affine,
        "qform": scan.qform,
        "codes": (scan.sform_code, scan.qform_code),
        "axes": scan.axis_order,
    }
    return json.dumps(fields | more, separators=(",", ":"), default=lambda array: array.tolist())


def with_x_last(scan: Scan) -> tuple[Scan, str]:
    """For a format whose last axis is x by definition; and a note by which reading turns back."""
    if scan.axis_order != "xyz":
        return scan, geometry_note(scan)
    return transposed(scan), geometry_note(transposed(scan), turned=True)


def array_note(scan: Scan) -> str:
    """For a format that does not name its axes either."""
    return geometry_note(
        scan, time_axis=scan.time_axis, channel_axis=-1 if scan.channel_axis else None
    )


def with_array_note(scan: Scan, note: str) -> Scan:
    fields = json.loads(note)
    stated = replace(scan, time_axis=fields["time_axis"], channel_axis=fields["channel_axis"])
    return with_note(stated, note) if stated.spatial_shape == tuple(fields["shape"]) else scan


def with_note(scan: Scan, note: str | None) -> Scan:
    """Give a scan the geometry of a note, unless an editor has since changed its shape.

    A spacing that the scan has from the format's own fields wins: a user may have corrected it.
    """
    if note is None:
        return scan
    fields = json.loads(note)
    if tuple(fields["shape"]) != scan.spatial_shape:
        return scan
    sform_code, qform_code = fields["codes"]
    noted = replace(
        scan,
        spacing=fields["spacing"] and tuple(map(float, fields["spacing"])),
        unit=fields["unit"],
        affine=fields["affine"] and np.array(fields["affine"]),
        qform=fields["qform"] and np.array(fields["qform"]),
        sform_code=sform_code,
        qform_code=qform_code,
        axis_order=fields.get("axes"),
    )
    if scan.spacing and not _has_spacing_of(noted, scan):
        noted = noted.with_spacing(scan.spacing, scan.unit)
    return transposed(noted) if fields.get("turned") else noted


def _has_spacing_of(noted: Scan, scan: Scan) -> bool:
    steps = np.multiply(noted.spacing or 0, factor(noted.unit, scan.unit))
    return np.allclose(steps, scan.spacing or 0, 1e-5, 0) and bool(noted.unit or not scan.unit)
