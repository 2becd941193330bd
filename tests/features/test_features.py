from functools import partial

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import color

import voxmeans
from voxmeans._base.choices import FEATURE_NAMES
from voxmeans._engine.volume import Volume
from voxmeans._features import FEATURES

fit = partial(voxmeans.fit, method="kmeans")


def patchy(rng, shape):
    """8-bit values with structure at the scale of a window."""
    field = ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    return np.clip(128 + 50 * field / field.std() + rng.normal(0, 25, shape), 0, 255).astype("u1")


def test_the_command_knows_every_feature():
    assert tuple(FEATURES) == FEATURE_NAMES


@pytest.mark.parametrize("name", ["mean", "histogram"])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("shape", "radius", "k", "n_bins"),
    [
        ((37, 53, 1), 4, 5, 16),
        ((30, 41, 3), 2, 11, 20),
        ((9, 14, 17, 1), 2, 3, 8),
        ((7, 9, 12, 2), 1, 17, 4),
        ((60, 70, 1), 25, 4, 256),
    ],
)
def test_window_labels_match_the_reference(
    rng, small_blocks, name, masked, shape, radius, k, n_bins
):
    image = patchy(rng, shape)
    valid = rng.random(shape[:-1]) < 0.8 if masked else None
    radii = (radius,) * (len(shape) - 1)
    if name == "mean":
        vectors = reference.window_vectors(image.astype(float), radii, valid)
    else:
        vectors = reference.histograms(image, radii, n_bins, valid)
    shared = {"mask": valid, "channel_axis": -1}
    bins = {"n_bins": n_bins} if name == "histogram" else {}
    model = fit(image, k, features=name, radius=radius, **bins, **shared)
    labels = model.predict(image, **shared)
    reference.assert_nearest(labels, vectors, model.centers, valid)
    for label, center in enumerate(model.centers, start=1):
        assert center == pytest.approx(vectors[labels == label].mean(axis=0), rel=1e-4, abs=1e-2)
    inside = labels > 0
    assert model.inertia == pytest.approx(
        reference.squared_error(vectors[inside], labels[inside]), 1e-4
    )
    small_blocks()
    assert np.array_equal(model.predict(image, **shared), labels)


@given(
    shape=st.tuples(st.integers(1, 6), st.integers(2, 12), st.integers(2, 12)),
    radius=st.integers(0, 7),
    n_picks=st.sampled_from([1, 3, 1000]),
    seed=st.integers(0, 99),
)
def test_histograms_at_picked_voxels_match_the_reference(shape, radius, n_picks, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, shape, np.uint8)
    feature = FEATURES["histogram"](radius, 16, (0.0,), (256.0,), (2 * radius + 1) ** 3)
    volume = Volume(image, channel_axis=None)
    grid = voxmeans._features.space.grid_of(volume, None)
    box = tuple(slice(rng.integers(side), side) for side in shape)
    expected = reference.histograms(image[..., None], (radius,) * 3)[box].reshape(-1, 16)
    index = np.unique(rng.integers(len(expected), size=n_picks))
    found = feature.vectors(volume.read(box, feature.halo(grid)), grid, index)
    np.testing.assert_allclose(found.T, expected[index], rtol=1e-5)


@pytest.mark.parametrize("scale", [1, 257, 1 / 255])
def test_lab_agrees_with_scikit_image(rng, scale):
    image = rng.integers(0, 256, (40, 50, 3), np.uint8)
    scaled = image if scale == 1 else image.astype("u2" if scale > 1 else "f4") * scale
    model = fit(scaled, 6, features="lab", channel_axis=-1)
    labels, lab = model.predict(scaled, channel_axis=-1), color.rgb2lab(image)
    reference.assert_nearest(labels, lab, model.centers)
    assert model.centers[0] == pytest.approx(lab[labels == 1].mean(axis=0), abs=0.01)


def test_mixed_features_count_by_weight_over_spread(rng, small_blocks):
    image = patchy(rng, (40, 45, 1))
    valid = rng.random((40, 45)) < 0.9
    parts = {
        "intensity": image.astype(float),
        "position": np.moveaxis(np.indices((40, 45)), 0, -1) * 1.0,
        "mean": reference.window_vectors(image.astype(float), (4, 4), valid),
        "histogram": reference.histograms(image, (4, 4), valid=valid),
    }
    weights = {"histogram": 1, "position": 0.5, "intensity": 0.25, "mean": 0.7}
    small_blocks()
    model = fit(image[..., 0], 9, features=weights, mask=valid)
    assert model.features == tuple(parts)
    gain = np.concatenate(
        [[weights[n] / np.sqrt(v[valid].var(axis=0).sum())] * v.shape[-1] for n, v in parts.items()]
    )
    vectors = np.concatenate(list(parts.values()), axis=-1)
    labels = model.predict(image[..., 0], mask=valid)
    reference.assert_nearest(labels, vectors * gain, model.centers * gain, valid)


def test_windows_follow_spacing_and_keep_their_physical_size(rng):
    image = patchy(rng, (8, 20, 22))
    model = fit(image, 3, features="mean", spacing=(2, 0.5, 1))
    for spacing, radii in ((None, (1, 4, 2)), ((1, 1, 1), (2, 2, 2))):
        vectors = reference.window_vectors(image[..., None] * 1.0, radii)
        reference.assert_nearest(model.predict(image, spacing=spacing), vectors, model.centers)


def test_positions_follow_spacing():
    model = fit(np.zeros((20, 40)), 2, features="position", spacing=(10, 1))
    assert model.centers.tolist() == [[45, 19.5], [145, 19.5]]


def test_histograms_separate_textures_of_equal_mean_and_means_do_not():
    image, truth = voxmeans.phantoms.mosaic((200, 200), n_textures=2)
    errors = {
        name: voxmeans.compare(fit(image, 2, features=name).predict(image), truth).error
        for name in ("mean", "histogram")
    }
    assert errors["histogram"] < 0.02
    assert errors["mean"] > 0.25


def test_a_hot_pixel_does_not_coarsen_the_bins():
    image, truth = voxmeans.phantoms.mosaic((100, 100), n_textures=3)
    image = image / 255
    image[5, 5] = 1e5
    labels = fit(image, 3, features="histogram").predict(image)
    assert voxmeans.compare(labels, truth).error < 0.05
