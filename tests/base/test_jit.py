import os
import subprocess
import sys
from pathlib import Path

SCRIPT = "import voxmeans; print(voxmeans.segment([[1, 2, 9]], 2, method='kmeans').tolist())"


def run(script=SCRIPT, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[[1, 1, 2]]\n", "")


def test_emptied_cache_files_are_rebuilt(tmp_path):
    run(NUMBA_CACHE_DIR=str(tmp_path))
    indexes = list(tmp_path.rglob("*.nbi"))
    for path in indexes:
        path.write_bytes(b"")
    run(NUMBA_CACHE_DIR=str(tmp_path))
    assert indexes
    assert all(Path.stat(path).st_size for path in indexes)


def test_it_runs_where_no_cache_folder_is_writable():
    # Root can write anywhere, so leave Numba only a kind of folder that does not apply.
    run(NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator")


def test_a_cached_run_does_not_load_the_compiler(tmp_path):
    run(NUMBA_CACHE_DIR=str(tmp_path))
    checked = f"{SCRIPT}; import sys; assert 'numba.np.linalg' not in sys.modules"
    run(checked, NUMBA_CACHE_DIR=str(tmp_path))
    # After a hit, a kernel that is not in the cache must still compile.
    run(
        f"{SCRIPT}; voxmeans.segment([[1.0, 2.0]], 2, method='kmeans')",
        NUMBA_CACHE_DIR=str(tmp_path),
    )


def test_kernels_run_and_are_cached_if_numba_drops_a_private_name(tmp_path):
    dropped = "import numba.core.runtime as runtime; from numba import njit; njit(lambda: 1)(); "
    dropped += "import voxmeans._base.jit as jit; jit.partial = lambda *_: runtime.renamed; "
    for _ in range(2):
        run(dropped + SCRIPT, NUMBA_CACHE_DIR=str(tmp_path))
    assert list(tmp_path.rglob("*.nbi"))
