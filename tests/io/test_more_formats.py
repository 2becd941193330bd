"""Formats that are only read, and sound files of unusual kinds."""

import json
import shutil
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import h5py
import hdf5plugin
import liffile
import mrcfile
import nd2
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pylibCZIrw import czi

from voxmeans import io

VOLUME = np.random.default_rng(0).integers(0, 255, (4, 5, 6)).astype(np.uint16)


@pytest.mark.parametrize("name", ["a.mha", "a.mhd"])
def test_metaimage_keeps_its_place(tmp_path, name):
    image = SimpleITK.GetImageFromArray(VOLUME)
    image.SetSpacing((1, 2, 3))
    image.SetOrigin((7, 8, 9))
    image.SetDirection((0, -1, 0, 1, 0, 0, 0, 0, 1))
    SimpleITK.WriteImage(image, tmp_path / name, useCompression=True)
    scan = io.read(tmp_path / name)
    assert_array_equal(scan.data, VOLUME)
    assert scan.spacing == (3, 2, 1)
    assert sorted(io.source_files(tmp_path / name)) == sorted(tmp_path.iterdir())
    io.write(tmp_path / "b.nrrd", scan.data, like=scan)
    back = SimpleITK.ReadImage(tmp_path / "b.nrrd")
    assert_allclose(*(one.TransformIndexToPhysicalPoint((1, 2, 3)) for one in (image, back)))


@pytest.mark.parametrize("name", ["a.mrc", "a.map.gz"])
def test_mrc(tmp_path, name):
    with mrcfile.new(tmp_path / name, VOLUME, "gzip" if name.endswith("gz") else None) as file:
        file.voxel_size = 11.4, 20, 30
    scan = io.read(tmp_path / name)
    assert_array_equal(scan.data, VOLUME)
    assert (scan.spacing, scan.unit) == ((3, 2, 1.14), "nm")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nibabel.MGHImage, "a.mgz"),
        (nibabel.MGHImage, "a.mgh"),
        (nibabel.AnalyzeImage, "a.hdr"),
        (nibabel.Nifti1Pair, "a.img"),
        (nibabel.Nifti1Pair, "a.hdr.gz"),
    ],
)
def test_what_nibabel_writes(tmp_path, kind, name):
    kind(VOLUME.astype(np.int16), np.diag([1, 2, 3, 1])).to_filename(tmp_path / name)
    scan = io.read(tmp_path / name)
    assert_array_equal(scan.data, VOLUME)
    assert scan.spacing == (1, 2, 3)
    assert sorted(io.source_files(tmp_path / name)) == sorted(tmp_path.iterdir())


def test_a_quaternion_that_is_a_little_too_long(tmp_path):
    nibabel.Nifti1Image(VOLUME, np.eye(4)).to_filename(path := tmp_path / "a.nii")
    header = nibabel.load(path).header
    header["qform_code"], header["sform_code"], header["quatern_c"] = 1, 0, 1 + 1e-6
    path.write_bytes(header.binaryblock + path.read_bytes()[348:])
    assert_allclose(io.read(path).affine.diagonal(), [-1, 1, -1, 1], 1e-4)


def test_czi(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for z, channel in np.ndindex(4, 2):
            file.write(VOLUME[z, ..., np.newaxis] + channel, plane={"Z": z, "C": channel})
        file.write_metadata(scale_x=1e-7, scale_y=2e-7, scale_z=3e-7)
    scan = io.read(tmp_path / "a.czi")
    assert_array_equal(scan.data, np.stack([VOLUME, VOLUME + 1], -1))
    assert (scan.spacing, scan.unit) == (pytest.approx((0.3, 0.2, 0.1)), "um")


def opened_as(monkeypatch, module, name, **attributes):
    """No library writes ND2 or LIF, so the reading library's file object is stood in for."""
    opener = MagicMock()
    opener.return_value.__enter__.return_value = SimpleNamespace(**attributes)
    monkeypatch.setattr(module, name, opener)


def test_nd2_gives_one_stage_position(tmp_path, monkeypatch):
    volume = SimpleNamespace(volume=SimpleNamespace(axesCalibrated=(True,) * 3))
    opened_as(
        monkeypatch,
        nd2,
        "ND2File",
        sizes={"P": 2, "Z": 4, "Y": 5, "X": 6},
        dtype=VOLUME.dtype,
        is_legacy=False,
        asarray=lambda position: VOLUME[np.newaxis] + position,
        voxel_size=lambda: (1, 2, 3),
        metadata=SimpleNamespace(channels=[volume]),
    )
    (path := tmp_path / "a.nd2").write_bytes(b"x")
    assert "first of 2" in io.read(path).remarks[0]
    scan = io.read(path, series=2)
    assert_array_equal(scan.data, VOLUME + 1)
    assert (scan.spacing, scan.remarks) == ((3, 2, 1), ())
    with pytest.raises(ValueError, match="from 1 to 2"):
        io.read(path, series=3)


def test_a_wavelength_sweep_in_lif_makes_channels(tmp_path, monkeypatch):
    coords = {"Y": np.arange(5) * 2e-7, "X": np.arange(6) * 1e-7}
    image = SimpleNamespace(
        shape=VOLUME.shape, dtype=VOLUME.dtype, dims="λYX", coords=coords, asarray=lambda: VOLUME
    )
    opened_as(monkeypatch, liffile, "LifFile", images=[image])
    (tmp_path / "a.lif").write_bytes(b"x")
    scan = io.read(tmp_path / "a.lif")
    assert_array_equal(scan.data, np.moveaxis(VOLUME, 0, -1))
    assert scan.spacing == pytest.approx((0.2, 0.1))


@pytest.mark.parametrize(
    ("suffix", "maker"), [("txm", "Xradia"), ("txrm", "Xradia"), ("am", "Amira")]
)
def test_a_format_that_is_not_read_is_named(tmp_path, suffix, maker):
    (tmp_path / f"a.{suffix}").write_bytes(b"x")
    with pytest.raises(ValueError, match=f"{maker}.*export.*TIFF"):
        io.read(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("packing", [hdf5plugin.Blosc(), hdf5plugin.Bitshuffle(), {}])
def test_hdf5_with_a_filter_and_a_user_block(tmp_path, packing):
    with h5py.File(tmp_path / "a.nxs", "w", userblock_size=512) as file:
        file.create_dataset("data", data=VOLUME, **packing)
    assert_array_equal(io.read(tmp_path / "a.nxs").data, VOLUME)


def test_a_missing_filter_is_named(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (4, 4), "u1", compression=31999, allow_unknown_filter=True)
    with pytest.raises(ValueError, match="filter, number 31999"):
        io.read(tmp_path / "a.h5")
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(ImportError, match="hdf5plugin"):
        io.read(tmp_path / "a.h5")


def test_virtual_datasets_over_each_other_may_move_together(tmp_path):
    (old := tmp_path / "old").mkdir()
    with h5py.File(old / "0.h5", "w") as file:
        file["data"] = VOLUME
    for n in (1, 2):
        layout = h5py.VirtualLayout(VOLUME.shape, VOLUME.dtype)
        layout[:] = h5py.VirtualSource(str(old / f"{n - 1}.h5"), "data", VOLUME.shape)
        with h5py.File(old / f"{n}.h5", "w") as file:
            file.create_virtual_dataset("data", layout)
    new = old.rename(tmp_path / "new")
    assert_array_equal(io.read(new / "2.h5").data, VOLUME)
    assert sorted(io.source_files(new / "2.h5")) == sorted(new.iterdir())
    (new / "0.h5").unlink()
    with pytest.raises(ValueError, match=r"0\.h5, which is missing"):
        io.read(new / "2.h5")


@pytest.mark.parametrize("field", ["s%02d.raw 0 3 1", "LIST\ns00.raw\ns01.raw\ns02.raw\ns03.raw"])
def test_a_detached_nrrd_header_over_several_files(tmp_path, field):
    for z, plane in enumerate(VOLUME):
        plane.tofile(tmp_path / f"s{z:02}.raw")
    fields = "type: uint16\ndimension: 3\nsizes: 6 5 4\nendian: little\nencoding: raw"
    (tmp_path / "a.nhdr").write_text(f"NRRD0004\n{fields}\ndata file: {field}\n")
    assert_array_equal(io.read(tmp_path / "a.nhdr").data, VOLUME)
    assert len(io.source_files(tmp_path / "a.nhdr")) == 5


def test_a_slicer_sequence_is_time(tmp_path):
    header = {"kinds": ["list", *["domain"] * 3], "axis 0 index type": "numeric"}
    nrrd.write(str(tmp_path / "a.nrrd"), np.stack([VOLUME] * 2, -1), header, index_order="C")
    assert io.read(tmp_path / "a.nrrd").axes == "tzyx"


def test_ome_zarr_0_6(tmp_path):
    io.write(path := tmp_path / "a.ome.zarr", VOLUME, like=io.Scan(VOLUME, (3, 2, 1), "um"))
    group = json.loads((path / "zarr.json").read_text())
    image = group["attributes"]["ome"]["multiscales"][0]
    image["coordinateSystems"] = [{"name": "physical", "axes": image.pop("axes")}]
    for level in image["datasets"]:
        step = {"type": "sequence", "transformations": level["coordinateTransformations"]}
        level["coordinateTransformations"] = [step | {"output": {"name": "physical"}}]
    del group["attributes"]["voxmeans"]
    (path / "zarr.json").write_text(json.dumps(group))
    assert io.read(path).spacing == (3, 2, 1)


def test_every_file_of_an_ome_set_is_a_source(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID>'
        "</TiffData>"
        for z in range(2)
    )
    sizes = 'SizeX="6" SizeY="5" SizeZ="2" SizeC="1" SizeT="1" DimensionOrder="XYZCT" Type="uint16"'
    for z in range(2):
        ome = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{z}.ome.tif", VOLUME[z], description=ome, metadata=None)
    assert_array_equal(io.read(tmp_path / "0.ome.tif").data, VOLUME[:2])
    assert io.source_files(tmp_path / "0.ome.tif") == sorted(tmp_path.iterdir())


def test_no_message_quotes_a_header(tmp_path):
    nrrd.write(str(path := tmp_path / "a.nrrd"), VOLUME, {"content": "DOE^JANE"})
    shutil.copy(path, sound := tmp_path / "sound")
    for word in (b"gzip\n", b"uint16\n", b"little\n"):
        path.write_bytes(sound.read_bytes().replace(word, word[:-1] + b" DOE^JANE\n", 1))
        with pytest.raises(ValueError, match="damaged") as caught:
            io.read(path)
        assert "JANE" not in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".zarr"])
def test_float64_is_written_where_it_is_the_longest_float(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(np, "longdouble", np.float64)
    io.write(tmp_path / f"a{suffix}", VOLUME / 7, labels=False)
    assert_array_equal(io.read(tmp_path / f"a{suffix}").data, VOLUME / 7)


def test_a_header_among_slices_neither_hides_them_nor_is_one(tmp_path):
    for z, plane in enumerate(VOLUME):
        tifffile.imwrite(tmp_path / f"s{z}.tif", plane)
        (tmp_path / f"s{z}-tif.hdr").write_text("[MAIN]")
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOLUME * 0), tmp_path / "mask.mhd")
    assert_array_equal(io.read(tmp_path).data, VOLUME)


def test_slices_with_detached_values(tmp_path):
    for z, plane in enumerate(VOLUME):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(plane), tmp_path / f"s{z}.mhd")
    assert_array_equal(io.read(tmp_path).data, VOLUME)
    assert sorted(io.source_files(tmp_path / "*.mhd")) == sorted(tmp_path.iterdir())
