import numpy as np
import reference
from hypothesis import given
from hypothesis import strategies as st

from voxmeans._spatial.buffer import gaussian_taps
from voxmeans._spatial.relax import N_SWEEPS, Strengths, WhitenedClasses, mean_field

widths = st.tuples(*[st.sampled_from([0.0, 0.4, 1.3])] * 3)


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 9), st.sampled_from([1, 5, 17, 70])),
    n_channels=st.integers(1, 2),
    blur=widths,
    reach=widths,
    seed=st.integers(0, 99),
)
def test_sweeps_match_the_reference(shape, n_channels, blur, reach, seed):
    rng = np.random.default_rng(seed)
    values, valid = rng.normal(size=(n_channels, *shape)).astype("f4"), rng.random(shape) < 0.9
    classes = WhitenedClasses(
        rng.normal(size=(3, n_channels)), rng.uniform(0.5, 1.5, 3), rng.random(3)
    )
    strengths = Strengths(blur, reach, 1.5, 2.0, 0.3, 1.2, 0.2, 0.7, 1.3)
    taps = gaussian_taps(blur), gaussian_taps(reach)
    expected = reference.mean_field(values, valid, classes, strengths, *taps, N_SWEEPS)
    values[:, ~valid] = np.nan
    swept = mean_field(values, valid, classes, strengths)
    np.testing.assert_allclose(swept.probabilities, expected, atol=0.01)  # of 16-bit votes
    assert np.array_equal(swept.labels, swept.probabilities.argmax(axis=0) + 1)
