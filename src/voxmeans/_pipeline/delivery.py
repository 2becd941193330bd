"""What `segment` and `measure` both make of their labels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from voxmeans import io
from voxmeans._engine.arrays.kinds import Array, mapped
from voxmeans._engine.boxes import Runner
from voxmeans._pipeline import spreadsheet, structure
from voxmeans._pipeline.settings import Outputs, Settings
from voxmeans.io._mesh import is_mesh, write_mesh


class Delivery:
    """The images come first. The other files can wait, to get their names together with them."""

    def __init__(
        self, frames: list[io.Scan], labels: list[Array], settings: Settings, runner: Runner
    ) -> None:
        self._frames, self._labels, self._settings, self._runner = frames, labels, settings, runner
        self._objects: list[Any] = []

    def measure(self, rows: list[dict[str, Any]], *, has_image: bool = True) -> dict[str, Any]:
        """Add any morphometry to the rows, and give the entries for the result."""
        asked = self._settings.structure
        for label in filter(None, (asked.label, self._settings.binary_class)):
            if label not in (present := sorted({row["label"] for row in rows})):
                raise ValueError(f"There is no class {label}: the labels are {present[:20]}.")
        for number, (frame, labels) in enumerate(zip(self._frames, self._labels, strict=True)):
            if asked.morphometry:
                own = [row for row in rows if row.get("frame", 0) == number]
                asked.add_morphometry(own, labels, frame, self._runner)
            if asked.label:
                image = frame.data if has_image else None
                self._objects.append(asked.objects(labels, image, frame, self._runner))
        return {"objects": structure.summary(asked.label, self._objects)} if asked.label else {}

    def write_images(self, outputs: Outputs, write: Callable[[str, list[Array]], Any]) -> None:
        if outputs.binary and not is_mesh(outputs.binary):
            write("binary", self._members)
        if outputs.object_labels:
            write("object_labels", [one.labels for one in self._objects])

    def write_others(self, outputs: Outputs, *, overwrite: bool) -> None:
        if outputs.binary and is_mesh(outputs.binary):
            given = self._members[0], self._frames[0], self._runner
            write_mesh(outputs.binary, *given, overwrite=overwrite)
        if outputs.objects:
            tables = [one.table for one in self._objects]
            spreadsheet.write_columns(outputs.objects, tables, overwrite=overwrite)

    @property
    def _members(self) -> list[Array]:
        return [mapped(partial(np.equal, self._settings.binary_class), one) for one in self._labels]
