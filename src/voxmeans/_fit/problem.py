"""An image with the options of a fit, and the summaries of it that the methods share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._base.checks import require_distinct
from voxmeans._clustering.cells import Cells
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.valleys import Peaks, count_peaks
from voxmeans._engine.boxes import Runner
from voxmeans._engine.volume import Volume
from voxmeans._features.space import Space, gains_to_first
from voxmeans._features.window import window_size
from voxmeans._fit.options import Options
from voxmeans._fit.summary import Summary, summarise_levels, summarise_sample
from voxmeans._fit.value_histogram import Levels, count_levels
from voxmeans._intensity.count import find_image_peaks
from voxmeans._intensity.search import Search
from voxmeans._intensity.survey import Survey
from voxmeans._texture.find_textures import Found, find_textures
from voxmeans._texture.window_choice import TextureSurvey, survey


@dataclass(frozen=True)
class Problem:
    """Each summary is made on first use, so a method pays only for those that it needs."""

    volume: Volume
    options: Options
    runner: Runner
    padding: tuple[float, ...] | None
    region: Volume  # what is to be labelled

    @property
    def is_intensity(self) -> bool:
        return list(self.options.weights) == ["intensity"]

    @property
    def is_texture(self) -> bool:
        return list(self.options.weights) == ["texture"]

    @property
    def is_one_value(self) -> bool:
        return self.is_intensity and self.volume.n_channels == 1

    @property
    def has_values(self) -> bool:
        """Whether the features are each voxel's own grey or colour, with or without its place."""
        return not self.options.windowed and list(self.options.weights) != ["position"]

    @cached_property
    def value_space(self) -> Space:
        if not self.is_intensity:
            return self.summary.space
        return replace(Space.of_channels(self.volume), channel_gains=self.channel_gains)

    @cached_property
    def channel_gains(self) -> tuple[float, ...] | None:
        if self.options.same_units or self.volume.n_channels == 1:
            return None
        return gains_to_first(self.volume, self.runner)

    @cached_property
    def survey(self) -> Survey:
        method, noise = self.options.method, self.options.overrides.noise
        size = 1 << 17 if method != "adaptive" and self.options.k else 1 << 19  # a start needs less
        seeks_rare = method == "adaptive" or self.is_one_value
        channels = self.value_space.channels(self.volume)
        return Survey(self.volume, channels, self.runner, size, noise, seeks_rare=seeks_rare)

    @cached_property
    def search(self) -> Search:
        options = self.options
        overrides = options.overrides
        overrides = overrides if options.has_background else replace(overrides, shading=0)
        gains, keeps_metric = self.value_space.gain, not self.is_intensity
        return Search(self.survey, overrides, gains, options.max_num_iter, keeps_metric)

    @cached_property
    def texture_survey(self) -> TextureSurvey:
        return survey(self.volume, self.options.radius, self.runner)

    @cached_property
    def textures(self) -> Found:
        return find_textures(self.texture_survey, self.options.k)

    @cached_property
    def levels(self) -> Levels:
        """The coarsest value histogram that has enough levels for k classes, if any has."""
        for levels in self.finer_levels:
            if len(levels.values) >= self.k:
                break
        return levels

    @cached_property
    def finer_levels(self) -> Iterator[Levels]:
        return count_levels(self.volume, self.runner)

    @cached_property
    def summary(self) -> Summary:
        if self.is_one_value:
            return summarise_levels(self.volume, self.levels)
        given = self.volume, self.options, lambda: self.texture_survey
        return summarise_sample(*given, self.channel_gains, self.runner)

    @cached_property
    def cells(self) -> Cells:
        return Cells.of(self.summary.points, 512 if len(self.summary.space.offset) == 1 else 32)

    @cached_property
    def peaks(self) -> list[Peaks]:
        """For intensity, in the image's units; for other features, in the summary's."""
        if self.is_intensity:
            own = self.survey.projection
            return [
                Peaks(
                    one.size * np.abs(own.loadings).max(),
                    own.origin + one.centers @ own.loadings,
                    one.scores,
                )
                for one in self.search.counted
            ]
        points, space = self.summary.points, self.summary.space
        # Windows that overlap are not independent observations.
        n_windows = 2 * points.weights.sum() / window_size(space.halo(space.grid(self.volume)))
        counts = points.weights * min(len(points), n_windows) / points.weights.sum()
        return find_image_peaks(Cells.of(Points(points.table, counts), 32))

    @cached_property
    def evidence(self) -> Evidence | None:
        if self.options.k:
            return None
        return self.textures.evidence if self.is_texture else Evidence.of_valleys(self.peaks)

    @cached_property
    def k(self) -> int:
        return self.options.k or (self.textures.k if self.is_texture else count_peaks(self.peaks))

    def require_distinct(self) -> None:
        if self.is_one_value:
            found, noun = len(self.levels.values), "value"
        else:
            found, noun = self.summary.points.count_distinct(self.k), "feature vector"
        require_distinct(found, self.k, "The image has", noun)
