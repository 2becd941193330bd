"""Fit the default method's two tables from nothing, and print them: `python benchmarks/tune.py`.

They are `WEIGHTS` in `_intensity/score.py` and `STRENGTHS` in `_intensity/deblurring.py`. Both are
fitted on simulated scans and, if VOXMEANS_DATA names the public sets, on those that are not held
aside. `--quick` takes a few small steps, only to show that the script works.
"""

import os
import sys
from dataclasses import replace

import numpy as np
import public
import real
import scans
from scipy import optimize, special

import voxmeans
from voxmeans._engine.boxes import Runner
from voxmeans._features.space import Space
from voxmeans._intensity import deblurring
from voxmeans._intensity.overrides import Overrides
from voxmeans._intensity.score import WEIGHTS
from voxmeans._intensity.search import REFERENCE_STEPS, Search
from voxmeans._intensity.survey import Survey
from voxmeans._region.region import open_region

SIMULATED_WEIGHT = 0.25  # of a simulated set beside a real one
MARGIN = 5  # a worse answer should lose by so many times the log of its error's ratio
FRACTIONS = 10  # points of error for sizes that are wholly wrong
SPECKLE = 0.7  # times the thin part of a border, added to an error's ratio: Dice hardly shows it
HANDICAP = 1.15  # on the error of an answer with a background, so that one must clearly win
NEARLY_BEST = 0.04  # the log of a ratio of errors that hardly matters


def training_sets(is_quick):
    """Each set's name, its weight and its cases."""
    n = 1 if is_quick else 8
    drawn = {flaw: [scans.flawed(seed, flaw) for seed in range(n)] for flaw in scans.FLAWS}
    for part in range(1 if is_quick else 4):
        drawn[f"even {part}"] = [scans.simulate(10 * part + i, quirks=True) for i in range(n)]
    for name, own in drawn.items():
        yield name, SIMULATED_WEIGHT, [real.Case(scan.image, scan.truth) for scan in own]
    if folder := os.environ.get("VOXMEANS_DATA"):
        for name, cases in real.load(folder).items():
            if name not in real.HELD_ASIDE:
                yield name, 1, cases
        for name, members in public.load(folder).items():
            yield name, 1, [real.Case(*member) for member in members[:3]]


def candidates(case):
    """The terms of the score, and the error at the sampled points, of every answer."""
    volume, _ = open_region(case.image, *case.options.values(), True, Runner(1))
    survey = Survey(volume, Space.of_channels(volume).channels(volume), Runner(1))
    search = Search(survey, Overrides(), np.ones(volume.n_channels), 300)
    truth, rows = case.truth.reshape(volume.shape)[*survey.places], []
    for field in search.backgrounds:
        firsts = list(search.answers(case.k, REFERENCE_STEPS, field))
        for first in firsts[:1] if len(survey.planes) == 1 else firsts:
            for answer in search.denoisings(first):
                values = survey.denoised(answer.view.n_steps).around[:, 0]
                values = field.removed(values, field.at(survey.places)) if field else values
                labels = answer.proposal.classes.labels(np.ascontiguousarray(values))
                if len(values) > 1:
                    means = answer.proposal.classes.means @ survey.projection.loadings
                    labels = 1 + means.mean(axis=1).argsort().argsort()[labels - 1]
                error = case.error(labels, truth) + FRACTIONS * fraction_error(case, labels, truth)
                rows.append([*map(answer.terms.get, WEIGHTS), error])
    return np.array(rows)


def fraction_error(case, labels, truth):
    """The mean relative error of the classes' sizes, which users publish and Dice hardly shows."""
    if case.image.size > case.truth.size:  # the classes of several channels are in no set order
        return 0
    found, true = (np.bincount(one[truth > 0], minlength=case.k + 1)[1:] for one in (labels, truth))
    return np.minimum(np.abs(found - true) / np.maximum(true, 1), 1).mean()


def fitted_weights(tables, importance):
    """Softmax margin (Gimpel and Smith, 2010): the best answers must win, the bad lose by far."""

    def loss(weights):
        total, gradient = 1e-3 * weights @ weights, 2e-3 * weights
        for table, share in zip(tables, importance, strict=True):
            terms, errors = table[:, :-1], table[:, -1] + real.SLACK
            errors = errors * np.where(terms[:, -3:].any(axis=1), HANDICAP, 1)
            errors = errors * (1 + SPECKLE * np.exp(terms[:, list(WEIGHTS).index("thinness")]))
            costs, odds = np.log(errors / errors.min()), -terms @ weights
            for sign, own in ((1, odds + MARGIN * costs), (-1, odds - costs / NEARLY_BEST)):
                total += sign * share * special.logsumexp(own)
                gradient = gradient - sign * share * special.softmax(own) @ terms
        return total, gradient

    weights = optimize.minimize(loss, np.zeros(len(WEIGHTS)), jac=True, method="L-BFGS-B").x
    return dict(zip(WEIGHTS, (weights / weights[0]).round(3).tolist(), strict=True))


def fitted_strengths(cases, n_rounds):
    """Coordinate descent on the errors of those cases that the default deblurs."""
    models = [(case, voxmeans.fit(case.image, case.k, **case.options)) for case in cases]
    models = [(case, model) for case, model in models if model._classifier.rule == "deblurred"]

    def loss(strengths):
        errors = []
        for case, model in models:
            classes = model._classifier.classes
            own = classes.strengths
            ratios = {name: strengths[name] / deblurring.STRENGTHS[name] for name in strengths}
            changed = {
                name: getattr(own, name) * ratios[name] for name in ratios.keys() - {"reach"}
            }
            changed |= {
                "gain": 1 + (own.gain - 1) * ratios["gain"],
                "step": min(changed["step"], 1),
            }
            own = replace(own, reach=tuple(ratios["reach"] * r for r in own.reach), **changed)
            classifier = replace(model._classifier, classes=replace(classes, strengths=own))
            labels = replace(model, _classifier=classifier).predict(case.image, **case.options)
            errors.append(100 * (labels != case.truth)[case.truth > 0].mean())
        return np.log(np.add(errors, 0.2)).mean()

    best = dict.fromkeys(deblurring.STRENGTHS, 1.0) | {"memory": 0.5, "step": 0.5}
    least = loss(best)
    for factor in np.geomspace(2, 1.1, n_rounds):
        for name in best:
            for change in (factor, 1 / factor):
                while (found := loss(trial := best | {name: best[name] * change})) < least - 1e-3:
                    best, least = trial, found
    return {name: round(float(value), 2) for name, value in best.items()}


if __name__ == "__main__":
    is_quick = "--quick" in sys.argv
    sets = list(training_sets(is_quick))
    everything = [case for _, _, cases in sets for case in cases]
    importance = [weight / len(cases) for _, weight, cases in sets for _ in cases]
    print("WEIGHTS =", fitted_weights(list(map(candidates, everything)), importance), flush=True)
    print("STRENGTHS =", fitted_strengths(everything, 1 if is_quick else 6))
