"""Objects and morphometry, against SciPy, scikit-image and shapes of known size."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import euler_number, regionprops_table

import voxmeans
from voxmeans._engine.boxes import Runner
from voxmeans._measure import pieces
from voxmeans._measure.thickness import local_thickness


def grid(shape, spacing, shift=0.0):
    return np.ix_(
        *((np.arange(n) - n // 2 + shift) * s for n, s in zip(shape, spacing, strict=True))
    )


@given(
    st.lists(st.integers(1, 14), min_size=2, max_size=3), st.floats(0.05, 0.9), st.integers(8, 999)
)
def test_objects_and_euler_numbers_across_block_borders(shape, share, block_size):
    labels = 1 + (np.random.default_rng(block_size).random(shape) < share)
    expected, n = ndimage.label(labels == 2, np.ones((3,) * len(shape)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "_BLOCK_SIZE", block_size)
        found = voxmeans.objects(labels, 2)
        assert_array_equal(found.labels, expected)
        rows = voxmeans.morphometry(labels)
    assert_array_equal(found.table["count"], np.bincount(expected.ravel(), minlength=n + 1)[1:])
    for row in rows:
        assert row["euler"] == euler_number(labels == row["label"])
        assert row["open_fraction"] + row["closed_fraction"] == pytest.approx(row["fraction"])


@pytest.mark.parametrize("spacing", [(0.5, 2), (3, 1, 2)])
def test_the_table_equals_regionprops(rng, monkeypatch, spacing):
    monkeypatch.setattr(pieces, "_BLOCK_SIZE", 5000)
    image = ndimage.gaussian_filter(rng.normal(size=(40, 50, 60)[-len(spacing) :]), 1.5)
    labels = 1 + (image > image.std())
    found = voxmeans.objects(labels, 2, image=image, spacing=spacing, min_size=12)
    names = "centroid", "bbox", "axis_major_length", "equivalent_diameter_area", "intensity_mean"
    expected = regionprops_table(found.labels, image, names, spacing=spacing)
    renamed = {"equivalent_diameter_area": "equivalent_diameter", "intensity_mean": "mean"}
    for name, column in expected.items():
        assert_allclose(found.table[renamed.get(name, name)], column, atol=1e-6)
    assert found.table["count"].min() >= 12

    lazy = voxmeans.objects(
        da.from_array(labels, 17), 2, image=da.from_array(image, 23), spacing=spacing, min_size=12
    )
    assert_array_equal(lazy.labels.compute(), found.labels)
    assert all(np.array_equal(lazy.table[name], one) for name, one in found.table.items())


@pytest.mark.parametrize("ground", [0, 1])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 1), (0.7, 1, 1.5), (1, 1), (2, 1)])
def test_the_surface_of_a_ball(spacing, ground):
    labels = np.where(
        sum(one**2 for one in grid((64,) * len(spacing), spacing, 0.3)) < 400, 2, ground
    )
    expected = pytest.approx(1600 * np.pi if len(spacing) == 3 else 40 * np.pi, rel=0.02)
    assert voxmeans.morphometry(labels, spacing=spacing, thickness=False)[-1]["surface"] == expected
    table = voxmeans.objects(labels, 2, spacing=spacing).table
    assert (table["surface"][0], table["touches_border"][0]) == (expected, False)
    assert table["sphericity"][0] > 0.96


@pytest.mark.parametrize("shift", [0, 0.3, 0.5])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 1)])
@pytest.mark.parametrize(
    ("form", "size"), [("ball", 40), ("ball", 24), ("rod", 24), ("plate", 10), ("plate", 18)]
)
def test_the_thickness_of_balls_rods_and_plates(form, size, spacing, shift):
    z, y, x = grid((56,) * 3, spacing, shift)
    inside = np.broadcast_to(
        {"ball": z * z + y * y + x * x, "rod": z * z + y * y, "plate": z * z}[form] < size**2 / 4,
        (56,) * 3,
    )
    expected = inside[:, 0, 0].sum() * spacing[0] if form == "plate" else size
    row = voxmeans.morphometry(inside, spacing=spacing)[0]
    assert row["thickness"] == pytest.approx(expected, rel=0.05)
    assert sum(row["thickness_distribution"]["fractions"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "size"), [((1, 70, 80), 4), ((1, 160, 160), 25), ((24, 26, 28), 3)]
)
def test_thickness_is_close_to_drawing_every_ball(rng, shape, size):
    members = ndimage.gaussian_filter(rng.normal(size=shape), size) > 0
    depths, places = ndimage.distance_transform_edt(members), np.argwhere(members)
    expected = np.zeros(len(places))
    for place, depth in zip(places, depths[members], strict=True):
        is_held = ((places - place) ** 2).sum(axis=1) < depth**2 - 1e-6
        expected[is_held] = np.maximum(expected[is_held], 2 * depth - 0.8)
    found = local_thickness(members, (1, 1, 1), Runner())[members]
    assert np.abs(found - expected).mean() < 0.07 * expected.mean()


def test_open_closed_and_connected_pores_in_a_mask():
    labels = np.full((20, 20, 20), 2)
    labels[:, 5, 5] = labels[10, 10, 10] = labels[3, 14, 14:] = 1
    labels[..., 17:] = 0
    pores, _ = voxmeans.morphometry(labels)
    total = 20 * 20 * 17
    assert (pores["closed_fraction"], pores["open_fraction"]) == (1 / total, 23 / total)
    assert (pores["connected_fraction"], pores["n_objects"]) == ([20 / total, 0, 0], 3)
    assert voxmeans.objects(labels, 1).table["touches_border"].tolist() == [True, True, False]


def test_the_air_about_a_specimen_is_no_pore(rng):
    field = ndimage.gaussian_filter(rng.normal(size=(20, 160, 160)), 2)
    solid = field > np.quantile(field, 0.15)
    pores, _ = voxmeans.morphometry(1 + (solid & (np.hypot(*np.ogrid[-80:80, -80:80]) < 55)))
    alone = voxmeans.morphometry(1 + solid)[0]
    assert pores["sample_thickness"] == pytest.approx(alone["thickness"], rel=0.1)
    assert pores["sample_open_fraction"] + pores["sample_closed_fraction"] == pytest.approx(
        0.15, abs=0.02
    )


@pytest.mark.parametrize("stretch", [1, 1.5])
@pytest.mark.parametrize(("shape", "n"), [((400, 400), 150), ((90, 90, 90), 70)])
def test_split_counts_overlapping_grains(rng, shape, n, stretch):
    members, places, grains = np.zeros(shape, bool), np.moveaxis(np.indices(shape, "f4"), 0, -1), []
    while len(grains) < n:
        center, radius = rng.uniform(12, np.subtract(shape, 12)), rng.uniform(6, 9)
        if all(np.linalg.norm(center - c) > 0.75 * stretch**0.7 * (radius + r) for c, r in grains):
            grains.append((center, radius))
            axis = np.linalg.qr(rng.normal(size=(len(shape),) * 2))[0][0]
            box = tuple(slice(max(int(c) - 15, 0), int(c) + 15) for c in center)
            offsets = places[box] - center
            squares = (offsets**2).sum(axis=-1) - (1 - stretch**-2) * (offsets @ axis) ** 2
            members[box] |= squares < radius**2
    assert len(voxmeans.objects(members, 1)) < 0.9 * n
    found = voxmeans.objects(members, 1, split=True)
    assert len(found) == pytest.approx(n, rel=0.05)
    assert_array_equal(found.labels > 0, members)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("radius", [3, 4, 8])
def test_split_leaves_a_long_object_whole(rng, ndim, radius):
    places = np.moveaxis(np.indices((80,) * ndim), 0, -1) - 39.3
    for _ in range(4):
        along = places @ np.linalg.qr(rng.normal(size=(ndim, ndim)))[0][0]
        across = (places**2).sum(axis=-1) - along**2
        for members in (
            across / radius**2 + (along / 35) ** 2 < 1,
            (across < radius**2) & (abs(along) < 30),
        ):
            assert len(voxmeans.objects(members, 1, split=True, min_size=4)) == 1


def test_the_size_distribution():
    labels = np.ones((30, 90), int)
    for n, side in enumerate((2, 2, 2, 4, 10)):
        labels[5 : 5 + side, 5 + 15 * n : 5 + 15 * n + side] = 2
    labels[0, 0] = 2
    sizes, per_side = voxmeans.objects(labels, 2).sizes, 2 / np.pi**0.5
    assert (sizes["n"], sum(sizes["counts"])) == (5, 5)
    assert_allclose(
        [sizes["d10"], sizes["d50"], sizes["by_number"]["d50"]], np.array([4, 10, 2]) * per_side
    )


def test_what_cannot_stream_is_refused_before_it_is_read():
    vast = da.zeros((20_000,) * 3, dtype="u1", chunks=2000)
    with pytest.raises(ValueError, match="thickness=False"):
        voxmeans.morphometry(vast)
    with pytest.raises(ValueError, match="leave out split"):
        voxmeans.objects(vast, 1, split=True)


def test_a_specimens_wall_is_no_surface_of_its_pores():
    z, y, x = np.ogrid[-20:20, -50:50, -50:50]
    pores, _ = voxmeans.morphometry(1 + ((y * y + x * x < 1600) & (z * z + y * y + x * x > 64)))
    assert pores["sample_surface"] == pytest.approx(256 * np.pi, rel=0.03)
    assert (pores["sample_n_objects"], pores["sample_connected_fraction"]) == (1, [0, 0, 0])


def test_split_does_not_depend_on_a_distant_object():
    y, x = np.ogrid[:140, :220]
    discs = [(20 + 19 * a, 20 + 19 * b, 10) for a, b in np.ndindex(3, 3)] + [(70, 150, 60)]
    members = np.any([np.hypot(y - a, x - b) < r for a, b, r in discs], axis=0)
    assert len(voxmeans.objects(members, 1, split=True)) == 10
