import numpy as np
import pytest

from voxmeans._base.quantiles import quantiles


@pytest.mark.parametrize("shape", [(1,), (50,), (1, 7), (3, 1000)])
@pytest.mark.parametrize("shares", [0.5, [0.5], [0, 0.001, 0.73, 1]])
def test_quantiles_are_numpys(rng, shape, shares):
    values = rng.normal(size=shape)
    np.testing.assert_allclose(
        quantiles(values, shares), np.quantile(values, shares, axis=-1), strict=True
    )
