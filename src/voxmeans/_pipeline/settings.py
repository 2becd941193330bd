"""What the flags of `voxmeans segment` ask for."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from voxmeans._engine.axes import ChannelAxis
from voxmeans._engine.boxes import Workers
from voxmeans._fit.segment import DEFAULTS
from voxmeans._pipeline.messages import UsageError
from voxmeans._pipeline.structure import Structure


@dataclass(frozen=True)
class Outputs:
    """The files that are written for one input; None is not wanted."""

    labels: Path
    model: Path | None = None
    mean_colors: Path | None = None
    probabilities: Path | None = None
    fractions: Path | None = None
    corrected: Path | None = None
    shading_field: Path | None = None
    binary: Path | None = None
    report: Path | None = None
    preview: Path | None = None
    objects: Path | None = None
    object_labels: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in vars(self).values() if path]

    def for_input(self, folder: Path, stem: str, suffix: str) -> "Outputs":
        """In a batch, each name follows the input's: `report.html` is `scan_report.html`."""
        named = {key: path and folder / f"{stem}_{path.name}" for key, path in vars(self).items()}
        return replace(self, **named | {"labels": folder / f"{stem}_labels{suffix}"})


@dataclass(frozen=True)
class Settings:
    command: str = field(compare=False)
    mask: Path | str | None
    crop: tuple[slice, ...] | None
    spacing: tuple[float, ...] | None
    unit: str | None
    binary_class: int | None
    structure: Structure
    workers: Workers
    fit_options: dict[str, Any] = field(default_factory=dict)
    read_options: dict[str, Any] = field(default_factory=dict)
    channel_axis: ChannelAxis = "auto"
    model: Path | None = None
    joint: bool = False
    markers: Path | None = None
    priors: tuple[Path, ...] = ()
    channels: tuple[Path, ...] = ()
    channel: int | None = None
    merge: tuple[tuple[int, ...], ...] = ()
    names: tuple[str, ...] | None = None

    @property
    def mask_file(self) -> Path | None:
        return self.mask if isinstance(self.mask, Path) else None

    @property
    def side_files(self) -> list[Path]:
        """The images that every input is read with."""
        return list(filter(None, (self.mask_file, self.markers, *self.priors, *self.channels)))

    @property
    def options(self) -> dict[str, Any]:
        """Those of the fit. Names imply k, unless they may be those of merged classes."""
        names = {"names": self.names} if self.names and not self.merge else {}
        return ({"same_units": False} if self.channels else {}) | self.fit_options | names

    def of_the_input(self) -> dict[str, Any]:
        """What `measure` has too."""
        asked = self.structure
        return {
            "mask": self.mask and str(self.mask),
            "spacing": self.spacing,
            "unit": self.unit,
            "crop": self.crop and [f"{part.start}:{part.stop or ''}" for part in self.crop],
            **(
                {"objects": asked.label, "split": asked.split, "min_size": asked.min_size}
                if asked.label
                else {}
            ),
            **({"morphometry": True, "thickness": asked.thickness} if asked.morphometry else {}),
        }

    def described(self) -> dict[str, Any]:
        """All that decides the labels, with the defaults spelt out."""
        elsewhere = ("mask", "spacing", "unit", "channel_axis", "workers", "progress")
        defaults = {name: value for name, value in DEFAULTS.items() if name not in elsewhere}
        fitting = {"model": str(self.model)} if self.model else defaults | self.options
        return (
            fitting
            | self.read_options
            | self.of_the_input()
            | {
                "channel_axis": self.channel_axis,
                "joint": self.joint,
                "markers": self.markers and str(self.markers),
                "priors": list(map(str, self.priors)) or None,
                "channels": list(map(str, self.channels)) or None,
                "channel": self.channel,
                "merge": self.merge or None,
                "names": self.names,
            }
        )


def check_distinct(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """No output may replace an input or another output, even with --force."""
    read = {path.resolve() for path in inputs if path}
    holders = {
        parent for folder in {path.parent for path in read} for parent in (folder, *folder.parents)
    }
    stores = {path for path in read if path.suffix.lower() == ".zarr"}
    written: set[Path] = set()
    above_written: set[Path] = set()
    for path in filter(None, outputs):
        # A store, or a folder of numbered slices, is replaced with all that it holds.
        place = (path.parent if "*" in path.name else path).resolve()
        is_folder = "*" in path.name or path.suffix.lower() == ".zarr"
        if place in read or (is_folder and place in holders) or stores & set(place.parents):
            raise UsageError(
                f"Writing {path} would replace an input, or a part of one; give another name."
            )
        if written & {place, *place.parents} or place in above_written:
            raise UsageError(f"{path} is named twice; give each output a name of its own.")
        written.add(place)
        above_written.update(place.parents)
