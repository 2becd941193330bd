import numpy as np
import pytest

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


def test_mean_colors_paints_each_class():
    picture = np.array([[[0, 10, 20], [2, 12, 22], [200, 0, 0], [9, 9, 9]]], np.uint8)
    painted = voxmeans.mean_colors([[1, 1, 2, 0]], picture)
    assert painted.dtype == np.uint8
    assert painted.tolist() == [[[1, 11, 21], [1, 11, 21], [200, 0, 0], [0, 0, 0]]]
