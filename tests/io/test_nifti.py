import sys

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from voxmeans import io

VOLUME = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6)
LABELS = (VOLUME % 4).astype(np.uint8)
OBLIQUE = from_matvec(euler2mat(0.3, 0.2, 0.1) * [-0.7, 1.5, 3.0], [10, -20, 30])


def saved(path, data, sform_code=1, qform_code=1, qform=OBLIQUE):
    image = nibabel.Nifti1Image(data, None)
    image.header.set_sform(OBLIQUE, sform_code)
    image.header.set_qform(qform, qform_code)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = b"Jane Doe"
    image.to_filename(path)
    return path


def test_data_is_nibabels_array(tmp_path):
    scan = io.read(saved(tmp_path / "a.nii.gz", VOLUME))
    np.testing.assert_array_equal(scan.data, VOLUME, strict=True)
    assert (scan.spacing, scan.unit) == ((0.7, 1.5, 3.0), "mm")


@pytest.mark.parametrize("codes", [(0, 0), (0, 1), (2, 0), (4, 1)])
@pytest.mark.parametrize("by_way_of", ["b.nii", "b.tif", "b.ome.tif"])
def test_both_transforms_and_codes_are_kept(tmp_path, codes, by_way_of):
    source = saved(tmp_path / "a.nii", VOLUME, *codes, qform=np.diag([0.7, -1.5, 3, 1]))
    io.write(tmp_path / by_way_of, LABELS, like=io.read(source))
    io.write(tmp_path / "c.nii", LABELS, like=io.read(tmp_path / by_way_of))
    before, after = nibabel.load(source), nibabel.load(tmp_path / "c.nii")
    assert (after.header["sform_code"], after.header["qform_code"]) == codes
    np.testing.assert_allclose(after.affine, before.affine, atol=1e-5)
    if codes[1]:
        np.testing.assert_allclose(after.get_qform(), before.get_qform(), atol=1e-5)
    assert b"Jane" not in (tmp_path / by_way_of).read_bytes()


def test_itk_sees_labels_on_the_source_grid(tmp_path):
    source = saved(tmp_path / "a.nii", VOLUME)
    io.write(tmp_path / "b.nii.gz", LABELS, like=io.read(source))
    before, after = SimpleITK.ReadImage(source), SimpleITK.ReadImage(tmp_path / "b.nii.gz")
    assert after.IsSameImageGeometryAs(before, 1e-5, 1e-5)


def test_itk_lays_the_labels_of_a_tiff_over_it(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 1.0, "unit": "mm"}
    tifffile.imwrite(tmp_path / "a.tif", LABELS, imagej=True, resolution=(4, 2), metadata=metadata)
    io.write(tmp_path / "b.nii", LABELS, like=io.read(tmp_path / "a.tif"))
    stack = SimpleITK.ReadImage(tmp_path / "a.tif")
    stack.SetSpacing((0.25, 0.5, 1.0))
    labels = SimpleITK.ReadImage(tmp_path / "b.nii")
    overlaid = SimpleITK.Resample(labels, stack, interpolator=SimpleITK.sitkNearestNeighbor)
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(overlaid), LABELS)


def test_scaled_values_are_read_and_labels_are_stored_unscaled(tmp_path):
    nibabel.Nifti1Image(LABELS.astype(float), OBLIQUE, dtype="int16").to_filename(
        tmp_path / "a.nii"
    )
    scan = io.read(tmp_path / "a.nii")
    np.testing.assert_allclose(scan.data, LABELS, atol=1e-3)
    rounded = io.read(tmp_path / "a.nii", as_labels=True).data
    np.testing.assert_array_equal(rounded, LABELS, strict=True)
    io.write(tmp_path / "b.nii", LABELS.astype(np.int64), like=scan)
    stored = nibabel.load(tmp_path / "b.nii").dataobj
    assert (stored.dtype, stored.slope, stored.inter) == (np.uint8, 1, 0)
    np.testing.assert_array_equal(stored, LABELS)


def test_a_trailing_axis_of_length_1_is_dropped(tmp_path):
    scan = io.read(saved(tmp_path / "a.nii", VOLUME[..., None]))
    assert (scan.data.shape, scan.time_axis) == (VOLUME.shape, None)


def test_the_fourth_axis_is_time(tmp_path):
    series = np.stack([LABELS, LABELS + 1], axis=-1)
    scan = io.read(saved(tmp_path / "a.nii", series))
    assert (scan.time_axis, len(scan.spacing)) == (0, 3)
    np.testing.assert_array_equal(scan.data[1], LABELS + 1)
    io.write(tmp_path / "b.nii", scan.data, like=scan)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "b.nii").dataobj, series)


def test_spacing_follows_the_affine_where_pixdim_disagrees(tmp_path):
    scan = io.read(saved(tmp_path / "a.nii", VOLUME, qform_code=0, qform=np.eye(4)))
    assert scan.spacing == pytest.approx((0.7, 1.5, 3.0))


def test_a_unit_that_nifti_lacks_is_converted(tmp_path):
    io.write(tmp_path / "a.nii", LABELS, like=io.Scan(VOLUME, spacing=(500, 20, 10), unit="nm"))
    scan = io.read(tmp_path / "a.nii")
    assert (scan.spacing, scan.unit) == ((0.5, 0.02, 0.01), "um")


def test_a_long_axis_is_written_as_nifti_2(tmp_path):
    io.write(tmp_path / "a.nii", np.ones((2, 40_000), np.uint8))
    assert io.read(tmp_path / "a.nii").data.shape == (2, 40_000)


@pytest.mark.parametrize(("side", "cause"), [(30_000, "limit"), (2000, "too short")])
def test_an_absurd_size_is_refused(tmp_path, side, cause):
    header = nibabel.Nifti1Header()
    header.set_data_shape((side, side, side))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(ValueError, match=cause):
        io.read(tmp_path / "a.nii")


def test_nifti_names_its_extra(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.nii", VOLUME)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(ImportError, match=r'a\.nii.*pip install "\.\[nifti\]"'):
        io.read(path)
    with pytest.raises(ImportError, match="nifti"):
        io.check_writable(tmp_path / "b.nii", (4, 5), np.uint8)
