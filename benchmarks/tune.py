"""Fit the table in `voxmeans/_adaptive/rules.py`: `python benchmarks/tune.py [FOLDER]`.

It lowers the mean log error over simulated scans, and over the public sets in FOLDER if given.
The seeds are none of those that `adaptive.py` scores.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import public
import scans

from voxmeans._adaptive import rules
from voxmeans._adaptive.fit import Pilot
from voxmeans._adaptive.levels import first_levels
from voxmeans._adaptive.relax import likeliest, memberships
from voxmeans._adaptive.scene import Scene
from voxmeans._blocks import Runner
from voxmeans._phases import find_phases
from voxmeans._volume import Volume

N_SCANS = 280
N_STEPS = 200
NUDGE = 0.12  # of the logarithm of a setting
PUBLIC_WEIGHT = 0.2  # of each set, beside 1 for all the simulated scans
AS_ESTIMATED = rules.Overrides()


class Case:
    def __init__(self, image, truth, mask, weight, side):
        volume, self.k, self.weight = Volume(image, mask=mask), int(truth.max()), weight
        scene = Scene.of(volume, None, Runner(1))
        levels = first_levels(scene.level_probes, find_phases(scene.level_probes), self.k)
        self.pilot = Pilot.of(scene, np.sort(levels, axis=0), None, Runner(1))
        self.refit()
        box = tuple(slice(max(n - side, 0) // 2, min((n + side) // 2, n)) for n in volume.shape)
        block = volume.read(box)
        self.origin, self.valid = self.look.levels.mean(axis=0), block.valid
        self.offsets, self.truth = (
            scene.offsets(block, self.origin),
            truth.reshape(volume.shape)[box],
        )

    def refit(self):
        self.look = self.pilot.appearance(AS_ESTIMATED, Runner(1))
        self.traits = rules.traits_of(self.look, self.pilot.steps, AS_ESTIMATED)

    def loss(self, settings):
        rule = dict(zip(rules.RULES, np.exp(settings), strict=True))
        classifier = rules.classifier_with(rule, self.look, self.pilot.steps, AS_ESTIMATED)
        values = classifier.whitened(self.offsets + np.float32(self.origin - classifier.origin))
        shares = memberships(values, self.valid, classifier.classes, classifier.strengths)
        found, true = likeliest(shares)[self.truth > 0], self.truth[self.truth > 0]
        sizes = [np.bincount(labels, minlength=self.k + 1) + 100 for labels in (found, true)]
        return np.log((found != true).mean() + 5e-4) + 2 * np.abs(np.log(sizes[0] / sizes[1])).max()

    def gradient(self, table, nudge):
        settings = table @ self.traits
        up, down = self.loss(settings + nudge), self.loss(settings - nudge)
        slope = np.clip((up - down) / 2, -0.3, 0.3) * nudge / NUDGE**2
        return self.weight * np.outer(slope, self.traits), self.weight * (up + down) / 2


def simulated(seed):
    """None if the scan is beyond any setting, because its levels were not found."""
    scan = scans.simulate(seed, gaps=(2.2, 24), quirks=True)
    case = Case(scan.image, scan.truth, None, 1 / N_SCANS, 224 if scan.image.ndim == 2 else 40)
    found = case.k == scan.k and np.abs(case.look.levels.ravel() - scan.levels).max()
    return case if found and found < 0.4 * np.diff(scan.levels).min() else None


def main():
    rng, table = np.random.default_rng(0), np.array(list(rules.RULES.values()), float)
    with ThreadPoolExecutor(2) as pool:
        cases = list(filter(None, pool.map(simulated, range(N_SCANS))))
        n_simulated = len(cases)
        for members in public.load(sys.argv[1]).values() if len(sys.argv) > 1 else ():
            cases += [Case(*one, PUBLIC_WEIGHT / len(members[:2]), 700) for one in members[:2]]
        momentum = spread = np.zeros_like(table)
        for step in range(1, N_STEPS + 1):
            batch = cases[step % 2 : n_simulated : 2] + cases[n_simulated:]
            nudges = NUDGE * rng.choice([-1, 1], (len(batch), len(table)))
            slopes, losses = zip(
                *pool.map(Case.gradient, batch, [table] * len(batch), nudges), strict=True
            )
            # Adam, with a pull towards 0 on the traits.
            slope = 2 * sum(slopes[: len(batch) + n_simulated - len(cases)]) + sum(
                slopes[len(batch) + n_simulated - len(cases) :]
            )
            slope[:, 1:] += 0.004 * table[:, 1:]
            momentum, spread = 0.9 * momentum + 0.1 * slope, 0.98 * spread + 0.02 * slope**2
            rate = 0.03 * min(1, 2 * (1.02 - step / N_STEPS))
            table = table - rate * momentum / np.sqrt(spread / (1 - 0.98**step) + 1e-10)
            if step % 40 == 0:  # the blur that a pilot finds depends on the table too
                rules.RULES.update(zip(rules.RULES, table.tolist(), strict=True))
                list(pool.map(Case.refit, cases))
                print(f"step {step}: {sum(losses):.3f}", file=sys.stderr, flush=True)
    for name, row in zip(rules.RULES, table, strict=True):
        print(f'    "{name}": {tuple(row.round(2).tolist())},')


if __name__ == "__main__":
    main()
