"""Results are the same from memory, from disk and from Dask."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxmeans
from voxmeans import ct, io
from voxmeans._engine import boxes, volume
from voxmeans._engine.arrays import tasks
from voxmeans._engine.arrays.stored import created

ROCK = voxmeans.phantoms.rock((30, 44, 52))[0]
GREY = (voxmeans.phantoms.rock((90, 110))[0] >> 8).astype(np.uint8)
COLOUR = np.dstack([GREY, GREY[::-1], 255 - GREY])


@pytest.fixture(autouse=True)
def many_blocks(small_blocks, monkeypatch):
    small_blocks()
    monkeypatch.setattr(tasks, "TASK_BYTES", 40_000)


@pytest.fixture
def on_disk(tmp_path):
    def stored(array, order="C"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, np.asarray(array, order=order))
        return io.read(path, lazy=True).data

    return stored


def check_same(image, on_disk, chunks, **options):
    expected = voxmeans.segment(image, **options)
    mask = options.pop("mask", None)
    for wrap in (on_disk, lambda a: on_disk(a, "F"), lambda a: da.from_array(a, chunks[: a.ndim])):
        source, own = wrap(image), wrap(mask) if isinstance(mask, np.ndarray) else mask
        labels = voxmeans.segment(source, mask=own, **options)
        assert isinstance(labels, da.Array if isinstance(source, da.Array) else io.LazyArray)
        np.testing.assert_array_equal(np.asarray(labels), expected, strict=True)


@pytest.mark.parametrize("method", ["adaptive", "kmeans", "grid"])
@pytest.mark.parametrize(
    "features", ["intensity", "mean", "histogram", "texture", ["intensity", "position"]]
)
def test_every_method_and_feature_with_chunks_thinner_than_the_halo(method, features, on_disk):
    check_same(ROCK, on_disk, (2, 31, 27), n_clusters=3, method=method, features=features)


@pytest.mark.parametrize("features", ["intensity", "lab", "histogram", "texture"])
def test_colour_with_its_channels_in_two_chunks(features, on_disk):
    check_same(COLOUR, on_disk, (37, 53, 2), features=features)


@pytest.mark.parametrize("method", ["adaptive", "kmeans"])
@pytest.mark.parametrize("mask", [None, "sample", ROCK > 20_000])
def test_floats_with_gaps_and_masks(method, mask, on_disk, rng):
    image = np.where(np.hypot(*np.ogrid[-22:22, -26:26]) < 18, ROCK, 14_000 + ROCK % 999)
    image = np.where(rng.random(ROCK.shape) < 0.01, np.nan, image + rng.random(ROCK.shape))
    check_same(image, on_disk, (13, 17, 29), n_clusters=3, method=method, mask=mask)


def test_padding_and_given_centres(on_disk):
    check_same(np.pad(ROCK, 5), on_disk, (19, 23, 41))
    check_same(COLOUR, on_disk, (19, 23, 3), method="kmeans", init=COLOUR[0, ::40])


def test_a_masked_dask_array_keeps_its_mask():
    image = np.ma.masked_less(ROCK, 20_000)
    labels = voxmeans.segment(da.from_array(image, 16, asarray=False), 2)
    np.testing.assert_array_equal(labels, voxmeans.segment(image, 2))


def test_the_other_results_are_the_same_too(on_disk):
    image = np.where(np.hypot(*np.ogrid[-22:22, -26:26]) < 18, ROCK, 14_000 + ROCK % 999)
    model = voxmeans.fit(image, 4)
    labels = model.predict(image)
    rows = voxmeans.measure(labels, image, model=model)
    assert "sample_count" in rows[0]
    for source in (on_disk(image), da.from_array(image, (7, 19, 30))):
        lazy = model.predict(source)
        np.testing.assert_array_equal(lazy[3:20, 5, ::-2], labels[3:20, 5, ::-2])
        np.testing.assert_array_equal(model.predict_proba(source), model.predict_proba(image))
        np.testing.assert_array_equal(model.correct(source)[0], model.correct(image)[0])
        painted = voxmeans.mean_colors(lazy, source)
        np.testing.assert_array_equal(painted, voxmeans.mean_colors(labels, image))
        assert voxmeans.compare(lazy, labels).error == 0
        for row, expected in zip(voxmeans.measure(lazy, source, model=model), rows, strict=True):
            assert row.pop("profile") == expected["profile"]
            assert row == pytest.approx({key: expected[key] for key in row}, rel=1e-12)


def test_predicting_computes_nothing_until_asked():
    model, source = voxmeans.fit(ROCK, 3, method="kmeans"), da.from_array(ROCK, 11)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
        assert model.predict(source).chunks == source.chunks


@pytest.mark.parametrize("method", ["fbp", "sirt", "tv", "lbp"])
def test_reconstruction_streams_by_rows(method, on_disk, rng):
    geometry = ct.ParallelBeam(range(0, 180, 3), pixel_size=1 / 24)
    paths = ct.phantoms.circles(5).sinogram(geometry, 24)[:, None] * rng.uniform(1, 2, (11, 1))
    counts, flats = rng.poisson(9000 * np.exp(-paths)), rng.poisson(9000, (5, 11, 24))
    options = {"method": method, "beam_hardening": 0.1, "num_iter": 3}
    expected = ct.reconstruct(ct.prepare(counts, flats)[0], geometry, **options)
    for wrap in (on_disk, lambda array: da.from_array(array, (17, 3, 20))):
        slices = ct.reconstruct(ct.prepare(wrap(counts), wrap(flats))[0], geometry, **options)
        assert not isinstance(slices, np.ndarray)
        np.testing.assert_array_equal(slices, expected)


@pytest.mark.parametrize(("level", "k"), [(60_000, "auto"), (60_000, 3), (20_000, "auto")])
def test_a_phase_of_one_voxel_in_thousands_is_found(level, k, rng, monkeypatch):
    monkeypatch.setattr(volume.Volume, "block_shape", lambda v, *a: boxes.block_shape(v.shape, *a))
    field = (
        ndimage.gaussian_filter(rng.standard_normal((60, 64, 64)), 2)
        .repeat(4, 0)
        .repeat(4, 1)
        .repeat(4, 2)
    )
    image = np.where(field > 0, np.float32(30_000), np.float32(10_000))
    side = 9 if level > 30_000 else 14
    image[-3 - side : -3, 100 : 100 + side, 50 : 50 + side] = level
    image = ndimage.gaussian_filter(image, 0.6) + 900 * rng.standard_normal(image.shape, np.float32)
    labels = voxmeans.segment(image, k)
    rare = labels == labels[-8, 104, 54]
    assert labels.max() == 3
    assert 0.7 * side**3 < rare.sum() < 1.5 * side**3


slices = st.slices(5)


@given(st.tuples(slices, st.one_of(slices, st.integers(-4, 3)), slices), st.permutations(range(3)))
def test_lazy_views_match_numpy(tmp_path_factory, key, axes):
    values = np.arange(120, dtype=">u2").reshape(4, 5, 6)
    stored = created(tmp_path_factory.mktemp("view") / "a", values.shape, values.dtype, b"head")
    for box in boxes.split(values.shape, 7):
        stored.write(box, values[box])
    view, expected = stored.transpose(axes)[key][..., None], values.transpose(axes)[key][..., None]
    np.testing.assert_array_equal(np.asarray(view), expected)
