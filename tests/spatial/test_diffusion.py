import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxmeans._spatial.diffusion import Diffusion, TileFrame


def naive(values, conductances, n_steps):
    for _ in range(n_steps):
        changed = values.copy()
        for place in np.ndindex(values.shape):
            for axis, side in np.ndindex(3, 2):
                other = np.add(place, (2 * side - 1) * np.eye(3, dtype=int)[axis])
                if 0 <= other[axis] < values.shape[axis]:
                    flux = np.nan_to_num(np.clip(values[*other] - values[place], -1.6, 1.6))
                    changed[place] += flux * conductances[axis] / (2 * sum(conductances) + 2)
        values = changed
    return values


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 4), st.integers(1, 6)),
    conductances=st.tuples(*[st.sampled_from([0.0, 0.3, 1.0])] * 3),
    n_steps=st.integers(0, 3),
    seed=st.integers(0, 99),
)
def test_diffusion_matches_the_reference_in_each_tile(shape, conductances, n_steps, seed):
    rng, frame = np.random.default_rng(seed), TileFrame(shape)
    tiles = np.where(rng.random((2, *shape)) < 0.85, rng.normal(0, 2, (2, *shape)), np.nan)
    framed = np.where(frame.framed(np.ones((1, *tiles.shape))), frame.framed(tiles[None]), np.nan)
    found = Diffusion(n_steps, conductances).applied(framed.astype(np.float32), frame)
    for own, tile in zip(frame.tiles(found)[0], tiles, strict=True):
        np.testing.assert_allclose(own, naive(tile, conductances, n_steps), atol=1e-5)
        assert np.nansum(own) == pytest.approx(np.nansum(tile), abs=1e-4)
