import pytest

from voxmeans.io import atomic_path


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
