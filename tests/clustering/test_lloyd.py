import ckwrap
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from voxmeans._clustering import seeding
from voxmeans._clustering.exact import optimal_classes
from voxmeans._clustering.lloyd import Points, lloyd


@pytest.mark.parametrize("spread", ["tails", "even", "groups"])
@given(st.integers(1, 400) | st.integers(4000, 9000), st.integers(1, 16), st.integers(0, 999))
def test_the_exact_solver_agrees_with_ckwrap(spread, n, k, seed):
    rng = np.random.default_rng(seed)
    values = {
        "tails": rng.normal(size=n) ** 3,
        "even": rng.random(n),
        "groups": rng.normal(rng.integers(0, 6, n), 0.02),
    }[spread]
    values, weights = np.sort(values), rng.integers(1, 30, n)
    k = min(k, n)
    errors = [
        reference.squared_error(np.repeat(values, weights), np.repeat(labels, weights))
        for labels in (
            optimal_classes(values, weights * 1.0, k),
            ckwrap.ckmeans(values, k, weights * 1.0).labels,
        )
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-9, abs=1e-12)


@given(st.integers(30, 300), st.integers(1, 7), st.integers(1, 3), st.integers(0, 999))
def test_lloyd_matches_the_reference_and_weights_equal_repeats(n, d, k, seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(n, d)).astype(np.float32) * 1.0, rng.integers(1, 4, n)
    centers, labels = reference.lloyd(rows.astype(float), rows[:k], weights=weights)
    weighted = lloyd(Points.of(rows.T, weights), rows[:k], 300)
    repeated = lloyd(Points.of(np.repeat(rows, weights, axis=0).T), rows[:k], 300)
    assert np.array_equal(weighted.labels, labels)
    np.testing.assert_allclose(weighted.centers, centers, atol=1e-6)
    np.testing.assert_allclose(repeated.centers, centers, atol=1e-6)
    assert weighted.inertia == pytest.approx(repeated.inertia)


def test_empty_clusters_are_reseeded():
    points = Points.of(np.array([[0, 1, 10, 11, 20, 21]]))
    found = lloyd(points, np.array([[5.0], [5.0], [1000.0]]), 50)
    assert sorted(found.centers.ravel()) == [0.5, 10.5, 20.5]


@pytest.mark.parametrize(
    "start", [seeding.random_start, seeding.spread_start, seeding.plus_plus_start]
)
def test_starts_are_distinct_points(rng, start):
    points = Points.of(np.array([[0.0] * 500 + [-0.0, 1, 2]]))
    assert sorted(start(points, 3, rng).ravel()) == [0, 1, 2]
