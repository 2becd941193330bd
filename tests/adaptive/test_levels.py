import numpy as np
import pytest
import reference

from voxmeans._adaptive.levels import _add_losses, _best_addition
from voxmeans._clustering.gaps import squared_gaps


def test_losses_match_the_reference(rng):
    values, levels = rng.normal(50, 2, (2, 99)), rng.normal(50, 2, (5, 2))
    squares = squared_gaps(values, levels, 2.0)
    expected = reference.squared_distances(values.T, levels).T / 4
    np.testing.assert_allclose(squares, expected, atol=1e-5)
    (excuses, pulls), losses = rng.random((2, 99), np.float32), np.ones((2, 5, 99), np.float32)
    _add_losses(squares, np.float32(0.3), excuses, pulls, *losses)
    for found, allowed in zip(losses, (0.3 + excuses, 0.3), strict=True):
        beyond = (np.sqrt(squares) - allowed).clip(0)
        np.testing.assert_allclose(found, 1 + beyond**2 + pulls * squares, rtol=1e-5)


@pytest.mark.parametrize("chosen", [[], [3], [0, 8, 5]])
def test_the_best_addition_leaves_the_least_loss(rng, chosen):
    loss = rng.random((12, 99), np.float32)
    totals = [loss[[*chosen, row]].min(axis=0).sum() for row in range(len(loss))]
    assert _best_addition(loss, chosen) == np.argmin(totals)
