"""Classes that a user has set: by cuts, by strokes, by an atlas, or by joining others."""

from dataclasses import dataclass, replace

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._intensity.classifier import Correction
from voxmeans._intensity.projection import Projection
from voxmeans._markers.planes import FeatureBank
from voxmeans._model.labeller import IntensityLabeller, Labeller
from voxmeans._spatial.diffusion import Diffusion

_DENOISING = 4  # steps
_LEAST_PRIOR = 1e-3  # an atlas never fits so well that it can rule a class out
_MOST_BYTES = 128 << 20  # of one block's features


@dataclass(frozen=True)
class Thresholds:
    cuts: np.ndarray  # in the image's units; a value on a cut belongs to the class above it

    description = "The values were divided at the given thresholds."


@dataclass(frozen=True)
class Regrouped:
    labels: tuple[int, ...]  # for each class of the model beneath


@dataclass(frozen=True)
class Seeded:
    """Log odds that are linear in the features. The model beneath is the unaided fit."""

    projection: Projection
    bank: FeatureBank
    weights: np.ndarray  # (k, 1 + feature), with the constant first

    description = "The classes follow the markers, by value, surroundings and texture."

    def check(self, k: int, n_channels: int) -> None:
        d, bank = len(self.projection.matrix), self.bank
        shapes = self.projection.origin.shape, self.projection.matrix.shape, bank.bounds.shape
        is_sound = shapes == ((n_channels,), (d, n_channels), (2, d)) and 2 <= bank.n_widths <= 5
        is_sound &= len(bank.nearness) == 3 and 0 <= min(bank.nearness) <= max(bank.nearness) <= 1
        if not is_sound or self.weights.shape != (k, 1 + len(bank.kinds(k))):
            raise ValueError("the weights do not fit the features")


class RegroupedLabeller(Labeller):
    def __init__(self, beneath: Labeller, labels: tuple[int, ...]) -> None:
        self._beneath, self.k = beneath, max(labels)
        self._labels = np.array([0, *labels], np.min_scalar_type(self.k))
        self.label_size = beneath.label_size
        self.take_blocks_of(beneath)

    def costs(self, block: Block) -> np.ndarray:
        return -np.log(self.joined(self._beneath.block_probabilities(block)) + 1e-30)

    def joined(self, parts: np.ndarray) -> np.ndarray:
        """From a plane for each class beneath, to one for each of these."""
        sums = np.zeros((self.k, *parts.shape[1:]), np.float32)
        for label, part in zip(self._labels[1:], parts, strict=True):
            sums[label - 1] += part
        return sums

    def label(self, block: Block, out: np.ndarray) -> None:
        own = np.empty(len(out), np.min_scalar_type(self._beneath.k))
        self._beneath.label(block, own)
        self._labels.take(own, out=out, mode="clip")

    def corrected(self, block: Block) -> np.ndarray:
        return self._beneath.corrected(block)


class AtlasLabeller(Labeller):
    """The blocks carry "priors"."""

    def __init__(self, beneath: Labeller) -> None:
        self._beneath, self.k = beneath, beneath.k
        self.take_blocks_of(beneath)

    def costs(self, block: Block) -> np.ndarray:
        return self._beneath.costs(block) - np.log(priors_of(block)[:, *block.core])

    def corrected(self, block: Block) -> np.ndarray:
        return self._beneath.corrected(block)


def priors_of(block: Block) -> np.ndarray:
    """(k, z, y, x), on any scale. Where all are 0, every class is as likely as any other."""
    priors = np.nan_to_num(np.moveaxis(block.extras["priors"], -1, 0).astype(np.float32), posinf=0)
    return priors.clip(0) / np.maximum(priors.clip(0).sum(axis=0), 1e-30) + np.float32(_LEAST_PRIOR)


class Features:
    """Gives the table of a block's core. A fit may keep it, to label with it afterwards."""

    def __init__(self, unaided: Labeller, correction: Correction, bank: FeatureBank) -> None:
        self.unaided, self.correction, self.bank = unaided, correction, bank
        self.kinds, self.kept = bank.kinds(unaided.k), dict[str, np.ndarray]()
        self._diffusion = Diffusion(_DENOISING, tuple(np.minimum(bank.nearness, 1) ** 2))
        own = np.maximum(unaided.halo, self._diffusion.halo) + bank.halo
        self.halo = tuple(own.tolist())
        self.size = min(_MOST_BYTES // (4 * len(self.kinds)), 1 << 20 if own[0] else 1 << 18)

    def table(self, block: Block, keeps: bool = False) -> np.ndarray:
        """(feature, z, y, x); NaN where a voxel is not valid."""
        if (table := self.kept.get(key := repr(block.box))) is not None:
            return table
        wider, core = block.widened(self.bank.halo)
        raw = replace(self.correction, fields=()).planes(block)[:, *wider.core]
        unaided = self.unaided.block_probabilities(wider) + 0 * raw[:1]
        planes = self.bank.features(raw, self.correction.planes(wider, self._diffusion), unaided)
        table = np.empty((len(self.kinds), *block.core_shape), np.float32)
        for row, (_, plane) in zip(table, planes, strict=True):
            row[:] = plane[core]
        return self.kept.setdefault(key, table) if keeps else table


class SeededLabeller(Labeller):
    def __init__(self, features: Features, weights: np.ndarray) -> None:
        self._features, self._weights = features, weights.astype(np.float32)
        self.k, self.halo, self.size = len(weights), features.halo, features.size

    def costs(self, block: Block) -> np.ndarray:
        odds = np.tensordot(self._weights[:, 1:], self._features.table(block), 1)
        return np.nan_to_num(-odds - self._weights[:, :1, np.newaxis, np.newaxis], copy=False)

    def corrected(self, block: Block) -> np.ndarray:
        return self._features.unaided.corrected(block)


def correction_under(unaided: Labeller, projection: Projection) -> Correction:
    """The unaided fit's own planes and background, if it has any."""
    if isinstance(unaided, IntensityLabeller):
        return unaided.correction
    return Correction(projection, _values_of, ())


def _values_of(block: Block) -> np.ndarray:
    return block.values
