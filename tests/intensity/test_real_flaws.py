"""The default method on what real scans have, and even phases lack."""

import numpy as np
import pytest
import skimage
from scipy import ndimage

import voxmeans

SAMPLES = ["brick", "camera", "cell", "coins", "immunohistochemistry", "page", "retina", "text"]


def discs(rng, side, count, radius):
    """Numbered from 1, and apart."""
    numbers, (y, x) = np.zeros((side, side), int), np.indices((side, side))
    for number, cell in enumerate(rng.permutation(36)[:count], start=1):
        middle = (np.array(divmod(cell, 6)) + rng.uniform(0.4, 0.6, 2)) * side / 6
        numbers[np.hypot(y - middle[0], x - middle[1]) < radius] = number
    return numbers


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("k", ["auto", 3])
def test_a_real_image_keeps_its_labels_when_mirrored_or_transposed(name, k):
    image = getattr(skimage.data, name)()
    labels = voxmeans.segment(image, k)
    for change in (np.fliplr, np.flipud, lambda one: one.swapaxes(0, 1)):
        assert (voxmeans.segment(change(image), k) != change(labels)).mean() < 0.002


def test_a_volume_keeps_its_labels_when_its_slices_are_reversed():
    image = voxmeans.phantoms.rock((70, 71, 72))[0]
    labels, model = voxmeans.segment(image, return_model=True)
    assert "through a blur" in model.description
    for change in (np.flipud, np.transpose):
        assert (voxmeans.segment(change(image)) != change(labels)).mean() < 0.002


def test_dim_objects_keep_their_class_beside_bright_ones(rng):
    numbers = discs(rng, 400, 24, 18)
    brightness = np.append(0, np.geomspace(22, 200, 24))[numbers]
    image = rng.poisson(5 + ndimage.gaussian_filter(brightness, 1))
    labels, model = voxmeans.segment(image, 2, return_model=True)
    assert dice(labels == 2, numbers > 0) > 0.93
    assert dice(voxmeans.segment(image, 2, method="kmeans") == 2, numbers > 0) < 0.75
    assert "log scale" in model.description


def test_clean_small_objects_do_not_gain_their_rims(rng):
    truth = discs(rng, 120, 30, 5) > 0
    labels = voxmeans.segment(rng.normal(ndimage.gaussian_filter(100.0 * truth, 0.7), 1), 2)
    assert (labels == 2).sum() == pytest.approx(truth.sum(), rel=0.03)


def test_strokes_are_found_on_a_stained_page(rng, tmp_path):
    ink = np.zeros((400, 400), bool)
    ink[20::30] = ink[:, 15::45] = True
    ink = ndimage.binary_dilation(ink)
    stains = ndimage.gaussian_filter(rng.normal(size=ink.shape), 35)
    paper = 220 - 45 * (stains / stains.std()).clip(0, 2.5)
    image = rng.normal(paper - 80 * ndimage.gaussian_filter(ink * 1.0, 0.7), 4)
    labels, model = voxmeans.segment(image, return_model=True)
    assert dice(labels == 1, ink) > 0.95
    assert "ground about dark objects" in model.description
    model.save(tmp_path / "model.json")
    assert np.array_equal(voxmeans.Model.load(tmp_path / "model.json").predict(image), labels)


def test_a_grey_between_two_levels_is_no_halftone(rng):
    field = ndimage.gaussian_filter(rng.normal(size=(300, 300)), 9)
    image = rng.normal(100 * np.tanh(1.5 * field / field.std()), 5)
    labels = voxmeans.segment(image, 2)
    assert ndimage.label(labels == 2)[1] <= ndimage.label(field > 0)[1] + 2


def test_large_faint_discs_are_counted_and_found(rng):
    truth = discs(rng, 400, 20, 22) > 0
    labels = voxmeans.segment(rng.normal(-1.0 * truth, 1))
    assert labels.max() == 2
    assert dice(labels == 1, truth) > 0.9


def test_a_few_very_bright_voxels_take_no_class(rng):
    field = ndimage.gaussian_filter(rng.normal(size=(40, 64, 64)), 3)
    truth = 1 + np.digitize(field, np.quantile(field, [0.2, 0.65]))
    image = rng.normal(ndimage.gaussian_filter(np.array([0, 80.0, 200, 290])[truth], 0.6), 18)
    image[8:16, 30:38, 30:38] = rng.uniform(1800, 4200, (8, 8, 8))
    assert (voxmeans.segment(image, 3) == truth).mean() > 0.93


def test_grey_stored_as_colour_gets_the_labels_of_the_grey():
    grey = skimage.data.coins()
    colour, mask = np.dstack([grey] * 3), np.ones(grey.shape, bool)
    colour[280:286, 300:380], mask[276:290, 296:384] = (255, 0, 0), False
    assert np.array_equal(voxmeans.segment(colour, mask=mask), voxmeans.segment(grey, mask=mask))


def test_classes_have_their_own_covariance(rng):
    """Two materials under uneven light are long, parallel clouds, which k-means cuts across."""
    truth = 1 + (discs(rng, 200, 20, 13) > 0)
    light = ndimage.gaussian_filter(rng.normal(size=truth.shape), 2)
    colours = np.array([[0, 0], [110, 90], [90, 112]])[truth]
    image = rng.normal(colours * (1 + 0.08 * light / light.std())[..., np.newaxis], 2)
    assert voxmeans.compare(voxmeans.segment(image, 2, channel_axis=-1), truth).error < 0.01


@pytest.mark.parametrize("factor", [1e-30, 1e35])
def test_the_unit_of_the_values_does_not_matter(factor):
    image = voxmeans.phantoms.rock((128, 128))[0]
    assert (voxmeans.segment(image * factor, 4) == voxmeans.segment(image, 4)).mean() > 0.999


def test_iterations_are_counted():
    image = voxmeans.phantoms.rock((160, 160))[0]
    settled, cut_short = voxmeans.fit(image, 4), voxmeans.fit(image, 4, max_num_iter=1)
    assert (settled.converged, settled.n_iter > 1) == (True, True)
    assert (cut_short.converged, cut_short.n_iter) == (False, 1)


@pytest.mark.parametrize("box", [np.s_[900:960, 1000:1080], np.s_[5:9, 7:11]])
def test_a_small_mask_in_a_large_image_is_found(rng, box):
    truth, mask = 1 + np.indices((2000, 2000))[1] // 8 % 2, np.zeros((2000, 2000), bool)
    mask[box] = True
    assert np.array_equal(voxmeans.segment(rng.normal(truth, 0.03), 2, mask=mask), truth * mask)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_centres_of_a_spectrum_are_its_classes_spectra(rng, noise):
    truth = np.repeat([1, 2, 3], 32)[np.newaxis].repeat(96, axis=0)
    spectra = np.arange(1.0, 9) ** np.array([[0.5], [1], [1.2]]) + [[0], [1], [2]]
    image = rng.normal(spectra[truth - 1], noise)
    labels, model = voxmeans.segment(image, 3, channel_axis=-1, return_model=True)
    assert np.array_equal(labels, truth)
    assert model.centers == pytest.approx(spectra, abs=0.02)


@pytest.mark.parametrize("second_noise", [0, 5])
@pytest.mark.parametrize("seed", range(3))
def test_small_objects_in_two_stains_keep_their_size(seed, second_noise):
    truth = np.ones((300, 300), int)
    truth[280:296, 280:296], truth[3:23, 3:23] = 2, 3
    levels = np.array([[50, 0], [150, 0], [50, 255]])
    image = np.random.default_rng(seed).normal(levels[truth - 1], [5, second_noise])
    assert np.array_equal(voxmeans.segment(image, 3, channel_axis=-1), truth)


@pytest.mark.parametrize("colours", [[0, 100, 200], [[0, 0, 0], [0, 0, 100], [200, 0, 0]]])
def test_spots_that_the_sample_misses_keep_their_classes(colours):
    truth = np.ones((1200, 1200), int)
    truth[3:9, 3:9], truth[60:66, 5:11] = 2, 3
    labels, model = voxmeans.segment(np.uint8(colours)[truth - 1], 3, return_model=True)
    assert np.array_equal(labels, truth)
    assert model.centers == pytest.approx(np.reshape(colours, (3, -1)), abs=0.01)


def test_a_small_coloured_mark_on_a_grey_picture_is_found(rng):
    image = rng.normal(100, 5, (1200, 1200, 1)).repeat(3, axis=2).astype(np.uint8)
    image[3:23, 3:23] = 200, 20, 200
    assert np.array_equal(voxmeans.segment(image, 2) == 2, image[..., 0] == 200)


@pytest.mark.parametrize("start", [[100, 150, 200], [40, 60, 80]])
def test_a_poor_start_is_iterated(rng, start):
    image = rng.normal(np.repeat([50, 110, 170], 40), 10, (120, 120))
    model = voxmeans.fit(image, init=np.reshape(start, (3, 1)))
    assert model.centers.ravel() == pytest.approx([50, 110, 170], abs=2)


def test_much_denoising_does_not_trade_a_small_phase_for_half_of_a_wide_one(rng):
    truth = 1 + (discs(rng, 360, 20, 14) > 0) + 2 * (np.indices((360, 360))[1] > 329)
    truth = truth.clip(max=3)
    mottling = ndimage.gaussian_filter(rng.normal(size=truth.shape), 25)
    image = rng.normal(np.array([0, 125, 80, 25])[truth] + 6 * mottling / mottling.std(), 14)
    assert voxmeans.compare(voxmeans.segment(image, 3), truth).error < 0.01


def test_a_start_needs_as_many_distinct_values():
    with pytest.raises(ValueError, match="distinct"):
        voxmeans.fit(np.full((30, 30), 5), init=[[0], [100]])


def test_slices_far_apart_are_denoised_each_by_itself(rng):
    """They share the specimen's shape, and a scanner's noise is smooth within a slice."""
    fields, noise = (
        ndimage.gaussian_filter(rng.normal(size=(3, 300, 300)), (0, w, w)) for w in (6, 1)
    )
    core = np.hypot(*(np.indices((300, 300)) - 150)) < 120
    image = 100 * core * (fields > -fields.std()) + 8 * noise / noise.std()
    assert voxmeans.fit(image, 2)._classifier.diffusion.conductances[0] < 0.1


def test_deblurred_probabilities_have_logarithms():
    image = voxmeans.phantoms.rock((200, 200))[0]
    model = voxmeans.fit(image, 4)
    assert "through a blur" in model.description
    assert model.predict_proba(image).min() > 0
