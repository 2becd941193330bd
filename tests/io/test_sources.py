import pytest

from voxmeans import io


@pytest.mark.parametrize(
    ("name", "stem", "suffix"),
    [
        ("T1.v2.NII.GZ", "T1.v2", ".nii.gz"),
        ("a.ome.tif", "a", ".ome.tif"),
        ("a.tiff", "a", ".tiff"),
        ("a.jpeg", "a", ".png"),
        ("a.nhdr", "a", ".nrrd"),
        ("a.raw", "a", ".tif"),
        ("a.dat", "a.dat", ".tif"),
        ("a.dcm", "a", ".nii.gz"),
    ],
)
def test_a_file_names_its_output(tmp_path, name, stem, suffix):
    path = tmp_path / name
    path.touch()
    assert (io.stem(path), io.default_suffix(path), io.source_files(path)) == (stem, suffix, [path])


def test_slices_are_named_after_their_folder(tmp_path, monkeypatch):
    folder = tmp_path / "core.v2"
    folder.mkdir()
    for name in ("rec_1.png", "rec_2.png"):
        (folder / name).touch()
    monkeypatch.chdir(folder)
    for path, stem in [
        (folder, "core.v2"),
        (".", "core.v2"),
        ("*.png", "core.v2"),
        ("rec_?.png", "core.v2_rec"),
    ]:
        assert (io.stem(path), io.default_suffix(path)) == (stem, ".tif")
        assert [file.name for file in io.source_files(path)] == ["rec_1.png", "rec_2.png"]


def test_a_pattern_reaches_dicom_files_in_subfolders(tmp_path, save_dicom, rng):
    path = save_dicom(
        tmp_path / "study" / "series" / "1.2.840", rng.integers(9, size=(2, 2), dtype="u1")
    )
    assert io.source_files(tmp_path / "**" / "*") == [path]
    assert (io.stem(path), io.default_suffix(path)) == ("1.2.840", ".nii.gz")
