import numpy as np
import pytest
from skimage import data

import voxmeans


@pytest.mark.parametrize("k", [3, 40, 300])
@pytest.mark.parametrize("dtype", ["u2", "f8"])
def test_rows_match_numpy(rng, k, dtype):
    labels = rng.integers(0, k + 1, (3, 70, 71))
    image = rng.integers(0, 60000, (*labels.shape, 2)).astype(dtype) + (1e9 if dtype == "f8" else 0)
    rows = voxmeans.measure(labels, image, spacing=(1, 2, 3))
    assert [row["label"] for row in rows] == list(range(1, k + 1))
    for row in rows:
        members = image[labels == row["label"]]
        assert (row["count"], row["volume"]) == (len(members), 6 * len(members))
        assert row["fraction"] == len(members) / np.count_nonzero(labels)
        assert row["mean"] == pytest.approx(members.mean(axis=0), 1e-12)
        assert row["std"] == pytest.approx(members.std(axis=0), 1e-9)


def test_a_nan_counts_as_a_pixel_but_not_in_the_mean():
    (row,) = voxmeans.measure([[1, 1, 1]], [[2, np.nan, 4]])
    assert (row["count"], row["mean"]) == (3, 3)


@pytest.mark.parametrize("slice_axis", [0, 2])
def test_uneven_slices_and_the_profile(slice_axis):
    labels = np.array([[[1, 1], [1, 2]], [[2, 2], [2, 2]], [[0, 0], [0, 0]]]).swapaxes(
        0, slice_axis
    )
    spacing = np.array([2, 0.5, 0.5]).take([0, 1, 2] if slice_axis == 0 else [2, 1, 0])
    rows = voxmeans.measure(
        labels, labels * 7, spacing=spacing, thickness=[1, 4, 2], slice_axis=slice_axis
    )
    assert [(row["count"], row["volume"], row["mean"]) for row in rows] == [
        (3, 0.75, 7),
        (5, 4.25, 14),
    ]
    assert (rows[0]["fraction"], rows[0]["profile"]) == (0.15, [0.75, 0, None])


@pytest.mark.parametrize("method", ["adaptive", "kmeans"])
def test_the_interval_covers_the_truth_and_widens_with_noise(method):
    widths = []
    for noise in (0.03, 0.12):
        image, truth = voxmeans.phantoms.rock((300, 300), noise=noise)
        model = voxmeans.fit(image, 4, method=method)
        rows = voxmeans.measure(model.predict(image), model=model)
        for row in rows:
            assert row["fraction_low"] <= (truth == row["label"]).mean() <= row["fraction_high"]
        widths.append(sum(row["fraction_high"] - row["fraction_low"] for row in rows))
    assert widths[0] < widths[1]


def test_with_a_model_an_absent_class_keeps_its_row():
    model = voxmeans.fit([[1, 5, 9]], 3)
    rows = voxmeans.measure([[1, 2]], [[1, 5]], model=model)
    assert [(row["count"], row["mean"]) for row in rows] == [(1, 1), (1, 5), (0, None)]


def test_mean_colors_paints_each_class():
    picture = np.array([[[0, 10, 20], [2, 12, 22], [200, 0, 0], [9, 9, 9]]], np.uint8)
    painted = voxmeans.mean_colors([[1, 1, 2, 0]], picture)
    assert painted.dtype == np.uint8
    assert painted.tolist() == [[[1, 11, 21], [1, 11, 21], [200, 0, 0], [0, 0, 0]]]


@pytest.mark.parametrize("options", [{}, {"features": "lab"}, {"method": "kmeans"}])
def test_a_photograph_has_no_interval(options):
    labels, model = voxmeans.segment(data.astronaut(), 5, **options, return_model=True)
    assert {row["fraction_low"] for row in voxmeans.measure(labels, model=model)} == {None}
