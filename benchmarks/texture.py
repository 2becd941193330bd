"""The texture feature beside Gabor energies with k-means: error, automatic k and time."""

from common import goal, header, ms, row, run_sections, timed  # isort: skip

import os

import mosaics
import numpy as np
import peers
import public

import voxmeans


def _error(labels, truth):
    return 100 * voxmeans.compare(labels, truth + 1).error


def _scores(title, cases):
    scores = []
    for image, truth in cases:
        k = len(np.unique(truth))
        ours = voxmeans.segment(image, k, features="texture")
        is_counted = voxmeans.fit(image, features="texture").n_clusters == k
        gabor = _error(peers.gabor(image, k) + 1, truth) if image.ndim == 2 else np.nan
        scores.append((_error(ours, truth), gabor, is_counted))
    ours, gabor, counted = np.transpose(scores)
    ratio = ours.mean() / gabor.mean()
    beside = (f"{gabor.mean():.2f}%", goal(f"{ratio:.2f}", ratio <= 0.5), (ours > gabor / 2).sum())
    row(
        title,
        len(ours),
        f"{ours.mean():.2f}%",
        *(beside if ratio > 0 else "---"),
        int(counted.sum()),
    )


def accuracy():
    columns = ("Images", "voxmeans", "Gabor", "Ratio", "Images above half", "Automatic k right")
    header("Mislabelled pixels, with k given", "Set", *columns)
    if "VOXMEANS_DATA" in os.environ:
        outex = public.outex(os.environ["VOXMEANS_DATA"])
        _scores("Outex, the half that tuned the rule", outex[::2])
        _scores("Outex, the other half", outex[1::2])
    for layout in mosaics.LAYOUTS:
        _scores(f"Drawn: {layout}", mosaics.suite(layout, seed=1))
    _scores("Composites, 128³", (mosaics.composite([1, k], 128, k) for k in (2, 3, 4, 5)))


def speed():
    header("Time, five textures", "Side", "voxmeans", "Gabor", "Ratio")
    for side in (512, 2048):
        images = [mosaics.mosaic([2, seed], "repeated", side, 5)[0] for seed in range(3)]
        ours, gabor = (
            np.mean([timed(lambda one=one, f=f: f(one, 5))[0] for one in images])
            for f in (lambda one, k: voxmeans.segment(one, k, features="texture"), peers.gabor)
        )
        row(side, ms(ours), ms(gabor), goal(f"{gabor / ours:.1f}x", gabor >= 2 * ours))


if __name__ == "__main__":
    run_sections(accuracy, speed)
