import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from skimage import data

import voxmeans
from voxmeans._texture import student_t, window_choice
from voxmeans._texture.filters import halved, mirror_into_gaps, responses
from voxmeans._texture.interpolation import CellValues


def grain(shape, sigma, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), sigma)
    return field / field.std()


def woven(truth, sigmas):
    """Textures of one mean and one histogram, which differ in direction and scale alone."""
    return 128 + 20 * np.choose(truth - 1, [grain(truth.shape, one) for one in sigmas])


def error(labels, truth):
    return voxmeans.compare(labels, truth).error


Y, X = np.indices((256, 300))
TRUTH = np.where(np.hypot(Y - 120, X - 150) < 60, 3, 1 + (150 + 15 * np.sin(Y / 20) < X))
IMAGE = woven(TRUTH, [(0.6, 3), (3, 0.6), 1.2])


@pytest.mark.parametrize(
    ("axes", "cell"), [((1, 2), (1, 4, 4)), ((0, 1, 2), (2, 1, 2)), ((1,), (1, 2, 1))]
)
def test_responses_match_a_naive_version(axes, cell):
    level = np.random.default_rng(0).normal(size=(2, 4, 8, 72)).astype(np.float32)
    padded, units = np.pad(level, [(0, 0)] + [(1, 1)] * 3, "edge"), np.eye(3, dtype=int)[list(axes)]
    steps = [
        *units,
        *(a + sign * b for a, b in itertools.combinations(units, 2) for sign in (1, -1)),
    ]
    ahead, behind = (
        np.array([np.roll(padded, -sign * s, (1, 2, 3))[:, 1:-1, 1:-1, 1:-1] for s in steps])
        for sign in (1, -1)
    )
    curvatures = ahead + behind - 2 * level
    laplacian, diagonals = curvatures.sum(axis=0), curvatures[len(axes) :]
    rows = [
        *np.abs(np.stack([ahead - behind, curvatures], axis=1)).sum(axis=2).reshape(-1, 4, 8, 72),
        *np.abs(diagonals[1::2] - diagonals[::2]).sum(axis=1),
        np.sqrt(np.abs(laplacian)).sum(axis=0) / 2,
        *np.abs(laplacian),
        (laplacian / (np.abs(laplacian) + 0.02)).sum(axis=0),
    ]
    boxes = np.reshape(
        rows, (len(rows), 4 // cell[0], cell[0], -1, cell[1], 72 // cell[2], cell[2])
    )
    np.testing.assert_allclose(responses(level, axes, cell), boxes.mean(axis=(2, 4, 6)), atol=1e-3)


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_halving_matches_scipy(axis):
    level = np.random.default_rng(0).normal(size=(2, 4, 6, 10)).astype(np.float32)
    smooth = ndimage.correlate1d(level, np.array([1, 3, 3, 1]) / 8, axis, mode="nearest", origin=-1)
    expected = smooth.take(range(0, level.shape[axis], 2), axis)
    np.testing.assert_allclose(halved(level, axis), expected, atol=1e-6)


def test_gaps_are_mirrored_from_the_nearer_end():
    values = np.arange(14, dtype=np.float32).reshape(1, 1, 1, -1)
    valid = np.array([0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 0], bool).reshape(1, 1, -1)
    mirror_into_gaps(values, valid, 2)
    assert values.ravel().tolist() == [0, 5, 4, 3, 4, 5, 4, 3, 12, 11, 10, 11, 12, 11]


@given(st.tuples(*[st.sampled_from([1, 2, 4])] * 3), st.integers(0, 99))
def test_interpolation_matches_scipy(size, seed):
    planes = np.random.default_rng(seed).random((3, 2, 3, 5), np.float32)
    cells = CellValues(planes, size, (8, 0, 4))
    box = tuple(
        slice(a + 1, a + n * s) for a, n, s in zip(cells.start, (2, 3, 5), size, strict=True)
    )
    places = np.mgrid[box].reshape(3, -1)
    between = (places - np.c_[list(cells.start)] + 0.5) / np.c_[list(size)] - 0.5
    expected = np.array(
        [ndimage.map_coordinates(p, between, order=1, mode="nearest") for p in planes]
    )
    labels = np.empty(places.shape[1], np.uint8)
    cells.label(box, labels)
    np.testing.assert_allclose(cells.over(box).reshape(3, -1), expected, atol=1e-6)
    np.testing.assert_allclose(cells.at(places), expected, atol=1e-6)
    np.testing.assert_array_equal(labels, expected.argmax(axis=0) + 1)


def test_a_cells_evidence_is_students_t():
    random = np.random.default_rng(0)
    whitenings = np.tril(random.normal(0, 0.2, (2, 5, 5)), -1) + np.eye(5) * [[[1]], [[1.2]]]
    textures = student_t.Textures(random.normal(0, 0.3, (2, 5)), whitenings, (0, 1, 1), 2, 8)
    features = random.normal(size=(5, 1, 7, 11)).astype(np.float32)
    densities = [
        stats.multivariate_t(mean, np.linalg.inv(w.T @ w), student_t._FREEDOM).logpdf(features.T).T
        for mean, w in zip(textures.means, whitenings, strict=True)
    ]
    odds = textures._log_odds(features)[:, 0]
    expected = student_t._GAIN * (densities[1] - densities[0])
    np.testing.assert_allclose(odds[1] - odds[0], expected, atol=1e-3)


def test_direction_and_scale_are_told_apart_and_counted():
    model = voxmeans.fit(IMAGE, features="texture")
    assert model.n_clusters == model.evidence.n_clusters == 3
    assert error(model.predict(IMAGE), TRUTH) < 0.02
    assert error(voxmeans.segment(IMAGE, 3, features="histogram"), TRUTH) > 0.3


@pytest.mark.parametrize("method", ["kmeans", "grid"])
def test_the_other_methods_take_textures(method):
    assert error(voxmeans.segment(IMAGE, features="texture", method=method), TRUTH) < 0.08


def test_the_nearest_centre_is_the_same_alone_and_from_vectors():
    model = voxmeans.fit(IMAGE, 3, features="texture", method="kmeans")
    assert (model.predict_proba(IMAGE).argmax(axis=-1) + 1 == model.predict(IMAGE)).mean() > 0.999


def test_photographed_textures():
    image = np.choose(
        TRUTH - 1, [one()[:256, :300] for one in (data.brick, data.grass, data.gravel)]
    )
    assert error(voxmeans.segment(image, 3, features="texture"), TRUTH) < 0.04


def test_the_scale_follows_the_image():
    image, truth = ndimage.zoom(IMAGE, 4), ndimage.zoom(TRUTH, 4, order=0)
    image += 3 * grain(image.shape, 0)
    assert error(voxmeans.segment(image, 3, features="texture"), truth) < 0.03


def test_radius_sets_the_window():
    errors = [
        error(voxmeans.segment(IMAGE, 3, features="texture", method="kmeans", radius=r), TRUTH)
        for r in (12, 100)
    ]
    assert errors[0] < 0.05 < errors[1]


@pytest.mark.parametrize("region", [np.hypot(Y - 90, X - 90) < 22, np.abs(Y - X / 2 - 50) < 9])
def test_a_small_or_thin_region_is_kept(region):
    labels = voxmeans.segment(woven(region + 1, [1.5, (0.6, 2)]), features="texture")
    assert labels.max() == 2
    assert voxmeans.compare(labels, region + 1).dice[2] > 0.85


@pytest.mark.parametrize("image", [grain((200, 200), 1.5), np.ones((64, 64)), data.gravel()])
def test_one_texture_is_one_class(image):
    assert (voxmeans.segment(image, features="texture") == 1).all()


def test_classes_run_from_dark_to_bright():
    labels = voxmeans.segment(IMAGE + np.choose(TRUTH - 1, [0, 20, 40]), 3, features="texture")
    assert (labels == TRUTH).mean() > 0.98


def test_colour_and_its_texture_count():
    stripes = woven(np.minimum(TRUTH, 2), [(0.6, 3), (3, 0.6)])
    image = np.stack([stripes, 256 - stripes, 100 + 30 * (TRUTH == 3) + 5 * grain(X.shape, 0)], -1)
    assert error(voxmeans.segment(image.astype(np.uint8), features="texture"), TRUTH) < 0.02


@pytest.mark.parametrize("step", [1, 2])
def test_fibre_directions_in_a_volume(step):
    truth = 1 + np.indices((64, 64, 96))[2] // 32
    volume = woven(truth, [(5, 1, 1), (1, 5, 1), (1, 1, 5)])[::step]
    labels = voxmeans.segment(volume, features="texture", spacing=(step, 1, 1))
    assert error(labels, truth[::step]) < 0.04


@pytest.mark.parametrize("share", [0, 0.05])
def test_nothing_outside_the_mask_counts(share):
    mask = (np.hypot(Y - 128, X - 150) < 120) & (np.random.default_rng(0).random(X.shape) >= share)
    labels = voxmeans.segment(IMAGE, features="texture", mask=mask)
    assert (labels > 0).tolist() == mask.tolist()
    assert error(labels[mask][None], TRUTH[mask][None]) < 0.03
    for outside in (1e6, np.nan):
        again = voxmeans.segment(np.where(mask, IMAGE, outside), features="texture", mask=mask)
        np.testing.assert_array_equal(again, labels)


@pytest.mark.parametrize("change", [lambda a: a + 1e9, lambda a: a * 1e-20, lambda a: a * -1e30])
def test_the_units_do_not_matter(change):
    assert error(voxmeans.segment(change(IMAGE), 3, features="texture"), TRUTH) < 0.02


def test_a_hot_pixel_is_no_texture():
    image = IMAGE.copy()
    image[40, 40] = 1e7
    assert error(voxmeans.segment(image, features="texture"), TRUTH) < 0.02


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 2), (5, 5), (1, 300), (300, 1), (9, 40), (3, 40, 40), (9, 9, 9)]
)
def test_any_shape_gets_its_classes(shape):
    image = np.random.default_rng(0).normal(size=shape)
    assert voxmeans.segment(image, features="texture").min() == 1
    if max(shape) > 9:
        assert voxmeans.fit(image, 2, features="texture").n_clusters == 2


def test_a_blank_image_has_too_few_textures():
    with pytest.raises(ValueError, match="only 1 distinct"):
        voxmeans.fit(np.full((256, 256), 128, np.uint8), 3, features="texture")


def test_a_large_image_is_fitted_from_tiles(monkeypatch):
    monkeypatch.setattr(window_choice, "_MOST_MEANS", 1_500_000)
    truth = TRUTH.repeat(5, 0).repeat(5, 1)
    image = woven(truth, [(0.6, 3), (3, 0.6), 1.2])
    labels = voxmeans.segment(image, features="texture")
    assert error(labels, truth) < 0.005
    np.testing.assert_array_equal(labels, voxmeans.segment(image, features="texture", workers=1))


@pytest.mark.parametrize("features", ["texture", {"texture": 1, "position": 0.2, "histogram": 0.1}])
def test_a_saved_model_labels_a_crop(features, tmp_path):
    model = voxmeans.fit(IMAGE, 3, features=features)
    model.save(tmp_path / "model.json")
    loaded, labels = voxmeans.Model.load(tmp_path / "model.json"), model.predict(IMAGE)
    np.testing.assert_array_equal(loaded.predict(IMAGE), labels)
    shares = loaded.predict_proba(IMAGE)
    np.testing.assert_allclose(shares.sum(axis=-1), 1, atol=1e-5)
    np.testing.assert_array_equal(shares.argmax(axis=-1) + 1, labels)
    assert (loaded.predict(IMAGE[3:, 5:200]) == labels[3:, 5:200]).mean() > 0.97


def test_a_model_refuses_what_its_filters_do_not_suit(tmp_path):
    model = voxmeans.fit(IMAGE, 3, features="texture", spacing=(1, 1))
    with pytest.raises(ValueError, match="resample"):
        model.predict(IMAGE, spacing=(2, 2))
    with pytest.raises(ValueError, match="3-D"):
        voxmeans.fit(grain((16, 16, 16), 1), features="texture").predict(IMAGE)
    model.save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    document["space"]["features"][0]["bank"]["size"] = [1, 3, 128]
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        voxmeans.Model.load(tmp_path / "model.json")


def test_a_joint_model_knows_each_images_textures():
    model = voxmeans.fit_jointly([IMAGE[:, :140], IMAGE[:, 160:]], features="texture")
    assert error(model.predict(IMAGE), TRUTH) < 0.02


DISC = np.hypot(Y - 128, X - 150) < 75


def test_an_exactly_flat_half_hides_no_texture():
    image, truth = np.hstack([IMAGE, np.full_like(IMAGE, 128)]), np.hstack([TRUTH, 0 * TRUTH + 4])
    assert error(voxmeans.segment(image, features="texture", skip_padding=False), truth) < 0.02


def test_one_texture_on_a_flat_ground_is_two_classes():
    labels = voxmeans.segment(
        np.where(DISC, 128 + 20 * grain(X.shape, 1), 128), 2, features="texture"
    )
    assert error(labels, DISC + 1) < 0.03


@pytest.mark.parametrize("period", [5, 8, 11, 16, 21])
def test_a_regular_pattern_is_one_texture(period):
    for image in (np.sin(2 * np.pi * X / period), X % period < period / 2):
        assert voxmeans.fit(image, features="texture").n_clusters == 1


def test_clean_stripes_have_no_band_between_them():
    image = np.where(DISC, X + Y, X - Y) % 8 < 4
    assert error(voxmeans.segment(image, features="texture"), DISC + 1) < 0.03


def test_a_radius_takes_broad_stripes_for_a_pattern():
    y, x = np.indices((1024, 1024))
    disc = np.hypot(y - 512, x - 500) < 300
    image = 150 * (np.where(disc, x, y) % 64 < 32) + 5 * grain(x.shape, 0)
    assert error(voxmeans.segment(image, 2, features="texture", radius=64), disc + 1) < 0.05


def test_a_border_on_the_grid_of_cells_makes_no_class():
    truth = 1 + np.indices((96, 96, 96))[1] // 32
    volume = woven(truth, [(5, 1, 1), (1, 5, 1), (1, 1, 5)])
    assert voxmeans.fit(volume, features="texture").n_clusters == 3


@pytest.mark.parametrize("mask", [Y % 8 > 0, grain(X.shape, 0, 1) > -0.8])
def test_a_perforated_mask_hides_no_texture(mask):
    assert error(voxmeans.segment(IMAGE, features="texture", mask=mask), TRUTH * mask) < 0.05


def test_hue_counts_under_a_strong_grain():
    image = 128 + 28 * grain((*X.shape, 3), (1, 1, 0)) + DISC[..., None] * [25, -25, 0]
    assert error(voxmeans.segment(image, features="texture", channel_axis=-1), DISC + 1) < 0.04


def test_stripes_of_hue_differ_from_stripes_of_light():
    stripes = 60 * np.sin(X / 1.3)
    image = np.stack([stripes, np.where(DISC, stripes, -stripes), 0 * X], -1) + grain(
        (*X.shape, 3), 0
    )
    assert error(voxmeans.segment(image, 2, features="texture", channel_axis=-1), DISC + 1) < 0.03


def test_a_bright_bar_drowns_no_texture():
    image, truth = np.where(Y < 12, 60_000, IMAGE), np.where(Y < 12, 4, TRUTH)
    assert error(voxmeans.segment(image, features="texture", skip_padding=False), truth) < 0.05
