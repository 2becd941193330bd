"""Scales and values from where instruments put them."""

import json
from dataclasses import replace

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from voxmeans import ct, io

PICTURE = np.random.default_rng(0).integers(0, 255, (40, 512)).astype(np.uint8)
VOLUME = np.random.default_rng(0).integers(0, 255, (4, 5, 6)).astype(np.uint8)
GEO_TAGS = [
    (33550, "d", 3, (30, 20, 0)),
    (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3076, 0, 1, 9001)),
]


def saved(folder, values=PICTURE, **options):
    tifffile.imwrite(folder / "a.tif", values, **options)
    return io.read(folder / "a.tif")


def text_tag(code, *lines):
    return code, "s", 0, "".join(f"{line}\r\n" for line in lines)


@pytest.mark.parametrize(
    ("tags", "step", "unit"),
    [
        ([text_tag(34682, "[Scan]", "PixelWidth=3e-06", "PixelHeight=3e-06")], 3, "um"),
        ([text_tag(34118, "AP_PIXEL_SIZE", "Pixel Size = 6 nm")], 12, "nm"),
        ([text_tag(34118, "AP_IMAGE_PIXEL_SIZE", "Image Pixel Size = 7.5 nm")], 7.5, "nm"),
        (
            [
                *((n, "s", 0, "nm") for n in (65003, 65004)),
                *((n, "d", 1, 2) for n in (65009, 65010)),
            ],
            2,
            "nm",
        ),
    ],
    ids=["FEI", "older Zeiss", "Zeiss", "DigitalMicrograph"],
)
def test_a_microscopes_tag_wins_over_the_resolution(tmp_path, tags, step, unit):
    scan = saved(tmp_path, resolution=(64, 64), extratags=tags)
    assert (scan.spacing, scan.unit) == (pytest.approx((step, step)), unit)


@pytest.mark.parametrize(("dots", "unit"), [(93, "inch"), (600, "inch"), (118, "centimeter")])
def test_a_print_resolution_is_no_pixel_size(tmp_path, dots, unit):
    assert saved(tmp_path, resolution=(dots, dots), resolutionunit=unit).spacing is None


def test_imagej_does_not_make_it_one(tmp_path):
    metadata = {"unit": "inch", "axes": "ZYX"}
    assert (
        saved(tmp_path, VOLUME, imagej=True, resolution=(100, 100), metadata=metadata).spacing
        is None
    )


def test_an_information_bar_is_masked_by_its_tag(tmp_path):
    scan = saved(tmp_path, extratags=[text_tag(34682, "[Image]", "ResolutionY=31")])
    assert_array_equal(scan.mask.any(axis=1), np.arange(40) < 31)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("cf=0\nc0=-32768.0\nc1=1.0", lambda v: v - 32768),
        ("cf=1\nc0=1\nc1=2\nc2=3", lambda v: 1 + 2 * v + 3 * v * v),
    ],
)
def test_imagejs_calibration_is_applied(tmp_path, lines, expected):
    scan = saved(
        tmp_path, PICTURE.astype("u2"), description=f"ImageJ=1.54f\n{lines}\n", metadata=None
    )
    assert_array_equal(scan.data, expected(PICTURE.astype(int)))


def test_imagejs_inverting_table_is_only_for_display(tmp_path):
    options = {"description": "ImageJ=1.54f\n", "metadata": None, "photometric": "miniswhite"}
    assert_array_equal(saved(tmp_path, **options).data, PICTURE)


@pytest.mark.parametrize(
    ("text", "value"), [("-9999", -9999), ("-3.39999999999999996e+38", -3.4e38)]
)
def test_a_geotiff_has_gaps_and_a_place(tmp_path, text, value):
    values = np.where(PICTURE > 50, PICTURE, np.float64(value)).astype("f4")
    scan = saved(tmp_path, values, extratags=[*GEO_TAGS, (42113, "s", 0, text)])
    assert_array_equal(scan.mask, PICTURE > 50)
    assert (scan.spacing, scan.unit) == ((20, 30), "m")
    io.write(tmp_path / "labels.tif", scan.mask, like=scan)
    with tifffile.TiffFile(tmp_path / "labels.tif") as file:
        assert [file.pages.first.tags[tag[0]].value for tag in GEO_TAGS] == [t[3] for t in GEO_TAGS]
        assert file.pages.first.tags[42113].value == "0"


def test_a_skyscan_folder_with_its_log_and_its_preview(tmp_path):
    for z, plane in enumerate(VOLUME):
        Image.fromarray(plane).save(tmp_path / f"core7_rec{113 + 2 * z:08}.bmp")
    Image.fromarray(PICTURE).save(tmp_path / "core7_rec_spr.bmp")
    log = "[Acquisition]\nImage Pixel Size (um)=4.5\n[Reconstruction]\nPixel Size (um)=9.0\n\xb5"
    (tmp_path / "core7_rec.log").write_bytes(log.encode("latin-1"))
    scan = io.read(tmp_path)
    assert_array_equal(scan.data, VOLUME)
    assert (scan.spacing, scan.unit) == ((18, 9, 9), "um")
    assert tmp_path / "core7_rec.log" in io.source_files(tmp_path)


@pytest.mark.parametrize("name", ["a.vol", "a.vgi"])
def test_a_volume_with_its_vgi(tmp_path, name):
    VOLUME.astype("<u2").tofile(tmp_path / "a.vol")
    (tmp_path / "a.vgi").write_text(
        "{volume1}\n[file1]\nSkipHeader = 0\nSize = 6 5 4\nName = D:\\scans\\a.vol\n"
        "Datatype = unsigned integer\nBitsPerElement = 16\n"
        "{volumeprimitive1}\n[geometry]\nresolution = 0.01 0.02 0.03\nunit = mm\n"
    )
    scan = io.read(tmp_path / name)
    assert_array_equal(scan.data, VOLUME)
    assert (scan.spacing, scan.unit) == ((0.03, 0.02, 0.01), "mm")
    assert len(io.source_files(tmp_path / name)) == 2


@pytest.mark.parametrize("entry", ["entry0000", "entry1/tomo_entry"])
def test_nxtomo_takes_the_samples_pixel_size(tmp_path, entry):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        file[f"{entry}/instrument/detector/data"] = VOLUME
        file[f"{entry}/instrument/detector/image_key"] = [0] * 4
        file[f"{entry}/sample/rotation_angle"] = [0, 45, 90, 135]
        for group, size in (("instrument/detector", 6.5), ("sample", 0.65)):
            file[f"{entry}/{group}/x_pixel_size"] = size
            file[f"{entry}/{group}/x_pixel_size"].attrs["units"] = "um"
    assert ct.read_projections(tmp_path / "a.nxs").pixel_size == pytest.approx(0.00065)


def save_nifti(path, values=VOLUME, *, steps=(1, 2, 3), codes=(1, 1), scale=1, units=("mm",)):
    image = nibabel.Nifti1Image(values, None)
    image.set_sform(np.diag([*np.multiply(steps, scale), 1]), codes[0])
    image.set_qform(np.diag([*steps, 1]), codes[1])
    image.header.set_zooms((*steps, 500)[: values.ndim])
    image.header.set_xyzt_units(*units)
    image.to_filename(path)
    return io.read(path)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".tif"])
def test_a_templates_scale_is_not_the_voxels(tmp_path, suffix):
    scan = save_nifti(tmp_path / "a.nii", codes=(4, 1), scale=1.1)
    io.write(tmp_path / f"b{suffix}", scan.data, like=scan)
    assert scan.spacing == (1, 2, 3) == pytest.approx(io.read(tmp_path / f"b{suffix}").spacing)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii"])
@pytest.mark.parametrize("options", [{"codes": (0, 0)}, {"units": ("micron",)}])
def test_labels_overlay_their_nifti_scan_in_itk(tmp_path, options, suffix):
    scan = save_nifti(tmp_path / "a.nii", **options)
    io.write(tmp_path / f"b{suffix}", scan.data, like=scan)
    first, second = (SimpleITK.ReadImage(tmp_path / name) for name in ("a.nii", f"b{suffix}"))
    for index in [(0, 0, 0), (3, 2, 1)]:
        assert first[index] == second[index]
        assert_allclose(
            *(one.TransformIndexToPhysicalPoint(index) for one in (first, second)), 1e-6
        )


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr"])
def test_a_nifti_series_keeps_its_axes_and_its_time_step(tmp_path, suffix):
    scan = save_nifti(tmp_path / "a.nii", np.stack([VOLUME] * 2, -1), units=("mm", "msec"))
    io.write(path := tmp_path / f"b{suffix}", scan.data, like=scan)
    back = io.read(path)
    assert_array_equal(back.data, scan.data)
    assert (back.spacing, back.time_step) == ((1, 2, 3), 0.5)
    if suffix.endswith("tif"):
        assert_array_equal(tifffile.imread(path)[0], VOLUME.T)
    else:
        image = json.loads((path / "zarr.json").read_text())["attributes"]["ome"]["multiscales"][0]
        assert image["datasets"][0]["coordinateTransformations"][0]["scale"] == [0.5, 3, 2, 1]


@pytest.mark.parametrize("suffix", [".tif", ".h5", ".ome.zarr"])
def test_a_scale_that_another_program_corrected_wins_over_our_note(tmp_path, suffix):
    scan = io.Scan(VOLUME, (7, 2, 2), "um", affine=np.diag([7.0, 2, 2, 1]), axis_order="zyx")
    io.write(path := tmp_path / f"a{suffix}", VOLUME, like=scan)
    if suffix == ".tif":
        path.write_bytes(path.read_bytes().replace(b"spacing=7.0", b"spacing=9.0"))
    elif suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file["labels"].attrs["element_size_um"] = [9, 2, 2]
    else:
        group = json.loads((path / "zarr.json").read_text())
        level = group["attributes"]["ome"]["multiscales"][0]["datasets"][0]
        level["coordinateTransformations"][0]["scale"][0] = 9
        (path / "zarr.json").write_text(json.dumps(group))
    back = io.read(path)
    assert back.spacing == (9, 2, 2) == tuple(back.affine.diagonal()[:3])


@pytest.mark.parametrize("suffix", [".ome.tif", ".tif", ".nrrd", ".ome.zarr", ".nii"])
def test_axes_in_different_units(tmp_path, suffix):
    sizes = {"PhysicalSizeZ": 3, "PhysicalSizeY": 20, "PhysicalSizeX": 10}
    units = {"PhysicalSizeZUnit": "nm", "PhysicalSizeYUnit": "Å", "PhysicalSizeXUnit": "Å"}
    scan = saved(tmp_path, VOLUME, ome=True, metadata={"axes": "ZYX"} | sizes | units)
    io.write(tmp_path / f"b{suffix}", VOLUME, like=scan)
    assert_allclose(io.read(tmp_path / f"b{suffix}").spacing_mm, (3e-6, 2e-6, 1e-6), 1e-6)


def test_a_mask_is_matched_without_names():
    scan = io.Scan(VOLUME, (1, 2, 3))
    assert io.match_grid(replace(scan, data=VOLUME > 9), scan).data.shape == VOLUME.shape


def test_a_map_is_not_taken_to_be_in_metres(tmp_path):
    keys = (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 2263))
    assert saved(tmp_path, extratags=[*GEO_TAGS[:2], keys]).unit is None


def test_nrrd_labels_are_a_mask_for_their_scan_with_two_transforms(tmp_path):
    scan = save_nifti(tmp_path / "a.nii", codes=(4, 1), scale=1.1)
    io.write(tmp_path / "b.nrrd", scan.data, like=scan)
    assert_array_equal(io.match_grid(io.read(tmp_path / "b.nrrd"), scan).data, VOLUME)
