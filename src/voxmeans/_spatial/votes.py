"""A light spatial prior for k-means classes: each voxel's label is a vote for those about it.

Votes are whole numbers and reach no further than the halo, so blocks do not show.
"""

import math
from dataclasses import dataclass

import numpy as np

from voxmeans._base.cached import cached_property
from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import aligned_zeros, bits_of, lanes_of, load, store, where
from voxmeans._engine.boxes import Shape
from voxmeans._spatial.buffer import (
    LANES,
    MAX_TAPS,
    PaddedBuffer,
    Taps,
    by_slices,
    gaussian_taps,
    smooth_within,
)

N_ROUNDS = 2

_MOST_VOTES = 65535
_RUN = 32  # of a row; any more would often be half empty


@dataclass(frozen=True)
class Votes:
    """What a model of k-means classes holds beyond its centres."""

    reach: tuple[float, ...] = (0.0,) * 3  # the width of the neighbourhood along z, y and x
    smoothing: float = 0.0  # the log odds that unanimous neighbours add

    @property
    def estimates(self) -> dict[str, float]:
        return {"smoothing": self.smoothing} if self.smoothing else {}

    @property
    def description(self) -> str:
        votes = ", and its neighbours' labels count as votes" if self.smoothing else ""
        return f"Each pixel takes the class of the nearest centre{votes}."

    def check(self) -> None:
        if len(self.reach) != 3 or not 0 <= min(self.reach) <= max(self.reach) < 99:
            raise ValueError("a width is out of range")


@dataclass(frozen=True)
class Poll:
    reach: tuple[float, ...]  # the width of the neighbourhood along z, y and x
    bonus: float  # the squared distance that unanimous neighbours take off

    @cached_property
    def taps(self) -> Taps:
        """Whole weights, whose sum over a neighbourhood fits 16 bits."""
        exact = gaussian_taps(self.reach)
        share = _MOST_VOTES ** (1 / max(sum(len(one) > 1 for one in exact), 1))
        whole = (np.trim_zeros((one * share).astype(np.uint16)) for one in exact)
        z, y, x = (one if len(one) > 1 else np.ones(1, np.uint16) for one in whole)
        return z, y, x

    @property
    def halo(self) -> Shape:
        return tuple(N_ROUNDS * (len(one) - 1) for one in self.taps)

    def labels(
        self,
        distances: np.ndarray,
        shape: Shape,
        valid: np.ndarray | None,
        lessened: np.ndarray | None = None,
    ) -> np.ndarray:
        """(z, y, x) labels from 1, for a row of distances to each class, with `SPARE` at its end.

        `lessened`, of the same form, takes the distances that the labels were chosen by.
        """
        k, (grid, taps) = len(distances), by_slices(shape, self.taps)
        buffer = PaddedBuffer(grid, taps, dtype=np.uint16)
        may_vote, voters = buffer.planes(1), buffer.planes(1)[0]
        labels = buffer.planes(2)  # the second takes the overhang of the last run
        buffer.view(may_vote)[:] = True if valid is None else valid.reshape(grid)
        votes = aligned_zeros((k, buffer.slice + _RUN), np.uint16)
        bonus = np.float32(self.bonus / math.prod(2 * int(one.sum()) - int(one[0]) for one in taps))
        # Before any vote, each voxel takes its nearest class.
        is_standing, n_rounds = np.ones(k, bool), N_ROUNDS * bool(self.bonus)
        for turn in range(1 + n_rounds):
            if turn:
                np.multiply(labels[0], may_vote[0], out=voters)
            if turn == 1 and lessened is None:  # no other class can get a vote, or win without one
                _find_standing(voters.reshape(-1), is_standing)
            _hold_round(
                *(distances, voters, turn > 0, is_standing, grid, buffer.row, taps, bonus),
                *(buffer.scratch, votes, labels, lessened if turn == n_rounds else None),
            )
        return buffer.view(labels)[0].reshape(shape)


@kernel
def _find_standing(voters: np.ndarray, is_standing: np.ndarray) -> None:
    for j in range(len(is_standing)):
        at = 0
        while at < len(voters) and not bits_of(load(voters, at, LANES) == j + 1):
            at += LANES
        is_standing[j] = at < len(voters)


@helper
def _count_votes(
    voters: np.ndarray,
    label: int,
    z: int,
    taps: Taps,
    row: int,
    scratch: np.ndarray,
    votes: np.ndarray,
) -> None:
    (depth, size), reach = voters.shape, len(taps[0]) - 1
    for at in range(0, size, LANES):
        total = lanes_of(0, np.uint16, LANES)
        for other in range(max(z - reach, 0), min(z + reach + 1, depth)):
            more = total + taps[0][np.uint64(abs(other - z))]
            total = where(load(voters, other * size + at, LANES) == label, more, total)
        store(scratch, MAX_TAPS * row + at, total)
    smooth_within(scratch, MAX_TAPS * row, votes, 0, size, taps, row, scratch)


@kernel
def _hold_round(
    distances: np.ndarray,
    voters: np.ndarray,
    has_voters: bool,
    is_standing: np.ndarray,
    grid: Shape,
    row: int,
    taps: Taps,
    bonus: np.float32,
    scratch: np.ndarray,
    votes: np.ndarray,
    labels: np.ndarray,
    lessened: np.ndarray | None,
) -> None:
    (depth, height, width), (k, length) = grid, distances.shape
    for z in range(depth):
        for j in range(k):
            if has_voters and is_standing[j]:
                _count_votes(voters, j + 1, z, taps, row, scratch, votes[j])
        for y in range(height):
            for x in range(0, width, _RUN):
                at, here = y * row + x, (z * height + y) * width + x
                winner, least = lanes_of(1, np.uint16, _RUN), lanes_of(np.inf, np.float32, _RUN)
                for j in range(k):
                    if is_standing[j]:
                        own = lanes_of(load(votes, j * votes.shape[1] + at, _RUN), np.float32, _RUN)
                        distance = load(distances, j * length + here, _RUN) - own * bonus
                        if lessened is not None:
                            store(lessened, j * length + here, distance)
                        closer = distance < least
                        winner, least = where(closer, j + 1, winner), where(closer, distance, least)
                store(labels, z * voters.shape[1] + at, winner)
