import numpy as np
import pytest

import voxmeans
from voxmeans import ct

SIXTEEN = ct.FanBeam(np.arange(16) * 22.5, 1.2, 2.4, pixel_size=2.2 / 128)


@pytest.mark.parametrize("seed", range(3))
def test_gas_oil_and_water_from_sixteen_views(seed):
    pipe = ct.phantoms.pipe(rng=seed)
    found = ct.find_phases(pipe.sinogram(SIXTEEN, 128, photons=30_000), SIXTEEN)
    assert (found.method, found.model.n_clusters, found.beam_hardening) == ("joint", 3, 0)
    sizes = [
        np.bincount(one.ravel()) / one.size
        for one in (found.labels, pipe.labels(128, found.voxel_size))
    ]
    assert sizes[0] == pytest.approx(sizes[1], abs=0.01)


@pytest.mark.parametrize("n_views", [16, 180])
def test_beam_hardening_is_found_and_undone(n_views):
    discs = ct.phantoms.Discs([(0, 0, 0.4, 3), (0.1, 0.1, 0.1, -3), (-0.15, -0.1, 0.07, -3)])
    geometry = ct.ParallelBeam(np.arange(n_views) * 180 / n_views, pixel_size=1 / 128)
    hardened = (np.sqrt(1 + 0.8 * discs.sinogram(geometry, 128, photons=1e5)) - 1) / 0.4
    found = ct.find_phases(hardened, geometry)
    assert found.beam_hardening == pytest.approx(0.2, abs=0.04)
    assert voxmeans.compare(found.labels, discs.labels(128)).error < 0.005


def test_the_papers_route_gives_its_trails_to_the_background():
    discs, geometry = (
        ct.phantoms.circles(5),
        ct.ParallelBeam(np.arange(32) * 5.625, pixel_size=1 / 96),
    )
    found = ct.find_phases(discs.sinogram(geometry, 96), geometry, method="lbp")
    assert (found.model.n_clusters, found.labels.max()) == (3, 2)
    assert (found.labels[discs.labels(96) == 2] == 2).mean() > 0.8


@pytest.mark.parametrize("criterion", ["held-out", "gpi"])
def test_the_size_comes_with_its_curve(criterion):
    geometry = ct.ParallelBeam(np.arange(16) * 11.25, pixel_size=1 / 48)
    sinogram = ct.phantoms.circles(5).sinogram(geometry, 48, photons=1e4)
    curve = ct.select_size(sinogram, geometry, criterion=criterion)
    assert (curve.sizes[0], curve.sizes[-1], len(curve.scores)) == (12, 96, len(curve.sizes))
    if criterion == "gpi":
        assert curve.size == curve.sizes[curve.scores.argmax()]
    else:
        assert curve.size >= 48
        assert curve.scores[0] > 2 * curve.scores.min()


@pytest.mark.parametrize("n_views", [8, 90])
def test_an_empty_scan_is_all_air(n_views):
    assert (
        ct.segment(np.zeros((n_views, 32)), ct.ParallelBeam(np.arange(n_views) * 180 / n_views))
        == 1
    ).all()


def parallel(n_views):
    return ct.ParallelBeam(np.arange(n_views) * 180 / n_views)


@pytest.mark.parametrize("n_views", [16, 180])
@pytest.mark.parametrize(
    ("discs", "k"),
    [
        ([(0, 0, 44, 0.02), (10, 5, 12, 0.02)], "auto"),  # hardly any air
        ([(0, 0, 30, 1)], "auto"),  # nothing but ripples
        ([(0, 0, 38, 0.02), (0, 0, 24, -0.002)], 3),  # a core that is not cupping
    ],
)
def test_plain_objects_keep_their_phases(n_views, discs, k):
    discs = ct.phantoms.Discs(discs)
    labels = ct.segment(discs.sinogram(parallel(n_views), 96), parallel(n_views), k)
    assert (labels != discs.labels(96, 1)).mean() < 0.02


def test_a_grid_smaller_than_the_object_is_a_crop_of_it():
    discs = ct.phantoms.Discs([(3, -2, 30, 0.02), (12, 5, 8, 0.02), (-10, -8, 6, -0.02)])
    sinogram, grid = discs.sinogram(parallel(30), 96), {"size": 40, "voxel_size": 1}
    for method in ("sirt", "tv"):
        image = ct.reconstruct(sinogram, parallel(30), method=method, **grid)
        assert np.abs(image - discs.image(40, 1)).mean() < 0.002
    assert (ct.segment(sinogram, parallel(30), **grid) != discs.labels(40, 1)).mean() < 0.03


def test_a_limited_arc_takes_the_joint_route():
    geometry = ct.ParallelBeam(np.arange(0, 90, 0.75), pixel_size=1 / 64)
    sinogram = ct.phantoms.circles(5).sinogram(geometry, 64)
    assert ct.find_phases(sinogram, geometry, 2).method == "joint"


def test_a_horizontal_axis_is_named():
    geometry = ct.ParallelBeam(np.arange(0, 180, 2), pixel_size=1 / 64)
    views = np.stack([ct.phantoms.circles(5).sinogram(geometry, 64)] * 40, axis=2)
    with pytest.raises(ValueError, match="horizontal"):
        ct.reconstruct(views, geometry)


def test_a_flickering_beam_about_a_cylinder_is_no_horizontal_axis(rng):
    chords = np.sqrt((0.5 - np.linspace(-1, 1, 64) ** 2).clip(0))
    views = chords + 0.05 * np.sin(np.arange(16)[:, None] + rng.normal(0, 1, (90, 1, 1)))
    slices = ct.reconstruct(views, ct.ParallelBeam(np.arange(0, 180, 2), pixel_size=2 / 63))
    assert slices[:, 24:40, 24:40].mean() == pytest.approx(0.5, 0.05)
