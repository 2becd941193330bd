"""What an adaptive model holds beyond its centres, and how it labels an image with that."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from voxmeans._adaptive.appearance import Classifier
from voxmeans._adaptive.relax import Strengths, memberships
from voxmeans._adaptive.rules import MAX_WIDTH
from voxmeans._adaptive.scene import Scene, unshaded
from voxmeans._adaptive.shading import Field, rematched
from voxmeans._blocks import Shape
from voxmeans._volume import Spacing, Volume
from voxmeans._volume_block import Block

# Gives the (k, z, y, x) class probabilities of a block's core.
BlockShares = Callable[[Block], np.ndarray]


@dataclass(frozen=True)
class Adaptation:
    classifier: Classifier
    fields: tuple[Field, ...]  # of the fitted image, for each channel
    degree: int | None  # of the shading, if it was given
    blur: float
    noise: float

    @property
    def estimates(self) -> dict[str, float]:
        return {
            "smoothing": self.classifier.strengths.smoothing,
            "blur": self.blur,
            "noise": self.noise,
        }

    def check(self, k: int, n_channels: int) -> None:
        classifier, classes = self.classifier, self.classifier.classes
        arrays = (
            classifier.origin,
            classifier.whitening,
            classes.levels,
            classes.precisions,
            classes.log_odds,
        )
        shapes = [(n_channels,), (n_channels, n_channels), (k, n_channels), (k,), (k,)]
        if [array.shape for array in arrays] != shapes or len(self.fields) != n_channels:
            raise ValueError("the classes do not fit the channels")
        classifier.strengths.check()

    def matched(self, scene: Scene, centers: np.ndarray) -> Scene:
        """The scene, with its shading measured from that of the fitted image."""
        fields = tuple(
            own
            if fitted.is_flat
            else (*own, rematched(fitted, scene.level_probes, channel, centers[:, channel]))
            for channel, (own, fitted) in enumerate(zip(scene.fields, self.fields, strict=True))
        )
        return Scene(scene.volume, scene.probes, fields)

    def sharer(self, scene: Scene, fitted: Spacing | None) -> tuple[BlockShares, Shape]:
        """A function from a block to its probabilities, and the halo that the block needs."""
        classifier, fields = self.classifier, scene.fields
        strengths = on_grid(classifier.strengths, fitted, scene.volume)

        def shares(block: Block) -> np.ndarray:
            values = classifier.whitened(unshaded(block, fields, classifier.origin))
            return memberships(values, block.valid, classifier.classes, strengths)[:, *block.core]

        return shares, strengths.halo


def on_grid(strengths: Strengths, fitted: Spacing | None, volume: Volume) -> Strengths:
    """Widths keep their physical size where both spacings are known, and in one unit."""
    ratios = np.ones(3)
    if fitted and volume.spacing and 0.01 < fitted[-1] / volume.spacing[-1] < 100:
        n = min(len(fitted), volume.ndim)
        ratios[-n:] = np.divide(fitted[-n:], volume.spacing[-n:])
    ratios *= np.array(volume.shape) > 1
    blur, reach = (
        tuple(np.minimum(ratios * widths, MAX_WIDTH).tolist())
        for widths in (strengths.blur, strengths.reach)
    )
    return replace(strengths, blur=blur, reach=reach)
