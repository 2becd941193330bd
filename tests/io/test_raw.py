import numpy as np
import pytest

from voxmeans import io

VOLUME = np.arange(24, dtype=np.uint16).reshape(2, 3, 4)


@pytest.mark.parametrize("name", ["a.raw", "a.dat", "a"])
@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_shape_type_and_offset_are_applied(tmp_path, name, dtype):
    (tmp_path / name).write_bytes(b"abc" + VOLUME.astype(dtype).tobytes())
    scan = io.read(tmp_path / name, shape=(2, 3, 4), dtype=dtype, offset=3)
    np.testing.assert_array_equal(scan.data, VOLUME, strict=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "pass shape= and dtype="),
        ({"shape": (2, 3, 4)}, "pass shape= and dtype="),
        ({"shape": (2, 3, 4), "dtype": "u1"}, "has 48 bytes, .* take 24;"),
        ({"shape": (2, 3, 4), "dtype": "u2", "offset": 2}, "has 48 bytes, .* take 50;"),
        ({"shape": (10**9,) * 3, "dtype": "u2"}, "has 48 bytes"),
        ({"shape": (-4, -6), "dtype": "u2"}, "pass shape="),
        ({"shape": (4, 6), "dtype": "16-bit"}, "pass dtype="),
        ({"shape": (2, 3), "dtype": "O"}, "pass dtype="),
        ({"shape": (5, 5), "dtype": "u2", "offset": -2}, "pass offset="),
    ],
)
def test_a_wrong_layout_is_refused(tmp_path, options, cause):
    VOLUME.tofile(tmp_path / "a.raw")
    with pytest.raises(ValueError, match=cause):
        io.read(tmp_path / "a.raw", **options)


def test_an_empty_file_is_refused(tmp_path):
    (tmp_path / "a.raw").touch()
    with pytest.raises(ValueError, match="empty"):
        io.read(tmp_path / "a.raw", shape=(4, 6), dtype="u2")


def test_a_file_with_a_header_takes_no_layout(tmp_path):
    np.save(tmp_path / "a.npy", VOLUME)
    with pytest.raises(ValueError, match="leave out shape="):
        io.read(tmp_path / "a.npy", shape=(4, 6), dtype="u2")


def test_a_folder_of_raw_slices_is_a_volume(tmp_path):
    for index, plane in enumerate(VOLUME):
        plane.tofile(tmp_path / f"{index}.raw")
    np.testing.assert_array_equal(io.read(tmp_path, shape=(3, 4), dtype="u2").data, VOLUME)
