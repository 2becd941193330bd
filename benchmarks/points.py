"""Clustering of point sets: `python benchmarks/points.py [FOLDER]`.

FOLDER holds labelled sets, NAME.data.gz and NAME.labels0.gz, from Gagolewski's clustering-data-v1.
"""

from common import header, ms, row, timed  # isort: skip

import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import voxmeans


def mixture(seed, k, n, d, gap, imbalance):
    """Gaussians of unit spread, or somewhat more or less, at least `gap` apart."""
    rng, centers = np.random.default_rng(seed), np.empty((0, d))
    while len(centers) < k:
        place = rng.random((1, d)) * gap * (1 + 1.4 * k ** (1 / d))
        if cdist(place, centers).min(initial=np.inf) >= gap:
            centers = np.vstack([centers, place])
    shares = imbalance ** rng.random(k)
    labels = rng.choice(k, n, p=shares / shares.sum())
    return centers[labels] + rng.normal(size=(n, d)) * rng.uniform(0.8, 1.2, k)[
        labels, None
    ], labels


def one_each(points, labels, centers):
    """Whether every true cluster has exactly one centre."""
    true = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    return len(set(cdist(centers, true).argmin(axis=1))) == len(true) == len(centers)


def trial(points, labels):
    k = len(np.unique(labels))
    peer = partial(KMeans, k, random_state=0)
    found = [voxmeans.cluster(points, k, refine=refine).centers for refine in (True, False)]
    found.append(voxmeans.cluster(points, k, grid_size="gpi", refine=False).centers)
    found += [peer(n_init=n_init).fit(points).cluster_centers_ for n_init in (1, 10)]
    return [one_each(points, labels, centers) for centers in found], voxmeans.cluster(
        points
    ).n_clusters


COLUMNS = (
    "voxmeans",
    "boxes alone",
    "boxes of the GPI size",
    "sklearn, 1 start",
    "sklearn, 10 starts",
)


def labelled_sets(folder):
    header("Labelled sets: one centre for each cluster?", "Set", "k", *COLUMNS, "Automatic k")
    for path in sorted(Path(folder).glob("*.data.gz")):
        labels = np.loadtxt(str(path).replace(".data.", ".labels0."))
        right, k = trial(np.loadtxt(path), labels)
        row(path.name.split(".")[0], len(np.unique(labels)), *(["no", "yes"][r] for r in right), k)


def mixtures():
    header("Of 12 mixtures each", "k", "Points", "d", *COLUMNS, "Automatic k right")
    for k, n, d in (
        (3, 600, 2),
        (20, 5000, 2),
        (100, 100_000, 2),
        (50, 20_000, 3),
        (20, 10_000, 10),
    ):
        cases = [mixture(s, k, n, d, (5, 6, 8)[s % 3], (1, 3, 10, 10)[s % 4]) for s in range(12)]
        right, found = zip(*(trial(*case) for case in cases), strict=True)
        row(k, n, d, *np.sum(right, axis=0), found.count(k))


def growth():
    header("Time, k=20", "Points", "k given", "k automatic", "sklearn, 1 start")
    for n in (10_000, 100_000, 1_000_000):
        points, _ = mixture(0, 20, n, 2, 8, 3)
        runs = [partial(voxmeans.cluster, points, k) for k in (20, "auto")]
        runs.append(partial(KMeans(20, n_init=1, random_state=0).fit, points))
        row(n, *(ms(timed(run, 2)[0]) for run in runs))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        labelled_sets(sys.argv[1])
    mixtures()
    growth()
