import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import voxmeans


def blobs(rng, k, d, n=150):
    """Unit Gaussians on a jittered lattice."""
    side = int(np.ceil(k ** (1 / min(d, 3)))) + 1
    places = np.unravel_index(rng.permutation(side ** min(d, 3))[:k], (side,) * min(d, 3))
    centers = 10 * np.transpose(places) + rng.random((k, min(d, 3)))
    centers = centers @ np.linalg.qr(rng.normal(size=(d, d)))[0][: min(d, 3)]
    labels = np.repeat(np.arange(k), rng.integers(n, 4 * n, k))
    return centers[labels] + rng.normal(size=(len(labels), d)), labels


@pytest.mark.parametrize("method", ["grid", "kmeans"])
@pytest.mark.parametrize(("k", "d"), [(2, 1), (5, 1), (7, 2), (60, 2), (20, 3), (6, 16)])
@pytest.mark.parametrize("known", [True, False])
def test_every_cluster_gets_one_centre(rng, method, k, d, known):
    points, truth = blobs(rng, k, d)
    found = voxmeans.cluster(points, k if known else "auto", method=method)
    assert found.n_clusters == k
    assert voxmeans.compare(found.labels, truth, unlabelled=None).error < 0.002
    assert found.inertia == pytest.approx(reference.squared_error(points, found.labels), 1e-5)
    assert (found.evidence is None) == known


@pytest.mark.parametrize("d", [1, 2, 3, 8])
@pytest.mark.parametrize("n", [1, 5, 300, 50_000])
def test_no_structure_gives_one_cluster(rng, n, d):
    for points in (rng.random((n, d)), rng.normal(size=(n, d)), np.ones((n, d))):
        assert voxmeans.cluster(points).n_clusters == 1


def test_weights_equal_repeats_and_their_scale_does_not_matter(rng):
    points, _ = blobs(rng, 4, 2)
    weights = rng.integers(0, 4, len(points))
    repeated = voxmeans.cluster(np.repeat(points, weights, axis=0))
    for scaled in (weights, weights / weights.sum()):
        found = voxmeans.cluster(points, sample_weight=scaled)
        np.testing.assert_allclose(found.centers, repeated.centers, atol=1e-4)


def test_units_and_offsets_do_not_matter(rng):
    points, _ = blobs(rng, 5, 2)
    expected = voxmeans.cluster(points).labels
    assert np.array_equal(voxmeans.cluster(points * 1e-6 + 1e3).labels, expected)


def test_the_papers_boxes_alone_find_the_clusters_and_report_eq_4(rng):
    points, truth = blobs(rng, 5, 2)
    found = voxmeans.cluster(points, 5, grid_size=6, refine=False)
    assert voxmeans.compare(found.labels, truth, unlabelled=None).error < 0.002
    covered = (np.abs(points[:, None] - found.centers) <= 3).all(axis=2).any(axis=1).sum()
    assert (found.grid.size, found.grid.objective) == pytest.approx((6, covered / 36), 0.005)


@given(st.integers(3, 200), st.integers(1, 3), st.integers(0, 99))
def test_gpi_matches_the_reference(n, d, seed):
    points = np.random.default_rng(seed).normal(size=(n, d))
    sizes = [0.01, 0.3, 1.1, 100]
    for form in ("grid", "neighborhood"):
        expected = [reference.gpi(points, size, form) for size in sizes]
        assert voxmeans.gpi(points, sizes, form=form).values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"points": [[1, np.nan]]}, "NaN"),
        ({"points": np.ones((2, 2, 2))}, "shape"),
        ({"points": []}, "shape"),
        ({"n_clusters": 4}, "only 3 distinct"),
        ({"n_clusters": "many"}, "auto"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight"),
        ({"grid_size": 1e-9}, "grid_size"),
    ],
)
def test_a_bad_argument_is_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        voxmeans.cluster(**{"points": [1, 2, 3]} | arguments)


@pytest.mark.parametrize("scale", [1, 0.1])
def test_rounding_makes_no_clusters(rng, scale):
    assert voxmeans.cluster(blobs(rng, 3, 2, 3000)[0].round() * scale).n_clusters == 3
    assert voxmeans.cluster(rng.normal(0, 3, (5000, 2)).round() * scale).n_clusters == 1
    assert voxmeans.cluster(rng.poisson(5, 2000) * scale).n_clusters == 1


@pytest.mark.parametrize("n_far", [1, 20])
def test_far_rows_are_one_more_cluster_and_hide_none(rng, n_far):
    points, truth = blobs(rng, 3, 2)
    found = voxmeans.cluster(np.vstack([points, np.full((n_far, 2), -9999)]))
    assert (found.n_clusters, found.evidence.n_clusters) == (4, 4)
    assert voxmeans.compare(found.labels[:-n_far], truth, unlabelled=None).error < 0.002


@pytest.mark.parametrize("weight", [10, 1e300, 1e-50])
def test_the_scale_of_the_weights_and_the_grid_size_leave_k_alone(rng, weight):
    points, _ = blobs(rng, 3, 2)
    weights = np.full(len(points), weight)
    for grid_size in ("auto", "gpi", 1e39):
        assert voxmeans.cluster(points, sample_weight=weights, grid_size=grid_size).n_clusters == 3
    curves = [voxmeans.gpi(points, form="neighborhood", sample_weight=w) for w in (weights, None)]
    assert curves[0].values == pytest.approx(curves[1].values, 0.2)
