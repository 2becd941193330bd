"""Padding, and the outline of a specimen."""

import numpy as np
import pytest
import skimage
from scipy import ndimage

import voxmeans


def porous(rng, shape, porosity=0.17):
    field = ndimage.gaussian_filter(rng.normal(size=shape), 3 if len(shape) == 2 else 1.5)
    return field < np.quantile(field, porosity)


def radius(shape):
    y, x = np.mgrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
    return np.broadcast_to(np.hypot(y, x), shape)


FRAMES = {
    "frame": lambda shape: np.pad(np.ones(np.subtract(shape, 20), bool), 10),
    "one pixel": lambda shape: np.pad(np.ones(np.subtract(shape, 2), bool), 1),
    "disc": lambda shape: radius(shape) < 1,
    "cut disc": lambda shape: radius(shape) < 1.2,
    "bars": lambda shape: np.abs(np.indices(shape)[-2] - shape[-2] / 2) < shape[-2] / 3,
}


@pytest.mark.parametrize("shape", [(120, 130), (700, 700), (70, 80, 80)])
@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("value", [0, -2000])
def test_padding_takes_no_class(rng, shape, frame, value):
    pores, inside = porous(rng, shape), FRAMES[frame](shape)
    image = np.where(inside, rng.normal(np.where(pores, 300, 900), 40), value).astype(np.int16)
    model = voxmeans.fit(image)
    assert (model.n_clusters, model.padding) == (2, (value,))
    assert (model.predict(image) == np.where(inside, 2 - pores, 0)).mean() > 0.9999
    for options in ({"skip_padding": False}, {"mask": np.ones(shape)}):
        assert voxmeans.segment(image, 3, **options).all()


@pytest.mark.parametrize("shape", [(200, 200), (50, 60, 60)])
@pytest.mark.parametrize("porosity", [0.1, 0.4, 0.85])
@pytest.mark.parametrize("pore_level", [0, -500])
def test_pores_clipped_to_zero_are_a_class(rng, shape, porosity, pore_level):
    pores = porous(rng, shape, porosity)
    image = rng.normal(np.where(pores, pore_level, 150), 10).clip(0, 255).astype(np.uint8)
    assert (voxmeans.segment(image, 2) == 2 - pores).mean() > 0.999


@pytest.mark.parametrize("shape", [(256, 256), (900, 900), (80, 128, 128)])
def test_air_does_not_count_as_porosity(rng, shape):
    pores, specimen = porous(rng, shape), radius(shape) < 0.83
    image = rng.normal(np.where(specimen & ~pores, 180, 60), 15)
    labels = voxmeans.segment(image, 2)
    air = voxmeans.measure(labels)[0]
    assert labels.all()
    assert air["fraction"] == pytest.approx(0.55, abs=0.015)
    assert air["sample_fraction"] == pytest.approx(pores[specimen].mean(), abs=0.012)

    labels = voxmeans.segment(image, 2, mask="sample")
    assert ((labels > 0) == specimen).mean() > 0.975
    assert voxmeans.measure(labels)[0]["fraction"] == pytest.approx(
        pores[specimen].mean(), abs=0.015
    )


@pytest.mark.parametrize("porosity", [0.02, 0.3, 0.7, 0.97])
def test_a_scan_from_inside_the_material_has_no_outline(rng, porosity):
    pores = porous(rng, (300, 300), porosity)
    assert "sample_fraction" not in voxmeans.measure(2 - pores)[0]
    with pytest.raises(ValueError, match="no outline was found"):
        voxmeans.segment(rng.normal(np.where(pores, 60, 180), 10), 2, mask="sample")


@pytest.mark.parametrize("value", [0, -2000])
@pytest.mark.parametrize("shape", ["ring", "two discs"])
def test_padding_in_a_bore_and_between_specimens(rng, shape, value):
    from_middle = radius((200, 200))
    two = (np.roll(from_middle, 50, 1) < 0.4) | (np.roll(from_middle, -50, 1) < 0.4)
    inside = two if shape == "two discs" else (from_middle > 0.6) & (from_middle < 0.9)
    image = np.where(inside, rng.normal(np.where(porous(rng, (200, 200)), 300, 900), 40), value)
    assert np.array_equal(voxmeans.segment(image, 2) > 0, inside)


@pytest.mark.parametrize(("ground", "k"), [(300, "auto"), (300, 2), (-90, 2)])
def test_an_even_object_on_a_clipped_ground_is_two_classes(rng, ground, k):
    inside = radius((200, 200)) < 0.6
    labels = voxmeans.segment(rng.normal(np.where(inside, 100, ground), 5).clip(0, 255), k)
    assert np.array_equal(labels, 1 + (inside == (ground < 0)))


def test_a_matrix_that_holds_most_of_the_rim_is_not_air():
    for seed in range(12):
        pores = porous(np.random.default_rng(seed), (150, 150), 0.3)
        assert "sample_fraction" not in voxmeans.measure(2 - pores)[0]


def test_each_of_a_few_slices_has_its_own_outline(rng):
    radii = np.hypot(*np.ogrid[-150:150, -150:150])
    inside = np.array([radii < radius for radius in (100, 120, 135)])
    labels = 1 + (inside & (rng.random(inside.shape) > 0.1))
    (pores, _) = voxmeans.measure(labels)
    assert pores["sample_fraction"] == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("value", [-np.inf, np.inf, np.nan])
def test_a_frame_that_is_not_finite_is_no_padding(rng, tmp_path, value):
    image = np.pad(rng.normal(np.indices((60, 60))[0] // 30, 0.1), 9, constant_values=value)
    model = voxmeans.fit(image, 2)
    model.save(tmp_path / "model.json")
    assert model.padding is None
    assert np.array_equal(model.predict(image) > 0, np.isfinite(image))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("n_slices", "porosity"), [(4, 0.2), (8, 0.05), (16, 0.35), (32, 0.2)])
def test_a_face_that_cuts_the_specimen_is_not_air(rng, n_slices, porosity, axis):
    shape = (n_slices, 160, 160)
    pores, specimen = (
        np.moveaxis(one, 0, axis) for one in (porous(rng, shape, porosity), radius(shape) < 0.85)
    )
    truth, expected = 1 + (specimen & ~pores), pytest.approx(pores[specimen].mean(), abs=0.01)
    assert voxmeans.measure(truth)[0]["sample_fraction"] == expected
    labels = voxmeans.segment(rng.normal(truth, 0.08), 2, mask="sample", channel_axis=None)
    assert voxmeans.measure(labels)[0]["fraction"] == expected


@pytest.mark.parametrize("shape", [(300, 300), (40, 200, 200)])
def test_a_rough_solid_has_no_pores(shape):
    y, x = np.mgrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
    solid = radius(shape) < 0.75 + 0.06 * np.sin(11 * np.arctan2(y, x))
    assert voxmeans.measure(1 + solid)[0]["sample_fraction"] < 0.001


@pytest.mark.parametrize("value", [0, 120, 255])
@pytest.mark.parametrize("k", ["auto", 2])
@pytest.mark.parametrize(
    "widths", [[(5, 5), (0, 0), (0, 0)], [(0, 0), (0, 0), (0, 3)], [(0, 0), (7, 2), (1, 30)]]
)
def test_blank_slices_strips_and_frames_are_padding(rng, widths, k, value):
    pores = porous(rng, (40, 100, 100))
    image = rng.normal(np.where(pores, 60, 180), 8).astype(np.uint8)
    labels = voxmeans.segment(np.pad(image, widths, constant_values=value), k)
    assert (labels == np.pad(2 - pores, widths)).mean() > 0.998


def test_a_blank_strip_is_told_from_pores_of_its_value(rng):
    pores = porous(rng, (200, 200), 0.3)
    image = rng.normal(np.where(pores, -50, 150), 10).clip(0, 255).astype(np.uint8)
    widths = [(0, 0), (12, 0)]
    assert np.array_equal(voxmeans.segment(np.pad(image, widths), 2), np.pad(2 - pores, widths))


def test_an_information_bar_is_left_out(rng):
    pores, bar = porous(rng, (700, 800)), np.zeros((61, 800))
    bar[20:40, 30:400] = 255 * (rng.random((20, 370)) < 0.3)
    labels = voxmeans.segment(np.vstack([rng.normal(np.where(pores, 60, 180), 10), bar]))
    assert not labels[700:].any()
    assert (labels[:700] == 2 - pores).mean() > 0.999


def test_a_saturated_layer_is_a_class(rng):
    truth = np.repeat([1, 2, 3], [100, 60, 96])[:, np.newaxis].repeat(256, axis=1)
    image = rng.normal(ndimage.gaussian_filter(np.array([0, 60, 140, 290.0])[truth], 1), 8)
    assert (voxmeans.segment(image.clip(0, 255).astype(np.uint8), 3) == truth).mean() > 0.99


@pytest.mark.parametrize("value", [0, 120, 255])
@pytest.mark.parametrize("shape", ["disc", "one corner", "slanted side"])
def test_padding_may_have_any_value_and_lie_on_any_side(rng, shape, value):
    y, x = np.indices((200, 220))
    inside = {
        "disc": radius(y.shape) < 0.95,
        "one corner": y + x > 70,
        "slanted side": y > 10 + x // 8,
    }[shape]
    pores = porous(rng, y.shape)
    image = np.where(inside, rng.normal(np.where(pores, 60, 180), 8), value).astype(np.uint8)
    assert (voxmeans.segment(image) == inside * (2 - pores)).mean() > 0.999


def test_a_saturated_corner_is_a_class(rng):
    y, x = np.indices((200, 220))
    truth = np.where(y + x < 90, 3, 2 - porous(rng, y.shape))
    image = rng.normal(ndimage.gaussian_filter(np.array([0, 60, 140, 290.0])[truth], 1), 8)
    assert (voxmeans.segment(image.clip(0, 255).astype(np.uint8), 3) == truth).mean() > 0.97


@pytest.mark.parametrize("first", range(20, 24))
def test_flat_faces_are_found_to_the_voxel(rng, first):
    pores, cube = porous(rng, (180,) * 3, 0.2), np.zeros((180,) * 3, bool)
    cube[first:150, first:155, 25 : 130 + first] = True
    found = voxmeans.measure(1 + (cube & ~pores))[0]
    assert found["sample_denominator"] == pytest.approx(cube.sum(), rel=0.01)
    assert found["sample_fraction"] == pytest.approx(pores[cube].mean(), abs=0.007)


def test_a_brain_and_a_head_have_no_porosity(rng):
    depth = np.sqrt(sum(one**2 for one in np.ogrid[-1:1:60j, -1:1:60j, -1:1:60j]))
    brain = np.where(depth < 0.85, 2 - porous(rng, depth.shape), 1) * (depth < 0.95)
    assert "sample_fraction" not in voxmeans.measure(brain)[0]
    head = np.maximum(brain, 1)
    assert "sample_fraction" in voxmeans.measure(head)[0]
    assert "sample_fraction" not in voxmeans.measure(head, np.where(head > 1, 40, -1000))[0]


def test_an_information_bar_may_stop_short_of_the_last_row(rng):
    image = rng.normal(np.where(porous(rng, (384, 512)), 60, 180), 10)
    image[350:381, 1:-1] = 255
    image[358:366, 30:400] *= rng.random((8, 370)) > 0.3
    assert np.array_equal(voxmeans.segment(image, 2).any(axis=1), np.arange(384) < 350)


def scanned(rng, solid):
    return rng.normal(ndimage.gaussian_filter(np.where(solid, 180.0, 50), 0.7), 8)


@pytest.mark.parametrize("mask", [None, "sample"])
@pytest.mark.parametrize(("form", "porosity"), [("small", 0.2), ("tube", 0.1), ("small", 0)])
def test_the_pores_of_a_specimen_in_much_air(rng, form, porosity, mask):
    shape = (32, 160, 160)
    specimen = radius(shape) < 0.62 if form == "small" else np.abs(radius(shape) - 0.65) < 0.17
    field = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    image = scanned(rng, specimen & (field >= np.quantile(field[specimen], porosity)))
    labels, model = voxmeans.segment(image, 2, mask=mask, return_model=True)
    pores = voxmeans.measure(labels, model=model, find_sample=not mask)[0]
    found = pores["fraction" if mask else "sample_fraction"]
    assert found == pytest.approx(porosity, abs=0.015 if porosity else 0.001)
    assert pores["fraction_high" if mask else "sample_high"] < found + 0.1


def test_a_flat_corner_of_a_compressed_photograph_is_no_padding():
    page = skimage.data.page()
    assert all(voxmeans.segment(one, 2).all() for one in (page, page[::-1], page.T))


def test_padding_does_not_seep_into_clipped_pores(rng):
    image, truth = voxmeans.phantoms.rock((80, 100, 100))
    inside = radius(image.shape) < 0.95
    image = image * inside * ((truth > 1) | (rng.random(image.shape) > 0.2))
    labels = voxmeans.segment(image, 4)
    assert not labels[~inside].any()
    assert (labels[inside] == 0).mean() < 0.015


def test_a_padded_corner_of_an_enlarged_image_is_padding():
    image = (voxmeans.phantoms.rock((300, 300))[0] + 1.0).repeat(2, 0).repeat(2, 1)
    corner = np.indices(image.shape).sum(axis=0) < 300
    assert np.array_equal(voxmeans.segment(image * ~corner, 4) == 0, corner)


def test_specks_in_a_sleeve_do_not_widen_the_outline(rng):
    shape = (400, 400)
    core = radius(shape) < 0.8
    labels = np.where(core & ~porous(rng, shape), 2, 1).astype(np.uint8)
    specks = ndimage.binary_dilation(rng.random(shape) < 0.002, np.ones((3, 3)))
    speckled = np.where(specks & (abs(radius(shape) - 0.88) < 0.05), 2, labels)
    clean, found = (voxmeans.measure(one)[0]["sample_fraction"] for one in (labels, speckled))
    assert found == pytest.approx(clean, abs=0.005)


def test_air_about_a_specimen_does_not_narrow_the_interval_of_its_porosity(rng):
    shape = (500, 500)
    solid = (radius(shape) < 0.6) & ~porous(rng, shape, 0.08)
    image = ndimage.gaussian_filter(100.0 * solid, 1.2) + rng.normal(0, 12, shape)
    labels, model = voxmeans.segment(image, 2, return_model=True)
    pores, grains = voxmeans.measure(labels, model=model)
    assert grains["sample_high"] <= 1 - pores["sample_low"] + 1e-9
    whole = (pores["fraction_high"] - pores["fraction_low"]) * pores["denominator"]
    inside = (pores["sample_high"] - pores["sample_low"]) * pores["sample_denominator"]
    assert 0.6 * whole < inside < 1.05 * whole


@pytest.mark.parametrize(("half_width", "porosity"), [(48, 0.0), (24, 0.2)])
def test_the_sample_of_a_long_volume_holds_both_specimen_and_air(rng, half_width, porosity):
    shape, (y, x) = (256, 136, 136), np.abs(np.indices((136, 136)) - 67.5)
    solid = (y < 48) & (x < half_width) & ~porous(rng, shape, porosity)
    image = ndimage.gaussian_filter(100.0 * solid, 0.6) + rng.normal(20, 8, shape)
    assert ((voxmeans.segment(image, 2) == 2) != solid).mean() < 0.02
