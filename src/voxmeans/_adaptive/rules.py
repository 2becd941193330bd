"""From what an image looks like to the strengths that label it best."""

from dataclasses import dataclass

import numpy as np

from voxmeans._adaptive.appearance import Appearance, Classifier
from voxmeans._adaptive.relax import Classes, Strengths
from voxmeans._volume import Spacing

MAX_WIDTH = 3.5  # voxels, of the blur and of the neighbourhood
_MOST_CONTRAST = 12

# The logarithm of each setting is linear in these traits of the image. `benchmarks/tune.py` fits
# the coefficients.
TRAITS = ("1", "contrast", "blur", "detail", "mottling", "raggedness", "correlation", "volume")
RULES = {
    "blur": (0.17, -0.11, -0.16, -0.07, -0.23, 0, 0, 0.06),
    "reach": (0.04, 0.04, 0.39, 0.21, -0.27, 0, 0, -0.25),
    "smoothing": (1.39, -0.43, -0.19, -0.53, 0.72, 0, 0, -0.06),
    "variance": (1.58, 0.63, 0.36, -0.24, -0.03, 0, 0, -0.26),
    "leak": (-0.83, 0.87, -0.14, -0.16, 0.44, 0, 0, 0.31),
    "gain": (1.28, 0.63, -0.39, 0.04, -0.37, 0, 0, 0.02),
    "memory": (-2.45, 1.04, 0.6, 0.37, 0.15, 0, 0, -0.82),
    "step": (0.02, -0.39, 0.08, -0.08, -0.21, 0, 0, 0.29),
    "spreads": (-0.82, -0.63, 0.17, -0.37, 0.17, 0, 0, -0.15),
    "sizes": (-3.05, 0.81, 0.02, 1.05, -0.29, 0, 0, -0.36),
    "caution": (0, 0, 0, 0, 0, 0, 0, 0),
}


@dataclass(frozen=True)
class Overrides:
    """What the user has set; None is estimated."""

    smoothing: float | None = None
    blur: float | None = None
    noise: float | None = None


def classifier_for(look: Appearance, steps: Spacing, overrides: Overrides) -> Classifier:
    """`steps` is the spacing along z, y and x, and infinite along an axis of one voxel."""
    settings = np.array(list(RULES.values())) @ traits_of(look, steps, overrides)
    return classifier_with(
        dict(zip(RULES, np.exp(settings).tolist(), strict=True)), look, steps, overrides
    )


def traits_of(look: Appearance, steps: Spacing, overrides: Overrides) -> np.ndarray:
    nearness = _nearness(look, steps)
    levels = (look.levels - look.levels[0]) @ _whitening(look, overrides)
    changes = np.array(look.changes)[nearness > 0]
    return np.array(
        [
            1,
            np.log(np.clip(contrast_of(levels, look.shares), 1.5, _MOST_CONTRAST) / 5),
            min(np.average(look.blur, weights=nearness), 1.8) - 0.8,
            np.log(np.clip(changes.min(), 0.008, 0.3) / 0.08),
            np.log(np.clip(look.mottling, 1, 2.5)),
            np.log(np.clip(look.raggedness, 1, 2.5)),
            np.clip(look.correlation, 0, 0.8) - 0.3,
            np.clip(nearness.sum(), 2, 3) - 2.5,
        ]
    )


def classifier_with(
    rule: dict[str, float], look: Appearance, steps: Spacing, overrides: Overrides
) -> Classifier:
    nearness = _nearness(look, steps)
    blur = float(np.average(look.blur, weights=nearness))
    # With no blur these come to plain mean-field updates, which leave a clean image as it is.
    blurred = min(blur / 0.5, 1) ** 2
    strengths = Strengths(
        blur=tuple(min(width * rule["blur"], MAX_WIDTH) for width in look.blur),
        reach=tuple((min(rule["reach"], MAX_WIDTH) * nearness).tolist()),
        smoothing=rule["smoothing"] if overrides.smoothing is None else overrides.smoothing,
        variance=rule["variance"],
        leak=rule["leak"] * blur**2,
        gain=1 + rule["gain"] * blur**2,
        memory=min(rule["memory"], 0.8) * blurred,
        step=min(rule["step"], 1),
        caution=rule["caution"],
    )
    return classifier_of(look, strengths, min(rule["spreads"], 1), min(rule["sizes"], 1), overrides)


def classifier_of(
    look: Appearance, strengths: Strengths, of_spreads: float, of_sizes: float, overrides: Overrides
) -> Classifier:
    """`of_spreads` and `of_sizes`, from 0 to 1, are how far those differences count."""
    origin, whitening = look.levels.mean(axis=0), _whitening(look, overrides)
    if any(strengths.blur):
        # On a quiet image the model's own faults outweigh the noise, and must not be chased.
        whitening = whitening * min(
            _MOST_CONTRAST / contrast_of(look.levels @ whitening, look.shares), 1
        )
    precisions = look.spreads ** (-2 * of_spreads)
    log_odds = np.log(precisions) * len(origin) / 2 + of_sizes * np.log(look.shares)
    classes = Classes((look.levels - origin) @ whitening, precisions, log_odds)
    return Classifier(origin, whitening, classes, strengths)


def contrast_of(levels: np.ndarray, shares: np.ndarray) -> float:
    """The usual distance from a class to the nearest other."""
    gaps = np.linalg.norm(levels[:, np.newaxis] - levels, axis=2)
    np.fill_diagonal(gaps, 1e9)
    return float(np.exp(np.average(np.log(gaps.min(axis=1) + 1e-9), weights=np.sqrt(shares))))


def _whitening(look: Appearance, overrides: Overrides) -> np.ndarray:
    if overrides.noise:
        return np.eye(len(look.covariance)) / overrides.noise
    scales = np.sqrt(np.diag(look.covariance))
    variances, axes = np.linalg.eigh(look.covariance / np.outer(scales, scales))
    return (axes / np.sqrt(variances)) @ axes.T / scales[:, np.newaxis]


def _nearness(look: Appearance, steps: Spacing) -> np.ndarray:
    """Neighbours count by their distance, or less where classes change faster than that says."""
    changes = np.array(look.changes) + 1e-3
    return np.minimum(
        min(steps) / np.array(steps), 1.5 * changes[np.isfinite(steps)].min() / changes
    )
