from functools import partial

import ckwrap
import numpy as np
import pytest
import reference

import voxmeans
from voxmeans._base.choices import STARTS

fit = partial(voxmeans.fit, method="kmeans")
segment = partial(voxmeans.segment, method="kmeans")


def optimum(image, k):
    values, level, counts = np.unique(image, return_inverse=True, return_counts=True)
    labels = ckwrap.ckmeans(values.astype(float), k, counts.astype(float)).labels[level]
    return reference.squared_error(image, labels)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "u8", "f2", "f4", "f8"])
def test_one_channel_is_optimal(rng, dtype):
    top = 65535 if dtype in ("u2", "i4", "u8", "f4", "f8") else 127
    image = (rng.beta(2, 5, (300, 400)) * top).round()
    image = (image - (top // 2) * (dtype[0] != "u")).astype(dtype)
    model = fit(image, 6)
    assert reference.squared_error(image, model.predict(image)) == pytest.approx(
        optimum(image, 6), 1e-9
    )
    assert model.inertia == pytest.approx(optimum(image, 6), 1e-9)


CONTINUOUS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tail": lambda rng, n: rng.lognormal(0, 3, n),
    "narrow, far apart": lambda rng, n: rng.normal(size=n) + 1e6 * rng.integers(2, size=n),
    "mostly zero": lambda rng, n: rng.random(n) * (rng.random(n) < 0.4),
    "hot pixel": lambda rng, n: np.append(rng.random(n - 1), 1e5),
    "1e9 plus a little": lambda rng, n: 1e9 + rng.normal(size=n),
}


@pytest.mark.parametrize("kind", CONTINUOUS)
def test_continuous_values_come_within_a_ten_thousandth_of_the_optimum(rng, kind):
    image = CONTINUOUS[kind](rng, 501 * 499).reshape(501, 499)
    model, best = fit(image, 5), optimum(image, 5)
    error = reference.squared_error(image, model.predict(image))
    assert error <= 1.0001 * best
    assert model.inertia == pytest.approx(error, 2e-4)


def test_a_no_data_sentinel_takes_one_class_and_spoils_no_other(rng):
    truth = rng.integers(3, size=(300, 300))
    image = (truth + rng.normal(0, 0.05, truth.shape)).astype(np.float32)
    image[:2], truth[:2] = np.finfo(np.float32).min, -1
    assert np.array_equal(segment(image, 4), truth + 2)


@pytest.mark.parametrize("max_num_iter", [2, 300])
@pytest.mark.parametrize("n_channels", [1, 3])
def test_given_centres_run_lloyd_on_every_pixel(rng, small_blocks, n_channels, max_num_iter):
    image = rng.normal(60 + 60 * rng.integers(3, size=(150, 160, 1)), 15, (150, 160, n_channels))
    image = image.clip(0, 255).astype(np.uint8)
    start = np.repeat([[200.3], [100.1], [110.6]], n_channels, axis=1)
    centers, _ = reference.lloyd(image.reshape(-1, n_channels) * 1.0, start, max_num_iter)
    small_blocks()
    model = fit(image, 3, init=start, max_num_iter=max_num_iter, channel_axis=-1)
    np.testing.assert_allclose(model.centers, centers[centers.sum(axis=1).argsort()], 1e-6)
    assert model.converged == (max_num_iter == 300)


@pytest.mark.parametrize("init", STARTS)
@pytest.mark.parametrize("features", ["intensity", "histogram"])
def test_every_start_is_repeatable_and_fills_every_class(init, features):
    image, _ = voxmeans.phantoms.rock((90, 90))
    first, second = (segment(image, 4, features=features, init=init, rng=3) for _ in range(2))
    assert np.array_equal(first, second)
    means = [image[first == label].mean() for label in range(1, 5)]
    assert means == sorted(means)


def test_the_default_start_is_as_good_as_the_best_random_one():
    image, _ = voxmeans.phantoms.mosaic((200, 200))
    error = lambda **more: fit(image, 5, features="histogram", **more).inertia  # noqa: E731
    random = [error(init="random", rng=seed) for seed in range(20)]
    assert max(random) > 1.1 * min(random)
    assert max(error(rng=seed) for seed in range(3)) <= 1.01 * min(random)


@pytest.mark.parametrize("features", ["intensity", "histogram", {"mean": 1, "position": 0.2}])
def test_labels_do_not_depend_on_workers(small_blocks, features):
    image = voxmeans.phantoms.rock((30, 70, 70))[0] / np.pi + np.linspace(0, 1, 70) ** 2
    small_blocks()
    first, *others = (segment(image, 4, features=features, workers=n) for n in (1, 2, 7))
    assert all(np.array_equal(first, other) for other in others)


def test_colours_that_the_sample_misses_still_get_their_classes():
    image = np.zeros((700, 700, 3), np.uint8)
    image[3, 5], image[600, 7] = (9, 0, 0), (0, 200, 0)
    assert fit(image, 3).centers.tolist() == [[0, 0, 0], [9, 0, 0], [0, 200, 0]]
    with pytest.raises(ValueError, match="only 3 distinct"):
        fit(image, 4)


def test_more_than_255_classes_give_uint16(rng):
    image = rng.integers(0, 65536, (64, 64), np.uint16)
    for features in ("intensity", "mean"):
        labels = segment(image, 300, features=features)
        assert labels.dtype == np.uint16
        assert np.array_equal(np.unique(labels), np.arange(1, 301))


@pytest.mark.parametrize("fill", [-(2.0**31), -3.4e38, 1e90])
@pytest.mark.parametrize("n_filled", [1, 9])
def test_a_distant_fill_value_costs_no_precision(fill, n_filled):
    centers = fit([[fill] * n_filled + [0, 1, 2, 10, 11, 12]], 3).centers.ravel()
    assert sorted(centers) == sorted([fill, 1, 11])


def test_values_whose_squares_overflow_are_refused_unless_masked():
    image = np.array([[np.finfo(float).max, 0, 1]])
    with pytest.raises(ValueError, match="mask them"):
        fit(image, 2)
    assert segment(image, 2, mask=[[0, 1, 1]]).tolist() == [[0, 1, 2]]


def test_a_small_distant_class_in_the_sample_is_found(rng):
    image = rng.integers(36, 45, (1000, 1000, 3), np.uint8)
    image[300:320, 300:320] = 255
    assert fit(image, 2).centers[1].tolist() == [255, 255, 255]


@pytest.mark.parametrize("features", ["mean", "histogram"])
@pytest.mark.parametrize("speck", [-1e-9, 1e-9])
def test_windows_see_a_speck_that_the_sample_misses(features, speck):
    image = np.zeros((600, 600))
    image[300:302, 300:302] = speck
    labels = segment(image, 2, features=features)
    assert labels[300, 300] != labels[0, 0]
