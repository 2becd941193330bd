import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from voxmeans import io

GREY = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5
RGB = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
LABELS = GREY % 4


def saved(path, array, **options):
    Image.fromarray(array).save(path, **options)
    return path


def png_bytes(width, height, bit_depth, rows, extra=()):
    header = struct.pack(">IIBBBBB", width, height, bit_depth, 0, 0, 0, 0)
    chunks = [b"IHDR" + header, *extra, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path / f"a{suffix}", RGB, exif=exif)
    with Image.open(path) as image:
        np.testing.assert_array_equal(io.read(path).data, ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", [".png", ".bmp"])
def test_labels_carry_a_palette_read_as_colours_or_indices(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    io.write(path, LABELS)
    np.testing.assert_array_equal(io.read(path).data, io.palette(3)[LABELS])
    np.testing.assert_array_equal(io.read(path, as_labels=True).data, LABELS)


def test_more_than_255_labels_are_16_bit_grey(tmp_path):
    labels = GREY.astype(np.int64) * 7
    io.write(tmp_path / "a.png", labels)
    with Image.open(tmp_path / "a.png") as image:
        assert image.mode == "I;16"
        np.testing.assert_array_equal(image, labels)


def test_palette_is_distinct_and_stable():
    colours = io.palette(65535)
    assert colours.dtype == np.uint8
    assert len(np.unique(colours, axis=0)) == len(colours) == 65536
    assert io.palette(0).tolist() == [[0, 0, 0]]
    np.testing.assert_array_equal(io.palette(np.uint8(255)), colours[:256])


def test_cmyk_is_not_rgba(tmp_path):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "a.jpg")
    scan = io.read(tmp_path / "a.jpg")
    assert scan.mask is None
    np.testing.assert_allclose(scan.data[0, 0], [255, 0, 0], atol=2)


@pytest.mark.parametrize("colour", [GREY, RGB])
def test_alpha_0_is_masked_and_alpha_is_no_channel(tmp_path, colour):
    scan = io.read(saved(tmp_path / "a.png", np.dstack([colour, LABELS])))
    np.testing.assert_array_equal(scan.data, colour)
    np.testing.assert_array_equal(scan.mask, LABELS > 0)


def test_opaque_alpha_gives_no_mask(tmp_path):
    assert io.read(saved(tmp_path / "a.png", np.dstack([RGB, LABELS + 1]))).mask is None


@pytest.mark.parametrize(("bit_depth", "row"), [(1, b"\x40"), (4, b"\x01"), (16, b"\0\0\0\1")])
def test_a_transparent_grey_value_is_masked(tmp_path, bit_depth, row):
    (tmp_path / "a.png").write_bytes(png_bytes(2, 1, bit_depth, b"\0" + row, [b"tRNS\0\1"]))
    assert io.read(tmp_path / "a.png").mask.tolist() == [[True, False]]


def test_equal_channels_are_grey_whatever_lies_under_the_mask(tmp_path):
    hidden = np.where(LABELS > 0, GREY, 1)
    scan = io.read(saved(tmp_path / "a.png", np.dstack([GREY, hidden, GREY, LABELS])))
    assert scan.channel_axis is None
    np.testing.assert_array_equal(scan.data, GREY)


def test_one_bit_pictures_are_proper_booleans(tmp_path):
    data = io.read(saved(tmp_path / "a.png", LABELS > 1)).data
    np.testing.assert_array_equal(data.view(np.uint8), LABELS > 1)


def test_true_colour_is_refused_as_labels(tmp_path):
    with pytest.raises(ValueError, match=r"a\.png.*colour.*palette"):
        io.read(saved(tmp_path / "a.png", RGB), as_labels=True)


@pytest.mark.parametrize("colour", [GREY, RGB])
def test_16_bits_are_kept(tmp_path, colour):
    deep = colour.astype(np.uint16) * 256 + 3
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([deep, LABELS])))
    scan = io.read(tmp_path / "a.png")
    np.testing.assert_array_equal(scan.data, deep)
    np.testing.assert_array_equal(scan.mask, LABELS > 0)


def test_16_bit_colour_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(RGB.astype(np.uint16)))
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with pytest.raises(ImportError, match=r'a\.png.*pip install "\.\[codecs\]"'):
        io.read(tmp_path / "a.png")
    with pytest.raises(ImportError, match="codecs"):
        io.check_writable(tmp_path / "b.png", RGB.shape, "u2", channel_axis=-1, labels=False)


def test_pillows_size_limit_does_not_apply(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 4)
    np.testing.assert_array_equal(io.read(saved(tmp_path / "a.png", GREY)).data, GREY)


@pytest.mark.parametrize(("side", "cause"), [(100_000, "limit"), (30_000, "too short")])
def test_an_absurd_size_is_refused(tmp_path, side, cause):
    (tmp_path / "a.png").write_bytes(png_bytes(side, side, 8, bytes(100)))
    with pytest.raises(ValueError, match=cause):
        io.read(tmp_path / "a.png")


def test_an_animation_is_not_cut_to_one_frame(tmp_path):
    path = saved(tmp_path / "a.png", GREY, save_all=True, append_images=[Image.fromarray(LABELS)])
    with pytest.raises(ValueError, match="animation"):
        io.read(path)


def test_noted_geometry_is_dropped_after_a_resize(tmp_path):
    io.write(tmp_path / "a.png", LABELS, like=io.Scan(GREY, spacing=(2.0, 3.0)))
    with Image.open(tmp_path / "a.png") as image:
        note = b"tEXtvoxmeans\0" + image.info["voxmeans"].encode()
    (tmp_path / "b.png").write_bytes(png_bytes(1, 1, 8, b"\0\0", [note]))
    assert io.read(tmp_path / "b.png").spacing is None
