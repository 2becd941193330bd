"""How often the intervals cover the true fractions: `python benchmarks/intervals.py`."""

from common import header, row  # isort: skip

import itertools
import os
from collections import defaultdict

import mosaics
import numpy as np
import real
import scans
from scipy import optimize

import voxmeans


def segmented(seeds):
    for seed in seeds:
        scan = scans.simulate(seed, gaps=(2.5, 16), quirks=seed % 2 == 0)
        true = np.bincount(scan.truth.ravel(), minlength=scan.k + 1)[1:] / scan.truth.size
        for method in ("adaptive", "kmeans"):
            model = voxmeans.fit(scan.image, scan.k, method=method)
            labels = model.predict(scan.image)
            yield method, model, labels, true, voxmeans.measure(labels, model=model)


def by_windows():
    """The classes of windows are matched to the true ones."""
    drawn = [case for layout in mosaics.LAYOUTS for case in mosaics.suite(layout, seed=1)]
    scanned = [scans.simulate(seed, gaps=(2.5, 16)) for seed in range(6000, 6040)]
    for name, feature, cases in (
        ("texture, on 40 mosaics", "texture", drawn),
        ("mean, on 40 scans", "mean", [(one.image, one.truth - 1) for one in scanned]),
    ):
        for image, truth in cases:
            k = int(truth.max()) + 1
            labels, model = voxmeans.segment(image, k, features=feature, return_model=True)
            shared = np.histogram2d(labels.ravel() - 1, truth.ravel(), k, [(0, k)] * 2)[0]
            true = shared.sum(axis=0)[optimize.linear_sum_assignment(-shared)[1]] / truth.size
            yield name, model, labels, true, voxmeans.measure(labels, model=model)


def on_real_scans():
    """Grey scans whose reference covers all that is segmented."""
    sets = real.load(os.environ["VOXMEANS_DATA"]) if "VOXMEANS_DATA" in os.environ else {}
    for case in itertools.chain(*sets.values()):
        region = np.ones(case.truth.shape, bool) if case.mask is None else case.mask
        if case.image.ndim == case.truth.ndim and np.array_equal(case.truth > 0, region):
            labels, model = voxmeans.segment(case.image, case.k, **case.options, return_model=True)
            true = np.bincount(case.truth[region], minlength=case.k + 1)[1:] / region.sum()
            rows = voxmeans.measure(labels, model=model, find_sample=False)
            yield "adaptive, on real scans", model, labels, true, rows


def score():
    covered, widths = defaultdict(list), defaultdict(list)
    for work, _, _, true, rows in itertools.chain(
        on_real_scans(), segmented(range(6000, 6150)), by_windows()
    ):
        low, high = (
            np.array([one[end] for one in rows]) for end in ("fraction_low", "fraction_high")
        )
        covered[work].append((low <= true) & (true <= high))
        widths[work] += list((high - low) / 2)
    columns = ("Classes covered", "Images with all covered", "Median half-width")
    header("Of 150 simulated scans, unless stated", "Work", *columns)
    for work, images in covered.items():
        each, whole = np.concatenate(images).mean(), np.mean(list(map(all, images)))
        row(work, f"{each:.1%}", f"{whole:.1%}", f"{100 * np.median(widths[work]):.2f} points")


if __name__ == "__main__":
    score()
