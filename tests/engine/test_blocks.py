import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from voxmeans._engine.boxes import Runner, _thread_pools, cube_within, one_blas_thread, split
from voxmeans._engine.volume import Volume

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


@given(st.tuples(*[st.integers(1, 40)] * 3), st.integers(1, 20000))
def test_a_cube_is_the_least_that_holds_so_much(shape, size):
    sides = cube_within(shape, size)
    assert np.prod(sides) >= min(size, np.prod(shape))
    assert np.minimum(shape, max(sides) - 1).prod() < size


def test_blas_gets_its_threads_back_from_callers_that_overlap():
    def n_threads():
        return {one["num_threads"] for one in _thread_pools().info()}

    with threadpool_limits(2):
        one_blas_thread.__enter__()
        with one_blas_thread:
            one_blas_thread.__exit__()
            assert n_threads() == {1}
        assert n_threads() == {2}


def test_a_block_carries_its_part_of_a_further_array(rng):
    image = rng.random((5, 9, 11))
    volume = Volume(image, channel_axis=None).carrying(twice=2 * image)
    block = volume.read((slice(1, 3), slice(0, 4), slice(6, 9)), (1, 2, 1))
    assert np.array_equal(block.extras["twice"], 2 * block.values[0])
    with pytest.raises(ValueError, match="markers has shape"):
        volume.carrying(markers=image[1:])
