from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from voxmeans._report import voxels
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
    page.get_by_label("Overlay").check()
    assert colour_of(page, "#labels") == pytest.approx(0.4 * palette(5)[3] + 0.6 * 128, abs=2)
    page.locator("#slider").press("ArrowRight")
    assert colour_of(page, "#labels") == colour_of(page, "#image") == [191, 191, 191]
    page.get_by_label("Overlay").uncheck()
    assert colour_of(page, "#labels") == [0, 0, 0]


def test_markup_stays_text(report, visit):
    name = "<img src=x onerror=console.log(1)><script>{{ 7 }}&amp;\"'.tif"
    texts = {"input": name, "output": name, "command": name, "unit": name, "notes": [name]}
    page = visit(report(IMAGE, LABELS, **texts, settings={name: name}, spacing=(1, 1, 1)))
    assert page.locator("h1").inner_text() == page.locator("pre").inner_text() == name
    assert page.title().startswith(name)
    assert page.locator("script").count() == 2  # ours, and its data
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


def test_a_thinned_stack_says_so_and_opens_on_its_middle(report, visit, monkeypatch):
    monkeypatch.setattr(voxels, "_MOST_VOXELS", 20_000)
    image = np.arange(1001, dtype=np.uint16).reshape(-1, 1, 1) + np.zeros((8, 8), np.uint16)
    page = visit(report(image, np.ones(image.shape, np.uint8)))
    assert "only some of the slices" in page.locator("#viewer").inner_text()
    assert page.locator("#index").inner_text() == "500"
    page.locator("#slider").press("ArrowRight")
    assert read_at(page, 0.01, 0.01) == "z 507, y 0, x 0: value 507, class 1"


def read_at(page, down, across, pane="#image"):
    page.locator(pane).scroll_into_view_if_needed()
    box = page.locator(pane).bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
    return page.locator("#readout").inner_text().strip()


@pytest.mark.parametrize("most", [1 << 24, 400_000])
def test_zoom_and_pan_reach_exact_pixels_in_both_panes(report, visit, rng, monkeypatch, most):
    monkeypatch.setattr(voxels, "_MOST_VOXELS", most)
    image = rng.integers(-30000, 30000, (1024, 1024), dtype=np.int16)
    page = visit(report(image, labels := np.uint8(1 + (image > 0)), axes="yx"))
    for _ in range(6):
        page.get_by_label("Zoom in").click()
    assert (
        read_at(page, 0.03, 0.03)
        == f"y 504, x 504: value {image[504, 504]}, class {labels[504, 504]}"
    )
    page.mouse.down()
    read_at(page, 0.03, 0.53)
    page.mouse.up()
    assert read_at(page, 0.03, 0.03, "#labels").startswith(
        f"y 504, x 496: value {image[504, 496]},"
    )
    shot = np.array(Image.open(BytesIO(page.locator("#labels canvas").screenshot())).convert("RGB"))
    cells = ((np.arange(16) + 0.5) * len(shot) / 16).astype(int)
    assert np.array_equal(shot[np.ix_(cells, cells)], palette(2)[labels[504:520, 496:512]])
    page.mouse.wheel(0, 100)
    page.get_by_text("Fit", exact=True).click()
    assert read_at(page, 0.001, 0.001).startswith(("y 0,", "y 1,"))


def test_outlines_lie_over_the_image(report, visit):
    labels = np.uint8(1 + (np.arange(20) >= 10)) * np.ones((20, 1), np.uint8)
    page = visit(report(labels * 0, labels))

    def has_colour():
        shot = np.array(Image.open(BytesIO(page.locator("#image").screenshot())).convert("RGB"))
        return np.flatnonzero((shot[99] == palette(2)[2]).all(axis=-1)) / shot.shape[1]

    assert not len(has_colour())
    page.get_by_label("Outlines").check()
    assert has_colour() == pytest.approx([0.5], abs=0.01)


@pytest.mark.parametrize("orientation", ["RAS", "LPS", "IPL", "ASR"])
def test_a_medical_scan_is_upright_in_three_planes(report, visit, orientation):
    """The value 9 lies to the patient's right, front and top."""
    image = np.zeros((9, 9, 9), np.uint8)
    image[tuple(slice(4, None) if way in "RAS" else slice(5) for way in orientation)] = 9
    page = visit(report(image, image // 9 + 1, orientation=orientation))
    for plane, sides in (("Axial", "RLAP"), ("Coronal", "RLSI"), ("Sagittal", "APSI")):
        page.get_by_label(plane).check()
        assert "".join(page.locator("#image .side").all_text_contents()) == sides
        assert "value 9" in read_at(page, 0.1, 0.1)
        assert "value 0" in read_at(page, 0.9, 0.1)
        assert "value 0" in read_at(page, 0.1, 0.9)


def test_after_back_the_slider_and_the_picture_agree(report, visit):
    page = visit(report(IMAGE, LABELS))
    page.locator("#slider").press("End")
    page.goto("about:blank")
    page.go_back()
    page.locator("#viewer.ready").wait_for()
    place = int(page.locator("#slider").input_value())
    assert colour_of(page, "#labels") == palette(5)[place + 1].tolist()


def test_on_a_phone_the_labels_stay_in_view(report, visit, result_of):
    rows = [row | {"volume": 1e9, "std": [1e6] * 8} for row in result_of(LABELS)["classes"]]
    page = visit(report(IMAGE, LABELS, classes=rows))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator(".scroll").evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 100
    assert page.locator("#classes td").first.bounding_box()["x"] >= 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
