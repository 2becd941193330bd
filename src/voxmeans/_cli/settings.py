"""What the flags of `voxmeans segment` ask for."""

import inspect
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import voxmeans
from voxmeans._axes import ChannelAxis
from voxmeans._blocks import Workers


@dataclass(frozen=True)
class Outputs:
    """The files that are written for one input; None is not wanted."""

    labels: Path
    model: Path | None
    mean_colors: Path | None
    probabilities: Path | None
    corrected: Path | None
    shading_field: Path | None
    binary: Path | None
    report: Path | None
    preview: Path | None

    @property
    def paths(self) -> list[Path]:
        return [path for path in vars(self).values() if path]

    def for_input(self, folder: Path, stem: str, suffix: str) -> "Outputs":
        """In a batch, each name follows the input's: `report.html` is `scan_report.html`."""
        named = {key: path and folder / f"{stem}_{path.name}" for key, path in vars(self).items()}
        return replace(self, **named | {"labels": folder / f"{stem}_labels{suffix}"})


@dataclass(frozen=True)
class Settings:
    fit_options: dict[str, Any]
    read_options: dict[str, Any]
    mask: Path | str | None
    spacing: tuple[float, ...] | None
    unit: str | None
    channel_axis: ChannelAxis
    model: Path | None
    joint: bool
    binary_class: int | None
    workers: Workers
    command: str = field(compare=False)

    @property
    def mask_file(self) -> Path | None:
        return self.mask if isinstance(self.mask, Path) else None

    def described(self) -> dict[str, Any]:
        """All that decides the labels, with the defaults spelt out."""
        parameters = inspect.signature(voxmeans.fit).parameters.values()
        elsewhere = ("image", "mask", "spacing", "channel_axis", "workers", "progress")
        defaults = {one.name: one.default for one in parameters if one.name not in elsewhere}
        fitting = {"model": str(self.model)} if self.model else defaults | self.fit_options
        return (
            fitting
            | self.read_options
            | {
                "mask": self.mask and str(self.mask),
                "spacing": self.spacing,
                "unit": self.unit,
                "channel_axis": self.channel_axis,
                "joint": self.joint,
            }
        )
