import numpy as np
import pytest

import voxmeans


def test_the_figures_of_a_small_case():
    found = voxmeans.compare([2, 2, 2, 1, 1, 1, 0, 0], [10, 10, 30, 30, 30, 30, 30, 0])
    assert (found.n_pixels, found.mis_segmented, found.matching) == (7, 2, {1: 30, 2: 10})
    assert found.error == found.background_error == 2 / 7
    assert found.dice == {10: 0.8, 30: 0.75}
    assert found.grey_error == (20 + 30) / 170


def test_numbering_and_memory_layout_do_not_matter(rng):
    truth = rng.integers(5, size=(1100, 1000))
    labels = np.asfortranarray(rng.permutation(5)[truth])
    assert voxmeans.compare(labels + 1, truth).error == 0
    assert voxmeans.compare(labels, truth, unlabelled=None).error == 0


def test_an_extra_class_is_wrong():
    assert voxmeans.compare([1, 1, 2, 3, 3], [1, 1, 1, 2, 2]).mis_segmented == 1


def test_an_image_or_another_shape_is_refused(rng):
    with pytest.raises(TypeError, match="whole numbers"):
        voxmeans.compare(rng.random(9), np.ones(9))
    with pytest.raises(ValueError, match="different values"):
        voxmeans.compare(np.arange(9000), np.ones(9000))
    with pytest.raises(ValueError, match="shape"):
        voxmeans.compare(np.ones(9), np.ones(8))


def test_zero_is_a_class_where_it_plainly_is_one(rng):
    labels = rng.integers(0, 4, (20, 20))
    assert voxmeans.compare(labels, labels + 1).error == 0
    mask, other = labels > 2, labels > 2
    other[0] = ~other[0]
    assert voxmeans.compare(mask, other * 255).error == 0.05
