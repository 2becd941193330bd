"""Fit the adaptive method's classes to the intensities of a scene."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from voxmeans._adaptive.appearance import Appearance, Classifier
from voxmeans._adaptive.levels import settled_levels
from voxmeans._adaptive.pilot import Tile, floored, learn, observe, tile_boxes
from voxmeans._adaptive.relax import Strengths
from voxmeans._adaptive.rules import Overrides, classifier_for, classifier_of, contrast_of
from voxmeans._adaptive.scene import Scene, unshaded
from voxmeans._blocks import Runner
from voxmeans._clustering.gaps import squared_gaps
from voxmeans._probes import Probes
from voxmeans._volume import Spacing, Volume
from voxmeans._volume_block import Block

N_ROUNDS = 3

_FIRST_BLUR = 1.1
_SHARP = 0.15
_TRUST = 1000  # voxels of a tile that one flat probe is worth: those follow the labels' errors


def voxel_steps(volume: Volume) -> Spacing:
    """The spacing along z, y and x; infinite along an axis with no neighbours."""
    steps = (1.0, 1.0, 1.0, *(volume.spacing or ()))[-3:]
    has_neighbours = [side > 1 or volume.size == 1 for side in volume.shape]
    return tuple(np.where(has_neighbours, steps, math.inf).tolist())


@dataclass(frozen=True)
class Pilot:
    """A few tiles of a scene, and first guesses at how its classes look."""

    tiles: list[Tile]
    first_look: Appearance
    noise: np.ndarray
    trust: np.ndarray
    steps: Spacing

    @classmethod
    def of(cls, scene: Scene, levels: np.ndarray, blur: float | None, runner: Runner) -> "Pilot":
        volume, probes, steps = scene.volume, scene.level_probes, voxel_steps(scene.volume)
        levels, support = settled_levels(probes.balanced, levels * probes.balance)
        nearest, shares = _nearest(probes.balanced.means, levels)
        levels = levels / probes.balance
        widths = tuple((_FIRST_BLUR if blur is None else blur) * min(steps) / s for s in steps)
        covariance = floored(np.diag(1.5 * probes.noise**2), levels, probes.noise)
        look = Appearance(levels, covariance, np.ones(len(levels)), shares, widths, (0.08,) * 3)

        origin, calm = levels.mean(axis=0), probes.flatness(8) > 0.3
        calm |= ~np.isin(nearest, nearest[calm])
        boxes, fields = (
            tile_boxes(volume.shape, probes.places[:, calm], nearest[calm]),
            scene.fields,
        )

        def tile_of(block: Block) -> Tile:
            return Tile(unshaded(block, fields, origin), origin, block.valid)

        tiles = list(volume.map(tile_of, boxes, runner, "Fitting"))
        # Blur hides how far out the darkest and the brightest class lie, if they are thin. A class
        # between them would only drift.
        support[1:-1] = len(probes)
        return cls(tiles, look, probes.noise, _TRUST * support, steps)

    def appearance(self, overrides: Overrides, runner: Runner) -> Appearance:
        starts = [self.first_look]
        if overrides.blur is None:
            # Assumed blur would swallow the thin layers of a sharp image, and then confirm itself.
            starts.append(replace(self.first_look, blur=(0.0,) * 3))
        blurred, *sharp = (self._round(look, overrides, runner) for look in starts)
        misfits = [np.linalg.slogdet(look.covariance)[1] for look in (blurred, *sharp)]
        is_sharp = sharp and max(sharp[0].blur) < _SHARP and misfits[1] <= misfits[0]
        look = sharp[0] if is_sharp else blurred
        for _ in range(N_ROUNDS - 1):
            look = self._round(look, overrides, runner)
        return replace(look, vanished=tuple({*look.vanished, *blurred.vanished}))

    def _round(self, look: Appearance, overrides: Overrides, runner: Runner) -> Appearance:
        classifier = classifier_for(look, self.steps, overrides)
        of_tile = partial(observe, classifier=classifier, look=look)
        parts = zip(*runner.map(of_tile, self.tiles, "Fitting"), strict=True)
        sums = [np.sum(part, axis=0) for part in parts]
        return learn(sums, classifier, look, self.noise, self.trust, overrides.blur is None)


def voxel_by_voxel(
    probes: Probes, levels: np.ndarray, steps: Spacing, overrides: Overrides
) -> tuple[Appearance, Classifier]:
    """For separate groups, or values in no spatial order: neighbours have nothing to add."""
    values, k = probes.values[:, ~probes.is_hot], len(levels)
    nearest, shares = _nearest(values * probes.balance[:, np.newaxis], levels * probes.balance)
    misfit = values - levels[nearest].T
    covariance = floored(misfit @ misfit.T / len(nearest), levels, np.zeros(len(values)))
    look = Appearance(levels, covariance, np.ones(k), shares, (0.0,) * 3, (1.0,) * 3)
    smoothing = overrides.smoothing or 0.0
    blur, reach = [
        tuple((width or 0.0) * min(steps) / step for step in steps)
        for width in (overrides.blur, bool(smoothing))
    ]
    # Class sizes count only for classes that stand apart; else the large ones would eat the rest.
    apart = contrast_of(levels @ np.linalg.inv(np.linalg.cholesky(covariance)).T, shares) > 4
    return look, classifier_of(look, Strengths(blur, reach, smoothing), 0, float(apart), overrides)


def _nearest(values: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest level of each value, and the share of each level."""
    unit = float(np.ptp(levels, axis=0).max()) or 1.0
    nearest = squared_gaps(values, levels, unit).argmin(axis=0)
    return nearest, (np.bincount(nearest, minlength=len(levels)) + 1) / (len(nearest) + len(levels))
