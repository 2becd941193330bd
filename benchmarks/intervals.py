"""How often the intervals cover the true fractions: `python benchmarks/intervals.py [fit]`.

`fit` prints the table of `_measure/interval.py`, from other scans than those that are scored.
"""

from common import header, row  # isort: skip

import itertools
import sys
from collections import defaultdict

import mosaics
import numpy as np
import scans
from scipy import optimize

import voxmeans
from voxmeans._measure import interval

RULE_OF = {"adaptive": "adaptive", "kmeans": "nearest", "grid": "nearest"}
QUANTILE = 0.985  # for one class, so that all the classes of a scan are covered nine times in ten


def segmented(seeds):
    for seed in seeds:
        scan = scans.simulate(seed, gaps=(2.5, 16), quirks=seed % 2 == 0)
        true = np.bincount(scan.truth.ravel(), minlength=scan.k + 1)[1:] / scan.truth.size
        for method in RULE_OF:
            model = voxmeans.fit(scan.image, scan.k, method=method)
            labels = model.predict(scan.image)
            yield method, model, labels, true, voxmeans.measure(labels, model=model)


def fit():
    """Quantile regression of the log error, as a linear programme."""
    seen = {name: [] for name in interval.RULES}
    for method, model, labels, true, rows in segmented(range(2000, 2300)):
        fractions = np.array([one["fraction"] for one in rows])
        stack = labels.reshape(-1, *labels.shape[-2:])
        predictors = interval.predictors_of(
            stack[np.ix_(*interval.pair_places(stack.shape))], fractions, model
        )
        errors = np.log(np.abs(fractions - true) + 1e-6)
        seen[RULE_OF[method]].append(np.column_stack([predictors, errors]))
    for name, parts in seen.items():
        *predictors, errors = np.concatenate(parts).T
        dual = optimize.linprog(
            -errors,
            A_eq=predictors,
            b_eq=np.zeros(len(predictors)),
            bounds=(QUANTILE - 1, QUANTILE),
        )
        print(f'    "{name}": {tuple((-dual.eqlin.marginals).round(2).tolist())},')


def by_windows():
    """Features that the rule was not fitted on. Their classes are matched to the true ones."""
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


def score():
    covered, widths = defaultdict(list), defaultdict(list)
    for work, _, _, true, rows in itertools.chain(segmented(range(6000, 6150)), by_windows()):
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
    fit() if "fit" in sys.argv else score()
