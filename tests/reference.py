"""Slow, obvious NumPy versions of the methods."""

import numpy as np
from scipy import ndimage, special


def window_vectors(vectors, radii, valid=None):
    """The mean of (..., d) vectors over the valid pixels of each window."""
    valid = np.ones(vectors.shape[:-1], bool) if valid is None else valid
    means = np.zeros(vectors.shape)
    for place in np.argwhere(valid):
        window = tuple(slice(max(p - r, 0), p + r + 1) for p, r in zip(place, radii, strict=True))
        means[*place] = vectors[window][valid[window]].mean(axis=0)
    return means


def histograms(image, radii, n_bins=16, valid=None):
    """Counts in a full window, for (..., channel) values from 0 to 255."""
    one_hot = np.eye(n_bins)[image.astype(int) * n_bins // 256].reshape(*image.shape[:-1], -1)
    return window_vectors(one_hot, radii, valid) * np.prod(2 * np.array(radii) + 1)


def squared_distances(points, centers):
    return ((points[..., np.newaxis, :] - centers) ** 2).sum(axis=-1)


def lloyd(points, centers, max_num_iter=300, weights=None):
    weights = np.ones(len(points)) if weights is None else weights
    labels = squared_distances(points, centers).argmin(axis=1)
    for _ in range(max_num_iter):
        members = [labels == j for j in range(len(centers))]
        centers = np.array([np.average(points[m], axis=0, weights=weights[m]) for m in members])
        previous, labels = labels, squared_distances(points, centers).argmin(axis=1)
        if np.array_equal(previous, labels):
            break
    return centers, labels


def squared_error(points, labels):
    points = np.asarray(points, float).reshape(labels.size, -1)
    classes = (points[labels.ravel() == label] for label in np.unique(labels))
    return sum(((members - members.mean(axis=0)) ** 2).sum() for members in classes)


def assert_nearest(labels, vectors, centers, valid=None):
    """Each valid pixel has its nearest centre, ties aside; any other has 0."""
    valid = np.ones(labels.shape, bool) if valid is None else valid
    assert np.array_equal(labels > 0, valid)
    distances = squared_distances(vectors[valid], centers)
    chosen = distances[np.arange(len(distances)), labels[valid] - 1]
    assert (chosen - distances.min(axis=1)).max() <= 1e-5 * distances.max()


def packed_boxes(points, weights, seeds, k, size):
    online, offline = list(seeds[:k]), list(seeds[k:])
    while True:
        members = [(np.abs(points - place) <= size / 2).all(axis=1) for place in online]
        moved = [np.average(points[inside], axis=0, weights=weights[inside]) for inside in members]
        kept = []
        for i in np.argsort([-weights[inside].sum() for inside in members], kind="stable"):
            if all(np.abs(moved[i] - other).max() >= size for other in kept):
                kept.append(moved[i])
        if len(kept) == len(online) and np.abs(np.subtract(moved, online)).max() < 1e-3 * size:
            return kept
        online, offline = kept + offline[: k - len(kept)], offline[k - len(kept) :]


def gpi(points, size, form):
    if form == "grid":
        counts = np.unique((points - points.min(axis=0)) // size, axis=0, return_counts=True)[1]
    else:
        counts = (np.abs(points[:, np.newaxis] - points) <= size / 2).all(axis=2).sum(axis=1)
    counts, third = np.sort(counts), len(counts) // 3
    return counts[-third:].sum() / counts[:third].sum() if third else 1


def mean_field(values, valid, classes, s, blur_taps, reach_taps, n_sweeps):
    def smooth(planes, taps):
        for axis, half in enumerate(taps, start=-3):
            planes = ndimage.correlate1d(planes, [*half[:0:-1], *half], axis, mode="constant")
        return planes

    def squared_gaps(slices):
        return ((slices - classes.levels[:, :, None, None]) ** 2).sum(axis=1)

    def choose(slices, variance, votes):
        scores = -squared_gaps(slices) * classes.precisions[:, None, None] / (2 * variance)
        return special.softmax(scores + votes + classes.log_odds[:, None, None], axis=0)

    def sharp(shares):
        return np.tensordot(classes.levels.T, shares, 1)

    depth = range(len(valid))
    shares = (
        np.stack([choose(values[:, z], s.caution * s.variance, 0) for z in depth], axis=1) * valid
    )
    correction = np.zeros(values.shape)
    for _ in range(n_sweeps):
        seen = smooth(sharp(shares), blur_taps) / (smooth(valid * 1.0, blur_taps) + 1e-12)
        correction = s.memory * correction + s.gain * smooth((values - seen) * valid, blur_taps)
        all_votes = smooth(shares, reach_taps)
        for z in depth:
            votes = all_votes[:, z]
            votes /= votes.sum(axis=0) + 1e-9
            fitted = sharp(shares[:, z])
            variance = s.variance + s.leak * (votes * squared_gaps(fitted)).sum(axis=0)
            new = choose(fitted + correction[:, z], variance, s.smoothing * votes) * valid[z]
            shares[:, z] += s.step * (new - shares[:, z])
    return shares


def voted(distances, valid, taps, bonus, n_rounds):
    """The distances that each pixel is labelled by, after the votes of its neighbours."""
    lessened = distances
    for _ in range(n_rounds):
        labels = lessened.argmin(axis=0)
        votes = np.array([(labels == j) & valid for j in range(len(distances))], float)
        for axis, half in enumerate(taps, start=1):
            weights = np.array([*half[:0:-1], *half], float)
            votes = ndimage.correlate1d(votes, weights / weights.sum(), axis, mode="constant")
        lessened = distances - bonus * votes
    return lessened
