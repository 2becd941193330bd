import numpy as np
import pytest
from scipy import ndimage

import voxmeans
from voxmeans._base.choices import METHODS


def phases(rng, levels, noise, shape=(300, 300), blur=0.8):
    field = ndimage.gaussian_filter(rng.normal(size=shape), 9)
    truth = np.digitize(field, np.quantile(field, np.arange(1, len(levels)) / len(levels)))
    clean = ndimage.gaussian_filter(np.array(levels, float)[truth], blur)
    return clean + rng.normal(0, noise, shape)


@pytest.fixture(params=METHODS)
def count(request):
    return lambda image, **more: voxmeans.fit(image, method=request.param, **more).n_clusters


@pytest.mark.parametrize("shape", [(300, 300), (64, 64, 64)])
@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_phases_five_sigma_apart_are_counted(count, rng, shape, k):
    assert count(phases(rng, 50 * np.arange(k), 10, shape)) == k


@pytest.mark.parametrize("draw", ["random", "standard_normal", "standard_exponential"])
@pytest.mark.parametrize("shape", [(4, 5), (200, 200), (100, 100, 3)])
def test_no_structure_gives_one_class(count, rng, draw, shape):
    image = getattr(rng, draw)(shape)
    assert count(image, channel_axis=-1 if len(shape) == 3 else None) == 1


@pytest.mark.parametrize("noise", [0, 5])
def test_groups_with_no_spatial_order(count, rng, noise):
    assert count(rng.choice([50, 120, 200], (100, 100)) + rng.normal(0, noise, (100, 100))) == 3


@pytest.mark.parametrize("k", [2, 8, 40])
def test_a_drawing_has_a_class_for_each_value(count, rng, k):
    assert count(np.kron(rng.permutation(64).reshape(8, 8) % k, np.ones((20, 20), int))) == k


@pytest.mark.parametrize("share", [1e-5, 1e-3, 1e-2])
@pytest.mark.parametrize("spread", [0, 100])
def test_hot_pixels_are_no_class(count, rng, share, spread):
    image = phases(rng, [50, 120, 200], 8)
    hot = rng.choice(image.size, max(int(share * image.size), 1))
    image.flat[hot] = rng.normal(1e5 if share < 1e-2 else 900, spread, len(hot))
    assert count(image) == 3


@pytest.mark.parametrize("stretch", [1.3, 2.5, 7])
@pytest.mark.parametrize("gamma", [1, 0.6])
def test_a_comb_histogram_adds_no_class(count, rng, stretch, gamma):
    coarse = phases(rng, np.array([60, 130, 200]) / stretch, 9 / stretch).round().clip(0)
    assert count((255 * (coarse * stretch / 255) ** gamma).round().clip(0, 255).astype("u1")) == 3


@pytest.mark.parametrize("brightest", [230, 245, 255, 270, 400])
def test_a_saturated_phase_is_one_class(count, rng, brightest):
    assert count(phases(rng, [60, 140, brightest], 12).round().clip(0, 255).astype("u1")) == 3


@pytest.mark.parametrize("blur", [0, 1])
@pytest.mark.parametrize("levels", [[0, 255], [10, 200, 90], [[9, 0, 0], [0, 200, 0], [7, 7, 255]]])
def test_straight_edges_with_no_noise_are_no_class(count, levels, blur):
    bands = np.array(levels, np.uint8)[np.arange(200)[:, None] * len(levels) // 200 + [0] * 150]
    assert count(ndimage.gaussian_filter1d(bands, blur + 1e-9, axis=0)) == len(levels)


def test_a_tiny_clean_region_is_a_class_and_rounded_noise_is_not(count, rng):
    image = np.zeros((1024, 1024), np.uint8)
    image[40:44, 70:74] = 255
    assert count(image) == 2
    for sigma in (0.2, 0.3, 0.5):
        assert count(rng.normal(100, sigma, (200, 200)).round()) == 1
    assert count(rng.poisson(0.3, (200, 200))) == 1


def test_thin_cracks_are_a_class(count, rng):
    image = rng.normal(150, 6, (300, 300))
    image[::50] -= 100
    assert count(image) == 2


@pytest.mark.parametrize("features", ["intensity", "lab", "mean", "histogram"])
def test_colours_are_counted_with_every_feature(count, rng, features):
    colours = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200], [120, 120, 120]])
    picture = colours[np.kron([[0, 1], [2, 3]], np.ones((120, 120), int))]
    assert count(rng.normal(picture, 10).clip(0, 255).astype("u1"), features=features) == 4


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_textures_are_counted(count, k):
    assert count(voxmeans.phantoms.mosaic(n_textures=k)[0], features="histogram") == k


def test_the_model_keeps_its_evidence(rng, tmp_path):
    image = phases(rng, [50, 120, 200], 8)
    voxmeans.fit(image).save(tmp_path / "model.json")
    evidence = voxmeans.Model.load(tmp_path / "model.json").evidence
    scores = dict(zip(evidence.candidates, evidence.scores, strict=True))
    assert scores[3] > 1 > scores[4]
    assert evidence == voxmeans.fit(image).evidence
    assert evidence.n_clusters == 3
    assert voxmeans.fit(image, 3).evidence is None


def test_the_runner_up_joins_two_phases_that_are_barely_apart(rng):
    evidence = voxmeans.fit(rng.normal(rng.choice([0, 3.5, 10], (200, 200)))).evidence
    assert (evidence.n_clusters, evidence.runner_up) == (3, 2)
