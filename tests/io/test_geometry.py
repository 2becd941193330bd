"""Outputs as SimpleITK sees them, and masks that it draws."""

import numpy as np
import pytest
import SimpleITK
from numpy.testing import assert_allclose, assert_array_equal

from voxmeans import io

LABELS = np.random.default_rng(0).integers(1, 200, (5, 12, 9)).astype(np.uint8)
NAMES = ("mask", "image")
EVEN, UNEVEN = [0, 2, 4, 6, 8], [0, 2, 4, 5, 10]
OBLIQUE = [0.8, 0.6, 0, -0.6, 0.8, 0]


def itk_series(folder):
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def assert_same_image(path, expected):
    image = SimpleITK.ReadImage(path)
    assert image.IsSameImageGeometryAs(expected, 1e-5, 1e-5)
    assert_array_equal(SimpleITK.GetArrayFromImage(image), SimpleITK.GetArrayFromImage(expected))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_labels_of_a_series_have_its_grid(tmp_path, save_series, suffix):
    folder = save_series(tmp_path / "ct", LABELS, ImageOrientationPatient=OBLIQUE)
    scan = io.read(folder)
    assert io.write(tmp_path / f"a{suffix}", scan.data, like=scan) is None
    assert_same_image(tmp_path / f"a{suffix}", itk_series(folder))
    back = io.read(tmp_path / f"a{suffix}")
    assert_array_equal(back.data, LABELS)
    io.check_same_grid(back, scan, names=NAMES)


def test_one_sagittal_slice_keeps_its_place(tmp_path, save_dicom):
    plane = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}
    scan = io.read(save_dicom(tmp_path / "a.dcm", LABELS[0], (3, 4, 5), **plane))
    io.write(tmp_path / "a.nrrd", scan.data, like=scan)
    image = SimpleITK.ReadImage(tmp_path / "a.nrrd")
    assert_allclose(image.TransformIndexToPhysicalPoint((4, 2, 0)), (3, 5, 4))
    io.check_same_grid(io.read(tmp_path / "a.nrrd"), scan, names=NAMES)


@pytest.mark.parametrize("source", [".nii", ".nrrd"])
@pytest.mark.parametrize("target", [".nii", ".nrrd"])
@pytest.mark.parametrize("ndim", [2, 3])
def test_nifti_and_nrrd_keep_each_others_grid(tmp_path, source, target, ndim):
    image = SimpleITK.GetImageFromArray(LABELS if ndim == 3 else LABELS[0])
    image.SetSpacing((0.25, 0.5, 2)[:ndim])
    image.SetOrigin((1, -2, 3)[:ndim])
    image.SetDirection((0, 0.6, 0.8, 0, -0.8, 0.6, 1, 0, 0) if ndim == 3 else (0.8, -0.6, 0.6, 0.8))
    SimpleITK.WriteImage(image, tmp_path / f"a{source}")
    scan = io.read(tmp_path / f"a{source}")
    io.write(tmp_path / f"b{target}", scan.data, like=scan)
    assert_same_image(tmp_path / f"b{target}", image)
    assert_array_equal(io.read(tmp_path / f"b{target}").data, scan.data)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd"])
def test_labels_of_a_tiff_have_its_axes(tmp_path, suffix):
    io.write(tmp_path / "a.tif", LABELS, like=io.Scan(LABELS, spacing=(2, 0.5, 0.25), unit="mm"))
    scan = io.read(tmp_path / "a.tif")
    io.write(tmp_path / f"b{suffix}", LABELS, like=scan)
    expected = SimpleITK.GetImageFromArray(LABELS)
    expected.SetSpacing((0.25, 0.5, 2))
    assert_same_image(tmp_path / f"b{suffix}", expected)
    SimpleITK.WriteImage(expected, tmp_path / f"mask{suffix}")
    mask = io.match_grid(io.read(tmp_path / f"mask{suffix}"), scan, names=NAMES)
    assert_array_equal(mask.data, LABELS)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize(("tilt", "heights"), [(20, EVEN), (0, UNEVEN), (-20, UNEVEN)])
def test_irregular_slices_land_in_their_place(tmp_path, save_series, suffix, tilt, heights):
    folder = save_series(tmp_path / "ct", LABELS, heights, tilt=tilt)
    scan = io.read(folder)
    remark = io.write(tmp_path / f"a{suffix}", LABELS, like=scan)
    if suffix == ".nrrd" and heights == EVEN:
        assert remark is None
    else:
        assert "resampled" in remark
        assert ("tilted" in remark) == (tilt != 0 and suffix != ".nrrd")
        assert ("unevenly" in remark) == (heights == UNEVEN)
    output = SimpleITK.ReadImage(tmp_path / f"a{suffix}")
    for path in folder.iterdir():
        plane = SimpleITK.ReadImage(path)
        found = SimpleITK.Resample(output, plane, interpolator=SimpleITK.sitkNearestNeighbor)
        assert_array_equal(SimpleITK.GetArrayFromImage(found), SimpleITK.GetArrayFromImage(plane))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".tif"])
@pytest.mark.parametrize(("heights", "length"), [(EVEN, 10), (UNEVEN, 13.5)])
def test_an_output_keeps_the_volume_and_serves_as_a_mask(
    tmp_path, save_series, suffix, heights, length
):
    scan = io.read(save_series(tmp_path / "ct", LABELS, heights, tilt=20))
    io.write(tmp_path / f"a{suffix}", LABELS, like=scan)
    back = io.read(tmp_path / f"a{suffix}", as_labels=True)
    true_volume = 6 * 2.25 * length * np.cos(np.radians(20))
    assert np.count_nonzero(back.data) * np.prod(back.spacing) == pytest.approx(true_volume, 1e-5)
    assert_array_equal(io.match_grid(back, scan, names=NAMES).data, LABELS)


def test_time_and_channels_are_resampled_alike(tmp_path, save_series):
    for prefix in "AB":
        save_series(
            tmp_path / "ct",
            LABELS + (prefix == "B"),
            UNEVEN,
            tilt=20,
            prefix=prefix,
            AcquisitionNumber=ord(prefix),
        )
    scan = io.read(tmp_path / "ct")
    image = np.stack([scan.data, scan.data // 2], axis=-1)
    io.write(tmp_path / "a.nii", image, like=scan, labels=False, channel_axis=-1)
    assert_array_equal(io.match_grid(io.read(tmp_path / "a.nii"), scan, names=NAMES).data, image)


def test_npy_is_never_resampled(tmp_path, save_series):
    scan = io.read(save_series(tmp_path / "ct", LABELS, UNEVEN, tilt=20))
    assert io.write(tmp_path / "a.npy", LABELS, like=scan) is None
    assert_array_equal(np.load(tmp_path / "a.npy"), LABELS)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize(("tilt", "heights"), [(0, EVEN), (20, EVEN), (20, UNEVEN)])
def test_a_mask_drawn_on_the_series_fits_it(tmp_path, save_series, suffix, tilt, heights):
    folder = save_series(tmp_path / "ct", LABELS, heights, tilt=tilt)
    scan, drawn, path = io.read(folder), itk_series(folder), tmp_path / f"mask{suffix}"
    for variant in (drawn, drawn[:, ::-1], SimpleITK.PermuteAxes(drawn, (1, 2, 0))):
        SimpleITK.WriteImage(variant, path)
        assert_array_equal(io.match_grid(io.read(path), scan, names=NAMES).data, LABELS)
    drawn.SetOrigin(np.add(drawn.GetOrigin(), (0, 0, 1)).tolist())
    SimpleITK.WriteImage(drawn, path)
    with pytest.raises(ValueError, match="mask is not on the grid of image: its origin"):
        io.match_grid(io.read(path), scan, names=NAMES)


def test_series_with_other_positions_are_on_other_grids(tmp_path, save_series):
    first = io.read(save_series(tmp_path / "a", LABELS, UNEVEN))
    second = io.read(save_series(tmp_path / "b", LABELS, [0, 2, 4, 9, 10]))
    io.check_same_grid(first, io.read(tmp_path / "a"), names=NAMES)
    with pytest.raises(ValueError, match="not on the grid"):
        io.check_same_grid(first, second, names=NAMES)
