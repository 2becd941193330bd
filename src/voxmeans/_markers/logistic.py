"""Weights for the features: logistic regressions, averaged by how well they predict new strokes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from voxmeans._markers.planes import HISTOGRAM, OWN, SURROUNDINGS, TEXTURE

# The richest kind of feature that each regression sees, and its ridge.
_REGRESSIONS = (OWN, 0.003), (SURROUNDINGS, 0.01), (HISTOGRAM, 0.01), (TEXTURE, 0.01)
_N_FOLDS = 4
_PREFERENCE = 2  # the power of its error on strokes left out, by which a regression loses its say
_TRUST_IN_SIZES = 0.7  # strokes show every class alike; the unmarked voxels show their sizes
_NEGLIGIBLE = 0.02  # an error on the strokes, which their own slips explain
_HEAD_START = 0.4
_BORROWED = 1000  # unmarked voxels
_MOST_TRUST = 0.25  # in their unaided labels, beside the strokes
_USELESS = 0.4  # the error on the strokes at which that trust ends
_MOST_STEPS, _SETTLED = 12, 0.05


@dataclass(frozen=True)
class Lesson:
    """What the strokes teach."""

    weights: np.ndarray  # (k, 1 + feature): each class's log odds, with the constant first
    matching: np.ndarray  # (k,) the marked class that each unaided one stands for, from 0
    is_unaided_right: bool  # whether the strokes show no fault in it


def learn(
    marked: np.ndarray,
    classes: np.ndarray,
    strokes: np.ndarray,
    unmarked: np.ndarray,
    kinds: np.ndarray,
) -> Lesson:
    """From (n, feature) tables, and each marked voxel's class, from 0, and its stroke."""
    k, n = classes.max() + 1, len(classes)
    shares, unaided = _balanced(classes, k), marked[:, :k].argmax(axis=1)
    overlaps = np.bincount(unaided * k + classes, shares, k * k).reshape(k, k)
    matching = linear_sum_assignment(overlaps, maximize=True)[1]
    own_error = shares @ (matching[unaided] != classes)

    # Where the unaided labels mostly agree with the strokes, they speak for the rest of the image.
    borrowed = unmarked[:: len(unmarked) // _BORROWED + 1]
    guesses = matching[borrowed[:, :k].argmax(axis=1)]
    trust = _MOST_TRUST * max(1 - own_error / _USELESS, 0)
    middle = marked.mean(axis=0, dtype=np.float64)
    spread = np.sqrt((marked.var(axis=0) + unmarked.var(axis=0)) / 2) + 1e-3
    table = np.insert((np.vstack([marked, borrowed]) - middle) / spread, 0, 1, 1).astype(np.float32)
    truth = np.eye(k, dtype=np.float32)[np.append(classes, guesses)]
    says = np.append(shares, trust * _balanced(guesses, k)).astype(np.float32)
    folds = np.append(_folds(classes, strokes), np.full(len(guesses), -1))

    weights, left_out, total = np.zeros((table.shape[1], k)), np.zeros((n, k)), 0.0
    for richest, ridge in _REGRESSIONS:
        used = np.append(True, kinds <= richest)
        own = np.ascontiguousarray(table[:, used])
        fitted = _fit(own, truth, says, ridge, np.zeros((used.sum(), k), "f4"), _MOST_STEPS)
        odds = own @ fitted
        for fold in np.unique(folds[folds >= 0]):
            kept = folds != fold
            odds[~kept] = own[~kept] @ _fit(own[kept], truth[kept], says[kept], ridge, fitted, 2)
        say = (shares @ ((softmax(odds) - truth)[:n] ** 2).sum(axis=1) + 0.02) ** -_PREFERENCE
        weights[used] += say * fitted
        left_out, total = left_out + say * odds[:n], total + say
    slopes = weights[1:] / total / spread[:, np.newaxis]
    constants = weights[0] / total - middle @ slopes
    shift = _TRUST_IN_SIZES * np.log(_sizes(unmarked @ slopes + constants))

    error = shares @ ((left_out / total + shift).argmax(axis=1) != classes)
    # The unaided labels keep a say of their own, the more so the better they predict the strokes.
    merit = np.log((error + _NEGLIGIBLE / 2) / (own_error + _NEGLIGIBLE / 2)) + _HEAD_START
    slopes[np.arange(k), matching] += 2 * max(merit, 0)
    is_right = bool(own_error <= min(error, _NEGLIGIBLE) + 1e-6)
    return Lesson(np.vstack([constants + shift, slopes]).T, matching, is_right)


def _balanced(classes: np.ndarray, k: int) -> np.ndarray:
    """Weights by which every class counts alike."""
    return 1 / (k * np.bincount(classes)[classes])


def _folds(classes: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """Whole strokes, from the longest on. A class's only stroke is never left out, and gets -1."""
    folds = np.full(len(classes), -1)
    for own in (classes == label for label in range(classes.max() + 1)):
        _, numbers, lengths = np.unique(strokes[own], return_inverse=True, return_counts=True)
        if len(lengths) > 1:
            folds[own] = np.argsort(-lengths, kind="stable").argsort()[numbers] % _N_FOLDS
    return folds


def softmax(odds: np.ndarray) -> np.ndarray:
    odds = np.ascontiguousarray(odds.T)  # NumPy is slow to reduce short rows
    odds = np.exp((odds - odds.max(axis=0)).clip(min=-30))
    return (odds / odds.sum(axis=0)).T


def _fit(
    table: np.ndarray,
    truth: np.ndarray,
    shares: np.ndarray,
    ridge: float,
    weights: np.ndarray,
    n_steps: int,
) -> np.ndarray:
    """Newton's steps for each class by itself, shortened as in Friedman's LogitBoost."""
    k, ridges = truth.shape[1], np.full(table.shape[1], ridge, np.float32)
    shares = shares / shares.sum()
    ridges[0] /= 10  # the constant is nearly free
    for _ in range(n_steps):
        found = softmax(table @ weights)
        slopes = table.T @ ((found - truth) * shares[:, np.newaxis]) + ridges[:, None] * weights
        roots = np.sqrt(found * (1 - found) * shares[:, np.newaxis] * k / (k - 1))
        scaled = (table * root[:, np.newaxis] for root in roots.T)
        curvatures = np.array([one.T @ one for one in scaled]) + np.diag(ridges)
        step = np.linalg.solve(curvatures, slopes.T[..., np.newaxis])[..., 0].T
        weights = weights - step / max(np.abs(step).max() / 2, 1)
        if np.abs(step).max() < _SETTLED:
            break
    return weights


def _sizes(odds: np.ndarray) -> np.ndarray:
    """Each class's share of the unmarked voxels, by expectation maximisation.

    After Saerens, Latinne and Decaestecker, "Adjusting the outputs of a classifier to new a priori
    probabilities".
    """
    even, sizes = softmax(odds), np.ones(odds.shape[1])
    for _ in range(30):
        sizes = sizes * ((1 / (even @ sizes)) @ even) / len(even) + 1e-4
    return sizes
