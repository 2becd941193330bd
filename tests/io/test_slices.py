import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from voxmeans import io

VOLUME = np.random.default_rng(0).integers(0, 200, (4, 6, 7)).astype(np.uint8)


def saved(folder, names):
    folder.mkdir(exist_ok=True)
    for name, plane in zip(names, VOLUME, strict=False):
        io.write(folder / name, plane, labels=False)
    return [folder / name for name in names]


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".TIF", ".npy", ".nrrd"])
def test_s2_comes_before_s10_and_other_files_are_ignored(tmp_path, suffix):
    slices = saved(tmp_path, [f"core7_s{number}{suffix}" for number in (2, 6, 10, 14)])
    for name in ("Thumbs.db", "log1.txt", f"._core7_s2{suffix}", "preview.png"):
        (tmp_path / name).write_text("not a slice")
    (tmp_path / "more1.png").mkdir()
    assert_array_equal(io.read(tmp_path).data, VOLUME, strict=True)
    assert io.source_files(tmp_path) == sorted(slices)


def test_a_pattern_picks_one_of_two_stacks(tmp_path):
    folder = tmp_path / "scan [1]"
    saved(folder, ["a1.png", "a2.png", "a3.png", "b1.png"])
    with pytest.raises(ValueError, match=r"b1\.png is not named like a1\.png; give a pattern"):
        io.read(folder)
    assert_array_equal(io.read(folder / "a*.png").data, VOLUME[:3])
    assert_array_equal(io.read(folder / "b*").data, VOLUME[3])


def test_a_file_with_a_wildcard_in_its_name_is_a_file(tmp_path):
    path, _ = saved(tmp_path, ["a[1].png", "a1.png"])
    assert_array_equal(io.read(path).data, VOLUME[0])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["s8.png", "s9.png", "s11.png"], r"slice 10 is missing between s9\.png and s11\.png"),
        (["t1_z1.png", "t1_z2.png", "t2_z1.png", "t2_z2.png"], "no one number"),
        (["s1.png", "s01.png", "s2.png"], "no one number"),
        (["cat.png", "dog.png"], "no numbered slices"),
        ([], "no numbered slices"),
    ],
)
def test_names_that_give_no_stack_are_refused(tmp_path, names, cause):
    saved(tmp_path, names)
    for path in (tmp_path, tmp_path / "*.png"):
        with pytest.raises(ValueError, match=cause):
            io.read(path)


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (VOLUME[0, 1:], r"s1\.tif is \(5, 7\) uint8, but s2\.tif is \(6, 7\)"),
        (VOLUME[0].astype(np.uint16), r"s1\.tif is \(6, 7\) uint16"),
        (VOLUME, r"s1\.tif has the shape \(4, 6, 7\)"),
    ],
)
def test_an_odd_slice_is_named(tmp_path, odd, cause):
    saved(tmp_path, ["s2.tif", "s3.tif"])
    io.write(tmp_path / "s1.tif", odd, labels=False)
    with pytest.raises(ValueError, match=cause):
        io.read(tmp_path)


@pytest.mark.parametrize(("length", "cause"), [(0, "empty"), (60, "truncated")])
def test_a_damaged_slice_is_named(tmp_path, length, cause):
    _, path, _ = saved(tmp_path, ["s1.png", "s2.png", "s3.png"])
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=rf"^Cannot read \S*s2\.png: it is {cause}"):
        io.read(tmp_path)


def test_a_grey_slice_in_a_colour_stack_keeps_its_channels_and_mask(tmp_path):
    rgba = np.stack([VOLUME, VOLUME // 2, VOLUME // 3, np.full_like(VOLUME, 255)], axis=-1)
    rgba[0, ..., :3], rgba[2, 0, 0, 3] = 9, 0
    for index, plane in enumerate(rgba):
        Image.fromarray(plane).save(tmp_path / f"{index}.png")
    scan = io.read(tmp_path)
    assert_array_equal(scan.data, rgba[..., :3])
    assert_array_equal(scan.mask, rgba[..., 3] > 0)
    assert scan.channel_axis == -1


def test_label_slices_give_their_indices(tmp_path):
    for index, plane in enumerate(VOLUME):
        io.write(tmp_path / f"{index}.png", plane)
    assert_array_equal(io.read(tmp_path, as_labels=True).data, VOLUME)
