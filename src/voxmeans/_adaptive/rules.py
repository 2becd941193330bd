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
TRAITS = (
    "1",
    "contrast",
    "blur",
    "detail",
    "mottling",
    "raggedness",
    "correlation",
    "volume",
    "variety",
    "unevenness",
)
RULES = {
    "blur": (0.09, -0.08, 0.0, 0.06, -0.32, -0.21, -0.15, 0.11, 0.01, 0.01),
    "reach": (-0.13, -0.2, 0.2, -0.21, -0.0, 0.12, 0.12, -0.13, 0.01, 0.08),
    "smoothing": (1.57, -0.25, -0.2, -0.42, 0.22, 0.22, 0.04, 0.16, 0.03, 0.15),
    "variance": (1.33, 1.06, 0.2, -0.0, -0.68, -0.11, 0.37, -0.62, -0.08, -0.02),
    "leak": (-0.37, 0.58, -1.01, -0.51, 0.16, 0.32, -0.13, 0.17, -0.04, -0.05),
    "gain": (1.55, 0.83, -0.63, 0.02, -0.54, 0.65, -0.47, 0.09, 0.08, -0.1),
    "memory": (-1.7, 0.82, 0.83, 0.08, 0.29, 0.36, 0.39, 0.02, 0.68, 0.11),
    "step": (-0.5, -0.28, 0.1, -0.11, -0.24, 0.1, -0.01, 0.27, -0.11, -0.26),
    "spreads": (-1.78, 0.26, 0.17, -0.87, -0.06, -0.34, 0.42, 0.34, -0.65, -0.48),
    "sizes": (-3.08, -0.03, -0.62, 0.61, 0.1, -0.03, -0.28, -0.17, 0.64, 0.29),
    "caution": (0.53, 0.5, 0.45, 0.47, -0.55, -0.25, 0.09, 0.05, -0.3, -0.06),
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
    changes = np.average(look.changes, weights=nearness**2)
    return np.array(
        [
            1,
            np.log(np.clip(contrast_of(levels, look.shares), 1.5, _MOST_CONTRAST) / 5),
            min(_blur_of_edges(look, steps), 1.8) - 0.8,
            np.log(np.clip(changes / look.variety, 0.03, 0.5) / 0.15),
            np.log(np.clip(look.mottling, 1, 2.5)),
            np.log(np.clip(look.raggedness, 1, 2.5)),
            np.clip(look.correlation, 0, 0.8) - 0.3,
            np.clip(nearness.sum(), 2, 3) - 2.5,
            np.log(np.clip(look.variety, 0.03, 1) / 0.5),
            np.log(look.spreads.max() / look.spreads.min()),
        ]
    )


def classifier_with(
    rule: dict[str, float], look: Appearance, steps: Spacing, overrides: Overrides
) -> Classifier:
    nearness = _nearness(look, steps)
    blur = _blur_of_edges(look, steps)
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
    # Small differences of spread are often mottling; large ones tell classes apart.
    of_spreads = min(max(rule["spreads"], np.log(look.spreads.max() / look.spreads.min()) - 0.7), 1)
    return classifier_of(look, strengths, of_spreads, min(rule["sizes"], 1), overrides)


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
    # A class that stands clear of all others gains nothing from its spread, and might flood them.
    overlaps = np.clip(2 - _gaps(look.levels @ whitening) / 4, 0, 1)
    precisions = look.spreads ** (-2 * of_spreads * overlaps)
    log_odds = np.log(precisions) * len(origin) / 2 / strengths.variance + of_sizes * np.log(
        look.shares
    )
    classes = Classes((look.levels - origin) @ whitening, precisions, log_odds)
    return Classifier(origin, whitening, classes, strengths)


def contrast_of(levels: np.ndarray, shares: np.ndarray) -> float:
    """The usual distance from a class to the nearest other."""
    return float(np.exp(np.average(np.log(_gaps(levels) + 1e-9), weights=np.sqrt(shares))))


def _gaps(levels: np.ndarray) -> np.ndarray:
    gaps = np.linalg.norm(levels[:, np.newaxis] - levels, axis=2)
    np.fill_diagonal(gaps, 1e9)
    return gaps.min(axis=1)


def _whitening(look: Appearance, overrides: Overrides) -> np.ndarray:
    if overrides.noise:
        return np.eye(len(look.covariance)) / overrides.noise
    scales = np.sqrt(np.diag(look.covariance))
    variances, axes = np.linalg.eigh(look.covariance / np.outer(scales, scales))
    return (axes / np.sqrt(variances)) @ axes.T / scales[:, np.newaxis]


def _blur_of_edges(look: Appearance, steps: Spacing) -> float:
    """Along an axis that no edge crosses, or that has unrelated slices, the blur says nothing."""
    changes = np.array(look.changes)
    crossings = np.where(changes < 0.25, changes, 0) + 1e-6
    return float(np.average(look.blur, weights=crossings * (min(steps) / np.array(steps)) ** 2))


def _nearness(look: Appearance, steps: Spacing) -> np.ndarray:
    """Neighbours count by their distance, or less where classes change faster than that says."""
    changes = np.array(look.changes) + 0.1
    by_changes = (1.5 * changes[np.isfinite(steps)].min() / changes) ** 2
    return np.minimum(min(steps) / np.array(steps), by_changes)
