"""Projections that break tools of this kind."""

import h5py
import numpy as np
import pytest

import voxmeans
from voxmeans import ct
from voxmeans._engine.boxes import Runner
from voxmeans.ct._tilt import upright

DISC = ct.phantoms.Discs([(0, 0, 0.3, 1.0)])
SMALL = ct.phantoms.Discs([(0.03, -0.02, 0.2, 3.0), (0.1, 0.05, 0.05, 3.0), (-0.05, 0, 0.04, -3.0)])


@pytest.mark.parametrize("method", ["fbp", "sirt", "tv"])
@pytest.mark.parametrize("n_views", [90, 180])
@pytest.mark.parametrize("arc", [180, 360])
@pytest.mark.parametrize("endpoint", [False, True])
def test_a_disc_of_attenuation_1_gives_1(method, n_views, arc, endpoint):
    geometry = ct.ParallelBeam(np.linspace(0, arc, n_views, endpoint=endpoint), pixel_size=1 / 64)
    image = ct.reconstruct(DISC.sinogram(geometry, 64), geometry, method=method)
    assert image[22:42, 22:42].mean() == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize(("arc", "center"), [(360, 63.5), (230, 60), (360, 20)])
def test_full_short_and_offset_fan_scans(arc, center):
    geometry = ct.FanBeam(np.arange(arc), 1.5, 3, center, 2 / 128)
    image = ct.reconstruct(SMALL.sinogram(geometry, 128), geometry)
    assert np.abs(image - SMALL.image(128))[30:-30, 30:-30].mean() < 0.08


@pytest.mark.parametrize("width", [64, 65, 256])
@pytest.mark.parametrize("shift", [0, 3.5, "a fifth"])
@pytest.mark.parametrize("arc", [180, 360])
@pytest.mark.parametrize("scale", [1, 1.8])  # the larger object may leave the detector
def test_the_centre_is_found_to_a_quarter_of_a_pixel(width, shift, arc, scale):
    center = (width - 1) / 2 + (-0.2 * width if shift == "a fifth" else shift)
    discs = ct.phantoms.Discs([(*np.multiply(disc[:3], scale), disc[3]) for disc in SMALL.discs])
    geometry = ct.ParallelBeam(np.arange(180) * arc / 180, center, 1 / width)
    sinogram = discs.sinogram(geometry, width, photons=20_000)
    assert ct.find_center(sinogram, geometry) == pytest.approx(center, abs=0.25)
    unknown = ct.ParallelBeam(geometry.angles_deg, pixel_size=1 / width)
    if scale == 1:
        assert voxmeans.compare(ct.segment(sinogram, unknown, 3), discs.labels(width)).error < 0.005


def test_readings_with_no_logarithm_are_repaired_and_counted():
    geometry = ct.ParallelBeam(np.arange(180), pixel_size=1 / 64)
    counts = np.rint(100 + 5000 * np.exp(-DISC.sinogram(geometry, 64))).astype(np.uint16)
    flats, darks = np.full((3, 64), 5100, np.uint16), np.full((3, 64), 100, np.uint16)
    counts[5, 30], counts[9, 12], counts[77], flats[:, 40] = 0, 90, 0, 100
    sinogram, n_repaired = ct.prepare(counts, flats, darks)
    assert n_repaired == 2 + 63 + 180
    assert np.abs(ct.reconstruct(sinogram, geometry) - 1)[22:42, 22:42].max() < 0.05
    with pytest.raises(ValueError, match="swapped"):
        ct.prepare(counts, darks, flats)


def test_stripes_go_and_the_object_stays(rng):
    clean = SMALL.sinogram(ct.ParallelBeam(np.arange(180), pixel_size=1 / 256), 256)
    gains = np.ones(256)
    gains[[20, 90, 91, 150]] = 0.9, 1.08, 1.08, 0.93
    sinogram, _ = ct.prepare(np.exp(-clean) * gains, np.ones(256))
    assert np.abs(sinogram - clean).max() < 0.02


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ct.ParallelBeam(np.linspace(0, np.pi, 90)), "radians"),
        (lambda: ct.ParallelBeam([0, np.nan, 90]), "NaN"),
        (lambda: ct.FanBeam(range(90), 400, 100), "add the two"),
        (lambda: ct.reconstruct(np.ones((64, 90)), ct.ParallelBeam(range(90))), "transposed"),
        (
            lambda: ct.reconstruct(np.tile(np.hanning(90), (90, 1)).T, ct.ParallelBeam(range(90))),
            "transposed",
        ),
        (lambda: ct.reconstruct(np.full((90, 9), np.inf), ct.ParallelBeam(range(90))), "prepare"),
        (lambda: ct.reconstruct(np.ones((90, 9)), ct.ParallelBeam(range(90), 99)), "center"),
    ],
)
def test_the_cause_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_porous_disc_in_air(rng):
    places = [
        (x, y)
        for x in np.arange(-5, 6) / 12
        for y in np.arange(-5, 6) / 12
        if np.hypot(x, y) < 0.38
    ]
    discs = ct.phantoms.Discs([(0, 0, 0.42, 3), *((x, y, 0.0208, -3) for x, y in places)])
    geometry = ct.ParallelBeam(np.arange(360) / 2, pixel_size=1 / 256)
    labels = ct.segment(discs.sinogram(geometry, 256, photons=20_000), geometry)
    air, _ = voxmeans.measure(labels)
    assert labels.all()
    assert air["fraction"] == pytest.approx(0.54, abs=0.01)
    assert air["sample_fraction"] == pytest.approx(len(places) * (0.0208 / 0.42) ** 2, abs=0.01)


def test_nxtomo_and_a_virtual_dataset_with_a_missing_source(tmp_path):
    frames = np.arange(6 * 2 * 4, dtype=np.uint16).reshape(6, 2, 4)
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        file["frames"] = frames
    layout = h5py.VirtualLayout(frames.shape, frames.dtype)
    layout[:] = h5py.VirtualSource("frames.h5", "frames", frames.shape)
    with h5py.File(tmp_path / "scan.nx", "w") as file:
        detector = file.create_group("entry0000/instrument/detector")
        detector.create_virtual_dataset("data", layout)
        detector["image_key"], detector["x_pixel_size"] = [2, 1, 0, 0, 3, 0], 6.5
        detector["x_pixel_size"].attrs["units"] = "micron"
        file["entry0000/sample/rotation_angle"] = np.radians([0, 0, 0, 60, 60, 120])
        file["entry0000/sample/rotation_angle"].attrs["units"] = "rad"
    found = ct.read_projections(tmp_path / "scan.nx")
    assert np.array_equal(
        np.concatenate([found.darks, found.flats, found.data]), frames[[0, 1, 2, 3, 5]]
    )
    assert (*found.angles_deg, found.pixel_size) == pytest.approx((0, 60, 120, 0.0065))
    with h5py.File(tmp_path / "scan.nx", "r+") as file:
        file["entry0000/instrument/detector/image_key"][2:] = 1
    with pytest.raises(ValueError, match="no frame as a projection"):
        ct.read_projections(tmp_path / "scan.nx")
    (tmp_path / "frames.h5").unlink()
    with pytest.raises(ValueError, match="is missing"):
        ct.read_projections(tmp_path / "scan.nx")


@pytest.mark.parametrize(
    ("geometry", "offset"),
    [
        (ct.FanBeam(range(120), 200, 400, 49, 2), 0),
        (ct.FanBeam(range(180), 90, 180, 49, 2), 0),
        (ct.ParallelBeam(range(150), 51), 0.1),
    ],
)
def test_the_centre_of_a_short_scan(geometry, offset):
    sinogram = ct.phantoms.Discs([(18, 10, 15, 0.02)]).sinogram(geometry, 96) + offset
    assert ct.find_center(sinogram, geometry) == pytest.approx(geometry.center, abs=0.25)


@pytest.mark.parametrize("arc", [180, 360])
@pytest.mark.parametrize(
    "thin", [[(0, 0, 1.5, 0.1)], [(0, 0, 40, 0.05), (0, 0, 38.5, -0.05)]], ids=["wire", "tube"]
)
def test_stripe_removal_spares_what_is_symmetric_about_the_axis(thin, arc):
    geometry = ct.ParallelBeam(np.arange(180) * arc / 180, 61.3)
    clean = ct.phantoms.Discs([(12, 9, 15, 0.01), *thin]).sinogram(geometry, 128)
    gains = np.ones(128)
    gains[90] = 0.9
    sinogram, _ = ct.prepare(np.exp(-clean) * gains, np.ones(128))
    assert np.abs(sinogram - clean).max() < 0.02


@pytest.mark.parametrize("degrees", [1, -2.5])
def test_a_tilted_axis_is_corrected(degrees):
    """The projections of balls are turned in the plane of the detector."""
    rng, angles = np.random.default_rng(0), np.radians(np.arange(120) * 1.5)[:, None, None]
    balls = np.column_stack([rng.uniform(-20, 20, (2, 30)).T, np.linspace(-45, 45, 30)])

    def reconstructed(tilt):
        row, column = np.ogrid[-49.5:50, -47.5:48]
        u, v = (
            column * np.cos(tilt) - row * np.sin(tilt),
            row * np.cos(tilt) + column * np.sin(tilt),
        )
        views = sum(
            np.sqrt(
                (36 - (u - x * np.cos(angles) - y * np.sin(angles)) ** 2 - (v - z) ** 2).clip(0)
            )
            for x, y, z in balls
        )
        cylinder = 0.5 * np.sqrt((36**2 - u**2).clip(0))
        return ct.reconstruct(views + cylinder, ct.ParallelBeam(np.degrees(angles.ravel()))) > 0.5

    found, truth = reconstructed(np.radians(degrees))[5:20], reconstructed(0)[5:20]
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.97


def test_a_drifting_flat_field_is_no_tilt():
    geometry = ct.ParallelBeam(np.arange(90) * 2)
    disc = ct.phantoms.Discs([(3, 0, 45, 0.002)]).sinogram(geometry, 128)
    v, u = np.ogrid[-1:1:128j, -1:1:128j]
    assert upright(disc[:, np.newaxis] + 0.02 * u * v, geometry, Runner())[1] == 0
