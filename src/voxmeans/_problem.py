"""An image with the options of a fit, and the summaries of it that the methods share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from voxmeans._adaptive.levels import first_levels, unexplained_share
from voxmeans._adaptive.scene import Scene
from voxmeans._blocks import Runner
from voxmeans._cached import cached_property
from voxmeans._clustering.cells import Cells
from voxmeans._clustering.evidence import Evidence
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.valleys import Peaks, count_peaks
from voxmeans._features.window import window_size
from voxmeans._levels import Levels, count_levels
from voxmeans._options import Options, require_distinct
from voxmeans._phases import find_image_peaks, find_phases
from voxmeans._probes import Probes, take_probes
from voxmeans._rare import with_rare_phases
from voxmeans._summary import Summary, summarise_levels, summarise_sample
from voxmeans._texture.fit import Found, find_textures
from voxmeans._texture.survey import Survey, survey
from voxmeans._volume import Volume

_PROBES = 1 << 14
_SPARE = 0.005  # of the image, left unexplained with one class fewer


@dataclass(frozen=True)
class Problem:
    """Each summary is made on first use, so a method pays only for those that it needs."""

    volume: Volume
    options: Options
    runner: Runner
    padding: tuple[float, ...] | None

    @property
    def is_intensity(self) -> bool:
        return list(self.options.weights) == ["intensity"]

    @property
    def is_texture(self) -> bool:
        return list(self.options.weights) == ["texture"]

    @property
    def is_one_value(self) -> bool:
        return self.is_intensity and self.volume.n_channels == 1

    @cached_property
    def probes(self) -> Probes:
        return take_probes(self.volume, _PROBES // min(self.volume.n_channels, 2), self.runner)

    @cached_property
    def scene(self) -> Scene:
        return Scene.of(self.volume, self.options.shading, self.runner)

    @cached_property
    def full_scene(self) -> Scene:
        """The scene, with probes of any phase that its sample missed."""
        return replace(self.scene, probes=self._more_probes) if self._more_probes else self.scene

    @property
    def _level_probes(self) -> Probes:
        return self.scene.level_probes if self.options.method == "adaptive" else self.probes

    @cached_property
    def _common_peaks(self) -> list[Peaks]:
        return find_phases(self._level_probes, self.census)

    @cached_property
    def _more_probes(self) -> Probes | None:
        """With k given, a rare phase takes only a class that the common ones do not need."""
        k, is_adaptive = self.options.k, self.options.method == "adaptive"
        if not (is_adaptive or (self.options.method == "grid" and self.is_one_value)):
            return None
        if k and count_peaks(self._common_peaks) >= k:
            return None
        more = with_rare_phases(
            self.volume, self.scene.probes if is_adaptive else self.probes, self.runner
        )
        if not (more and k):
            return more
        common = self._level_probes
        levels = first_levels(
            common.balanced, [one.scaled(common.balance) for one in self._common_peaks], k - 1
        )
        return more if unexplained_share(common.balanced, levels) < _SPARE else None

    @cached_property
    def survey(self) -> Survey:
        return survey(self.volume, self.options.radius, self.runner)

    @cached_property
    def textures(self) -> Found:
        return find_textures(self.survey, self.options.k)

    @cached_property
    def levels(self) -> Levels:
        """The coarsest value histogram that has enough levels for k classes, if any has."""
        for levels in self.finer_levels:
            if len(levels.values) >= self.k:
                break
        return levels

    @property
    def census(self) -> Callable[[], Levels] | None:
        return (lambda: next(count_levels(self.volume, self.runner))) if self.is_one_value else None

    @cached_property
    def finer_levels(self) -> Iterator[Levels]:
        return count_levels(self.volume, self.runner)

    @cached_property
    def summary(self) -> Summary:
        if self.is_one_value:
            return summarise_levels(self.volume, self.levels)
        return summarise_sample(self.volume, self.options, lambda: self.survey, self.runner)

    @cached_property
    def cells(self) -> Cells:
        return Cells.of(self.summary.points, 512 if len(self.summary.space.offset) == 1 else 32)

    @cached_property
    def peaks(self) -> list[Peaks]:
        """For intensity, in the image's units; for other features, in the summary's."""
        if self.is_intensity:
            if not self._more_probes:
                return self._common_peaks
            is_adaptive = self.options.method == "adaptive"
            return find_phases(self.full_scene.level_probes if is_adaptive else self._more_probes)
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
