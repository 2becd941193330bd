import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import voxmeans
from voxmeans._base.simd import SPARE
from voxmeans._spatial.votes import N_ROUNDS, Poll


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 9), st.integers(1, 70)),
    reach=st.tuples(*[st.sampled_from([0.0, 0.2, 1.0, 3.5])] * 3),
    k=st.integers(1, 6),
    seed=st.integers(0, 99),
)
def test_votes_match_the_reference(shape, reach, k, seed):
    rng, poll = np.random.default_rng(seed), Poll((reach[0] * (shape[0] > 1), *reach[1:]), 0.7)
    distances, valid = rng.random((k, *shape), np.float32), rng.random(shape) < 0.9
    distances[0] += seed % 2  # a class that is nowhere the nearest
    expected = reference.voted(distances, valid, poll.taps, poll.bonus, N_ROUNDS)
    distances[:, ~valid] = np.nan
    rows = np.pad(distances.reshape(k, -1), [(0, 0), (0, SPARE)], constant_values=-9)
    lessened = np.empty_like(rows)
    for labels in (poll.labels(rows, shape, valid), poll.labels(rows, shape, valid, lessened)):
        assert np.array_equal(labels[valid], expected.argmin(axis=0)[valid] + 1)
    found = lessened[:, :-SPARE].reshape(k, *shape)
    np.testing.assert_allclose(found[:, valid], expected[:, valid], atol=1e-6)


@pytest.mark.parametrize("shape", [(90, 100), (30, 30, 40)])
def test_votes_clear_speckle_and_blocks_do_not_show(rng, small_blocks, shape):
    truth = 1 + np.indices(shape).sum(axis=0) // 25 % 2
    image, features = rng.normal(truth, 0.3), {"intensity": 1, "position": 1e-3}
    model = voxmeans.fit(image, 2, features=features, smoothing=20)
    labels, plain = model.predict(image), voxmeans.segment(image, 2, method="kmeans")
    assert (labels != truth).mean() < 0.3 * (plain != truth).mean()
    small_blocks()
    assert np.array_equal(model.predict(image), labels)


@pytest.mark.parametrize("method", ["adaptive", "kmeans"])
@pytest.mark.parametrize("features", ["intensity", "mean", {"intensity": 1, "position": 0.1}])
@pytest.mark.parametrize("value", [1e12, 3e38, -1e20])
def test_a_vast_value_takes_the_class_at_its_end(rng, method, features, value):
    image = rng.normal(np.indices((60, 70))[1] // 24, 0.1).astype(np.float32)
    model = voxmeans.fit(image, 3, method=method, features=features)
    image[30, 35] = image[-1, -1] = value
    labels, likeliest = model.predict(image), model.predict_proba(image).argmax(axis=-1) + 1
    assert np.array_equal(labels, likeliest)
    if (method, features) != ("adaptive", "intensity"):  # which takes it for a hot pixel
        assert labels[30, 35] == labels[-1, -1] == (3 if value > 0 else 1)


def test_votes_mend_speckle_despite_scattered_gaps(rng):
    truth = np.indices((32, 96, 96))[1] // 16 % 2 + 1
    image = rng.normal(truth, 1.5)
    image[rng.random(image.shape) < 0.045] = np.nan
    voted, plain = (
        voxmeans.segment(image, 2, features="mean", radius=1, smoothing=smoothing)
        for smoothing in ("auto", 0)
    )
    assert (voted != truth)[voted > 0].mean() < 0.7 * (plain != truth)[plain > 0].mean()
