"""Public labelled sets, read from a folder. docs/benchmarks.md says where each comes from."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from voxmeans import io


def load(folder):
    """Each set is a list of (image, truth from 1, mask)."""
    folder = Path(folder)

    def labels(path):
        return io.read(path, as_labels=True).data

    def tissue(image, truth):
        box = ndimage.find_objects(np.uint8(truth > 0))[0]
        return image[box], truth[box], truth[box] > 0

    volume = folder / "brainweb_2mm"
    image, truth, mask = tissue(
        io.read(volume / "t1.nii.gz").data, labels(volume / "labels.nii.gz")
    )
    sets = {
        "BrainWeb volume": [(image, truth, mask)],
        "BrainWeb slices": [],
        "sandstone": [],
    }
    for path in sorted(folder.glob("brainweb20_slices/*_t1.png")):
        truth = labels(str(path).replace("_t1.png", "_labels.png"))
        # These images lie half a pixel off their labels.
        image = ndimage.shift(io.read(path).data.astype(np.float32), (-0.5, 0.5), mode="nearest")
        sets["BrainWeb slices"].append(tissue(image, np.where(truth > 3, 0, truth)))
    for path in sorted(folder.glob("sandstone/images/*.png")):
        image, truth = io.read(path).data, labels(folder / "sandstone/labels" / path.name)
        in_view = ndimage.binary_fill_holes(image > 0)
        numbered = np.unique(truth, return_inverse=True)[1] + 1
        sets["sandstone"].append((image, numbered * in_view, in_view))
    return sets


def outex(folder):
    """A list of (image, truth from 0)."""
    folder = Path(folder) / "outex"
    truth = np.unique(io.read(folder / "labels.png").data, return_inverse=True)[1].astype(np.uint8)
    return [(io.read(path).data, truth) for path in sorted(folder.glob("[0-9]*.png"))]
