import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxmeans._blocks import Runner, split

sides = st.integers(1, 20)


@given(st.tuples(sides, sides, sides), st.integers(1, 3000), st.tuples(*[st.integers(0, 5)] * 3))
def test_boxes_cover_every_voxel_once(shape, size, halo):
    covered = np.zeros(shape, int)
    for box in split(shape, size, halo):
        assert 0 < covered[box].size <= size
        covered[box] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_results_come_in_order_and_errors_reach_the_caller(workers):
    assert list(Runner(workers).map(str, range(99), "")) == list(map(str, range(99)))
    with pytest.raises(ZeroDivisionError):
        Runner(workers).run(lambda item: 1 / (item - 50), range(99), "")
