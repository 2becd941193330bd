import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from voxmeans import io
from voxmeans.io._formats.tiff import writing

STACK = np.random.default_rng(0).integers(0, 256, (5, 20, 24), dtype=np.uint8)
RGB = np.moveaxis(STACK[:3], 0, -1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def through(path, data, **options):
    tifffile.imwrite(path, data, **options)
    return io.read(path)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw"},
        {"tile": (16, 16)},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"metadata": None},
        {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}},
        {"ome": True, "metadata": {"axes": "ZYX"}},
    ],
)
def test_stacks_load_whole(path, options):
    scan = through(path, STACK.astype(np.uint16), **options)
    np.testing.assert_array_equal(scan.data, STACK.astype(np.uint16), strict=True)
    assert (scan.channel_axis, scan.time_axis, scan.spacing) == (None, None, None)


@pytest.mark.parametrize("metadata", [{}, None])
def test_appended_pages_load_whole_and_in_order(path, metadata):
    for index, plane in enumerate(STACK):
        compression = "zlib" if index % 2 else None
        tifffile.imwrite(path, plane, append=True, metadata=metadata, compression=compression)
    np.testing.assert_array_equal(io.read(path).data, STACK)


def test_appended_big_endian_slabs_load_whole(path):
    for slab in np.split(STACK.astype(np.uint16), [2]):
        tifffile.imwrite(path, slab, append=True, byteorder=">", photometric="minisblack")
    np.testing.assert_array_equal(io.read(path).data, STACK)


def test_a_thumbnail_is_skipped_but_an_odd_page_is_named(path):
    tifffile.imwrite(path, STACK[0], metadata=None)
    tifffile.imwrite(path, STACK[0, :3, :5], append=True, metadata=None, subfiletype=1)
    np.testing.assert_array_equal(io.read(path).data, STACK[0])
    tifffile.imwrite(path, STACK[0, :19], append=True, metadata=None)
    with pytest.raises(ValueError, match=r"\(19, 24\)"):
        io.read(path)


def test_the_file_decides_between_three_slices_and_rgb(path):
    assert through(path, STACK[:3], photometric="minisblack").channel_axis is None
    planar = through(path, STACK[:3], photometric="rgb", planarconfig="separate")
    assert planar.channel_axis == -1
    np.testing.assert_array_equal(planar.data, RGB)


@pytest.mark.parametrize("shape", [(3, 6, 8), (4, 6, 8), (6, 8, 3), (6, 8, 4)])
@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_slices_are_never_written_as_rgb(tmp_path, name, shape):
    io.write(tmp_path / name, np.ones(shape, np.uint8))
    with tifffile.TiffFile(tmp_path / name) as tiff:
        assert (tiff.series[0].axes, tiff.series[0].shape) == ("ZYX", shape)
        assert tiff.is_ome == (".ome" in name)


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_time_is_not_depth(path, flavour):
    scan = through(path, STACK, metadata={"axes": "TYX"}, **{flavour: True})
    assert (scan.time_axis, scan.spatial_shape) == (0, (20, 24))
    io.write(path, STACK, like=scan, overwrite=True)
    assert io.read(path).time_axis == 0
    io.write(path, STACK[0], like=scan, overwrite=True)
    assert io.read(path).time_axis is None


def test_hyperstack_channels_go_last(path):
    stored = STACK[:4].reshape(2, 4, 2, 5, 24)
    scan = through(path, stored, imagej=True, metadata={"axes": "TZCYX"})
    np.testing.assert_array_equal(scan.data, np.moveaxis(stored, 2, -1))
    assert (scan.time_axis, scan.channel_axis) == (0, -1)


def test_two_unnamed_axes_are_refused(path):
    with pytest.raises(ValueError, match="time, depth or channel"):
        through(path, np.stack([STACK, STACK]))


def test_miniswhite_is_inverted_except_for_labels(path):
    np.testing.assert_array_equal(through(path, STACK, photometric="miniswhite").data, 255 - STACK)
    np.testing.assert_array_equal(io.read(path, as_labels=True).data, STACK)


def test_a_palette_gives_colours_but_an_imagej_lut_does_not(path):
    colormap = io.palette(255).T.astype(np.uint16) * 257
    scan = through(path, STACK[0], colormap=colormap)
    np.testing.assert_array_equal(scan.data, io.palette(255)[STACK[0]])
    np.testing.assert_array_equal(io.read(path, as_labels=True).data, STACK[0])
    scan = through(path, STACK[0], colormap=colormap, imagej=True)
    np.testing.assert_array_equal(scan.data, STACK[0])


def test_alpha_is_a_mask_and_cmyk_is_not(path):
    four = np.dstack([RGB, STACK[3] % 3])
    scan = through(path, four, photometric="rgb", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(scan.data, RGB)
    np.testing.assert_array_equal(scan.mask, four[..., 3] > 0)
    scan = through(path, four, photometric="separated")
    assert scan.mask is None
    with Image.open(path) as image:
        np.testing.assert_allclose(scan.data, image.convert("RGB"), atol=1)


@pytest.mark.parametrize("unit", ["micron", "um", r"\u00B5m"])
def test_imagej_spacing_is_kept(path, unit):
    metadata = {"axes": "ZYX", "spacing": 3.0, "unit": unit}
    scan = through(path, STACK, imagej=True, resolution=(4, 2), metadata=metadata)
    assert (scan.spacing, scan.unit) == ((3.0, 0.5, 0.25), "um")
    io.write(path, STACK % 4, like=scan, overwrite=True)
    with tifffile.TiffFile(path) as tiff:
        assert tiff.pages.first.resolution == (4, 2)
        expected = {"slices": 5, "spacing": 3.0, "unit": "um", "max": 3}
        assert expected.items() <= tiff.imagej_metadata.items()


def test_ome_sizes_are_brought_to_one_unit(path):
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 500}
    metadata = {"axes": "ZYX", "PhysicalSizeZUnit": "nm", **sizes}
    scan = through(path, STACK, ome=True, metadata=metadata)
    assert (scan.spacing, scan.unit) == (pytest.approx((0.5, 0.2, 0.1)), "um")


def test_plain_resolution_counts_unless_it_is_a_placeholder(path):
    scan = through(path, STACK[0], resolution=(200, 100), resolutionunit="centimeter")
    assert (scan.spacing, scan.unit) == ((0.01, 0.005), "cm")
    assert through(path, STACK[0], resolution=(72, 72), resolutionunit="inch").spacing is None


def test_a_stack_past_the_classic_size_has_one_directory(path, monkeypatch):
    monkeypatch.setattr(writing, "_CLASSIC_TIFF_BYTES", 1000)
    io.write(path, STACK)
    with tifffile.TiffFile(path) as tiff:
        assert len(tiff.pages) == 1
    np.testing.assert_array_equal(io.read(path).data, STACK)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None, "compression": "lzw"},
        {"imagej": True, "truncate": True},
        {"ome": True, "compression": "zlib"},
    ],
)
def test_a_truncated_stack_never_loads_in_part(path, options, caplog):
    tifffile.imwrite(path, STACK, **options)
    whole = path.read_bytes()
    for length in range(4, len(whole) - 20, 53):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"a\.tif.*truncated"):
            io.read(path)
    assert not caplog.records


def test_an_absurd_size_is_refused(path):
    tifffile.imwrite(path, STACK[0], metadata=None, compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(2**30)
    with pytest.raises(ValueError, match="limit of 16 TiB"):
        io.read(path)


def test_lzw_names_its_extra(path):
    tifffile.imwrite(path, STACK, compression="lzw")
    code = "import sys; sys.modules['imagecodecs'] = None; import voxmeans.io as io; "
    result = subprocess.run(
        [sys.executable, "-c", code + "io.read(sys.argv[1])", path], capture_output=True, text=True
    )
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert 'pip install ".[codecs]"' in last_line
