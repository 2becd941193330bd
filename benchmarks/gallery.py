"""Draw the pictures in docs: three features side by side with nothing set but k, and the cover."""

import contextlib
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import mosaics
import numpy as np
from PIL import Image
from skimage import data

import voxmeans
from voxmeans._cli import run

FEATURES = ("intensity", "histogram", "texture")
PICTURES = Path(__file__).resolve().parent.parent / "docs" / "pictures"


def cases():
    """A title, an image, k, and the true labels if they are known."""
    image, truth = voxmeans.phantoms.rock((384, 384))
    yield "rock phantom", image, 4, truth
    image, truth = voxmeans.phantoms.mosaic()
    yield "mosaic phantom", image, 5, truth
    truth = mosaics.layout("repeated", np.random.default_rng(3), 512, 3, 1)
    image = np.choose(truth, [data.brick(), data.grass(), data.gravel()])
    yield "brick, grass, gravel", image, 3, truth + 1
    image, truth = mosaics.composite(4, 128, 3)
    yield "fibre plies (3-D)", image, 3, truth + 1
    yield "camera", data.camera(), 3, None
    yield "stained tissue", data.immunohistochemistry(), 3, None


def main():
    figure, rows = plt.subplots(6, 4, figsize=(8.4, 13.4), layout="constrained")
    for panels, (title, image, k, truth) in zip(rows, cases(), strict=True):
        is_volume = truth is not None and truth.ndim == 3
        # Across the plies.
        axis = int(np.argmin([truth.std(axis=a).mean() for a in range(3)])) if is_volume else None
        panels[0].imshow(image.take(64, axis) if is_volume else image, cmap="gray")
        panels[0].set_title(title, fontsize=10)
        for panel, name in zip(panels[1:], FEATURES, strict=True):
            labels = voxmeans.segment(image, k, features=name)
            wrong = "" if truth is None else f": {voxmeans.compare(labels, truth).error:.1%} wrong"
            shown = labels.take(64, axis) if is_volume else labels
            panel.imshow(shown, cmap="viridis", vmin=1, vmax=k, interpolation="nearest")
            panel.set_title(name + wrong, fontsize=10)
    for panel in rows.flat:
        panel.set_axis_off()
    PICTURES.mkdir(exist_ok=True)
    figure.savefig(path := PICTURES / "gallery.png", dpi=100)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


def cover():
    """The README's picture is the command's own preview."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run(["phantom", "rock", "-o", "rock.tif", "--shape", "32,200,360"])
        run(["segment", "rock.tif", "-o", "labels.tif", "--preview", "look.png"])
        Image.open("look.png").quantize(96).save(PICTURES / "rock.png", optimize=True)


if __name__ == "__main__":
    main()
    cover()
