"""Mean-field updates of class memberships: the data seen through the blur, and the neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmeans._adaptive.canvas import LANES, Canvas, Taps, gaussian_taps, smooth_slice
from voxmeans._blocks import Shape
from voxmeans._jit import helper, kernel
from voxmeans._simd import aligned_zeros, lanes_of, load, store, where

N_SWEEPS = 12
_STRIP = 1024

_NO_SMOOTHING = gaussian_taps((0, 0, 0))


@dataclass(frozen=True)
class Strengths:
    """The settings of a sweep. Values are in units of the noise, and widths in voxels."""

    blur: tuple[float, ...]  # along z, y and x
    reach: tuple[float, ...]  # of the neighbours that vote, along z, y and x
    smoothing: float  # the log odds that unanimous neighbours add
    variance: float = 1.0  # of the data about a class
    leak: float = 0.0  # the share of the neighbours' doubt that the blur adds to that
    gain: float = 1.0  # on the residual: above 1, it sharpens
    memory: float = 0.0  # the share of the last sweep's correction that is kept
    step: float = 1.0  # how far memberships move towards their new values
    caution: float = 1.0  # a factor on the variance in the first sweep

    def check(self) -> None:
        widths = self.blur + self.reach
        if len(self.blur) != 3 or len(widths) != 6 or not 0 <= min(widths) <= max(widths) < 99:
            raise ValueError("a width is out of range")

    @property
    def halo(self) -> Shape:
        """Influence fades quickly, so a few widths hold nearly all of it."""
        widths = zip(self.blur, self.reach, strict=True)
        return tuple(int(np.ceil(2 * blur + 3 * reach)) for blur, reach in widths)


@dataclass(frozen=True)
class Classes:
    """In units of the noise."""

    levels: np.ndarray  # (k, channel)
    precisions: np.ndarray  # (k,)
    log_odds: np.ndarray  # (k,)


def memberships(
    values: np.ndarray, valid: np.ndarray | None, classes: Classes, strengths: Strengths
) -> np.ndarray:
    """The (k, z, y, x) class probabilities of (channel, z, y, x) values; 0 where not valid."""
    return _Field(values, valid, classes, strengths, None).relaxed()


def smoothed_choices(
    log_odds: np.ndarray, valid: np.ndarray | None, strengths: Strengths
) -> np.ndarray:
    """Class probabilities from (k, z, y, x) log odds for each voxel and the neighbours' votes."""
    k = len(log_odds)
    classes = Classes(np.empty((k, 0)), np.zeros(k), np.zeros(k))
    return _Field(log_odds[:0], valid, classes, strengths, log_odds).relaxed()


def likeliest(shares: np.ndarray) -> np.ndarray:
    """Labels from 1 for (k, z, y, x) shares."""
    labels = np.empty(shares.shape[1:], np.min_scalar_type(len(shares)))
    table = np.ascontiguousarray(shares).reshape(len(shares), -1)
    _find_likeliest(table, np.empty(_STRIP, np.float32), labels.reshape(-1))
    return labels


class _Field:
    def __init__(
        self,
        values: np.ndarray,
        valid: np.ndarray | None,
        classes: Classes,
        strengths: Strengths,
        log_odds: np.ndarray | None,
    ) -> None:
        self.strengths = strengths
        self.blur, self.reach = gaussian_taps(strengths.blur), gaussian_taps(strengths.reach)
        self.canvas = canvas = Canvas(values.shape[1:], self.blur, self.reach)
        k, n_channels = classes.levels.shape
        self.classes = np.column_stack([classes.levels, classes.precisions, classes.log_odds])
        self.classes = self.classes.astype(np.float32, order="C")
        # Where voxels are missing, a blurred value is scaled up to make good the lost weight.
        self.weight = canvas.planes(1)
        canvas.view(self.weight)[:] = True if valid is None else valid
        self.weight /= np.maximum(canvas.smoothed(self.weight, self.blur), np.float32(1e-9))
        self.data, self.fitted, self.residual, self.correction = (
            canvas.planes(n_channels) for _ in range(4)
        )
        inside = True if valid is None else valid
        np.copyto(canvas.view(self.correction), values, where=inside)
        self.data[:] = self.correction
        self.log_odds = canvas.planes(0 if log_odds is None else k)
        if log_odds is not None:
            np.copyto(canvas.view(self.log_odds), log_odds, where=inside)
        self.shares = canvas.planes(k)
        self.work = aligned_zeros((k + n_channels, canvas.slice), np.float32)

    def relaxed(self) -> np.ndarray:
        s, canvas = self.strengths, self.canvas
        # The first sweep has no neighbours to go by, and takes the data as it is.
        self._sweep(_NO_SMOOTHING, _NO_SMOOTHING, (0, s.caution * s.variance, 0, 0, 1, 1))
        self.correction[:] = 0
        for _ in range(N_SWEEPS if any(s.blur) or s.smoothing else 0):
            _find_residual(
                *(self.data, self.fitted, self.weight[0], self.blur),
                *(canvas.row, canvas.scratch, self.work[0], self.residual),
            )
            self._sweep(
                self.blur, self.reach, (s.smoothing, s.variance, s.leak, s.gain, s.memory, s.step)
            )
        return canvas.view(self.shares)

    def _sweep(self, blur: Taps, reach: Taps, settings: tuple[float, ...]) -> None:
        _sweep(
            *(self.weight[0], self.residual, self.log_odds, self.classes, blur, reach),
            *(np.array(settings, np.float32), self.canvas.row, self.canvas.scratch, self.work),
            *(self.fitted, self.correction, self.shares),
        )


@helper
def _exp(power: Any) -> Any:
    """For powers up to 0. Stopping at -24 keeps clear of denormal numbers, which are slow."""
    small = where(power < -24, -24, power) * (1 / 32)
    result = 1 + small * (1 + small * 0.5)
    for _ in range(5):
        result *= result
    return result


@kernel
def _find_likeliest(shares: np.ndarray, best: np.ndarray, labels: np.ndarray) -> None:
    for first in range(0, len(labels), _STRIP):
        out = labels[first : first + _STRIP]
        for j in range(len(shares)):
            row = shares[j, first : first + _STRIP]
            for i in range(len(row)):
                wins = (j == 0) | (row[i] > best[i])
                best[i] = row[i] if wins else best[i]
                out[i] = j + 1 if wins else out[i]


@kernel
def _find_residual(
    data: np.ndarray,
    fitted: np.ndarray,
    weight: np.ndarray,
    blur: Taps,
    row: int,
    scratch: np.ndarray,
    work: np.ndarray,
    residual: np.ndarray,
) -> None:
    n_channels, depth, size = data.shape
    for channel in range(n_channels):
        for z in range(depth):
            smooth_slice(fitted[channel], z, blur, row, scratch, work)
            for at in range(0, size, LANES):
                here, scale = (channel * depth + z) * size + at, load(weight, z * size + at, LANES)
                store(residual, here, load(data, here, LANES) - load(work, at, LANES) * scale)


@kernel
def _sweep(
    weight: np.ndarray,
    residual: np.ndarray,
    log_odds: np.ndarray,
    classes: np.ndarray,
    blur: Taps,
    reach: Taps,
    settings: np.ndarray,
    row: int,
    scratch: np.ndarray,
    work: np.ndarray,
    fitted: np.ndarray,
    correction: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Update slice by slice, so that each slice already sees the new state of the one before.

    `fitted` is the sharp image that the shares stand for. With the blurred residual added, it is
    the value that each voxel is classed by.
    """
    smoothing, variance, leak = settings[0], settings[1], settings[2]
    gain, memory, step = settings[3], settings[4], settings[5]
    (k, depth, size), n_channels = shares.shape, len(fitted)
    plane, zero = depth * size, lanes_of(0, np.float32, LANES)
    for z in range(depth):
        for j in range(k + n_channels):
            source, taps = (shares[j], reach) if j < k else (residual[j - k], blur)
            smooth_slice(source, z, taps, row, scratch, work[j])
        for at in range(0, size, LANES):
            here = z * size + at
            votes, doubt = zero + 1e-9, zero
            for j in range(k):
                vote = load(work, j * size + at, LANES)
                votes += vote
                for c in range(n_channels):
                    gap = load(fitted, c * plane + here, LANES) - classes[j, c]
                    doubt += vote * gap * gap
            for c in range(n_channels):
                pull = load(correction, c * plane + here, LANES) * memory
                pull += load(work, (k + c) * size + at, LANES) * gain
                store(correction, c * plane + here, pull)
                store(work, (k + c) * size + at, load(fitted, c * plane + here, LANES) + pull)

            sharpness, per_vote = 0.5 / (variance + leak * doubt / votes), smoothing / votes
            top = zero - 1e30
            for j in range(k):
                distance = zero
                for c in range(n_channels):
                    gap = load(work, (k + c) * size + at, LANES) - classes[j, c]
                    distance += gap * gap
                score = load(work, j * size + at, LANES) * per_vote + classes[j, n_channels + 1]
                score -= distance * sharpness * classes[j, n_channels]
                if len(log_odds):
                    score += load(log_odds, j * plane + here, LANES)
                store(work, j * size + at, score)
                top = where(score > top, score, top)

            total = zero
            for j in range(k):
                odds = _exp(load(work, j * size + at, LANES) - top)
                store(work, j * size + at, odds)
                total += odds
            scale = where(load(weight, here, LANES) > 0, step / total, 0)
            for j in range(k):
                share = load(shares, j * plane + here, LANES) * (np.float32(1) - step)
                store(shares, j * plane + here, share + load(work, j * size + at, LANES) * scale)
            for c in range(n_channels):
                level = zero
                for j in range(k):
                    level += load(shares, j * plane + here, LANES) * classes[j, c]
                store(fitted, c * plane + here, level)
