from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from voxmeans.io import palette

# Slice z is all class z + 1, and brighter than the one before.
LABELS = np.arange(1, 6, dtype=np.uint8).reshape(5, 1, 1) * np.ones((5, 12, 16), np.uint8)
IMAGE = LABELS * np.float32(10)


def colour_of(page, selector):
    shot = Image.open(BytesIO(page.locator(selector).screenshot())).convert("RGB")
    return list(shot.getpixel((shot.width // 2, shot.height // 2)))


def test_the_slider_changes_both_pictures(report, visit):
    page = visit(report(IMAGE, LABELS))
    assert colour_of(page, "#labels") == palette(5)[3].tolist()
    page.locator("#slider").press("End")
    assert page.locator("#index").inner_text() == "4"
    assert colour_of(page, "#image") == [255, 255, 255]
    assert colour_of(page, "#labels") == palette(5)[5].tolist()


@pytest.mark.parametrize("k", [5, 1024])
def test_the_switch_lays_the_labels_over_the_image(report, visit, k):
    labels = LABELS.astype(np.uint16)
    labels[3] = 0
    page = visit(report(IMAGE, labels, n_clusters=k))
    page.get_by_role("switch").check()
    assert colour_of(page, "#labels") == pytest.approx(0.4 * palette(5)[3] + 0.6 * 128, abs=2)
    page.locator("#slider").press("ArrowRight")
    assert colour_of(page, "#labels") == colour_of(page, "#image") == [191, 191, 191]
    page.get_by_role("switch").uncheck()
    assert colour_of(page, "#labels") == [0, 0, 0]


def test_markup_stays_text(report, visit):
    name = "<img src=x onerror=console.log(1)><script>{{ 7 }}&amp;\"'.tif"
    texts = {"input": name, "output": name, "command": name, "unit": name, "notes": [name]}
    page = visit(report(IMAGE, LABELS, **texts, settings={name: name}, spacing=(1, 1, 1)))
    assert page.locator("h1").inner_text() == page.locator("pre").inner_text() == name
    assert page.title().startswith(name)
    assert page.locator("script").count() == 1
    assert page.locator("[onerror]").count() == 0


@pytest.mark.parametrize("criterion", ["valley", "silhouette"])
def test_every_figure_is_drawn(report, visit, result_of, criterion):
    rows = [row | {"profile": [0.2, None, 0.3, 0.1, 0]} for row in result_of(LABELS)["classes"]]
    evidence = {"n_clusters": 5, "runner_up": 4, "criterion": criterion}
    evidence |= {"candidates": [4, 5, 6], "scores": [np.inf, 0.9, -0.1]}
    page = visit(report(LABELS, LABELS, IMAGE - 30, classes=rows, evidence=evidence))
    assert page.locator("#histogram .class").count() == 5
    assert page.locator("#histogram .mark").count() == 5
    assert page.locator("#evidence .strong").all_text_contents() == ["0.90", "5"]
    assert page.locator("#profile .line").first.get_attribute("d").count("M") == 2
    assert page.locator("#shading img").count() == 3
    assert page.locator("#classes tbody tr").count() == 5


def test_a_picture_has_its_physical_shape_and_a_true_scale_bar(report, visit):
    page = visit(report(IMAGE[0], LABELS[0], spacing=(1, 3), unit="um"))
    pane, bar = (page.locator(name).bounding_box() for name in ("#image", ".scale"))
    assert pane["width"] / pane["height"] == pytest.approx(48 / 12, rel=0.01)
    assert page.locator(".scale").inner_text() == "10 µm"
    assert bar["width"] / pane["width"] == pytest.approx(10 / 48, rel=0.01)
    assert page.locator("#slider").count() == 0


def test_a_thinned_stack_says_so_and_opens_on_its_middle(report, visit):
    labels = np.ones((1001, 4, 4), np.uint8)
    page = visit(report(labels, labels))
    assert "251 of the 1,001 slices" in page.locator("#viewer").inner_text()
    assert page.locator("#index").inner_text() == "500"
