"""Model files that the first release wrote give the labels that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import voxmeans

FOLDER = Path(__file__).with_name("version1")
LABELS, IMAGES = (dict(np.load(FOLDER / name)) for name in ("labels.npz", "images.npz"))
# Each image's shading is estimated anew, and slices are no longer swept in order.
LEAST_SAME = {"shaded": 0.99, "given_strengths": 0.99, "joint": 0.99, "volume": 0.99}


@pytest.mark.parametrize("key", LABELS)
def test_a_version_1_model_opens_whole(key, tmp_path):
    name, kind = key.split()
    stored = json.loads((FOLDER / f"{name}.json").read_text())
    model = voxmeans.Model.load(FOLDER / f"{name}.json")
    assert model.centers.tolist() == stored["centers"]
    assert (model.inertia, model.n_iter) == (stored["inertia"], stored["n_iter"])
    assert (model.evidence is None) == (stored["evidence"] is None)
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["version"] == 2
    for image, labels in zip(IMAGES[kind], LABELS[key], strict=True):
        found = model.predict(image)
        assert (found == labels).mean() >= LEAST_SAME.get(name, 0.9999)
        assert np.array_equal(voxmeans.Model.load(tmp_path / "again.json").predict(image), found)
