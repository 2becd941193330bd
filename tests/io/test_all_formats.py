import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import voxmeans
from voxmeans import io

PICTURES = [".png", ".bmp"]
VOLUMES = [".tif", ".ome.tif", ".nii", ".nii.gz", ".nrrd", ".npy"]


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 120, shape).astype(dtype)


@pytest.mark.parametrize("suffix", [*PICTURES, *VOLUMES, ".PNG", ".TIFF", ".NII.GZ", ".NPY"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, ">u2", np.int64])
def test_labels_come_back(tmp_path, suffix, dtype):
    labels = noise((12, 7), dtype).T[::-1]
    io.write(tmp_path / f"a{suffix}", labels)
    scan = io.read(tmp_path / f"a{suffix}", as_labels=True)
    np.testing.assert_array_equal(scan.data, labels.astype(np.uint8), strict=True)
    assert scan.channel_axis is None
    assert [path.name for path in tmp_path.iterdir()] == [f"a{suffix}"]


@pytest.mark.parametrize(
    ("suffix", "shape", "dtype", "channel_axis"),
    [
        *[(suffix, (6, 7), "u1", None) for suffix in PICTURES],
        *[(suffix, (6, 7, 3), "u1", -1) for suffix in PICTURES + VOLUMES],
        *[(suffix, (6, 7, 3), "u2", -1) for suffix in [".png", *VOLUMES]],
        *[(suffix, (5, 6, 7), "f8", None) for suffix in VOLUMES],
        *[(suffix, (2, 5, 6, 7), "i2", None) for suffix in VOLUMES],
        *[(suffix, (2, 5, 6, 7, 4), "f4", -1) for suffix in VOLUMES],
    ],
)
def test_images_come_back(tmp_path, suffix, shape, dtype, channel_axis):
    image = noise(shape, dtype)
    io.write(tmp_path / f"a{suffix}", image, labels=False, channel_axis=channel_axis)
    scan = io.read(tmp_path / f"a{suffix}")
    if suffix.startswith(".nii") and shape == (6, 7, 3) and dtype == "u2":
        image = image[:, :, None]  # NIfTI's channels come after three spatial axes.
    np.testing.assert_array_equal(scan.data, image, strict=True)
    assert scan.channel_axis == ("auto" if suffix == ".npy" else channel_axis)
    assert scan.data.flags.writeable


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ome.tif", ".nii", ".nrrd"])
@pytest.mark.parametrize("unit", ["um", "mm", None])
def test_spacing_and_unit_come_back(tmp_path, suffix, unit):
    like = io.Scan(noise((6, 7, 3)), spacing=(0.3, 0.7), unit=unit, channel_axis=-1)
    io.write(tmp_path / f"a{suffix}", noise((6, 7)), like=like)
    scan = io.read(tmp_path / f"a{suffix}")
    assert (scan.spacing, scan.unit) == (pytest.approx((0.3, 0.7)), unit)


@pytest.mark.parametrize("suffix", [".jpg", *PICTURES, *VOLUMES])
def test_bad_files_get_one_sentence(tmp_path, suffix, capfd):
    path = tmp_path / f"a{suffix}"
    if suffix == ".jpg":
        Image.fromarray(noise((64, 64))).save(path)
    else:
        io.write(path, noise((64, 64)))
    whole = path.read_bytes()
    for content, cause in [
        (b"", "empty"),
        (b"<html>not found</html>", "does not hold"),
        (whole[:20], "truncated"),
        (whole[: len(whole) // 2], "truncated"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"^Cannot read .*{path.name}: .*{cause}.*; .*\.$"):
            io.read(path)
    assert capfd.readouterr() == ("", "")


def test_a_wrongly_named_file_is_told_its_suffix(tmp_path):
    Image.fromarray(noise((8, 8))).save(tmp_path / "a.png", "JPEG")
    with pytest.raises(ValueError, match=r"JPEG data; rename it to end in \.jpg"):
        io.read(tmp_path / "a.png")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.png: no such file"):
        io.read(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[{}, None]]), "pickled"),
        (np.zeros((2, 2), complex), "complex"),
        (np.zeros(5), "shape"),
        (np.zeros((0, 5)), "shape"),
        (np.full((2, 2), 0.5), "whole numbers"),
        (np.full((2, 2), np.inf), "whole numbers"),
    ],
)
def test_arrays_that_are_not_labels_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=cause):
        io.read(tmp_path / "a.npy", as_labels=True)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options", "cause"),
    [
        ("a.xyz", (4, 5), "u1", {}, "no known format"),
        ("a.jpg", (4, 5), "u1", {}, "only read"),
        ("a.dcm", (4, 5), "u1", {}, "only read"),
        ("a.nhdr", (4, 5), "u1", {}, "only read"),
        ("a.nrrd", (4, 5), "f2", {"labels": False}, "float16"),
        ("a.png", (4, 5, 3), "u1", {}, "2-D"),
        ("a.png", (4, 5), "f4", {"labels": False}, "not float32"),
        ("a.png", (4, 5, 2), "u1", {"labels": False, "channel_axis": -1}, "1 or 3 channels"),
        ("a.tif", (4, 5), "f4", {}, "labels=False"),
        ("a.tif", (4, 5, 3), "u1", {"channel_axis": -1}, "labels=False"),
        ("a.tif", (3, 4, 5), "u1", {"channel_axis": 0}, "-1 or None"),
        ("a.tif", (4, 5), "i8", {"labels": False}, "int64"),
        ("a.nii", (4, 5), "f2", {"labels": False}, "float16"),
        ("a.npy", (4,), "u1", {}, "shape"),
        ("missing/a.png", (4, 5), "u1", {}, "does not exist"),
        ("taken.png", (4, 5), "u1", {}, "already exists"),
    ],
)
def test_check_writable_raises_what_write_raises(tmp_path, name, shape, dtype, options, cause):
    (tmp_path / "taken.png").touch()
    with pytest.raises((ValueError, OSError), match=cause) as checked:
        io.check_writable(tmp_path / name, shape, dtype, **options)
    with pytest.raises(checked.type) as written:
        io.write(tmp_path / name, np.zeros(shape, dtype), **options)
    assert str(written.value) == str(checked.value)
    assert name in str(checked.value)


@pytest.mark.parametrize(("name", "label"), [("a.tif", -1), ("a.bmp", 256), ("a.png", 65536)])
def test_labels_out_of_range_leave_no_file(tmp_path, name, label):
    with pytest.raises(ValueError, match="labels"):
        io.write(tmp_path / name, np.full((4, 5), label))
    assert not list(tmp_path.iterdir())


def test_like_must_have_the_same_grid(tmp_path):
    with pytest.raises(ValueError, match="not that of like"):
        io.write(tmp_path / "a.tif", noise((4, 5)), like=io.Scan(noise((5, 4)), spacing=(1, 2)))


def test_png_needs_only_numpy_and_pillow(tmp_path):
    code = (
        "import sys, voxmeans.io as io; io.write(sys.argv[1], [[0, 1]]); io.read(sys.argv[1]); "
        "print(*{'numba', 'scipy', 'tifffile', 'nibabel', 'imagecodecs', 'pydicom', 'nrrd'} "
        "& set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.png"], text=True)
    assert output.split() == []


def test_reading_in_threads_leaves_the_warning_filters_alone(tmp_path):
    io.write(tmp_path / "a.png", noise((200, 200)))
    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(io.read, [tmp_path / "a.png"] * 100))
    assert warnings.filters == before


def test_every_format_gives_the_same_labels_and_volumes(tmp_path, save_series, rng):
    truth = np.ones((8, 24, 20), np.uint8)
    truth[1:6, 3:15, 2:9], truth[3:, 12:22, 11:] = 2, 3
    volume = rng.normal(truth * 1000.0, 60).astype(np.uint16)
    source = io.Scan(volume, spacing=(2, 0.5, 0.25), unit="mm")
    scans = {"DICOM": io.read(save_series(tmp_path / "dicom", volume))}
    for suffix in VOLUMES:
        io.write(tmp_path / f"a{suffix}", volume, like=source, labels=False)
        scans[suffix] = io.read(tmp_path / f"a{suffix}")
    (tmp_path / "slices").mkdir()
    for index, plane in enumerate(volume, start=5):
        Image.fromarray(plane).save(tmp_path / "slices" / f"s{index}.png")
    scans["slices"] = io.read(tmp_path / "slices")
    volume.astype(">u2").tofile(tmp_path / "a.raw")
    scans["raw"] = io.read(tmp_path / "a.raw", shape=volume.shape, dtype=">u2")
    for name in (".npy", "slices", "raw"):  # These state no spacing.
        scans[name] = scans[name].with_spacing(source.spacing, "mm")

    for name, scan in scans.items():
        labels = voxmeans.segment(scan.data, 3, spacing=scan.spacing, mask=scan.mask)
        np.testing.assert_array_equal(labels, truth, err_msg=name)
        volumes = [row["volume"] for row in voxmeans.measure(labels, spacing=scan.spacing)]
        assert volumes == pytest.approx(np.bincount(truth.ravel())[1:] * 0.25), name
        assert scan.unit == "mm", name
