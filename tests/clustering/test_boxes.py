import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from voxmeans._clustering.cells import Cells
from voxmeans._clustering.lloyd import Points
from voxmeans._clustering.mean_shift import modes, pack


@given(st.integers(1, 3), st.integers(1, 6), st.integers(0, 99))
def test_packing_matches_the_reference(d, k, seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(150, d)) + 5 * rng.integers(3, size=(150, 1)), rng.random(150)
    cells = Cells.of(Points.of(rows.T, weights), resolution=0)
    seeds = cells.seeds(2.5)
    expected = reference.packed_boxes(rows, weights, cells.restore(seeds), k, 2.5)
    np.testing.assert_allclose(cells.restore(pack(cells, k, 2.5, seeds)), expected, atol=1e-4)


def test_a_saddle_is_the_lowest_count_between_two_peaks():
    weights = np.interp(np.arange(400), [0, 100, 200, 300, 399], [0, 90, 20, 60, 0]) + 1e-3
    cells = Cells.of(Points.of(np.arange(400.0)[np.newaxis], weights), 400)
    places, counts, saddles = modes(cells, 20, 99)
    assert cells.restore(places)[counts > 1.01 * saddles].ravel() == pytest.approx(
        [100, 300], abs=9
    )
    assert saddles[counts > 1.01 * saddles][1] == pytest.approx(20 * 22.7, 0.05)


def test_cells_of_points_that_mostly_have_no_weight(rng):
    weights = np.arange(9000) % 4 == 1
    assert Cells.of(Points.of(rng.random((1, 9000)), weights)).weight == weights.sum()
