import sys

import numpy as np
import pytest
import SimpleITK
from numpy.testing import assert_allclose, assert_array_equal

from voxmeans import io

VOLUME = np.arange(24, dtype=np.uint16).reshape(2, 3, 4)


def saved(path, *fields, sizes="4 3 2", encoding="raw"):
    start = ["NRRD0004", "type: uint16", f"dimension: {len(sizes.split())}", f"sizes: {sizes}"]
    header = "\n".join([*start, "endian: big", f"encoding: {encoding}", *fields, "\n"])
    path.write_bytes(header.encode() + VOLUME.astype(">u2").tobytes())
    return path


@pytest.mark.parametrize(
    ("space", "signs"),
    [("RAS", (1, 1, 1)), ("left-anterior-superior", (-1, 1, 1)), ("LPS", (-1, -1, 1))],
)
def test_axis_order_and_geometry_are_kept(tmp_path, space, signs):
    geometry = ["space directions: (1,0,0) (0,2,0) (0,0,3)", "space origin: (10,20,30)"]
    units = 'space units: "microns" "microns" "microns"'
    scan = io.read(saved(tmp_path / "a.nrrd", f"space: {space}", *geometry, units))
    assert_array_equal(scan.data, VOLUME, strict=True)
    assert (scan.spacing, scan.unit) == ((3, 2, 1), "um")
    assert_allclose((scan.affine @ [1, 1, 1, 1])[:3], np.multiply((11, 22, 33), signs))


def test_plain_spacings_count_unless_one_is_unknown(tmp_path):
    assert io.read(saved(tmp_path / "a.nrrd", "spacings: 1 2 3")).spacing == (3, 2, 1)
    assert io.read(saved(tmp_path / "a.nrrd", "spacings: 1 2 nan")).spacing is None


@pytest.mark.parametrize(
    ("kinds", "shape", "time_axis", "channel_axis"),
    [
        ("domain domain time", (2, 3, 4), 0, None),
        ("time domain domain", (4, 2, 3), 0, None),
        ("domain RGB-color domain", (2, 4, 3), None, -1),
        ("RGBA-color domain domain", (2, 3, 3), None, -1),
    ],
)
def test_kinds_tell_time_and_channels_from_depth(tmp_path, kinds, shape, time_axis, channel_axis):
    scan = io.read(saved(tmp_path / "a.nrrd", f"kinds: {kinds}"))
    assert (scan.data.shape, scan.time_axis, scan.channel_axis) == (shape, time_axis, channel_axis)


def test_itk_reads_our_channels(tmp_path):
    image = np.stack([VOLUME, VOLUME + 1], axis=-1)
    like = io.Scan(VOLUME, spacing=(3, 2, 1))
    io.write(tmp_path / "a.nrrd", image, like=like, labels=False, channel_axis=-1)
    found = SimpleITK.ReadImage(tmp_path / "a.nrrd")
    assert_array_equal(SimpleITK.GetArrayFromImage(found), image)
    assert found.GetSpacing() == (1, 2, 3)


def test_a_detached_header_brings_its_data_file(tmp_path):
    header, values = tmp_path / "a.nhdr", tmp_path / "a.raw"
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOLUME), header)
    assert_array_equal(io.read(header).data, VOLUME)
    assert io.source_files(header) == [header, values]
    values.write_bytes(values.read_bytes()[:-2])
    with pytest.raises(ValueError, match="truncated"):
        io.read(header)
    values.unlink()
    with pytest.raises(ValueError, match=r"a\.raw is missing"):
        io.read(header)
    header.write_text("damaged")
    assert io.source_files(header) == [header]


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize(("side", "cause"), [(10**7, "past the limit"), (2000, "too short")])
def test_an_absurd_size_is_refused(tmp_path, encoding, side, cause):
    with pytest.raises(ValueError, match=cause):
        io.read(saved(tmp_path / "a.nrrd", sizes=f"{side} {side} {side}", encoding=encoding))


def test_a_wrongly_named_file_is_told_its_suffix(tmp_path):
    with pytest.raises(ValueError, match=r"rename it to end in \.nrrd"):
        io.read(saved(tmp_path / "a.nii"))


def test_nrrd_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nrrd", None)
    with pytest.raises(ImportError, match=r'pip install ".\[nrrd\]"'):
        io.read(saved(tmp_path / "a.nrrd"))
