import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxmeans

IMAGE = np.arange(48.0).reshape(6, 8)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"n_clusters": 0}, ValueError, "n_clusters"),
        ({"n_clusters": 2.5}, TypeError, "n_clusters"),
        ({"n_clusters": True}, TypeError, "n_clusters"),
        ({"n_clusters": 10**6}, ValueError, "1024"),
        ({"method": "otsu"}, ValueError, "method must be one of"),
        ({"features": "colour"}, ValueError, "features must be one of"),
        ({"features": {"mean": -1}}, ValueError, "weight"),
        ({"features": {}}, ValueError, "at least one"),
        ({"features": "lab"}, ValueError, "red, green and blue"),
        ({"radius": -1}, ValueError, "radius"),
        ({"n_bins": 1}, ValueError, "n_bins"),
        ({"init": "best"}, ValueError, "init"),
        ({"init": [1, 2, 3]}, ValueError, "3 centres"),
        ({"init": [[1, 2], [3, 4]]}, ValueError, "init needs 1"),
        ({"init": [1, np.nan]}, ValueError, "finite"),
        ({"max_num_iter": 0}, ValueError, "max_num_iter"),
        ({"mask": np.ones((8, 6))}, ValueError, "mask has shape"),
        ({"mask": np.zeros((6, 8))}, ValueError, "nothing to segment"),
        ({"spacing": (1, 2, 3)}, ValueError, "spacing"),
        ({"spacing": (1, 0)}, ValueError, "spacing"),
        ({"channel_axis": 5}, ValueError, "channel_axis"),
        ({"workers": 0}, ValueError, "workers"),
        ({"rng": "seed"}, TypeError, "rng"),
        ({"image": IMAGE[0]}, ValueError, "2 or 3 spatial axes"),
        ({"image": IMAGE[:0]}, ValueError, "empty"),
        ({"image": IMAGE * 1j}, TypeError, "real numbers"),
        ({"image": "scan.tif"}, TypeError, "io.read"),
        ({"image": IMAGE * np.nan}, ValueError, "nothing to segment"),
        ({"image": IMAGE.reshape(4, 4, 3)}, ValueError, "channel_axis=-1"),
    ],
)
def test_a_bad_argument_is_named(options, error, words):
    with pytest.raises(error, match=words):
        voxmeans.segment(**{"image": IMAGE, "n_clusters": 2} | options)


def test_channels_may_lie_on_any_axis_and_alpha_masks(rng):
    picture = rng.integers(0, 256, (20, 30, 3), np.uint8)
    expected = voxmeans.segment(picture, 3)
    assert expected.shape == (20, 30)
    assert np.array_equal(voxmeans.segment(picture.transpose(2, 0, 1), 3, channel_axis=0), expected)
    assert voxmeans.segment(picture, 3, channel_axis=None).shape == (20, 30, 3)
    alpha = rng.choice([0, 9, 255], (20, 30)).astype(np.uint8)
    masked = voxmeans.segment(picture, 3, mask=alpha)
    assert np.array_equal(voxmeans.segment(np.dstack([picture, alpha]), 3), masked)


def test_progress_is_reported_and_nothing_is_printed(small_blocks, capfd):
    small_blocks()
    calls = []
    voxmeans.segment(IMAGE, 2, progress=lambda *call: calls.append(call))
    stage, done, total = calls[-1]
    assert (stage, done) == ("Labelling", total)
    assert capfd.readouterr() == ("", "")


def test_a_fit_that_waits_holds_up_no_other(rng):
    image, started, released = rng.random((40, 40)), threading.Event(), threading.Event()

    def wait(*_):
        started.set()
        released.wait(60)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(voxmeans.segment, image, 2, progress=wait)
        started.wait(60)
        second = pool.submit(voxmeans.segment, image, 2).result()
        assert not first.done()
        released.set()
    assert np.array_equal(first.result(), second)


@pytest.mark.parametrize(
    "options",
    [
        {"radius": 2},
        {"n_bins": 8, "features": "mean"},
        {"max_num_iter": 5, "method": "kmeans"},
        {"grid_size": 3},
        {"blur": 1, "method": "grid"},
    ],
)
def test_an_option_with_no_effect_is_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} has no effect"):
        voxmeans.fit(IMAGE, 2, **options)


def test_shading_is_refused_with_more_classes_than_phases():
    with pytest.raises(ValueError, match="at most 32 classes"):
        voxmeans.fit(IMAGE, 40, shading=2)
