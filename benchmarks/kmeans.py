"""Plain k-means beside its peers: `python benchmarks/kmeans.py [section ...]`."""

from common import THREADS, goal, header, ms, output, photograph, row, run_sections, timed  # isort: skip

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import ckwrap
import numpy as np
import peers
import skimage
from PIL import Image

import voxmeans

K = {"intensity": 5, "colour": 8, "histogram": 5}
GOALS = {"intensity": 8, "colour": 5, "histogram": 10}  # speed-ups
COLUMNS = ("Work", "Input", "voxmeans", "faiss", "sampled sklearn", "Speed-up", "Squared error")


def options(work):
    features = "histogram" if work == "histogram" else "intensity"
    channel_axis = -1 if work == "colour" else None
    return {"method": "kmeans", "features": features, "channel_axis": channel_axis}


def segment(image, work, **more):
    return voxmeans.segment(image, K[work], workers=THREADS, **options(work), **more)


def race(work, name, image, least_speedup, mask=None):
    """Print one row. The squared error is over the optimum for intensity, else the better peer."""
    k, value_range = K[work], None
    if work == "histogram":  # the peers get the same bins, free of charge
        bins = voxmeans.fit(image, k, mask=mask, **options(work))._space.features[0]
        value_range = (bins.low[0], bins.high[0])
    features = partial(peers.feature_table, image, work, mask, value_range)

    def run(peer):
        labels = peer(features(), k)
        if mask is not None:
            np.zeros(mask.shape, np.uint8)[mask] = labels + 1
        return labels

    our_time, labels = timed(partial(segment, image, work, mask=mask), repeats=15)
    fast = [timed(partial(run, peer)) for peer in (peers.with_faiss, peers.sampled_sklearn)]
    table = features()
    if work == "intensity":
        values, level, counts = np.unique(table[:, 0], return_inverse=True, return_counts=True)
        rivals = [ckwrap.ckmeans(values.astype(float), k, counts.astype(float)).labels[level]]
    else:
        rivals = [found for _, found in fast]
    ours = peers.squared_error(table, labels.ravel() if mask is None else labels[mask])
    error = ours / min(peers.squared_error(table, found) for found in rivals)
    speedup = min(seconds for seconds, _ in fast) / our_time
    cells = [work, name, ms(our_time), *(ms(seconds) for seconds, _ in fast)]
    cells += [goal(f"{speedup:.1f}x", speedup >= least_speedup)]
    cells += [goal(f"{error:.5f}", error <= (1.0001 if work == "intensity" else 1.01))]
    row(*cells)


def images():
    header("Images", *COLUMNS)
    disc = np.hypot(*(np.indices((1411, 1411)) - 705)) < 705
    for work, least in GOALS.items():
        retina = photograph("retina", (1411, 1411), grey=work != "colour")
        race(work, "retina, 1411²", retina, least)
        if work == "intensity":
            grain = np.random.default_rng(0).random(retina.shape, np.float32)
            race(work, "the same, float32", (retina + grain) / 256, least)
        if work == "colour":
            race(work, "the same, masked", retina, least, mask=disc)
        race(
            work, "astronaut, 2048²", photograph("astronaut", (2048, 2048), work != "colour"), least
        )
    race("histogram", "camera, 480²", photograph("camera", (480, 480)), 5)


def rock_volumes(work):
    image, _ = voxmeans.phantoms.rock((256, 256, 256))
    if work == "colour":
        image = np.stack([image, np.roll(image, 9, 1) // 2, 65535 - image.transpose(1, 0, 2)], -1)
    noise = np.random.default_rng(0).random(image.shape, np.float32)
    return image, (image + noise) / np.float32(65536)


def volumes():
    header("Volumes of 256³", *COLUMNS)
    ball = ((np.indices((256,) * 3) - 127.5) ** 2).sum(axis=0) < 128**2
    for work, least in GOALS.items():
        for image in rock_volumes(work):
            race(work, image.dtype, image, least)
            race(work, f"{image.dtype}, masked", image, least, mask=ball)


def growth():
    radii = (2, 4, 10, 20, 50)
    header("Time against size and window", "Input", *(f"radius {radius}" for radius in radii))
    inputs = {f"{side}²": photograph("camera", (side, side)) for side in (1024, 2048, 4096)}
    inputs["256³"] = rock_volumes("histogram")[0]
    for name, image in inputs.items():
        runs = [partial(segment, image, "histogram", radius=radius) for radius in radii]
        row(name, *(ms(timed(run)[0]) for run in runs))


def memory():
    header("Peak memory beyond input and output", "Work", "Input", "Peak")
    for work in K:
        image = np.tile(rock_volumes(work)[1], (2, 1, 1, 1)[: 3 + (work == "colour")])
        segment(image[:32], work)
        tracemalloc.start()  # it sees NumPy's arrays and Numba's
        labels = segment(image, work)
        extra = tracemalloc.get_traced_memory()[1] - labels.nbytes
        tracemalloc.stop()
        met = extra <= image.nbytes + 200e6
        row(work, f"{image.nbytes / 1e6:.0f} MB", goal(f"{extra / 1e6:.0f} MB", met))


def starts():
    inits = ("auto", "random", "k-means++", "spread", "intensity")
    header("Worst of 20 seeds over the best of all starts", "Work", "Input", *inits)
    for work in ("histogram", "intensity"):
        for name in ("camera", "coins", "immunohistochemistry", "brick"):
            image = photograph(name, (480, 480), grey=True)
            table = peers.feature_table(image, work)
            errors = {
                init: [
                    peers.squared_error(table, segment(image, work, init=init, rng=seed).ravel())
                    for seed in range(20)
                ]
                for init in inits
            }
            best = min(map(min, errors.values()))
            row(work, name, *(f"{max(errors[init]) / best:.3f}" for init in inits))

    header("Centres from 20 random starts on camera (Bryson, Table 1)", "Starts", "Centres")
    fit = partial(voxmeans.fit, skimage.data.camera(), 5, method="kmeans")
    found = [fit(init="random", rng=seed).centers.ravel().round() for seed in range(20)]
    for centers, count in zip(*np.unique(found, axis=0, return_counts=True), strict=True):
        row(count, centers.astype(int).tolist())
    row("exact", fit().centers.ravel().round().astype(int).tolist())


def textures():
    header("Two textures of equal mean (Bryson, Fig. 5)", "Feature", "Mis-segmented")
    rng = np.random.default_rng(0)
    truth = 1 + (np.hypot(*(np.indices((480, 480)) - 240)) < 190)
    grain = np.where(truth == 1, rng.normal(0, 10, truth.shape), rng.choice([-70, 70], truth.shape))
    panels = [(128 + grain).astype(np.uint8)]
    for name in ("intensity", "mean", "histogram"):
        labels = voxmeans.segment(panels[0], 2, method="kmeans", features=name)
        row(name, f"{voxmeans.compare(labels, truth).error:.1%}")
        panels.append(255 * (labels - 1))
    Image.fromarray(np.hstack(panels)).save(output("equal_mean.png"))


SKLEARN_SCRIPT = """
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
image = np.asarray(Image.open("in.png"))
table = image.reshape(512 * 512, -1)
labels = KMeans(5, n_init=1, random_state=0).fit(table[::53]).predict(table)
Image.fromarray(labels.reshape(512, 512).astype(np.uint8)).save("theirs.png")
"""


def command():
    header(
        "The command on a 512² PNG", "Work", "First run", "Later", "Sampled sklearn script", "Ratio"
    )
    program = [Path(sys.executable).with_name("voxmeans"), "segment", "in.png", "-o", "ours.png"]
    for work in K:
        with tempfile.TemporaryDirectory() as folder:
            picture = photograph("astronaut", (512, 512), grey=work != "colour")
            Image.fromarray(picture).save(Path(folder, "in.png"))
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            run = partial(
                subprocess.run, cwd=folder, env=environment, check=True, capture_output=True
            )
            flags = ["-k", "5", "--method", "kmeans", "--features", options(work)["features"]]
            ours = partial(run, [*program, *flags, "--force"])
            start = time.perf_counter()
            ours()
            first = time.perf_counter() - start
            later = timed(ours, budget=5)[0]
            theirs = timed(partial(run, [sys.executable, "-c", SKLEARN_SCRIPT]), budget=5)[0]
        ratio = goal(f"{later / theirs:.2f}", later <= 0.6 * theirs)
        row(work, goal(f"{first:.1f} s", first < 10), ms(later), ms(theirs), ratio)


if __name__ == "__main__":
    run_sections(images, volumes, growth, memory, starts, textures, command)
