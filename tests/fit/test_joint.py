import numpy as np
import pytest

import voxmeans
from voxmeans._base.choices import METHODS
from voxmeans._fit import joint


def stripes(rng, levels, shape):
    truth = np.indices(shape)[-1] // 20 % len(levels)
    return rng.normal(np.array(levels)[truth], 5), np.searchsorted([50, 120, 200], levels)[
        truth
    ] + 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("depth", [(), (20,)])
def test_each_image_brings_its_own_classes(rng, method, depth):
    pairs = [stripes(rng, [50, 120], (*depth, 80, 90)), stripes(rng, [120, 200], (*depth, 60, 130))]
    model = voxmeans.fit_jointly((image for image, _ in pairs), method=method)
    assert model.centers.ravel() == pytest.approx([50, 120, 200], abs=1)
    for image, truth in pairs:
        assert np.array_equal(model.predict(image), truth)


def test_each_image_has_its_own_shading_and_padding(rng):
    image, truth = stripes(rng, [50, 120, 200], (200, 240))
    ramp = np.linspace(0.7, 1.3, 200)[:, np.newaxis]
    images = [image * ramp, np.pad(image * ramp[::-1], 15)]
    model = voxmeans.fit_jointly(images)
    assert model.n_clusters == 3
    assert (model.predict(images[1]) == np.pad(truth, 15)).mean() > 0.999


def test_unlike_images_are_refused(rng):
    with pytest.raises(ValueError, match="number 2 is 3-D with"):
        voxmeans.fit_jointly([rng.random((9, 9)), rng.random((9, 9, 9))], 2)
    with pytest.raises(ValueError, match="empty"):
        voxmeans.fit_jointly([], 2)


def test_the_work_of_a_joint_fit_grows_with_the_number_of_images(rng, monkeypatch):
    calls, within = [], joint._within
    monkeypatch.setattr(joint, "_within", lambda *given: calls.append(1) or within(*given))
    monkeypatch.setattr(joint, "_VOXELS", 2000)
    voxmeans.fit_jointly(rng.integers(0, 255, (300, 16, 16)), 3, method="kmeans")
    assert len(calls) < 5 * 300
