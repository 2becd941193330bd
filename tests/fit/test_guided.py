"""Classes that the user sets: markers, thresholds, an atlas, merging and names."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import voxmeans
from voxmeans._spatial.atrous import smoothed


def blobs(rng, shape, size=6):
    return ndimage.gaussian_filter(rng.normal(size=shape), size) > 0


def strokes(truth, step=30):
    """Short dashes in every `step`-th row of the middle slice."""
    markers = np.zeros_like(truth)
    place = (len(truth) // 2,) * (truth.ndim - 2) + np.s_[7::step, 10:-10]
    markers[place] = truth[place]
    return markers * (np.arange(truth.shape[-1]) % 40 < 20)


def smooth_and_rough(rng, shape):
    """Two materials of one grey, which no cut of the values can part."""
    truth = 1 + blobs(rng, shape, 12 if len(shape) == 2 else 6).astype(np.uint8)
    return rng.normal(100, np.where(truth == 1, 4, 16)), truth


@pytest.mark.parametrize("gaps", [(0, 1, 1), (2, 4, 1), (1, 0, 40)])
def test_smoothing_with_holes_equals_its_definition(rng, gaps):
    plane = rng.normal(size=(5, 40, 70)).astype(np.float32)
    plane[rng.random(plane.shape) < 0.1] = np.nan
    expected = plane
    for axis, gap in enumerate(gaps):
        padded, total = np.pad(expected, 80, constant_values=np.nan), 0
        for tap, weight in enumerate(np.array([1, 4, 6, 4, 1]) / 16, -2):
            other = np.roll(padded, tap * gap, axis)[80:-80, 80:-80, 80:-80]
            total = total + weight * np.where(np.isnan(other), expected, other)
        expected = np.where(np.isnan(expected), np.nan, total)
    assert_allclose(smoothed(plane, gaps), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(300, 320), (40, 100, 120)])
def test_markers_part_what_no_threshold_can(rng, tmp_path, shape):
    image, truth = smooth_and_rough(rng, shape)
    markers = strokes(truth, 12)
    labels, model = voxmeans.segment(image, markers=markers, return_model=True)
    assert (labels == truth).mean() > 0.9
    assert_array_equal(labels[markers > 0], markers[markers > 0])
    model.save(tmp_path / "model.json")
    model = voxmeans.Model.load(tmp_path / "model.json")
    assert_array_equal(model.predict(image)[markers == 0], labels[markers == 0])
    other, its_truth = smooth_and_rough(rng, shape)
    assert (model.predict(other) == its_truth).mean() > 0.9


def test_markers_on_dask_and_in_blocks(rng, small_blocks):
    image, truth = smooth_and_rough(rng, (200, 240))
    markers, mask = strokes(truth), blobs(rng, truth.shape, 30) | (truth == 1)
    whole = voxmeans.segment(image, markers=markers, mask=mask)
    small_blocks()
    expected = voxmeans.segment(image, markers=markers, mask=mask)
    lazy = voxmeans.segment(da.from_array(image, 70), markers=da.from_array(markers, 50), mask=mask)
    assert_array_equal(lazy.compute(), expected)
    assert (expected == whole).mean() > 0.97
    assert_array_equal(expected > 0, mask)


def test_the_numbers_are_the_users_and_a_good_result_stays():
    image, truth = voxmeans.phantoms.rock((300, 300))
    numbers, unaided = np.uint8([0, 7, 2, 5, 1]), voxmeans.segment(image, 4)
    markers = np.zeros_like(truth)
    for label in range(1, 5):
        depth = ndimage.distance_transform_edt(truth == label)
        markers.flat[depth.ravel().argsort()[-30:]] = numbers[label]
    labels, model = voxmeans.segment(image, markers=markers, return_model=True)
    assert_array_equal(labels, numbers[unaided])
    rows = voxmeans.measure(labels, model=model)
    assert [row["label"] for row in rows] == [1, 2, 5, 7]
    assert all(row["fraction_low"] < row["fraction"] < row["fraction_high"] for row in rows)


def test_a_few_stray_markers_do_no_harm(rng):
    image, truth = smooth_and_rough(rng, (300, 320))
    markers = strokes(truth)
    clean = (voxmeans.segment(image, markers=markers) == truth).mean()
    stray = rng.choice(truth.size, 25)
    markers.flat[stray] = 3 - truth.flat[stray]
    assert (voxmeans.segment(image, markers=markers) == truth).mean() > clean - 0.015


def test_paint_on_padding_makes_it_a_class(rng):
    image = np.pad(rng.normal(100, 5, (60, 60)), 20)
    markers = np.zeros(image.shape, int)
    markers[5, 5:30], markers[50, 30:60] = 2, 1
    assert_array_equal(voxmeans.segment(image, markers=markers), 1 + (image == 0))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"markers": np.eye(9)}, "have 1 class"),
        ({"markers": np.eye(9) / 2}, "whole number"),
        ({"markers": np.eye(8)}, "has shape"),
        ({"markers": np.eye(9) + 1, "n_clusters": 3}, "markers have 2"),
        ({"markers": np.eye(9), "thresholds": 1}, "give one"),
        ({"thresholds": [2, 1]}, "rise"),
        ({"thresholds": 1, "smoothing": 2}, "no effect"),
        ({"thresholds": 1, "names": ["a", "b", "c"]}, "differ"),
        ({"priors": np.ones((9, 9))}, "image's axes"),
    ],
)
def test_what_does_not_fit_is_refused(rng, options, words):
    with pytest.raises(ValueError, match=words):
        voxmeans.segment(rng.normal(size=(9, 9)), **options)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_thresholds_are_exact(rng, tmp_path, dtype):
    image, cuts = rng.integers(0, 120, (40, 50)).astype(dtype), [-5, 30, 70.5, 1e6]
    voxmeans.fit(image, thresholds=cuts).save(tmp_path / "model.json")
    model = voxmeans.Model.load(tmp_path / "model.json")
    assert_array_equal(model.predict(image), 1 + np.digitize(image, cuts))
    assert model.centers[2, 0] == pytest.approx(
        image[(image >= 30) & (image < 70.5)].mean(), abs=0.01
    )


def test_merged_classes_keep_their_names(tmp_path):
    image, _ = voxmeans.phantoms.rock((128, 128))
    model = voxmeans.fit(image, names=["pore", "clay", "quartz", "ore"])
    model.merged([4, 3], [1, 2]).save(tmp_path / "model.json")
    merged = voxmeans.Model.load(tmp_path / "model.json")
    labels = merged.predict(image)
    assert_array_equal(labels, 1 + (model.predict(image) < 3))
    assert [row["name"] for row in voxmeans.measure(labels, model=merged)] == [
        "ore + quartz",
        "pore + clay",
    ]
    for method in ("predict_proba", "predict_fractions"):
        parts = getattr(model, method)(image)
        assert_allclose(getattr(merged, method)(image)[..., 1], parts[..., :2].sum(-1), atol=1e-5)
    with pytest.raises(ValueError, match="merged once"):
        model.merged([1, 2], [2, 3])


def test_an_atlas_parts_two_tissues_of_one_grey(rng):
    truth = np.where(blobs(rng, (160, 200)), 3, 1 + (np.arange(200) >= 100))
    image = rng.normal(np.array([0, 150, 150, 60])[truth], 12)
    rough = ndimage.gaussian_filter(np.eye(3)[np.roll(truth, 3, 0) - 1], (5, 5, 0))
    labels, model = voxmeans.segment(image, priors=255 * rough, return_model=True)
    assert (labels == truth).mean() > 0.97
    assert_array_equal(model.predict(da.from_array(image, 64), priors=255 * rough), labels)
    with pytest.raises(ValueError, match="give this image's priors"):
        model.predict(image)


@pytest.mark.parametrize("shape", [(100, 100), (24, 30, 30)])
@pytest.mark.parametrize("noise", [1, 5])
def test_partial_volumes_halve_the_error_of_labels(rng, shape, noise):
    fine = ndimage.gaussian_filter(
        rng.normal(size=(3, *np.multiply(shape, 4))), (0, *[12] * len(shape))
    )
    pure = np.eye(3)[fine.argmax(axis=0)].reshape(*np.ravel([(n, 4) for n in shape]), 3)
    truth = pure.mean(axis=tuple(range(1, 2 * len(shape), 2)))
    image = rng.normal(truth @ [40, 110, 180], noise)
    labels, model = voxmeans.segment(image, 3, return_model=True)
    parts = model.predict_fractions(image)
    assert np.abs(parts - truth).mean() < 0.5 * np.abs(np.eye(3)[labels - 1] - truth).mean()
    assert_allclose(parts.sum(axis=-1), 1, atol=1e-5)
    assert_allclose(
        parts.reshape(-1, 3).mean(axis=0), truth.reshape(-1, 3).mean(axis=0), atol=0.015
    )


@pytest.mark.parametrize("options", [{}, {"method": "kmeans"}, {"features": "mean", "radius": 1}])
def test_channels_in_their_own_units(rng, options):
    truth = 1 + blobs(rng, (120, 120)) + blobs(rng, (120, 120)).astype(int)
    image = rng.normal(np.array([[0, 0], [50, 200], [90, 60], [100, 130]])[truth], 8)
    found = [
        voxmeans.segment(image * scales, 3, channel_axis=-1, same_units=False, **options)
        for scales in ([1, 1], [1e-3, 1e4])
    ]
    assert (found[0] == found[1]).mean() > 0.999
    assert (found[0] == truth).mean() > 0.9


def test_stains_are_optical_densities(rng):
    densities = np.where(blobs(rng, (80, 80))[..., np.newaxis], [0.8, 0.1, 0], [0.05, 0.4, 0])
    absorbed = densities @ [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]
    picture = rng.normal(255 * 10**-absorbed, 1).round().astype(np.uint8)
    centers = voxmeans.fit(picture, 2, features="stains").centers
    assert_allclose(centers, [[0.8, 0.1, 0], [0.05, 0.4, 0]], atol=0.03)
