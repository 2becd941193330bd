"""The default method on real scans: `VOXMEANS_DATA=folder python benchmarks/real.py [section ...]`.

The folder has `scans/<set>/<case>.npz`, with `image`, `truth` (from 1; 0 is not scored) and perhaps
`mask`, `spacing` and `groups` (the reference class of each label). `scans/peers.json` has the mean
error of each recipe on each set. docs/benchmarks.md says where the sets come from.
"""

from common import header, row, run_sections  # isort: skip

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scans
from scipy import ndimage, optimize

import voxmeans

# The score's weights were not fitted on these.
HELD_ASIDE = {"catalyst", "coal", "coarse_fibres", "nuclei_dsb", "powder", "sand", "spheroidite"}
# In these, the number of classes alone does not say which are meant.
AMBIGUOUS = {"ct_body", "steel", "superalloy"}
SLACK = 2  # points added to both errors of a ratio, so that two near-perfect results are equal


@dataclass(frozen=True)
class Case:
    image: np.ndarray
    truth: np.ndarray
    mask: np.ndarray | None = None
    spacing: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def k(self):
        return int(self.truth.max()) if self.groups is None else len(self.groups)

    @property
    def options(self):
        axis = -1 if self.image.ndim > self.truth.ndim else None
        return {"mask": self.mask, "spacing": self.spacing, "channel_axis": axis}

    def error(self, labels, truth=None):
        """100 less the mean Dice, in percent. Only the classes of a spectrum are matched."""
        truth, n = self.truth if truth is None else truth, int(self.truth.max())
        labels = labels if self.groups is None else np.append(0, self.groups)[labels]
        table = np.zeros((n + 1, n + 1))
        np.add.at(table, (truth[truth > 0], labels[truth > 0]), 1)
        dice = (2 * table / (table.sum(axis=0) + table.sum(axis=1, keepdims=True) + 1e-9))[1:, 1:]
        if self.image.size > 3 * self.truth.size:
            dice = dice[:, optimize.linear_sum_assignment(dice, maximize=True)[1]]
        return 100 * (1 - dice.diagonal().mean())


def load(folder, skipped=AMBIGUOUS):
    sets = (path for path in sorted(Path(folder, "scans").iterdir()) if path.is_dir())
    return {
        one.name: [Case(**np.load(path)) for path in sorted(one.glob("*.npz"))]
        for one in sets
        if one.name not in skipped
    }


def count_pieces(labels):
    """Speckle shows here, and hardly in the error."""
    touching = np.ones((3,) * labels.ndim)
    return sum(ndimage.label(labels == j, touching)[1] for j in range(1, labels.max() + 1))


def accuracy():
    folder = os.environ["VOXMEANS_DATA"]
    sets, peers = load(folder), json.loads(Path(folder, "scans/peers.json").read_text())
    for title, is_held in (("Sets that were held aside", True), ("Sets that were tuned on", False)):
        columns = "Error", "Best recipe", "Its error", "Ratio", "Pieces", "In the reference"
        header(title, "Set", *columns, "k", "Automatic k")
        ratios = []
        for name, cases in ((n, own) for n, own in sets.items() if (n in HELD_ASIDE) == is_held):
            found = [voxmeans.segment(case.image, case.k, **case.options) for case in cases]
            error = np.mean([case.error(own) for case, own in zip(cases, found, strict=True)])
            best, recipe = min((e, one) for one, e in peers[name].items() if "markers" not in one)
            ratios.append((error + SLACK) / (best + SLACK))
            pieces = sum(map(count_pieces, found)), sum(count_pieces(one.truth) for one in cases)
            counts = (voxmeans.fit(case.image, **case.options).n_clusters for case in cases)
            figures = f"{error:.1f}", recipe, f"{best:.1f}", f"{ratios[-1]:.2f}"
            row(name, *figures, *pieces, cases[0].k, " ".join(map(str, counts)))
        row("Geometric mean", "", "", "", f"{np.exp(np.log(ratios).mean()):.2f}", *[""] * 4)


def markers():
    """The forest's errors come with the data, and are for these same strokes."""
    folder = os.environ["VOXMEANS_DATA"]
    sets, peers = load(folder, ()), json.loads(Path(folder, "scans/peers.json").read_text())
    for title, is_held in (("Markers, held aside", True), ("Markers, tuned on", False)):
        header(title, "Set", "Error", "Random forest", "Ratio")
        ratios = []
        for name, cases in ((n, own) for n, own in sets.items() if (n in HELD_ASIDE) == is_held):
            error, forest = (
                np.mean(list(map(marked_error, cases))),
                peers[name]["forest on markers"],
            )
            ratios.append((error + SLACK) / (forest + SLACK))
            row(name, f"{error:.1f}", f"{forest:.1f}", f"{ratios[-1]:.2f}")
        row("Geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.2f}")


def marked_error(case):
    labels = voxmeans.segment(case.image, markers=scans.strokes(case.truth), **case.options)
    return replace(case, groups=None).error(labels)


if __name__ == "__main__":
    run_sections(accuracy, markers)
