"""The default method's kernels and samplers against slow, obvious versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from voxmeans._engine.block import Block
from voxmeans._engine.boxes import whole_box
from voxmeans._intensity.background import CellGrid, envelope
from voxmeans._intensity.classes import Cuts, Gaussians
from voxmeans._intensity.deblurring import PhaseParameters
from voxmeans._intensity.projection import Projection, noise_of
from voxmeans._intensity.rare import CommonValues, Patches
from voxmeans._intensity.regression import Sums
from voxmeans._intensity.shading import _fill_design
from voxmeans._intensity.tiles import mirrored_starts
from voxmeans._intensity.views import Denoised, view_of
from voxmeans._region.coarse import Coarse
from voxmeans._spatial.diffusion import TileFrame


@given(length=st.integers(1, 300), side=st.integers(1, 40), count=st.integers(1, 9))
def test_tiles_are_their_own_mirror_image(length, side, count):
    side = min(side, length)
    starts = mirrored_starts(length, side, min(count, length // side))
    assert np.array_equal(starts, (length - side - starts)[::-1])
    assert starts.min() >= 0


def test_a_projection_gives_nan_where_nothing_is_valid(rng):
    values, valid = rng.integers(0, 999, (4, 5000), np.uint16), rng.random(5000) < 0.8
    projection = Projection(rng.random(4), rng.normal(size=(2, 4)), np.empty((2, 4)))
    expected = np.where(valid, projection.matrix @ (values.T - projection.origin).T, np.nan)
    np.testing.assert_allclose(projection.planes(values, valid), expected, rtol=1e-6)


def test_the_noise_is_measured_beside_edges_and_clipping(rng):
    line = rng.normal(np.arange(90_000) // 50 % 3 * 100, 7).clip(min=50)
    around = np.array([[line[1:-1], line[:-2], line[2:]]])
    assert noise_of(around)[0] == pytest.approx(7, rel=0.08)


def test_cells_hold_the_moments_of_their_valid_voxels(rng):
    planes = np.where(rng.random((2, 6, 9, 12)) < 0.6, rng.normal(size=(2, 6, 9, 12)), np.nan)
    grid, box = (
        CellGrid((np.array([0, 3]), np.array([1, 5]), np.array([0, 9])), (3, 3, 3)),
        whole_box((6, 9, 12)),
    )
    moments = grid.moments(planes.astype(np.float32), box, box)
    for plane, *cell in np.ndindex(moments.shape[1:]):
        own = planes[plane][
            *(slice(at[n], at[n] + 3) for at, n in zip(grid.starts, cell, strict=True))
        ]
        expected = (
            (np.nanmean(own), np.nanvar(own)) if np.isfinite(own).sum() > 13 else (np.nan,) * 2
        )
        np.testing.assert_allclose(moments[:, plane, *cell], expected, atol=1e-5)


def test_a_coarse_grid_is_interpolated_alike_at_points_and_over_boxes(rng):
    coarse = Coarse(tuple(1 + 4.0 * np.arange(n) for n in (3, 4, 5)))
    values, places = rng.normal(size=(1, 3, 4, 5)), np.indices((11, 15, 19)).reshape(3, -1)
    expected = ndimage.map_coordinates(values[0], (places - 1) / 4, order=1, mode="nearest")
    np.testing.assert_allclose(coarse.at(values, places)[0], expected, atol=1e-5)
    over_box = coarse.interpolated(values[0], whole_box((11, 15, 19)))
    np.testing.assert_allclose(over_box.ravel(), expected, atol=1e-5)


def test_gaussian_costs_match_the_formula(rng):
    means, whitenings, offsets = rng.normal(size=(4, 3)), rng.normal(size=(4, 3, 3)), rng.random(4)
    values, bounds = rng.normal(0, 2, (3, 2500)), np.outer([-3, 3], np.ones(3))
    white = whitenings @ (values.clip(-3, 3) - means[:, :, np.newaxis])
    expected = (white**2).sum(axis=1) / 2 + offsets[:, np.newaxis]
    found = Gaussians(means, whitenings, offsets, bounds).costs(values)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_cheapest_class_is_the_one_between_the_cuts(rng):
    cuts, values = Cuts(np.array([-1.0, 0.2, 3]), np.array([9, 0.1, 2])), rng.normal(0, 3, (1, 999))
    assert np.array_equal(cuts.labels(values), 1 + np.digitize(values[0], cuts.cuts))
    assert np.array_equal(cuts.costs(values).argmin(axis=0) + 1, cuts.labels(values))


def test_a_histogram_gives_the_border_that_labelling_the_points_would(rng):
    around = rng.integers(0, 20, (1, 5, 3000)).astype(np.float32)
    around[:, 1:][rng.random((1, 4, 3000)) < 0.05] = np.nan
    points, cuts = (
        Denoised(0, around, np.zeros(3000, bool), True),
        Cuts(np.array([7.5]), np.ones(1)),
    )
    np.testing.assert_allclose(
        points.slopes**2, np.nan_to_num(np.nanmean((around[0, 1:] - around[0, 0]) ** 2, 0)), 1e-5
    )
    parted = ((around[0, 1:] > 7.5) != (around[0, 0] > 7.5)) & np.isfinite(around[0, 1:])
    expected = parted.mean(), (parted * points.slopes).mean(), (parted[::2] & parted[1::2]).mean()
    assert view_of(points, None, None).border(cuts) == pytest.approx(expected, rel=1e-5)


def rare_places(values, rng):
    """Where 0 and 30 are common, in units of the noise."""
    common = CommonValues.of(np.append(rng.normal(0, 0.4, 999), rng.normal(30, 0.4, 999))[None])
    frame, box = TileFrame(values.shape), whole_box(values.shape)
    planes = np.where(
        frame.framed(np.ones((1, *values.shape), bool)), frame.framed(values[None]), np.nan
    )
    found = common.patches(planes.astype("f4"), frame, Block(values[..., None], None, box, box))
    return set(map(tuple, found.places.T.tolist()))


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("level", [-12, 15, 50])
def test_a_flat_patch_is_rare_and_the_tail_of_the_noise_is_not(rng, depth, level):
    values, z = np.zeros((depth, 30, 40)), depth // 2
    values[:, 20:23, 4:8] = level
    # A vast image holds many such voxels, and some have neighbours that lean their way.
    values[:, 9:12, 9:12], values[z, 10, 10] = 2.5, 7
    assert rare_places(values, rng) == {(z, 21, 5), (z, 21, 6)}


@pytest.mark.parametrize("shape", [(1, 20, 30), (9, 2, 14)])
@pytest.mark.parametrize(
    ("window", "n_cells"), [(20.0, 5), (3.0, 3)]
)  # in a vast image, cells lie far apart
def test_an_envelope_is_the_grey_opening_with_its_corners_rounded(rng, shape, window, n_cells):
    grid, means = (
        CellGrid(tuple(4 * np.arange(n) for n in shape), (4,) * 3),
        rng.random(shape, "f4"),
    )
    expected = ndimage.uniform_filter(ndimage.grey_opening(means, n_cells), 3)
    for kind, sign in (("opening", 1), ("closing", -1)):
        field = envelope(kind, grid, sign * means[None], (window,) * 3, np.zeros(1))
        np.testing.assert_allclose(sign * field.values[0], expected, atol=1e-6)


def test_with_no_blur_the_sums_of_a_regression_are_counts_and_misfits(rng):
    labels, levels = rng.integers(0, 3, (4, 20, 30)), np.array([[10.0], [50.0]])
    misfit = rng.uniform(-1, 1, labels.shape) * (labels > 0)
    start = PhaseParameters(levels, np.eye(1), np.ones(2), (0.0,) * 3, 0.0)
    sums = Sums.of((levels[labels - 1, 0] + misfit)[None].astype("f4"), labels, start)
    rows = np.array([labels == 1, labels == 2, misfit]).reshape(3, -1)
    np.testing.assert_allclose(
        sums.products[np.ix_([0, 1, 5], [0, 1, 5])], rows @ rows.T, atol=0.01
    )
    is_pair = (labels[1:] > 0) & (labels[:-1] > 0)
    assert sums.pairs[:, 0].tolist() == [
        is_pair.sum(),
        (np.diff(labels, axis=0) != 0)[is_pair].sum(),
    ]


def test_the_design_of_a_shading_fit_holds_weighted_differences(rng):
    basis, (a, b), weights = (
        rng.random((50, 7), "f4"),
        rng.integers(50, size=(2, 99)),
        rng.random(99, "f4"),
    )
    _fill_design(basis, a, b, weights, design := np.empty((99, 7), "f4"))
    np.testing.assert_allclose(design, (basis[a] - basis[b]) * weights[:, None], atol=1e-6)


def test_condensed_patches_keep_their_weight_and_a_small_group(rng):
    values = np.append(rng.normal(40, 1, 50_000), [-20] * 5)[None]
    found = Patches(values, np.zeros((3, 50_005), int), np.ones(50_005)).condensed(np.zeros(1), 100)
    below, above = found.sides(np.zeros(1))
    assert (below.weights.tolist(), len(above.weights)) == ([1] * 5, 100)
    assert (above.weights.sum(), above.values.mean()) == pytest.approx((50_000, 40), rel=0.01)
