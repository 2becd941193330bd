"""Why a number of classes was chosen."""

import math
from dataclasses import dataclass, replace

from voxmeans._clustering.valleys import Peaks, best_for, count_peaks

_SHOWN_BEYOND = 3


@dataclass(frozen=True)
class Evidence:
    """The grounds for an automatic number of classes.

    Attributes
    ----------
    n_clusters, runner_up : int
        The number chosen, and the next most likely one.
    criterion : {"valley", "silhouette", "odds"}
        A valley score says how distinct the k-th density peak is; from 1 up, it is a class. A
        silhouette is larger for a better partition. For textures, the score is the odds that
        the two most alike of k classes differ; the largest k with odds above 1 is chosen.
    candidates : tuple of int
    scores : tuple of float
        One for each candidate.
    """

    n_clusters: int
    runner_up: int
    criterion: str
    candidates: tuple[int, ...]
    scores: tuple[float, ...]

    @classmethod
    def of_valleys(cls, found: list[Peaks]) -> "Evidence":
        k = count_peaks(found)
        scores = {}
        for candidate in range(2, k + _SHOWN_BEYOND + 1):
            peaks = best_for(found, candidate)
            scores[candidate] = float(peaks.scores[-1]) if peaks else 0.0
        # Whichever is nearer the bar, by ratio: the last peak in, or the first peak out.
        runner_up = k - 1 if k > 1 and scores[k] * scores[k + 1] < 1 else k + 1
        return cls(k, runner_up, "valley", tuple(scores), tuple(scores.values()))

    @classmethod
    def of_silhouettes(cls, scores: dict[int, float], k: int) -> "Evidence":
        runner_up = max((other for other in scores if other != k), key=scores.__getitem__)
        return cls(k, runner_up, "silhouette", tuple(scores), tuple(scores.values()))

    @classmethod
    def of_mergers(cls, log_odds: dict[int, float], k: int) -> "Evidence":
        shown = {n: odds for n, odds in log_odds.items() if n <= k + _SHOWN_BEYOND}
        runner_up = k - 1 if k > 1 and shown[k] + shown.get(k + 1, -math.inf) < 0 else k + 1
        scores = tuple(math.exp(min(odds, 30)) for odds in shown.values())
        return cls(k, runner_up, "odds", tuple(shown), scores)

    def revised(self, k: int) -> "Evidence":
        """For a number that a later check preferred."""
        return (
            self if k == self.n_clusters else replace(self, n_clusters=k, runner_up=self.n_clusters)
        )

    def beside(self, n_others: int) -> "Evidence":
        """The same grounds, with so many more clusters that lie far from these."""
        candidates = tuple(k + n_others for k in self.candidates)
        k, runner_up = self.n_clusters + n_others, self.runner_up + n_others
        return Evidence(k, runner_up, self.criterion, candidates, self.scores)
