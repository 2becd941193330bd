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


def test_it_runs_with_numbas_compiler_switched_off(tmp_path):
    script = "import voxmeans; voxmeans.segment([range(30)], 2, features='mean'); " + SCRIPT
    run(script, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))


def test_another_processor_or_other_source_never_shares_a_cache_file(tmp_path):
    def new_files(script=SCRIPT, **environment):
        before = set(tmp_path.rglob("*.nbi"))
        run(script, NUMBA_CACHE_DIR=str(tmp_path), **environment)
        return len(set(tmp_path.rglob("*.nbi")) - before)

    upgraded = "import voxmeans._base.jit as jit; files = jit._source_files()[1:]; "
    upgraded += "jit._source_files = lambda: files; "
    n_kernels = new_files()
    assert new_files() == 0
    assert new_files(NUMBA_CPU_NAME="generic") == new_files(upgraded + SCRIPT) == n_kernels > 0


def test_dask_with_array_expressions():
    lazy = "dask.array.from_array(numpy.array([[1, 2, 9]]), 2)"
    script = "import dask.array, numpy, voxmeans; "
    script += f"labels = voxmeans.segment({lazy}[:, ::1] + 1, 2); voxmeans.measure(labels); "
    script += "print(labels.compute().tolist())"
    run(script, DASK_ARRAY__QUERY_PLANNING="True")
