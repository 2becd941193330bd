"""One run of `voxmeans segment`: read, check, fit, label, measure and write."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import voxmeans
from voxmeans import io
from voxmeans._atomic import check_destination
from voxmeans._axes import ChannelAxis
from voxmeans._cli import display


@dataclass(frozen=True)
class Settings:
    fit_options: dict[str, Any]
    output: Path
    mask: Path | None
    spacing: tuple[float, ...] | None
    unit: str | None
    channel_axis: ChannelAxis
    model: Path | None
    save_model: Path | None
    mean_colors: Path | None
    workers: int | None
    force: bool

    @property
    def outputs(self) -> list[Path | None]:
        return [self.output, self.save_model, self.mean_colors]


def run(source: Path, settings: Settings) -> dict[str, Any]:
    for path in filter(None, settings.outputs):
        check_destination(path, overwrite=settings.force)
    scan = _read(source, settings)
    _check_formats(scan, settings)
    with display.progress() as progress:
        shared: dict[str, Any] = {"channel_axis": scan.channel_axis, "workers": settings.workers}
        placed: dict[str, Any] = {
            "mask": scan.mask,
            "spacing": scan.spacing_mm,
            "progress": progress,
        } | shared
        if settings.model:
            model = voxmeans.Model.load(settings.model)
        else:
            model = voxmeans.fit(scan.data, **settings.fit_options, **placed)
        labels = model.predict(scan.data, **placed)
        rows = voxmeans.measure(labels, scan.data, spacing=scan.spacing, **shared)
        if settings.mean_colors:
            painted = voxmeans.mean_colors(labels, scan.data, **shared)
            as_image: dict[str, Any] = {"channel_axis": scan.channel_axis, "labels": False}
            io.write(settings.mean_colors, painted, like=scan, overwrite=settings.force, **as_image)
    io.write(settings.output, labels, like=scan, overwrite=settings.force)
    if settings.save_model:
        model.save(settings.save_model, overwrite=settings.force)
    return {
        "version": voxmeans.__version__,
        "input": str(source),
        "output": str(settings.output),
        "method": model.method,
        "features": model.features,
        "n_clusters": model.n_clusters,
        "centers": model.centers.tolist(),
        "inertia": model.inertia,
        "n_iter": model.n_iter,
        "converged": model.converged,
        "evidence": model.evidence and asdict(model.evidence),
        "grid": model.grid and asdict(model.grid),
        "spacing": scan.spacing,
        "unit": scan.unit,
        "classes": rows,
    }


def _read(source: Path, settings: Settings) -> io.Scan:
    """The scan, with the axes, spacing and mask that the flags give it."""
    scan = io.read(source)
    if scan.time_axis is not None:
        raise ValueError(f"{source} is a time series; save its frames as separate files.")
    scan = scan.with_channel_axis(settings.channel_axis)
    if settings.mask:
        mask = io.read(settings.mask, as_labels=True)
        io.check_same_grid(mask, scan, names=(str(settings.mask), str(source)))
        inside = mask.data != 0
        for known in (scan.mask, mask.mask):
            inside &= np.True_ if known is None else known
        scan = replace(scan, mask=inside)
    return scan.with_spacing(settings.spacing, settings.unit) if settings.spacing else scan


def _check_formats(scan: io.Scan, settings: Settings) -> None:
    """Refuse an output that cannot hold its result before any time is spent."""
    io.check_writable(settings.output, scan.spatial_shape, np.uint8, overwrite=settings.force)
    if settings.mean_colors:
        io.check_writable(
            settings.mean_colors,
            scan.data.shape,
            scan.data.dtype,
            channel_axis=-1 if scan.channel_axis else None,
            labels=False,
            overwrite=settings.force,
        )
