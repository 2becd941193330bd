"""The objects and the morphometry of a run's labels, for `segment` and `measure` alike."""

from dataclasses import dataclass
from typing import Any

import voxmeans
from voxmeans import io
from voxmeans._engine.arrays.kinds import Array
from voxmeans._engine.boxes import Runner
from voxmeans._measure.label_array import require_room
from voxmeans._measure.objects import SPLIT_BYTES, Objects
from voxmeans._measure.thickness import BYTES_PER_VOXEL


@dataclass(frozen=True)
class Structure:
    """What is asked for."""

    label: int | None  # whose objects are listed
    split: bool
    min_size: int
    morphometry: bool
    thickness: bool

    def check(self, scan: io.Scan) -> None:
        """Refuse before any time is spent."""
        size = scan.data.size // (scan.data.shape[-1] if scan.channel_axis == -1 else 1)
        size //= len(scan.data) if scan.time_axis == 0 else 1
        if self.split:
            require_room(size * SPLIT_BYTES, "--split", "give --crop, or leave it out")
        if self.morphometry and self.thickness:
            require_room(size * BYTES_PER_VOXEL, "Local thickness", "give --crop or --no-thickness")
        if (self.label or self.morphometry) and scan.thickness is not None:
            raise ValueError(
                "Objects and morphometry need evenly spaced slices; write the labels as NIfTI, "
                "which resamples them, and give that file to voxmeans measure."
            )

    def objects(self, labels: Array, image: Array, scan: io.Scan, runner: Runner) -> Objects:
        assert self.label
        return voxmeans.objects(
            labels,
            self.label,
            image=image,
            spacing=scan.spacing,
            min_size=self.min_size,
            split=self.split,
            workers=runner.workers,
            progress=runner.progress,
        )

    def add_morphometry(
        self, rows: list[dict[str, Any]], labels: Array, scan: io.Scan, runner: Runner
    ) -> None:
        """To the rows of one frame."""
        found = voxmeans.morphometry(
            labels,
            spacing=scan.spacing,
            thickness=self.thickness,
            find_sample=any("sample_count" in row for row in rows),
            workers=runner.workers,
            progress=runner.progress,
        )
        by_label = {one["label"]: one for one in found}
        for row in rows:
            row |= by_label.get(row["label"], {}) | row


def summary(label: int, frames: list[Objects]) -> dict[str, Any]:
    """The sizes are those of the first frame."""
    return {"label": label, "count": len(frames[0]), "sizes": frames[0].sizes}
