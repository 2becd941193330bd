"""Write the version 1 model files beside this script. Run it with commit 2951d41 installed.

Each model is fitted on one image, and `labels.npz` holds what that commit gave on it and on a
second image. The images are stored too, so that nothing depends on a random generator.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage

import voxmeans

FOLDER = Path(__file__).with_name("version1")

# name: (image, n_clusters, options)
ROUTES = {
    "deblurred": ("grey", 4, {}),
    "automatic": ("grey", "auto", {}),
    "shaded": ("shaded", 4, {}),
    "given_strengths": ("shaded", 4, {"smoothing": 2, "blur": 1, "noise": 7, "shading": 3}),
    "volume": ("volume", 4, {"spacing": (2, 1, 1)}),
    "padded": ("padded", 4, {}),
    "drawing": ("drawing", "auto", {}),
    "channels": ("channels", 4, {}),
    "photograph": ("photograph", 4, {}),
    "votes": ("grey", 3, {"features": {"mean": 1, "position": 0.2}, "radius": 2}),
    "lab": ("photograph", 3, {"features": "lab"}),
    "texture": ("mosaic", 3, {"features": "texture"}),
    "kmeans": ("grey", 4, {"method": "kmeans"}),
    "kmeans_histogram": ("mosaic", 3, {"method": "kmeans", "features": "histogram"}),
    "kmeans_texture": ("mosaic", 3, {"method": "kmeans", "features": "texture"}),
    "grid": ("grey", "auto", {"method": "grid"}),
}


def images(seed):
    rng = np.random.default_rng(seed)
    scan, truth = voxmeans.phantoms.rock((96, 112), noise=0.04, rng=seed)
    grey = np.uint8(scan >> 8)
    y, x = np.mgrid[-1:1:96j, -1:1:112j]
    colours = np.array([[0, 0, 0], [40, 30, 90], [60, 140, 70], [190, 110, 80], [220, 220, 190]])
    tinted = ndimage.gaussian_filter(np.float64(colours[truth]), (0.7, 0.7, 0))
    waves = ndimage.gaussian_filter(rng.normal(size=(96, 112, 3)), (6, 6, 0))
    return {
        "grey": grey,
        "shaded": np.uint8(grey * (1 + 0.25 * x)),
        "volume": np.uint8(voxmeans.phantoms.rock((20, 32, 36), rng=seed)[0] >> 8),
        "padded": grey * (np.hypot(y, x) < 0.9),
        "drawing": 50 * truth,
        "channels": np.uint8((tinted + rng.normal(0, 12, tinted.shape)).clip(0, 255)),
        "photograph": np.uint8((128 + 800 * waves + rng.normal(0, 1, waves.shape)).clip(0, 255)),
        "mosaic": voxmeans.phantoms.mosaic((96, 112), n_textures=3, rng=seed)[0],
    }


if __name__ == "__main__":
    fitted, other = images(0), images(1)
    models = {
        name: (kind, voxmeans.fit(fitted[kind], k, **options))
        for name, (kind, k, options) in ROUTES.items()
    }
    models["joint"] = "shaded", voxmeans.fit_jointly([fitted["shaded"], other["grey"]], 4)
    labels = {}
    for name, (kind, model) in models.items():
        model.save(FOLDER / f"{name}.json")
        labels[f"{name} {kind}"] = [model.predict(own[kind]) for own in (fitted, other)]
    np.savez_compressed(FOLDER / "labels.npz", **labels)
    np.savez_compressed(FOLDER / "images.npz", **{k: [fitted[k], other[k]] for k in fitted})
