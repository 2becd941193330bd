"""Mean-field updates of class probabilities: the data seen through the blur, and the neighbours."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import aligned_zeros, lanes_of, load, store, where
from voxmeans._engine.boxes import Shape
from voxmeans._spatial.buffer import LANES, PaddedBuffer, Taps, gaussian_taps, smooth_slice

N_SWEEPS = 12
_STRIP = 1024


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
    step: float = 1.0  # how far probabilities move towards their new values
    caution: float = 1.0  # a factor on the variance in the first sweep
    n_sweeps: int = N_SWEEPS

    def check(self) -> None:
        widths = self.blur + self.reach
        if len(self.blur) != 3 or len(widths) != 6 or not 0 <= min(widths) <= max(widths) < 99:
            raise ValueError("a width is out of range")
        if not 0 <= self.n_sweeps < 99:
            raise ValueError("the number of sweeps is out of range")

    def rescaled(self, ratios: np.ndarray, most: float) -> "Strengths":
        blur, reach = (
            tuple(np.minimum(ratios * widths, most).tolist()) for widths in (self.blur, self.reach)
        )
        return replace(self, blur=blur, reach=reach)

    @property
    def halo(self) -> Shape:
        """Influence fades quickly, so a few widths hold nearly all of it."""
        widths = zip(self.blur, self.reach, strict=True)
        return tuple(int(np.ceil(2 * blur + 3 * reach)) for blur, reach in widths)


@dataclass(frozen=True)
class WhitenedClasses:
    """In units of the noise."""

    levels: np.ndarray  # (k, channel)
    precisions: np.ndarray  # (k,)
    log_odds: np.ndarray  # (k,)


def mean_field(
    values: np.ndarray, valid: np.ndarray | None, classes: WhitenedClasses, strengths: Strengths
) -> np.ndarray:
    """The (k, z, y, x) class probabilities of (channel, z, y, x) values; 0 where not valid."""
    return _relaxed(values, valid, classes, strengths, values[:0])


def smoothed_choices(
    log_odds: np.ndarray, valid: np.ndarray | None, strengths: Strengths
) -> np.ndarray:
    """Class probabilities from (k, z, y, x) log odds for each voxel and the neighbours' votes."""
    k = len(log_odds)
    classes = WhitenedClasses(np.empty((k, 0)), np.zeros(k), np.zeros(k))
    return _relaxed(log_odds[:0], valid, classes, strengths, log_odds)


def likeliest(probabilities: np.ndarray) -> np.ndarray:
    """Labels from 1 for (k, z, y, x) probabilities."""
    labels = np.empty(probabilities.shape[1:], np.min_scalar_type(len(probabilities)))
    table = np.ascontiguousarray(probabilities).reshape(len(probabilities), -1)
    _find_likeliest(table, np.empty(_STRIP, np.float32), labels.reshape(-1))
    return labels


def _relaxed(
    values: np.ndarray,
    valid: np.ndarray | None,
    classes: WhitenedClasses,
    s: Strengths,
    log_odds: np.ndarray,
) -> np.ndarray:
    blur, reach = gaussian_taps(s.blur), gaussian_taps(s.reach)
    buffer, (k, n_channels) = PaddedBuffer(values.shape[1:], blur, reach), classes.levels.shape
    table = np.column_stack([classes.levels, classes.precisions, classes.log_odds])
    inside = True if valid is None else valid
    weight, data, odds = (buffer.planes(n) for n in (1, n_channels, len(log_odds)))
    for planes, source in ((weight, 1), (data, values), (odds, log_odds)):
        np.copyto(buffer.view(planes), source, where=inside)
    # Where voxels are missing, a blurred value is scaled up to make good the lost weight.
    weight /= np.maximum(buffer.smoothed(weight, blur), np.float32(1e-9))
    # The first sweep has no neighbours to go by, and takes the data as it is.
    settings = np.zeros((1 + s.n_sweeps * bool(any(s.blur) or s.smoothing), 6), np.float32)
    settings[:] = s.smoothing, s.variance, s.leak, s.gain, s.memory, s.step
    settings[0], settings[1:2, 4] = (0, s.caution * s.variance, 0, 0, 1, 1), 0
    fitted, residual, correction, probabilities = map(buffer.planes, (*[n_channels] * 3, k))
    correction[:] = data
    pending = aligned_zeros((min(len(reach[0]), buffer.shape[0]), k, buffer.slice), np.float32)
    _relax(
        *(data, weight[0], odds, table.astype(np.float32, order="C"), blur, reach, settings),
        *(buffer.row, buffer.scratch, aligned_zeros((k + n_channels, buffer.slice), np.float32)),
        *(fitted, residual, correction, probabilities, pending),
    )
    return buffer.view(probabilities)


@helper
def _exp(power: Any) -> Any:
    """For powers up to 0. Stopping at -24 keeps clear of denormal numbers, which are slow."""
    small = where(power < -24, -24, power) * (1 / 32)
    result = 1 + small * (1 + small * 0.5)
    for _ in range(5):
        result *= result
    return result


@kernel
def _find_likeliest(probabilities: np.ndarray, best: np.ndarray, labels: np.ndarray) -> None:
    for first in range(0, len(labels), _STRIP):
        out = labels[first : first + _STRIP]
        for j in range(len(probabilities)):
            row = probabilities[j, first : first + _STRIP]
            for i in range(len(row)):
                wins = (j == 0) | (row[i] > best[i])
                best[i] = row[i] if wins else best[i]
                out[i] = j + 1 if wins else out[i]


@kernel
def _relax(
    data: np.ndarray,
    weight: np.ndarray,
    log_odds: np.ndarray,
    classes: np.ndarray,
    blur: Taps,
    reach: Taps,
    settings: np.ndarray,
    row: int,
    scratch: np.ndarray,
    work: np.ndarray,
    fitted: np.ndarray,
    residual: np.ndarray,
    correction: np.ndarray,
    probabilities: np.ndarray,
    pending: np.ndarray,
) -> None:
    """A slice's update is held back until no other needs its old state, so order cannot matter."""
    k, lag = len(probabilities), len(pending) - 1
    for sweep in range(len(settings)):
        if sweep:
            _find_residual(data, fitted, weight, blur, row, scratch, work[0], residual)
        for z in range(len(weight) + lag):
            if z < len(weight):
                for j in range(len(work) if sweep else 0):
                    source, taps = (probabilities[j], reach) if j < k else (residual[j - k], blur)
                    smooth_slice(source, z, taps, row, scratch, work[j])
                own, new = settings[sweep], pending[z % len(pending)]
                _update(
                    z, weight, log_odds, classes, own, work, fitted, correction, probabilities, new
                )
            for j in range(k if z >= lag else 0):
                for at in range(0, probabilities.shape[2], LANES):
                    held = load(pending[(z - lag) % len(pending), j], at, LANES)
                    store(probabilities[j, z - lag], at, held)


@helper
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


@helper
def _update(
    z: int,
    weight: np.ndarray,
    log_odds: np.ndarray,
    classes: np.ndarray,
    settings: np.ndarray,
    work: np.ndarray,
    fitted: np.ndarray,
    correction: np.ndarray,
    probabilities: np.ndarray,
    updated: np.ndarray,
) -> None:
    """One slice, from `work`: its smoothed probabilities, and then its blurred residuals.

    `fitted` is the sharp image that the probabilities stand for. With the blurred residual added,
    it is the value that each voxel is classed by.
    """
    smoothing, variance, leak = settings[0], settings[1], settings[2]
    gain, memory, step = settings[3], settings[4], settings[5]
    (k, depth, size), n_channels = probabilities.shape, len(fitted)
    plane, zero = depth * size, lanes_of(0, np.float32, LANES)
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
            share = load(probabilities, j * plane + here, LANES) * (np.float32(1) - step)
            store(updated, j * size + at, share + load(work, j * size + at, LANES) * scale)
        for c in range(n_channels):
            level = zero
            for j in range(k):
                level += load(updated, j * size + at, LANES) * classes[j, c]
            store(fitted, c * plane + here, level)
