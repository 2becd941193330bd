import json

import numpy as np
import pytest

import voxmeans
from voxmeans._base.choices import FEATURE_NAMES, METHODS


@pytest.fixture
def picture(rng):
    return rng.integers(0, 256, (30, 40, 3), np.uint8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("features", [*FEATURE_NAMES, FEATURE_NAMES])
def test_a_model_survives_its_file(picture, tmp_path, method, features):
    model = voxmeans.fit(picture, 3, method=method, features=features, spacing=(1, 2))
    model.save(tmp_path / "model.json")
    loaded = voxmeans.Model.load(tmp_path / "model.json")
    assert np.array_equal(loaded.centers, model.centers)
    assert (loaded.inertia, loaded.n_iter) == (model.inertia, model.n_iter)
    assert np.array_equal(loaded.predict(picture[5:]), model.predict(picture[5:]))


def test_a_model_cannot_be_changed(picture):
    model = voxmeans.fit(picture, 2)
    with pytest.raises(ValueError, match="read-only"):
        model.centers[0] = 0
    with pytest.raises(AttributeError):
        model.inertia = 0


def test_another_number_of_channels_is_refused(picture):
    with pytest.raises(ValueError, match="3 channel"):
        voxmeans.fit(picture, 2).predict(picture[..., 0])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda model: model.update(version=99), "upgrade"),
        (lambda model: model.pop("format"), "not a voxmeans model"),
        (lambda model: model.pop("centers"), "damaged"),
        (lambda model: model.update(centers=[[1.0]]), "damaged"),
        (lambda model: model["centers"][0].__setitem__(0, float("nan")), "damaged"),
        (lambda model: model["space"]["features"][0].update(n_bins="16"), "damaged"),
        (lambda model: model["space"]["features"][0].update(reach=-4), "damaged"),
        (lambda model: model["space"].update(n_channels=1), "damaged"),
    ],
)
def test_a_spoilt_file_gets_a_clear_error(picture, tmp_path, spoil, words):
    path = tmp_path / "model.json"
    voxmeans.fit(picture, 2, features="histogram").save(path)
    document = json.loads(path.read_text())
    spoil(document)
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=words):
        voxmeans.Model.load(path)


def test_spacing_in_another_unit_is_refused(picture):
    model = voxmeans.fit(picture, 2, features="mean", spacing=0.002)
    with pytest.raises(ValueError, match="same unit"):
        model.predict(picture, spacing=2)


def test_an_image_on_another_scale_is_refused():
    deep = voxmeans.phantoms.rock((96, 96))[0]
    copies = [deep, np.uint8(deep >> 8), np.float32(deep / 65535)]
    for fitted in copies:
        model = voxmeans.fit(fitted, 3)
        assert model.predict(fitted * 1.3).all()
        for other in (one for one in copies if one is not fitted):
            with pytest.raises(ValueError, match="another scale"):
                model.predict(other)
            with pytest.raises(ValueError, match="images must be"):
                voxmeans.fit_jointly([fitted, other], 3)


def test_far_values_on_the_same_scale_are_accepted(rng):
    tissue = rng.normal(np.repeat([8, 26], 30), 2, (60, 60))
    model, with_air = voxmeans.fit(tissue, 2), np.pad(tissue, 40) + rng.normal(0, 1, (140, 140))
    with_air[np.pad(tissue, 40) == 0] -= 1000
    assert (model.predict(with_air)[:30] == 1).all()
    assert voxmeans.fit_jointly([rng.random((60, 60)) / 10, tissue * 9], 3).n_clusters == 3


def test_a_spacing_in_another_unit_is_converted(rng, tmp_path):
    image = rng.normal(np.repeat([0, 1], 30), 1, (40, 60))
    voxmeans.fit(image, 2, features="mean", spacing=2, unit="micron").save(tmp_path / "m.json")
    model = voxmeans.Model.load(tmp_path / "m.json")
    expected = model.predict(image, spacing=4)
    assert model.unit == "um"
    assert np.array_equal(model.predict(image, spacing=0.004, unit="mm"), expected)
