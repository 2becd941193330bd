import shutil
import sys

import gdcm
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset, uid

from voxmeans import io

VOLUME = np.random.default_rng(0).integers(1, 1000, (4, 32, 40)).astype(np.int16)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return [dataset]


def recompress(path, syntax):
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax


def test_order_and_spacing_come_from_positions_with_no_extension(tmp_path, save_series):
    save_series(tmp_path, VOLUME)
    (tmp_path / "notes.txt").write_text("notes")
    (tmp_path / "preview1.jpg").write_text("not a slice")
    shutil.copy(tmp_path / "I1", tmp_path / "copy of I1")
    scan = io.read(tmp_path)
    assert_array_equal(scan.data, VOLUME, strict=True)
    assert (scan.spacing, scan.unit, scan.thickness, scan.mask) == (
        (2, 0.5, 0.25),
        "mm",
        None,
        None,
    )
    assert_allclose(scan.affine @ [1, 2, 4, 1], [-11, 19, 32, 1])


def test_one_file_is_one_image(tmp_path, save_series):
    scan = io.read(save_series(tmp_path, VOLUME) / "I4")
    assert_array_equal(scan.data, VOLUME[0])
    assert scan.spacing == (0.5, 0.25)
    assert_allclose(scan.affine @ [2, 4, 0, 1], [-11, 19, 30, 1])


@pytest.mark.parametrize(
    ("slopes", "dtype"), [([1, 1], "int16"), ([1, 100], "int32"), ([1, 0.25], "float32")]
)
def test_each_slice_has_its_own_slope(tmp_path, save_dicom, slopes, dtype):
    for z, slope in enumerate(slopes):
        pixels = VOLUME[z].astype(np.uint16)
        save_dicom(tmp_path / f"{z}", pixels, (0, 0, z), RescaleSlope=slope, RescaleIntercept=-1024)
    expected = VOLUME[:2] * np.reshape(slopes, (2, 1, 1)) - 1024
    assert_array_equal(io.read(tmp_path).data, expected.astype(dtype), strict=True)


def test_monochrome1_is_inverted_except_for_labels(tmp_path, save_dicom):
    pixels = VOLUME[0].astype(np.uint16)
    path = save_dicom(
        tmp_path / "a", pixels, PhotometricInterpretation="MONOCHROME1", BitsStored=12
    )
    assert_array_equal(io.read(path).data, 4095 - pixels)
    assert_array_equal(io.read(path, as_labels=True).data, pixels)


@pytest.mark.parametrize(("limit", "highest"), [(None, -2000), (-1990, -1990)])
def test_padding_is_masked_by_its_stored_value(tmp_path, save_series, limit, highest):
    volume = VOLUME.copy()
    volume[1:, 0, :3] = -2000, -1990, -1989
    padding = {"PixelPaddingValue": -2000, "PixelPaddingRangeLimit": limit}
    save_series(tmp_path, volume, RescaleSlope=1, RescaleIntercept=-1024, **padding)
    assert_array_equal(io.read(tmp_path).mask, volume > highest)


def test_colour_stays_colour(tmp_path, save_dicom):
    rgb = np.moveaxis(VOLUME[:3], 0, -1).astype(np.uint8)
    scan = io.read(save_dicom(tmp_path / "a.dcm", rgb, PhotometricInterpretation="RGB"))
    assert_array_equal(scan.data, rgb)
    assert scan.channel_axis == -1


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
def test_compressed_files_load_whole_or_not_at_all(tmp_path, save_dicom, syntax, capfd):
    path = save_dicom(tmp_path / "a.dcm", VOLUME[0])
    recompress(path, syntax)
    assert_array_equal(io.read(path).data, VOLUME[0])
    capfd.readouterr()
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ValueError, match="truncated"):
        io.read(path)
    assert capfd.readouterr() == ("", "")


def test_two_series_are_listed_without_patient_details(tmp_path, save_series):
    save_series(tmp_path, VOLUME, SeriesNumber=7)
    save_series(tmp_path, VOLUME[:2] + 1, prefix="J", SeriesInstanceUID="1.2.4", SeriesNumber=3)
    listing = r"2 series, \[1\] CT axial 2 x 32 x 40, \[2\] CT axial 4 x 32 x 40; .* series=\.$"
    for number in (None, 0, 3):
        with pytest.raises(ValueError, match=listing) as error:
            io.read(tmp_path, series=number)
        assert "Doe" not in str(error.value)
    assert_array_equal(io.read(tmp_path, series=1).data, VOLUME[:2] + 1)
    assert_array_equal(io.read(tmp_path, series=2).data, VOLUME)


def test_a_scout_in_the_same_series_is_listed_apart(tmp_path, save_series, save_dicom):
    save_series(tmp_path, VOLUME)
    save_dicom(tmp_path / "scout", VOLUME[0], ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    with pytest.raises(ValueError, match=r"\[2\] CT coronal 1 x 32 x 40"):
        io.read(tmp_path)


def test_phase_is_a_series_of_its_own_but_other_image_types_are_not(tmp_path, save_series):
    save_series(tmp_path, VOLUME[:2], prefix="A", ImageType=["ORIGINAL", "PRIMARY", "M", "ADD"])
    save_series(tmp_path, VOLUME[2:], [4, 6], prefix="B", ImageType=["ORIGINAL", "PRIMARY", "M"])
    save_series(tmp_path, -VOLUME, prefix="C", ImageType=["ORIGINAL", "PRIMARY", "P"])
    assert_array_equal(io.read(tmp_path, series=1).data, VOLUME)
    assert_array_equal(io.read(tmp_path, series=2).data, -VOLUME)


def test_a_report_is_passed_over(tmp_path, save_series):
    report = pydicom.dcmread(save_series(tmp_path, VOLUME) / "I1", stop_before_pixels=True)
    report.SOPClassUID = uid.BasicTextSRStorage
    del report.Rows
    report.save_as(tmp_path / "report", enforce_file_format=True)
    assert_array_equal(io.read(tmp_path).data, VOLUME)
    with pytest.raises(ValueError, match="no image"):
        io.read(tmp_path / "report")


def test_tilted_uneven_slices_are_measured_along_the_normal(tmp_path, save_series):
    scan = io.read(save_series(tmp_path, VOLUME, [0, 2, 4, 10], tilt=60))
    assert scan.spacing == pytest.approx((1, 0.5, 0.25))
    assert_allclose(scan.thickness, [1, 1, 2, 3], rtol=1e-6)
    assert scan.with_spacing([1]).thickness is None


def test_rounded_positions_are_even(tmp_path, save_series):
    scan = io.read(save_series(tmp_path, VOLUME, [0, 0.63, 1.25, 1.88]))
    assert scan.thickness is None
    assert scan.spacing[0] == pytest.approx(1.88 / 3)


def test_repeated_positions_are_time_and_never_depth(tmp_path, save_series):
    save_series(tmp_path, VOLUME + 1, prefix="A", TemporalPositionIdentifier=2)
    save_series(tmp_path, VOLUME, prefix="B", TemporalPositionIdentifier=1)
    scan = io.read(tmp_path)
    assert_array_equal(scan.data, [VOLUME, VOLUME + 1])
    assert scan.time_axis == 0
    (tmp_path / "A2").unlink()
    with pytest.raises(ValueError, match="one position"):
        io.read(tmp_path)


def test_an_enhanced_file_has_a_position_and_a_slope_for_each_frame(tmp_path, save_dicom):
    groups = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, -3 * z]),
            PixelValueTransformationSequence=item(RescaleSlope=z + 1, RescaleIntercept=0),
        )[0]
        for z in range(4)
    ]
    shared = item(PixelMeasuresSequence=item(PixelSpacing=[2, 1]))
    path = save_dicom(
        tmp_path / "a",
        VOLUME,
        None,
        PerFrameFunctionalGroupsSequence=groups,
        SharedFunctionalGroupsSequence=shared,
    )
    scan = io.read(path)
    assert_array_equal(scan.data[::-1], VOLUME * np.arange(1, 5)[:, None, None])
    assert scan.spacing == (3, 2, 1)


def test_the_frames_of_a_cine_loop_are_time(tmp_path, save_dicom):
    scan = io.read(save_dicom(tmp_path / "a", VOLUME, None, FrameTime=40))
    assert (scan.data.shape, scan.time_axis, scan.spacing) == (VOLUME.shape, 0, (0.5, 0.25))


def test_without_positions_the_instance_numbers_decide(tmp_path, save_series):
    scan = io.read(save_series(tmp_path, VOLUME, ImagePositionPatient=None))
    assert_array_equal(scan.data, VOLUME[::-1])
    assert scan.spacing == (9, 0.5, 0.25)
    (tmp_path / "I2").unlink()
    with pytest.raises(ValueError, match="I1 and I3"):
        io.read(tmp_path)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".tif", ".ome.tif", ".png"])
def test_no_patient_detail_reaches_an_output(tmp_path, save_dicom, suffix):
    scan = io.read(save_dicom(tmp_path / "a", VOLUME[0]))
    io.write(tmp_path / f"b{suffix}", scan.data > 500, like=scan)
    assert b"Doe" not in (tmp_path / f"b{suffix}").read_bytes() + repr(vars(scan)).encode()


def test_a_cut_slice_is_named_and_never_left_out(tmp_path, save_series, capfd):
    path = save_series(tmp_path, VOLUME[:3]) / "I2"
    whole = path.read_bytes()
    for length in [*range(0, 900, 13), len(whole) - 2]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"^Cannot read \S*I2: .*; .*\.$"):
            io.read(tmp_path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
@pytest.mark.parametrize(
    "claim", [{"Rows": 65535, "Columns": 65535}, {"NumberOfFrames": 2**31 - 1}, {"Rows": 0}]
)
def test_an_absurd_size_is_refused(tmp_path, save_dicom, syntax, claim):
    with pytest.raises(ValueError, match="shape"):
        io.read(save_dicom(tmp_path / "a.dcm", VOLUME[0], syntax=syntax, **claim))


@pytest.mark.parametrize("rows", [10, 100])
def test_a_header_that_disagrees_with_its_stream_is_refused(tmp_path, save_dicom, rows):
    with pytest.raises(ValueError, match="damaged"):
        io.read(save_dicom(tmp_path / "a", VOLUME[0], syntax=uid.JPEGLSLossless, Rows=rows))


def test_wrong_names_are_told_their_suffix(tmp_path, save_dicom):
    with pytest.raises(ValueError, match=r"DICOM data; rename it to end in \.dcm"):
        io.read(save_dicom(tmp_path / "a.tif", VOLUME[0]))
    io.write(tmp_path / "b.png", VOLUME[0])
    with pytest.raises(ValueError, match="leave out series="):
        io.read(tmp_path / "b.png", series=1)
    with pytest.raises(ValueError, match=r"PNG data; rename it to end in \.png"):
        io.read((tmp_path / "b.png").rename(tmp_path / "b.dcm"))


def test_dicom_names_its_extra(tmp_path, save_series, monkeypatch):
    save_series(tmp_path, VOLUME)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ImportError, match=r'pip install ".\[dicom\]"'):
        io.read(tmp_path)
    assert io.default_suffix(tmp_path) == ".nii.gz"


@pytest.mark.parametrize(
    "groups",
    [
        [{"MREchoSequence": item(EffectiveEchoTime=time)} for time in (5, 9)],
        [
            {"MRImageFrameTypeSequence": item(ComplexImageComponent=one)}
            for one in ("MAGNITUDE", "PHASE")
        ],
    ],
)
def test_the_contrasts_of_one_enhanced_file_are_series(tmp_path, save_dicom, groups):
    frames = [
        item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, n // 2]), **groups[n % 2])[0]
        for n in range(4)
    ]
    path = save_dicom(tmp_path / "a.dcm", VOLUME, None, PerFrameFunctionalGroupsSequence=frames)
    assert_array_equal(io.read(path, series=2).data, VOLUME[1::2])


def test_time_points_may_differ_by_rounding(tmp_path, save_series):
    for time in range(2):
        heights = np.arange(4) * 2 + time * 0.001
        save_series(tmp_path, VOLUME + time, heights, prefix=f"T{time}_", TriggerTime=time)
    assert_array_equal(io.read(tmp_path).data, [VOLUME, VOLUME + 1])


def test_missing_slices_are_named(tmp_path, save_series):
    save_series(tmp_path, np.concatenate([VOLUME] * 3))
    for number in range(5, 9):
        (tmp_path / f"I{number}").unlink()
    with pytest.raises(ValueError, match=r"4 slice\(s\) are missing between I9 and I4"):
        io.read(tmp_path)


@pytest.mark.parametrize("folder", ["", "DATA/S1"])
def test_a_dicomdir_and_a_spectrum_are_passed_over(tmp_path, save_series, save_dicom, folder):
    save_series(tmp_path / folder, VOLUME)
    save_dicom(tmp_path / "DICOMDIR", VOLUME[0], SOPClassUID=uid.MediaStorageDirectoryStorage)
    save_dicom(tmp_path / folder / "I9", VOLUME[0], SOPClassUID=uid.MRSpectroscopyStorage)
    for path in (tmp_path, tmp_path / "DICOMDIR"):
        assert_array_equal(io.read(path).data, VOLUME)


def test_a_damaged_tag_is_not_quoted(tmp_path, save_dicom):
    path = save_dicom(tmp_path / "a.dcm", VOLUME[0], PixelSpacing=[0.123456, 0.5])
    path.write_bytes(path.read_bytes().replace(b"0.123456", b"Doe^Jane"))
    with pytest.raises(ValueError, match="damaged") as caught:
        io.read(path)
    assert "Jane" not in f"{caught.value} {caught.value.__cause__}"
