"""How often the intervals cover the true fractions: `python benchmarks/intervals.py [fit]`.

`fit` prints the table of `voxmeans/_interval.py`, from other scans than those that are scored.
"""

from common import header, row  # isort: skip

import sys

import numpy as np
import scans
from scipy import optimize

import voxmeans
from voxmeans import _interval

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
    seen = {name: [] for name in _interval.RULES}
    for method, model, labels, true, rows in segmented(range(2000, 2300)):
        fractions = np.array([one["fraction"] for one in rows])
        stack = labels.reshape(-1, *labels.shape[-2:])
        traits = _interval.traits_of(
            stack[np.ix_(*_interval.pair_places(stack.shape))], fractions, model
        )
        errors = np.log(np.abs(fractions - true) + 1e-6)
        seen[RULE_OF[method]].append(np.column_stack([traits, errors]))
    for name, parts in seen.items():
        *traits, errors = np.concatenate(parts).T
        dual = optimize.linprog(
            -errors, A_eq=traits, b_eq=np.zeros(len(traits)), bounds=(QUANTILE - 1, QUANTILE)
        )
        print(f'    "{name}": {tuple((-dual.eqlin.marginals).round(2).tolist())},')


def score():
    covered, widths = ({method: [] for method in RULE_OF} for _ in range(2))
    for method, _, _, true, rows in segmented(range(6000, 6150)):
        low, high = (
            np.array([one[end] for one in rows]) for end in ("fraction_low", "fraction_high")
        )
        covered[method].append((low <= true) & (true <= high))
        widths[method] += list((high - low) / 2)
    header(
        "Of 150 simulated scans",
        "Method",
        "Classes covered",
        "Scans with all covered",
        "Median half-width",
    )
    for method, scans_covered in covered.items():
        each, whole = np.concatenate(scans_covered).mean(), np.mean(list(map(all, scans_covered)))
        row(method, f"{each:.1%}", f"{whole:.1%}", f"{100 * np.median(widths[method]):.2f} points")


if __name__ == "__main__":
    fit() if "fit" in sys.argv else score()
