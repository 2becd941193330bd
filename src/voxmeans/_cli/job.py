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
    mask: Path | str | None
    spacing: tuple[float, ...] | None
    unit: str | None
    channel_axis: ChannelAxis
    model: Path | None
    save_model: Path | None
    mean_colors: Path | None
    probabilities: Path | None
    save_corrected: Path | None
    save_field: Path | None
    workers: int | None
    force: bool

    @property
    def outputs(self) -> list[Path | None]:
        images = [self.mean_colors, self.probabilities, self.save_corrected, self.save_field]
        return [self.output, self.save_model, *images]

    @property
    def mask_file(self) -> Path | None:
        return self.mask if isinstance(self.mask, Path) else None


def run(source: Path, settings: Settings) -> dict[str, Any]:
    for path in filter(None, settings.outputs):
        check_destination(path, overwrite=settings.force)
    scan = _read(source, settings)
    _check_formats(scan, settings)
    with display.progress() as progress:
        shared: dict[str, Any] = {"channel_axis": scan.channel_axis, "workers": settings.workers}
        masked: dict[str, Any] = {"mask": scan.mask, "progress": progress} | shared
        image = scan.data
        if settings.mask == "sample":
            image, masked["mask"] = _without_invalid(scan), "sample"
        if settings.model:
            model = voxmeans.Model.load(settings.model)
        else:
            model = voxmeans.fit(image, **settings.fit_options, spacing=scan.spacing_mm, **masked)
        labels = model.predict(image, spacing=scan.spacing_mm, **masked)
        rows = voxmeans.measure(
            labels, image, spacing=scan.spacing, find_sample=not settings.mask, **shared
        )
        images = {}
        if settings.mean_colors:
            images[settings.mean_colors] = voxmeans.mean_colors(labels, image, **shared)
        if settings.probabilities:
            images[settings.probabilities] = model.predict_proba(
                image, spacing=scan.spacing_mm, **masked
            )
        if settings.save_corrected or settings.save_field:
            paths = (settings.save_corrected, settings.save_field)
            images |= {
                path: one
                for path, one in zip(paths, model.correct(image, **masked), strict=True)
                if path
            }
    for path, values in images.items():
        channel_axis = -1 if values.ndim > labels.ndim else None
        io.write(
            path,
            values,
            like=scan,
            channel_axis=channel_axis,
            labels=False,
            overwrite=settings.force,
        )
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
        "padding": model.padding,
        "estimates": model.estimates,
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
    if settings.mask_file:
        mask = io.read(settings.mask_file, as_labels=True)
        io.check_same_grid(mask, scan, names=(str(settings.mask), str(source)))
        inside = mask.data != 0
        for known in (scan.mask, mask.mask):
            inside &= np.True_ if known is None else known
        scan = replace(scan, mask=inside)
    return scan.with_spacing(settings.spacing, settings.unit) if settings.spacing else scan


def _check_formats(scan: io.Scan, settings: Settings) -> None:
    """Refuse an output that cannot hold its result before any time is spent."""
    io.check_writable(settings.output, scan.spatial_shape, np.uint8, overwrite=settings.force)
    for path, shape, dtype in (
        (settings.mean_colors, scan.data.shape, scan.data.dtype),
        (settings.probabilities, (*scan.spatial_shape, 2), np.float32),
        (settings.save_corrected, scan.data.shape, np.float32),
        (settings.save_field, scan.data.shape, np.float32),
    ):
        if path:
            axis = -1 if len(shape) > len(scan.spatial_shape) else None
            io.check_writable(
                path, shape, dtype, channel_axis=axis, labels=False, overwrite=settings.force
            )


def _without_invalid(scan: io.Scan) -> np.ndarray:
    """The scan's own mask goes with its data, which leaves `mask` free."""
    if scan.mask is None:
        return scan.data
    invalid = ~scan.mask[..., np.newaxis] if scan.channel_axis else ~scan.mask
    return np.ma.masked_array(scan.data, np.broadcast_to(invalid, scan.data.shape))
