import tracemalloc

import numpy as np
import pytest

from voxmeans._report.html import write_report

LABELS = np.tile(np.uint8([0, 1, 2, 2]), (6, 2))


@pytest.mark.parametrize("shape", [(1500, 1500), (16, 640, 640), (120, 128, 128)])
def test_noise_stays_under_10_mb(report, shape):
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    labels = rng.integers(1, 1025, size=shape, dtype=np.uint16)
    if len(shape) == 3:
        # A blank middle slice makes the others look cheap.
        image[shape[0] // 2] = labels[shape[0] // 2] = 0
    path = report(image, labels, field=image)
    assert 2e6 < path.stat().st_size < 10e6
    assert "The table is measured on the full data." in path.read_text("utf-8")


def test_a_long_series_of_many_channels_stays_small(report):
    row = {"count": 1, "fraction": 0.5, "denominator": 2, "mean": [np.pi] * 200}
    rows = [row | {"frame": t, "label": label} for t in range(20_000) for label in (1, 2)]
    path = report(np.ones((*LABELS.shape, 200)), LABELS, classes=rows, frame=0, command="x" * 10**7)
    assert path.stat().st_size < 1e5
    assert "other time frames are left out" in path.read_text("utf-8")


def test_a_huge_volume_is_never_copied(tmp_path, result_of):
    shape = (3, 200_000, 200_000)
    image, labels = np.broadcast_to(np.uint16(7), shape), np.broadcast_to(np.uint8(1), shape)
    given = {"result": result_of(LABELS), "image": image, "labels": labels, "field": image}
    tracemalloc.start()
    write_report(tmp_path / "report.html", **given, overwrite=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 900e6
    assert "only in the middle" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        (LABELS > 1, LABELS),
        (LABELS.astype(">f2"), LABELS),
        (LABELS.astype(np.uint64) + 2**62, LABELS),
        (LABELS * 1e-30, LABELS),
        (LABELS * 1e-15 + 1, LABELS),
        ((LABELS - 1.0) * 1.7e308, LABELS),
        (np.zeros(LABELS.shape), LABELS),
        (np.where(LABELS[..., None], 1, [np.inf, -np.inf]), LABELS),
        (np.full(LABELS.shape, np.nan), LABELS * 0),
        (np.ones((1, 1)), np.ones((1, 1), np.uint8)),
        (np.arange(5000)[None], np.ones((1, 5000), np.uint8)),
    ],
)
def test_odd_images_give_a_page_of_finite_numbers(report, visit, image, labels):
    page = visit(report(image, labels))
    assert page.locator("#image canvas").evaluate("canvas => canvas.width") > 0
    assert not {"nan", "inf"} & set(page.locator("body").inner_text().split())


def test_no_shading_is_told_from_shading_that_was_not_sought(report):
    assert "No shading was found" in report(LABELS, LABELS, LABELS * 0.0).read_text("utf-8")
    assert "Shading" not in report(LABELS, LABELS).read_text("utf-8")


def test_a_name_that_is_no_text_is_spelt_out(report):
    assert r"a\udcff.tif" in report(LABELS, LABELS, input="a\udcff.tif").read_text("utf-8")
