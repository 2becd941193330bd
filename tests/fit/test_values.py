"""Values that break tools of this kind, under every method."""

from functools import partial

import numpy as np
import pytest

import voxmeans
from voxmeans._base.choices import METHODS


@pytest.fixture(params=METHODS)
def fit(request):
    return partial(voxmeans.fit, method=request.param)


@pytest.fixture
def segment(fit):
    return partial(voxmeans.segment, **fit.keywords)


@pytest.fixture
def groups(rng):
    truth = np.kron(rng.integers(3, size=(9, 10)), np.ones((10, 10), int))
    image = np.array([50, 120, 200])[truth] + rng.normal(0, 5, truth.shape)
    return image.round().astype(np.uint8), truth + 1


def test_groups_get_the_same_labels_from_dark_to_bright(segment, groups, small_blocks):
    image, truth = groups
    for seed, workers in ((0, 1), (1, 2), (2, 5)):
        labels = segment(image, 3, rng=seed, workers=workers)
        assert labels.dtype == np.uint8
        assert np.array_equal(labels, truth)
        small_blocks()


def test_full_range_uint16(segment, rng):
    truth = np.repeat(np.arange(6), 50)[:, None] * np.ones(300, int)
    image = rng.normal(5000 + 11000 * truth, 1000).clip(0, 65535).astype(np.uint16)
    assert np.array_equal(segment(image, 6), truth + 1)


@pytest.mark.parametrize("features", ["intensity", "mean", "histogram"])
def test_nothing_outside_a_mask_has_any_effect(segment, groups, rng, features):
    image = groups[0].astype(np.float32)
    inside = np.hypot(*(np.indices(image.shape) - 45)) < 40
    expected = segment(image, 3, mask=inside, features=features)
    assert np.array_equal(expected > 0, inside)
    junk = np.where(inside, image, rng.normal(0, 1e6, image.shape).astype(np.float32))
    for other, mask in (
        (junk, inside),
        (junk, inside * 255),
        (np.ma.masked_array(junk, ~inside), None),
        (np.where(inside, image, np.nan), None),
        (np.where(inside, image, -np.inf), None),
    ):
        assert np.array_equal(segment(other, 3, mask=mask, features=features), expected)


def test_a_clean_two_valued_image_keeps_both_classes(segment):
    image = np.zeros((60, 60), np.uint8)
    image[20:40, 15:45] = 255
    for two_valued in (image, image > 0):
        assert np.array_equal(segment(two_valued, 2), 1 + (image > 0))


def test_too_few_values_are_counted_in_the_message(segment):
    with pytest.raises(ValueError, match="only 2 distinct values"):
        segment(np.eye(20), 3)
    with pytest.raises(ValueError, match="only 1 distinct value,"):
        segment(np.ones((20, 20)), 2)
    for k in (1, "auto"):
        assert (segment(np.ones((20, 20)), k) == 1).all()


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_centres_of_twenty_million_pixels_are_exact(fit, dtype):
    image = np.full((4000, 5000), 200, dtype)
    image[:200] = 50
    assert fit(image, 2).centers.tolist() == [[50], [200]]


@pytest.mark.parametrize("features", ["intensity", "mean", "histogram"])
def test_a_saved_model_gives_a_darker_crop_the_same_labels(fit, tmp_path, features):
    image = voxmeans.phantoms.rock((200, 200))[0] + np.linspace(0, 9000, 200)
    fit(image, 4, features=features).save(tmp_path / "model.json")
    model = voxmeans.Model.load(tmp_path / "model.json")
    same = model.predict(image[:, :90])[:, :75] == model.predict(image)[:, :75]
    assert same.mean() >= (0.99 if model.method == "adaptive" else 1)


LAYOUTS = {
    "big-endian": lambda image: image.astype(">u2"),
    "big-endian float": lambda image: image.astype(">f4"),
    "read-only": lambda image: np.frombuffer(image.tobytes(), "u1").reshape(image.shape),
    "Fortran": np.asfortranarray,
    "strided": lambda image: np.repeat(image, 2, axis=1)[:, ::2],
    "reversed": lambda image: image[::-1].copy()[::-1],
    "float16": lambda image: image.astype("f2"),
    "int64": lambda image: image.astype("i8"),
    "list": lambda image: image.tolist(),
    "negative": lambda image: image.astype("i2") - 300,
    "1e9": lambda image: image + 1e9,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("features", ["intensity", "mean", "histogram"])
def test_any_array_gives_the_labels_of_the_plain_one(segment, groups, layout, features):
    other = LAYOUTS[layout](groups[0])
    before = np.array(other)
    same = segment(other, 3, features=features) == segment(groups[0], 3, features=features)
    # Only values from 0 to 255 get the paper's bins.
    other_bins = features == "histogram" and layout in ("negative", "1e9")
    assert same.mean() >= (0.9 if other_bins else 1)
    assert np.array_equal(other, before)
