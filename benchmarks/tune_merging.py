"""Fit the rule that joins the segments of a texture, and print it for `_texture/merging_rule.py`.

It is fitted on drawn mosaics and, if VOXMEANS_DATA names the public sets, on every second Outex
mosaic. `texture.py` scores other mosaics, and reports the other half of Outex by itself.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from functools import partial
from multiprocessing import Pool

import mosaics
import numpy as np
import public
from scipy import ndimage, optimize

from voxmeans import phantoms
from voxmeans._engine.boxes import Runner
from voxmeans._engine.volume import Volume
from voxmeans._texture import find_textures, merging
from voxmeans._texture.merging_rule import RULE
from voxmeans._texture.window_choice import survey

N_UNITS = 14
DECAY = 0.5


def drawn(number):
    """Mosaics, some shaded, tinted or partly flat; composites; and phantoms."""
    rng, kind = np.random.default_rng([77, number]), number % 14
    if kind > 11:
        side = int(rng.choice([48, 64, 96]))
        return mosaics.composite([5, number], side, int(rng.integers(1, side // 16 + 1)))
    if kind == 11:
        shape = (int(rng.choice([128, 256, 480])),) * 2
        image, labels = phantoms.mosaic(shape, n_textures=int(rng.integers(1, 6)), rng=number)
        return image, labels - 1
    side, zoom = int(rng.choice([256, 384, 512, 512, 640, 768])), rng.choice([0.8, 1, 1, 1.3, 1.7])
    k = int(rng.integers(1 + (kind % 4 > 0), np.clip(side / zoom / 55, 3, 13) + 1))
    image, labels = mosaics.mosaic([5, number], mosaics.LAYOUTS[kind % 4], side, k, zoom)
    image = image - 128.0
    if rng.random() < 0.15:
        image = image * rng.choice([0.1, 1], k)[labels] + 12 * rng.permutation(k)[labels]
    if rng.random() < 0.5:
        gain, light = (mosaics.smooth(rng, side, side / 10) for _ in range(2))
        image = image * np.exp(rng.uniform(0, 0.2) * gain) + rng.uniform(0, 6) * light
        image += rng.normal(0, 5, k)[labels] * (rng.random() < 0.5)
    if rng.random() < 0.15:
        tints = rng.normal(0, rng.uniform(0, 12), (k, 3))[labels]
        image = image[..., None] * rng.uniform(0.8, 1.1, (k, 3))[labels] + tints
        image += rng.normal(0, 2, image.shape)
    return np.clip(image + 128, 0, 255).astype(np.uint8), labels


def plain(number):
    """As people draw test images: clean stripes, checks, grain or flat ground, in simple shapes."""
    rng, ndim = np.random.default_rng([78, number]), 2 + (number % 4 == 3)
    side = int(rng.choice([128, 192, 256, 256, 384, 512] if ndim == 2 else [48, 64, 96]))
    places, k = np.indices((side,) * ndim), int(rng.integers(1, 5 if side > 50 else 3))
    labels = places[rng.integers(ndim)] * k // side
    if k > 1 and rng.random() < 0.5:
        labels = places[-1] * (k - 1) // side
        radius = rng.uniform(14, 0.3 * side)
        middle = rng.uniform(radius, side - radius, ndim)
        labels[radius > np.linalg.norm(places.T - middle, axis=-1).T] = k - 1
    elif k == 4:
        labels = (2 * places[0] // side) * 2 + 2 * places[1] // side
    ways = [(1, 0, 0), (0, 1, 0), (0.7071, 0.7071, 0), (0.7071, -0.7071, 0), (0, 0, 1)][: ndim + 2]
    ways, is_turned = rng.permutation(ways)[:, :ndim], rng.random() < 0.3
    is_regular, has_flat, fields = rng.random() < 0.55, rng.random() < 0.25, []
    sigmas = rng.permutation([*(1 + 3 * np.eye(ndim)), np.ones(ndim), np.full(ndim, 2.2)])
    for label in range(k):
        period = rng.choice([rng.integers(4, side // 12 + 3), 4, 8, 16 if side > 200 else 6])
        u = np.tensordot(ways[label] + is_turned * rng.normal(0, 0.1, ndim), places, 1)
        u = u * (1.4142 if rng.random() < 0.5 and ways[label].max() < 1 else 1)
        if has_flat and label == 0:
            field = np.zeros(labels.shape)
        elif is_regular:
            field = np.sin(2 * np.pi * u / period + 0.1)
            if label == 1 and rng.random() < 0.4:
                field = np.sin(2 * np.pi * places / period + 0.1).prod(axis=0)
            field = np.sign(field) if rng.random() < 0.5 else field
        else:
            white = rng.standard_normal(labels.shape)
            field = ndimage.gaussian_filter(white, sigmas[label] * rng.uniform(0.6, 1))
            field *= 0.5 / field.std()
        fields.append(field)
    image = 60 * np.choose(labels, fields) + rng.choice([0, 0, 2, 10]) * rng.normal(
        size=labels.shape
    )
    if ndim == 2 and k > 1 and rng.random() < 0.15:  # one grain in several hues
        grain = ndimage.gaussian_filter(rng.normal(0, 100, (side, side, 3)), (1, 1, 0))
        hues = np.array([(0, 0, 0), (1, -1, 0), (-1, 0, 1), (0, 1, -1)]) * rng.uniform(20, 50)
        image = grain + hues[labels]
    return np.clip(image + 128, 0, 255).astype(np.uint8), labels.astype(np.uint8)


def variants(image, labels):
    """Turned, cropped and enlarged, so that the rule cannot learn the layout."""
    for turn, (top, side, zoom) in enumerate(
        [(0, 512, 1), (30, 472, 1), (9, 500, 1), (60, 400, 1), (0, 300, 1), (0, 512, 1.5)]
    ):
        crop = [np.rot90(one, turn)[top : top + side, top : top + side] for one in (image, labels)]
        yield ndimage.zoom(crop[0], zoom), ndimage.zoom(crop[1], zoom, order=0)


def examples(case, rule):
    """The features of each pair on the way down, whether they differ, and how much that matters."""
    image, truth = case
    found, k = survey(Volume(image), None, Runner(1)), int(truth.max()) + 1
    truth = truth.reshape(-1, *truth.shape[-2:])
    rows = []
    for labelling in find_textures.settled_segments(found, max(k, 5), k, rule):
        cells = np.ix_(
            *(np.arange(n) // side for n, side in zip(truth.shape, found.bank.size, strict=True))
        )
        both = labelling.labels[cells].astype(int) * k + truth
        table = np.bincount(both.ravel(), minlength=(labelling.k + 1) * k).reshape(-1, k)
        for stage in merging.mergers(labelling.cells, labelling.segments, rule):
            members = stage.members
            if len(members) < max(k, 2):
                break
            shares, (a, b) = (
                members @ table[1:] * 100 / truth.size,
                np.triu_indices(len(members), 1),
            )
            smaller = np.minimum(shares[a].sum(axis=1), shares[b].sum(axis=1))
            lost = (
                shares[a].max(axis=1) + shares[b].max(axis=1) - (shares[a] + shares[b]).max(axis=1)
            )
            weights = np.minimum(smaller, 3) ** 0.5 * 2 / (1 + len(members) - k) / k
            rows.append(np.c_[stage.features[a, b], lost > 0.3 * smaller, weights])
    return np.concatenate([np.empty((0, len(rule) + 1)), *rows])


def fitted(rows):
    """Weighted logistic regression with a few tanh units, on standardised features."""
    rng = np.random.default_rng(0)
    floor = np.quantile(rows[:, -1], 0.9)
    rows = rows[rng.random(len(rows)) * floor < rows[:, -1]]
    features, signs, weights = rows[:, :-2], 2 * rows[:, -2] - 1, np.maximum(rows[:, -1], floor)
    scaling = np.diag(1 / np.append(1, features[:, 1:].std(axis=0)))
    scaling[0, 1:] = -features[:, 1:].mean(axis=0) * np.diag(scaling)[1:]
    features = features @ scaling

    def loss(flat):
        rule = flat.reshape(-1, N_UNITS + 1)
        units = features @ rule[:-1]
        units[:, 1:] = np.tanh(units[:, 1:])
        outputs = np.append(1, rule[-1, 1:])
        margins = signs * (units @ outputs)
        pulls = -weights * signs / (1 + np.exp(margins.clip(-30, 30)))
        slopes = np.c_[np.ones(len(units)), 1 - units[:, 1:] ** 2] * outputs * pulls[:, None]
        gradient = np.r_[features.T @ slopes, [np.append(0, pulls @ units[:, 1:])]]
        return weights @ np.logaddexp(
            0, -margins
        ) + DECAY * flat @ flat, gradient.ravel() + 2 * DECAY * flat

    start = rng.normal(0, 0.2, (len(scaling) + 1) * (N_UNITS + 1))
    rule = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 400}).x
    rule = rule.reshape(-1, N_UNITS + 1)
    return np.r_[scaling @ rule[:-1], rule[-1:]].round(3)


def training_cases(pool):
    natural = (
        public.outex(os.environ["VOXMEANS_DATA"])[::2] if "VOXMEANS_DATA" in os.environ else []
    )
    turned = [
        one for case in natural for one in (*variants(*case), *variants(case[0].T, case[1].T))
    ]
    return pool.map(drawn, range(420)) + pool.map(plain, range(280)) + turned, [1] * 700 + [
        1.5
    ] * len(turned)


def improved(rule, cases, weights, pool):
    parts = pool.map(partial(examples, rule=rule), cases)
    for part, weight in zip(parts, weights, strict=True):
        part[:, -1] *= weight
    return fitted(np.concatenate(parts))


if __name__ == "__main__":
    with Pool() as workers:
        for line in improved(RULE, *training_cases(workers), workers):
            print(f"    {line.tolist()},")
