"""The default method beside what users run today: `python benchmarks/adaptive.py [section ...]`.

`speed` adds real scans from the folder that VOXMEANS_DATA names.
"""

from common import THREADS, goal, header, ms, row, run_sections, timed  # isort: skip

import itertools
import os
from collections import defaultdict
from functools import partial

import numpy as np
import peers
import real
import scans
import skimage
from scipy import ndimage

import voxmeans

DENOISERS = {
    "none": np.asarray,
    "Gaussian": partial(ndimage.gaussian_filter, sigma=0.8),
    "median": partial(ndimage.median_filter, size=3),
    "TV 0.2": partial(skimage.restoration.denoise_tv_chambolle, weight=0.2),
    "TV 0.6": partial(skimage.restoration.denoise_tv_chambolle, weight=0.6),
}


def flattened(image, mask):
    """Divided by the quadratic surface that fits it best."""
    axes = [1, *np.meshgrid(*(np.linspace(-1, 1, side) for side in image.shape), indexing="ij")]
    pairs = itertools.combinations_with_replacement(axes, 2)
    terms = np.array([np.broadcast_to(a * b, image.shape) for a, b in pairs])
    surface = np.tensordot(np.linalg.lstsq(terms[:, mask].T, image[mask])[0], terms, 1)
    return image / np.maximum(surface, 0.3 * image[mask].mean())


def errors(image, truth, mask):
    """Ours; and that of each denoiser, flattened or not, followed by optimal thresholds."""
    k, inside = len(np.unique(truth[truth > 0])), truth > 0
    ours = voxmeans.segment(image, k, mask=mask)
    theirs = []
    for source in (image.astype(np.float32), flattened(image, inside).astype(np.float32)):
        for denoise in DENOISERS.values():
            labels = voxmeans.segment(
                denoise(source / source[inside].std()), k, method="kmeans", mask=mask
            )
            theirs.append(voxmeans.compare(labels * inside, truth).error)
    return voxmeans.compare(ours * inside, truth).error, theirs, ours


def simulated():
    groups = defaultdict(list)
    for seed in range(5000, 5120):
        scan = scans.simulate(seed, quirks=True)
        ours, theirs, labels = errors(scan.image, scan.truth, None)
        sizes = [np.bincount(one.ravel(), minlength=scan.k + 1)[1:] for one in (labels, scan.truth)]
        # One pixel in ten thousand keeps a perfect score from dividing by zero.
        result = (ours + 1e-4) / (min(theirs) + 1e-4), np.abs(sizes[0] / sizes[1] - 1).max()
        kind, quirk = scan.name.split(",")[0].split(), scan.name.split()[-1]
        shaded = "unshaded" if ", none," in scan.name else "shaded"
        for group in ("all", *kind, quirk, shaded, *["rare phase"] * ("rare" in scan.name)):
            groups[group].append(result)
    columns = ("Scans", "Error over the best peer's", "Scans lost", "Every fraction within 10%")
    header("Simulated scans", "Kind", *columns)
    for group, results in groups.items():
        ratios, fractions = np.transpose(results)
        mean = np.exp(np.log(ratios).mean())
        row(group, len(ratios), f"{mean:.2f}", (ratios > 1).sum(), (fractions <= 0.1).sum())


def speed_inputs():
    """Simulated scans and, if VOXMEANS_DATA is set, real ones, mirrored to the size."""
    for ndim, side, name in ((2, 1024, "1024²"), (2, 2048, "2048²"), (3, 200, "200³")):
        for k in (2, 4, 8) if side != 1024 else (4,):
            options = {"ndim": ndim, "side": side, "shading": "none", "shapes": ["blobs"]}
            yield f"simulated, {name}", scans.simulate(909, k=k, blur=0.8, **options).image, k
    sets = real.load(os.environ["VOXMEANS_DATA"]) if "VOXMEANS_DATA" in os.environ else {}
    sizes = {"powder": (1024, "²"), "spheroidite": (2048, "²"), "coarse_bone": (256, "³")}
    for name, (side, power) in sizes.items() if sets else ():
        case = sets[name][0]
        image = np.pad(case.image, [(0, side)] * case.image.ndim, "symmetric")
        yield f"{name}, {side}{power}", image[(slice(side),) * image.ndim].copy(), case.k


def speed():
    columns = "k", "voxmeans", "Of that, the fit", "SciPy script", "Speed-up", "OpenCV script"
    header("Time", "Input", *columns)
    for name, image, k in speed_inputs():
        ours, fit = (
            timed(partial(call, image, k, workers=THREADS))[0]
            for call in (voxmeans.segment, voxmeans.fit)
        )
        theirs = timed(partial(peers.gaussian_and_thresholds, image, k))[0]
        least = 2 if image.size >= 4e6 else 1
        ratio = goal(f"{theirs / ours:.2f}x", theirs >= least * ours)
        fastest = timed(partial(peers.blur_and_thresholds, image, k))[0]
        row(name, k, ms(ours), ms(fit), ms(theirs), ratio, ms(fastest))


if __name__ == "__main__":
    run_sections(simulated, speed)
