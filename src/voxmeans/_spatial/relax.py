"""Mean-field updates of class probabilities: the data seen through the blur, and the neighbours."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxmeans._base.jit import helper, kernel
from voxmeans._base.simd import aligned_zeros, lanes_of, load, store, where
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
from voxmeans._spatial.ring import across, empty_ring, enter, find_slots, slot_of

N_SWEEPS = 12
_STRIP = 1024
_CERTAIN = 16_000  # probabilities are whole numbers up to this, so that two add up within 16 bits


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


@dataclass(frozen=True)
class Swept:
    """The classes' probabilities after the sweeps, as int16 parts of `_CERTAIN`."""

    buffer: PaddedBuffer
    planes: np.ndarray  # of that buffer, one for each class
    shape: Shape

    @property
    def probabilities(self) -> np.ndarray:
        """(k, z, y, x); 0 where a voxel is not valid."""
        return self.buffer.view(self.planes).reshape(-1, *self.shape) * np.float32(1 / _CERTAIN)

    @property
    def labels(self) -> np.ndarray:
        """(z, y, x), from 1."""
        return self.buffer.view(likeliest(self.planes)[np.newaxis]).reshape(self.shape)


def mean_field(
    values: np.ndarray, valid: np.ndarray | None, classes: WhitenedClasses, strengths: Strengths
) -> Swept:
    """For (channel, z, y, x) values."""
    return _relaxed(values, valid, classes, strengths, values[:0])


def smoothed_choices(
    log_odds: np.ndarray, valid: np.ndarray | None, strengths: Strengths
) -> np.ndarray:
    """Class probabilities from (k, z, y, x) log odds for each voxel and the neighbours' votes."""
    k = len(log_odds)
    classes = WhitenedClasses(np.empty((k, 0)), np.zeros(k), np.zeros(k))
    return _relaxed(log_odds[:0], valid, classes, strengths, log_odds).probabilities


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
) -> Swept:
    shape, (k, n_channels) = values.shape[1:], classes.levels.shape
    grid, blur, reach = by_slices(shape, gaussian_taps(s.blur), gaussian_taps(s.reach))
    buffer, narrow = (PaddedBuffer(grid, blur, reach, dtype=one) for one in (np.float32, np.int16))
    # One allocation is large enough for huge pages, which the system clears far faster.
    weight, data, fitted, correction, odds = np.split(
        buffer.planes(1 + 3 * n_channels + len(log_odds)), 1 + n_channels * np.arange(4)
    )
    inside = True if valid is None or valid.all() else valid
    for planes, source in ((weight, 1), (data, values), (odds, log_odds)):
        np.copyto(buffer.view(planes).reshape(len(planes), *shape), source, where=inside)
    # The first sweep has no neighbours to go by, and takes the data as it is.
    settings = np.zeros((1 + s.n_sweeps * bool(any(s.blur) or s.smoothing), 6), np.float32)
    settings[:] = s.smoothing, s.variance, s.leak, s.gain, s.memory, s.step
    settings[0], settings[1:2, 4] = (0, s.caution * s.variance, 0, 1, 0, 1), 0
    table = np.column_stack([classes.levels, classes.precisions, classes.log_odds])
    fixed_point_reach = tuple((65535 * one).astype(np.uint16) for one in reach)
    probabilities = narrow.planes(k)
    _relax(
        *(data, weight, odds, table.astype(np.float32, order="C"), settings, buffer.row),
        *(blur, empty_ring(buffer, max(n_channels, 1), blur), empty_ring(buffer, n_channels, blur)),
        *(fixed_point_reach, empty_ring(narrow, k, reach), buffer.scratch, narrow.scratch),
        *(aligned_zeros((k + n_channels, LANES), np.float32), fitted, correction, probabilities),
    )
    return Swept(narrow, probabilities, shape)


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
    settings: np.ndarray,
    row: int,
    blur: Taps,
    seen: np.ndarray,
    residuals: np.ndarray,
    reach: Taps,
    votes: np.ndarray,
    scratch: np.ndarray,
    vote_scratch: np.ndarray,
    work: np.ndarray,
    fitted: np.ndarray,
    correction: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """`seen`, `residuals` and `votes` are rings, which run ahead of the update.

    So they keep a slice's old state for its neighbours, and the order of the slices cannot matter.
    """
    (k, depth, size), n_channels = probabilities.shape, len(data)
    blurred, voting = len(blur[0]) - 1, len(reach[0]) - 1
    blur_slots, vote_slots = np.empty(2 * blurred + 1, np.intp), np.empty(2 * voting + 1, np.intp)
    for z in range(-blurred, depth):
        enter(seen, weight, z + blurred, blur, row, scratch)
        find_slots(seen, z, depth, blur_slots)
        for at in range(0, size if z >= 0 else 0, LANES):
            here = z * size + at
            # Where voxels are missing, a blurred value is scaled up to make good the lost weight.
            present = across(seen, 0, at, blur_slots, blur) + 1e-9
            store(weight, here, load(weight, here, LANES) / present)
            for j in range(k):
                store(work, j * LANES, lanes_of(1, np.float32, LANES))
            for c in range(n_channels):
                store(work, (k + c) * LANES, load(data, c * weight.size + here, LANES))
            _update(
                here,
                weight,
                log_odds,
                classes,
                settings,
                0,
                work,
                fitted,
                correction,
                probabilities,
            )

    for sweep in range(1, len(settings)):
        for z in range(-max(2 * blurred, voting), depth):
            enter(seen, fitted, z + 2 * blurred, blur, row, scratch)
            find_slots(seen, z + blurred, depth, blur_slots)
            _enter_residuals(
                residuals, data, weight, seen, z + blurred, blur_slots, blur, row, scratch
            )
            enter(votes, probabilities, z + voting, reach, row, vote_scratch)
            find_slots(residuals, z, depth, blur_slots)
            find_slots(votes, z, depth, vote_slots)
            for at in range(0, size if z >= 0 else 0, LANES):
                for j in range(k):
                    store(work, j * LANES, across(votes, j, at, vote_slots, reach))
                for c in range(n_channels):
                    store(work, (k + c) * LANES, across(residuals, c, at, blur_slots, blur))
                _update(
                    z * size + at,
                    weight,
                    log_odds,
                    classes,
                    settings,
                    sweep,
                    work,
                    fitted,
                    correction,
                    probabilities,
                )


@helper
def _enter_residuals(
    residuals: np.ndarray,
    data: np.ndarray,
    weight: np.ndarray,
    seen: np.ndarray,
    z: int,
    slots: np.ndarray,
    blur: Taps,
    row: int,
    scratch: np.ndarray,
) -> None:
    """What slice z of the data holds beyond the blurred fit."""
    (n_channels, depth, size), margin = data.shape, MAX_TAPS * row
    for c in range(n_channels if 0 <= z < depth else 0):
        for at in range(0, size, LANES):
            model = across(seen, c, at, slots, blur) * load(weight, z * size + at, LANES)
            store(scratch, margin + at, load(data, (c * depth + z) * size + at, LANES) - model)
        smooth_within(
            scratch, margin, residuals, slot_of(residuals, c, z), size, blur, row, scratch
        )


@helper
def _update(
    here: int,
    weight: np.ndarray,
    log_odds: np.ndarray,
    classes: np.ndarray,
    settings: np.ndarray,
    sweep: int,
    work: np.ndarray,
    fitted: np.ndarray,
    correction: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """One run of voxels, from `work`: their neighbours' votes, and then their blurred residuals.

    `fitted` is the sharp image that the probabilities stand for. With the blurred residual added,
    it is the value that each voxel is classed by.
    """
    smoothing, variance, leak = settings[sweep, 0], settings[sweep, 1], settings[sweep, 2]
    gain, memory, step = settings[sweep, 3], settings[sweep, 4], settings[sweep, 5]
    k, n_channels = len(probabilities), len(fitted)
    plane, zero = weight.size, lanes_of(0, np.float32, LANES)
    votes, doubt = zero + 1e-5, zero
    for j in range(k):
        vote = load(work, j * LANES, LANES)
        votes += vote
        for c in range(n_channels):
            gap = load(fitted, c * plane + here, LANES) - classes[j, c]
            doubt += vote * gap * gap
    for c in range(n_channels):
        pull = load(correction, c * plane + here, LANES) * memory
        pull += load(work, (k + c) * LANES, LANES) * gain
        store(correction, c * plane + here, pull)
        store(work, (k + c) * LANES, load(fitted, c * plane + here, LANES) + pull)

    widened = variance * votes + leak * doubt
    inverse = 1 / (votes * widened)  # one slow division serves for two
    sharpness, per_vote = 0.5 * votes * votes * inverse, smoothing * widened * inverse
    top = zero - 1e30
    for j in range(k):
        distance = zero
        for c in range(n_channels):
            gap = load(work, (k + c) * LANES, LANES) - classes[j, c]
            distance += gap * gap
        score = load(work, j * LANES, LANES) * per_vote + classes[j, n_channels + 1]
        score -= distance * sharpness * classes[j, n_channels]
        if len(log_odds):
            score += load(log_odds, j * plane + here, LANES)
        store(work, j * LANES, score)
        top = where(score > top, score, top)

    total = zero
    for j in range(k):
        odds = _exp(load(work, j * LANES, LANES) - top)
        store(work, j * LANES, odds)
        total += odds
    scale = where(load(weight, here, LANES) > 0, step * _CERTAIN / total, 0)
    for j in range(k):
        old = lanes_of(load(probabilities, j * plane + here, LANES), np.float32, LANES)
        share = old * (np.float32(1) - step) + load(work, j * LANES, LANES) * scale
        store(work, j * LANES, share)
        store(probabilities, j * plane + here, share + 0.5)
    for c in range(n_channels):
        level = zero
        for j in range(k):
            level += load(work, j * LANES, LANES) * classes[j, c]
        store(fitted, c * plane + here, level * (1 / _CERTAIN))
