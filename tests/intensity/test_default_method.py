"""What the default method must get right with no setting but k."""

import numpy as np
import pytest
import skimage
from scipy import ndimage

import voxmeans


def blobs(rng, shape, shares, size=6):
    """Labels from 1, with these shares of the volume."""
    truth = np.ones(shape, int)
    for label, share in enumerate(shares, start=2):
        field = ndimage.gaussian_filter(rng.normal(size=shape), size)
        truth[field < np.quantile(field, share)] = label
    return truth


def scanned(rng, truth, levels, noise, blur=0.8, gain=1):
    clean = ndimage.gaussian_filter(
        np.array(levels, float)[truth - 1], blur, axes=range(truth.ndim)
    )
    return clean * gain + rng.normal(0, noise, clean.shape)


def error(image, truth, **options):
    return voxmeans.compare(voxmeans.segment(image, truth.max(), **options), truth).error


@pytest.fixture(params=[(256, 256), (56, 64, 64)])
def truth(request, rng):
    return blobs(rng, request.param, [0.35, 0.25], 7 if len(request.param) == 2 else 4)


def test_noise_leaves_no_speckle(rng, truth):
    image = scanned(rng, truth, [100, 150, 200], 18)
    assert error(image, truth) < 0.25 * error(image, truth, method="kmeans")


def test_edges_do_not_become_the_middle_phase(rng, truth):
    image = scanned(rng, truth, [200, 120, 40], 5, blur=1.4)
    assert error(image, truth) < 0.4 * error(image, truth, method="kmeans")


@pytest.mark.parametrize("kind", ["cupping", "wave", "added light"])
def test_shading_is_found_and_taken_out(rng, truth, kind):
    y, x = np.mgrid[-1 : 1 : truth.shape[-2] * 1j, -1 : 1 : truth.shape[-1] * 1j]
    field = 0.25 * (x * x + y * y - 0.67) if kind == "cupping" else 0.2 * np.sin(2.5 * x + y)
    plain = scanned(rng, truth, [100, 150, 200], 6)
    image = plain + 150 * field if kind == "added light" else plain * (1 + field)
    assert error(image, truth) < 1.3 * error(plain, truth) + 0.002
    model = voxmeans.fit(image)
    corrected, found = model.correct(image)
    assert model.n_clusters == 3
    assert np.std(corrected - plain) < 0.15 * np.std(image - plain)
    assert np.corrcoef(found.ravel(), np.broadcast_to(field, truth.shape).ravel())[0, 1] > 0.99
    assert not voxmeans.fit(plain).correct(plain)[1].any()


def test_two_halves_are_classes_and_not_shading(rng):
    truth = 1 + (np.indices((200, 200))[1] >= 100)
    assert error(scanned(rng, truth, [100, 125], 8), truth) < 0.002


@pytest.mark.parametrize("shape", [(300, 300), (64, 64, 64)])
@pytest.mark.parametrize("k", [2, "auto"])
def test_one_percent_of_dark_blobs_is_one_percent(rng, shape, k):
    image = scanned(rng, blobs(rng, shape, [0.01], 4), [160, 100], 10, blur=0)
    assert (voxmeans.segment(image, k) == 1).mean() == pytest.approx(0.01, 0.1)


def test_one_percent_of_scattered_pixels_is_one_percent(rng):
    image = rng.normal(160, 10, (300, 300)) - 60 * (rng.random((300, 300)) < 0.01)
    assert (voxmeans.segment(image, 2) == 1).mean() == pytest.approx(0.01, 0.1)


@pytest.mark.parametrize("blur", [0, 0.7])
def test_cracks_one_pixel_wide_survive(rng, blur):
    truth = np.full((200, 200), 2)
    truth[20::40] = truth[np.arange(200), np.arange(200)] = 1
    labels = voxmeans.segment(scanned(rng, truth, [50, 150], 10, blur), 2)
    assert (labels[truth == 1] == 1).mean() > 0.95
    # Blur hides the width, so the pixels that it darkens may join a crack, but hardly any others.
    darkened = ndimage.maximum_filter(truth == 1, 3) if blur else truth == 1
    assert (labels[~darkened] == 1).sum() < 0.1 * (truth == 1).sum()


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize("shapes", ["blobs", "single pixels", "no order"])
def test_a_clean_image_is_labelled_exactly(rng, noise, shapes):
    truth = blobs(rng, (128, 128), [0.3, 0.3])
    changed = rng.random(truth.shape) < {"blobs": 0, "single pixels": 0.02, "no order": 1}[shapes]
    truth[changed] = rng.integers(1, 4, changed.sum())
    assert np.array_equal(voxmeans.segment(scanned(rng, truth, [50, 120, 200], noise, 0), 3), truth)


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("ordered", [True, False])
def test_a_hot_pixel_takes_no_class(rng, noise, ordered):
    truth = blobs(rng, (100, 100), [0.3, 0.3]) if ordered else rng.integers(1, 4, (100, 100))
    image = scanned(rng, truth, [0.2, 0.5, 0.8], noise, 0).astype(np.float32)
    image[50, 50] = 1e5
    assert (voxmeans.segment(image, 3) != truth).sum() <= 1


def test_a_quiet_class_beside_a_noisy_one(rng, truth):
    truth = np.minimum(truth, 2)
    image = rng.normal(np.where(truth == 1, 100, 140), np.where(truth == 1, 4, 25))
    assert error(image, truth) < 0.5 * error(image, truth, method="kmeans")


def test_channels_tell_classes_apart_together(rng, truth):
    image = scanned(rng, truth, [[100, 1000], [100, 1400], [140, 1400]], np.array([10, 100]))
    assert error(image, truth, channel_axis=-1) < 0.035


def test_thick_slices_do_not_leak_into_each_other(rng):
    truth = np.stack([blobs(rng, (128, 128), [0.5]) for _ in range(12)])
    image = np.stack([scanned(rng, one, [100, 140], 12) for one in truth])
    alone = np.mean([error(*pair) for pair in zip(image, truth, strict=True)])
    assert error(image, truth, spacing=(10, 1, 1)) < 1.4 * alone
    assert error(image, truth) < 1.5 * alone


@pytest.mark.parametrize("method", ["adaptive", "kmeans", "grid"])
@pytest.mark.parametrize("features", ["intensity", {"histogram": 1, "mean": 1}])
def test_probabilities_agree_with_the_labels(rng, truth, small_blocks, method, features):
    image, mask = scanned(rng, truth, [100, 150, 200], 15), rng.random(truth.shape) < 0.99
    model = voxmeans.fit(image, 3, method=method, features=features, mask=mask)
    small_blocks()
    probabilities = model.predict_proba(image, mask=mask, workers=1)
    np.testing.assert_allclose(probabilities.sum(axis=-1), mask, atol=1e-5)
    same = (probabilities.argmax(axis=-1) + 1) * mask == model.predict(image, mask=mask, workers=3)
    assert same.mean() >= (1 if method == "adaptive" else 0.9999)


def test_blocks_hardly_show(rng, truth, small_blocks):
    image = scanned(rng, truth, [100, 150, 200], 15, blur=1.1)
    model = voxmeans.fit(image, 3)
    whole = model.predict(image)
    assert np.array_equal(voxmeans.segment(image, 3), whole)
    small_blocks()
    assert (model.predict(image) == whole).mean() > 0.999


def test_a_model_keeps_its_classes_on_a_scan_with_other_shading(rng, truth):
    model = voxmeans.fit(scanned(rng, truth, [100, 150, 200], 6), 3)
    later = np.where(truth == 1, 2, truth)  # the darkest phase has gone
    ramp = np.linspace(0.8, 1.2, truth.shape[-1])
    assert (
        model.predict(scanned(rng, later, [100, 150, 200], 6, gain=ramp)) != later
    ).mean() < 0.02


def test_each_strength_can_be_set(rng, truth):
    image = scanned(rng, truth, [100, 150, 200], 15)
    assert voxmeans.fit(image, 3).estimates["noise"] == pytest.approx(15, 0.1)
    assert voxmeans.fit(image, 3).estimates["blur"] == pytest.approx(0.8, abs=0.2)
    given = {"smoothing": 0, "blur": 0, "noise": 20}
    model = voxmeans.fit(image, 3, **given, shading=3)
    assert model.estimates == given
    assert model.correct(image)[1].any()
    assert error(image, truth, **given) > 3 * error(image, truth)


@pytest.mark.parametrize(("blur", "noise"), [(0, 8), (1.2, 8), (1, 0)])
@pytest.mark.parametrize("shape", [(150, 180), (30, 40, 120)])
def test_layers_that_only_one_axis_crosses(rng, shape, blur, noise):
    truth = np.indices(shape)[-1] // 20 % 3 + 1
    assert error(scanned(rng, truth, [50, 120, 200], noise, blur), truth) < 0.003


@pytest.mark.parametrize("noise", [0, 5, 12])
@pytest.mark.parametrize("kind", ["thin shells", "stripes", "checks", "slabs", "wedge"])
def test_sharp_fine_or_layered_images_are_no_worse_than_with_kmeans(rng, kind, noise):
    y, x = np.indices((120, 192))
    field = ndimage.gaussian_filter(rng.normal(size=(40, 40, 40)), 3)
    truth = (
        1
        + {
            "thin shells": np.digitize(field, np.quantile(field, [0.3, 0.6])),
            "stripes": x // 3 % 2,
            "checks": (x // 4 + y // 4) % 2,
            "slabs": np.indices((12, 60, 60))[0] // 4,
            "wedge": x // 16,
        }[kind]
    )
    image = scanned(rng, truth, 50 + 75 * np.arange(12), noise, blur=0)
    assert error(image, truth) <= error(image, truth, method="kmeans") + 1e-4


@pytest.mark.parametrize("place", [(0, 0), (1, 50)])
def test_a_hot_pixel_by_the_edge_takes_no_class(rng, place):
    truth = blobs(rng, (150, 150), [0.3, 0.3])
    image = scanned(rng, truth, [50, 120, 200], 12)
    image[place] = 1e5
    assert voxmeans.compare(voxmeans.segment(image), truth).error < 0.02


def test_strokes_that_make_no_peak_are_a_class():
    assert voxmeans.fit(skimage.data.text()).n_clusters == 2


def test_an_image_with_nothing_valid_gets_zeros_from_a_model(rng, truth):
    model = voxmeans.fit(scanned(rng, truth, [50, 120, 200], 9))
    assert not model.predict(truth * np.nan).any()
    assert not model.predict_proba(truth * np.nan).any()


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_a_photograph_keeps_its_main_colours(name):
    picture = getattr(skimage.data, name)()[::2, ::2]
    ours, plain = (
        voxmeans.segment(picture, 6, features="lab", method=m) for m in ("adaptive", "kmeans")
    )
    assert voxmeans.compare(ours, plain).error < 0.15


def test_a_rare_phase_midway_between_two_sharp_ones(rng):
    truth = blobs(rng, (48, 48, 48), [0.2, 0.02], 4)
    assert error(scanned(rng, truth, [100, 195, 146], 10, blur=0), truth) < 0.01


@pytest.mark.parametrize("share", [0.05, 0.25])
def test_scattered_gaps_cost_little(rng, truth, share):
    image, mask = scanned(rng, truth, [100, 150, 200], 15), rng.random(truth.shape) > share
    wrong = (voxmeans.segment(image, mask=mask) != truth)[mask].mean()
    assert wrong < 1.5 * error(image, truth)


@pytest.mark.parametrize(("noise", "ratio"), [(4, 1), (9, 0.9)])
def test_a_folded_cortex_about_a_core_is_not_shading(rng, noise, ratio):
    depth = 1 - np.linalg.norm(np.mgrid[-1:1:72j, -1:1:80j, -1:1:72j], axis=0)
    folds = ndimage.gaussian_filter(rng.normal(size=depth.shape), 1.3)
    truth = 1 + np.digitize(4 * depth + folds / folds.std(), [0, 1.3])
    image, mask = scanned(rng, truth, [40, 96, 130], noise, 0.5), depth > 0
    ours, plain = (
        (voxmeans.segment(image, 3, method=method, mask=mask) != truth)[mask].mean()
        for method in ("adaptive", "kmeans")
    )
    assert ours < ratio * plain


def test_the_edges_of_a_quiet_phase_split_no_other(rng):
    truth = blobs(rng, (300, 300), [0.45, 0.12], 7)
    image = scanned(rng, truth, [100, 135, 20], np.where(truth == 3, 1, 10), 0.7)
    assert voxmeans.fit(image).n_clusters == 3


@pytest.mark.parametrize("shape", [(48, 48, 48), (300, 300)])
@pytest.mark.parametrize("share", [0.2, 0.4])
def test_gaps_lend_no_order_to_values_that_have_none(rng, shape, share):
    truth, mask = rng.integers(1, 3, shape), rng.random(shape) > share
    labels = voxmeans.segment(rng.normal(3.5 * truth), 2, mask=mask)
    assert (labels != truth)[mask].mean() < 0.05  # the best threshold errs on 4%


@pytest.mark.parametrize("kind", ["wave", "bright rim"])
def test_shading_that_no_quadratic_follows(rng, kind):
    y, x = np.mgrid[-1:1:400j, -1:1:400j]
    layers = ndimage.gaussian_filter(rng.normal(size=x.shape), 4)
    truth = 1 + np.digitize(layers, np.quantile(layers, [0.3, 0.7]))
    mask = np.hypot(y, x) < (2 if kind == "wave" else 1)
    gain = 1 + (0.15 * np.cos(5 * x) if kind == "wave" else 0.3 * np.hypot(y, x) ** 6)
    image = rng.normal(scanned(rng, truth, [100, 130, 160], 0, 0.7) * gain, 12)
    labels = voxmeans.segment(image, 3, mask=mask)
    assert (labels != truth)[mask].mean() < (0.13 if kind == "wave" else 0.075)
