"""What a model of the default method holds, and how it labels an image with that."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import Box, Shape, shape_of
from voxmeans._intensity.background import ENVELOPES, Field
from voxmeans._intensity.classes import Cuts, Gaussians
from voxmeans._intensity.deblurring import MAX_WIDTH, Deblurring
from voxmeans._intensity.doubt import Doubt
from voxmeans._intensity.projection import Projection
from voxmeans._intensity.proposals import Proposal, nearest_level
from voxmeans._intensity.score import WEIGHTS, Answer
from voxmeans._intensity.search import REFERENCE_STEPS
from voxmeans._intensity.survey import Survey, framed_planes, planes_of
from voxmeans._intensity.tiles import Channels
from voxmeans._region.coarse import Coarse
from voxmeans._spatial.diffusion import Diffusion

BACKGROUNDS = {
    "none": None,
    "shading": "smooth shading taken out",
    "opening": "the uneven ground under bright objects taken out",
    "closing": "the uneven ground about dark objects taken out",
}
RULES = {
    "k-means": "divided by k-means",
    "medians": "divided midway between the classes' levels on flat ground",
    "balanced": "divided so that small classes count nearly as much as large ones",
    "log": "divided on a log scale, since the bright objects differ in brightness",
    "gaussians": "divided into classes that each have their own spread of colour",
    "given": "divided by k-means from the given start",
    "atlas": "divided into classes with their own spread, each likelier where the atlas expects it",
    "deblurred": "explained as even phases seen through a blur",
}


@dataclass(frozen=True)
class Background:
    """The kind of background that the fit took out. Each image's own is found anew."""

    kind: str
    degree: int | None  # of the shading, if the user gave it
    windows: tuple[float, ...]  # of an opening or closing, in voxels
    shape: Shape  # of the fitted image
    ranges: np.ndarray  # (2, plane): the least and the greatest value of its field
    pivots: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(
        cls, field: Field | None, survey: Survey, degree: int | None, windows: tuple[float, ...]
    ) -> "Background":
        shape, zeros = survey.volume.shape, np.zeros(len(survey.planes))
        if not field:
            return cls("none", degree, windows, shape, np.array([zeros, zeros]), zeros, zeros)
        ranges = np.array(
            [end(field.values, axis=(1, 2, 3)) for end in (np.min, np.max)], np.float64
        )
        return cls(field.kind, degree, windows, shape, ranges, field.pivots, field.slopes)


@dataclass(frozen=True)
class Intensities:
    projection: Projection
    background: Background
    diffusion: Diffusion
    rule: str
    classes: Cuts | Gaussians | Deblurring
    blur: float  # in voxels
    noise: float  # in the image's units
    doubt: Doubt | None  # None if the classes are no phases, so that no fraction is the true one

    @property
    def estimates(self) -> dict[str, float]:
        classes, n_steps = self.classes, float(self.diffusion.n_steps)
        smoothing = classes.strengths.smoothing if isinstance(classes, Deblurring) else n_steps
        return {"smoothing": smoothing, "blur": self.blur, "noise": self.noise}

    @property
    def description(self) -> str:
        if isinstance(self.classes, Cuts | Gaussians) and self.classes.k == 1:
            return "The values make one class."
        n = self.diffusion.n_steps
        before = [
            f"{n} step{'s' if n > 1 else ''} of denoising" if n else None,
            BACKGROUNDS[self.background.kind],
        ]
        done = " and ".join(filter(None, before))
        return f"{f'With {done}, the' if done else 'The'} values were {RULES[self.rule]}."

    def check(self, k: int, n_channels: int) -> None:
        """Refuse what a fit could not have made: kernels do not check bounds."""
        d, own, classes = len(self.projection.matrix), self.background, self.classes
        shapes: list[tuple[Any, Shape]] = [
            (self.projection.origin, (n_channels,)),
            (self.projection.matrix, (d, n_channels)),
            (self.projection.loadings, (d, n_channels)),
            *((own.ranges, (2, d)), (own.pivots, (d,)), (own.slopes, (d,))),
            *((own.windows, (3,)), (self.diffusion.conductances, (3,))),
            *classes.shapes(k, d),
            *((one, (2, k)) for one in (vars(self.doubt).values() if self.doubt else ())),
        ]
        if any(np.shape(array) != shape for array, shape in shapes):
            raise ValueError("the classes do not fit the channels")
        if own.kind not in BACKGROUNDS or self.rule not in RULES:
            raise ValueError("the background or the rule is unknown")
        widths = (
            *self.diffusion.conductances,
            (own.degree or 0) / 8,
            self.diffusion.n_steps / 1000,
        )
        if not 0 <= min(widths) <= max(widths) <= 1 or min(own.windows) < 0:
            raise ValueError("a width is out of range")
        if isinstance(classes, Deblurring):
            classes.strengths.check()

    def rescaled(self, ratios: np.ndarray) -> "Intensities":
        """For a grid with so many voxels, along z, y and x, to one of the fitted image."""
        classes = self.classes
        if isinstance(classes, Deblurring):
            classes = replace(classes, strengths=classes.strengths.rescaled(ratios, MAX_WIDTH))
        conductances = np.square(ratios) * self.diffusion.conductances
        stretch = float(conductances.max() / (max(self.diffusion.conductances) or 1)) or 1.0
        n_steps = min(math.ceil(self.diffusion.n_steps * stretch - 1e-6), 1000)
        diffusion = Diffusion(n_steps, tuple((conductances / stretch).clip(max=1).tolist()))
        background = replace(
            self.background, windows=tuple((ratios * self.background.windows).tolist())
        )
        return replace(self, background=background, diffusion=diffusion, classes=classes)

    def fields(self, survey: Survey, centers: np.ndarray) -> tuple[Field, ...]:
        """The backgrounds of the surveyed image, in the order in which they come off."""
        own, levels = self.background, self.projection.projected(centers)
        if own.kind in ENVELOPES:
            return tuple(filter(None, [survey.envelope(own.kind, own.windows, own.pivots)]))
        field = survey.shading(own.degree)
        if field and own.degree is None and not self._gains_by(field, survey, levels):
            field = None
        may_be_a_crop = own.ranges.any() and own.shape != survey.volume.shape
        shade = self._shade(field, survey, levels) if may_be_a_crop else None
        return tuple(filter(None, [field, shade]))

    def _gains_by(self, field: Field, survey: Survey, levels: np.ndarray) -> bool:
        """By the fit's score, which leans to what the fit chose."""
        scores = []
        for view in (survey.view(REFERENCE_STEPS, one) for one in (None, field)):
            classes = self.classes
            if isinstance(classes, Deblurring):
                classes = nearest_level(levels, view, classes.whitening)
            scores.append(Answer(Proposal(self.rule, classes), view, view).score)
        lean = 1 if self.background.kind == "shading" else -0.5
        return scores[1] < scores[0] + lean * WEIGHTS["shading"] * field.complexity

    def _shade(self, field: Field | None, survey: Survey, levels: np.ndarray) -> Field | None:
        """A field has no mean of its own, but a crop of the fitted image may lie in its shade.

        This is the constant field, within the fitted one's range, that brings the values to the
        classes' levels.
        """
        own, view = self.background, survey.view(REFERENCE_STEPS, field)
        point = Coarse((np.zeros(1),) * 3)
        shifts = np.vstack([0 * own.pivots, np.linspace(own.ranges[0], own.ranges[1], 64)]).T
        trial = Field("shading", point, shifts, own.pivots, own.slopes)
        stride = len(view.counts) // 1024 + 1
        moved = trial.removed(view.values[:, np.newaxis, ::stride], shifts[..., np.newaxis])
        width = max(self.noise * np.abs(self.projection.matrix).max() / 2, 1)
        gaps = np.min([np.linalg.norm(moved.T - level, axis=2) for level in levels], axis=0) / width
        fits = view.flat_counts[::stride] @ np.exp(-0.5 * np.minimum(gaps, 9) ** 2)
        # A crop with one phase fits any class alike; then the smaller shift is the likelier.
        sizes = np.linalg.norm(shifts, axis=0)
        best = (fits * np.where(sizes > 0, 0.95 - 0.1 * sizes / sizes.max(), 1)).argmax()
        return (
            replace(trial, values=shifts[:, best].reshape(-1, 1, 1, 1).astype("f4"))
            if best
            else None
        )


@dataclass(frozen=True)
class Correction:
    """Takes the backgrounds out of the blocks of one image."""

    projection: Projection
    channels: Channels
    fields: tuple[Field, ...]

    def planes(self, block: Block, diffusion: Diffusion | None = None) -> np.ndarray:
        """(plane, z, y, x): with the halo, or denoised and for the core alone."""
        if diffusion is None:
            return self._removed(planes_of(block, self.channels, self.projection), block.outer)
        planes, frame = framed_planes(block, self.channels, self.projection)
        return self._removed(
            frame.tiles(diffusion.applied(planes, frame))[:, 0][:, *block.core], block.box
        )

    def change(self, block: Block) -> np.ndarray:
        """(z, y, x, channel): what the correction adds to a block's values."""
        before = replace(self, fields=()).planes(block)
        change = np.nan_to_num(self._removed(before, block.outer) - before)
        return np.tensordot(change, self.projection.loadings, (0, 0))

    def background(self, box: Box) -> np.ndarray:
        """(z, y, x, channel): what the backgrounds add to a middling value."""
        loadings = self.projection.loadings
        parts = (np.tensordot(field.over(box), loadings, (0, 0)) for field in self.fields)
        return sum(parts, np.zeros((*shape_of(box), loadings.shape[1])))

    def _removed(self, planes: np.ndarray, box: Box) -> np.ndarray:
        for field in self.fields:
            planes = field.removed(planes, field.over(box))
        return planes
