import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from voxmeans.io import atomic_path, write

SUFFIXES = [".png", ".bmp", ".tif", ".ome.tif", ".nii", ".nii.gz", ".nrrd", ".npy"]


@contextmanager
def disk_with_room_for(n_bytes):
    """Like a full disk, a size limit cuts one write short and fails the next."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_file_appears_at_the_end_with_ordinary_permissions(tmp_path):
    path = tmp_path / ("long" * 62 + ".json")
    with atomic_path(path, overwrite=False) as temporary:
        temporary.write_text("new")
        assert not path.exists()
    (tmp_path / "plain").touch()
    assert path.read_text() == "new"
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failure_keeps_the_old_file_and_leaves_nothing(tmp_path, error):
    path = tmp_path / "a.json"
    path.write_text("old")
    with pytest.raises(error), atomic_path(path, overwrite=True) as temporary:
        temporary.write_text("half")
        raise error
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "a.json"
    with pytest.raises(FileExistsError), atomic_path(path, overwrite=False) as temporary:
        temporary.write_text("mine")
        path.write_text("theirs")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["theirs"]


def test_a_folder_is_never_replaced(tmp_path):
    with pytest.raises(IsADirectoryError), atomic_path(tmp_path, overwrite=True):
        pass


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("side", [30, 300])
def test_a_full_disk_gives_one_error_and_leaves_nothing(tmp_path, rng, suffix, side, capfd):
    path, labels = tmp_path / f"a{suffix}", rng.integers(0, 200, (side, side))
    write(path, labels)
    size = path.stat().st_size
    path.unlink()
    for room in (0, 100, size // 2, size - 100, size - 1):
        with pytest.raises(OSError) as error, disk_with_room_for(room):
            write(path, labels)
        assert str(error.value) == (
            f"Cannot write {path}: file too large; check the path and free space."
        )
        assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_kill_in_mid_write_leaves_nothing_under_the_name(tmp_path):
    pytest.importorskip("resource")
    np.save(tmp_path / "labels.npy", np.ones((100, 100), np.uint8))
    # The system kills the process as soon as a file passes the limit.
    code = (
        "import numpy, resource, signal, voxmeans.io as io; labels = numpy.load('labels.npy'); "
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)); io.write('out.tif', labels)"
    )
    assert subprocess.call([sys.executable, "-B", "-c", code], cwd=tmp_path) == -signal.SIGXFSZ
    assert len(list(tmp_path.glob(".*"))) == 1
    assert not (tmp_path / "out.tif").exists()
