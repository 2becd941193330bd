import os
import subprocess
import sys

import llvmlite.binding
import numpy as np
import pytest

from voxmeans._base.jit import kernel
from voxmeans._base.simd import load, pick, store


@kernel
def picked(table, start, indices, out):
    here, after = pick(table, start, load(indices, 0, 16))
    store(out, 0, here)
    store(out, 16, after)


def test_pick_is_indexing():
    rng = np.random.default_rng(0)
    table, out = rng.random(128, np.float32), np.empty((2, 16), np.float32)
    for span in rng.integers(1, 48, 2000):
        indices = np.sort(rng.integers(0, span, 16))[:: rng.choice([1, -1])].astype(np.int32)
        start = int(rng.integers(40))
        picked(table, start, indices, out)
        np.testing.assert_array_equal(out, table[start + indices + [[0], [1]]])


@pytest.mark.parametrize("feature", ["", "avx2"])
def test_pick_on_lesser_processors(feature):
    if feature and not llvmlite.binding.get_host_cpu_features().get(feature):
        pytest.skip(f"this processor has no {feature}")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": feature and f"+{feature}"}
    subprocess.run([sys.executable, __file__], env=os.environ | target, check=True)


if __name__ == "__main__":
    test_pick_is_indexing()
