import os
import shutil

import numpy as np
import pytest

from voxmeans._report.html import write_report


def describe(labels, **changes):
    """A result as the command builds it, with no fit to wait for."""
    counts = np.bincount(labels.ravel())[1:]
    total = int(counts.sum())
    classes = [
        {"label": label, "count": n, "fraction": n / total, "denominator": total, "mean": label}
        for label, n in enumerate(counts.tolist(), 1)
    ]
    return {
        "version": "1.2.3",
        "command": "voxmeans segment scan.tif -o labels.tif",
        "settings": {"n_clusters": "auto", "mask": None},
        "input": "scan.tif",
        "output": "labels.tif",
        "method": "adaptive",
        "features": ["intensity"],
        "n_clusters": max(1, len(counts)),
        "evidence": None,
        "padding": None,
        "description": "The values were divided by k-means.",
        "estimates": {},
        "spacing": None,
        "unit": None,
        "slice_axis": 0,
        "frame": None,
        "notes": [],
        "classes": classes,
    } | changes


@pytest.fixture
def result_of():
    return describe


@pytest.fixture
def report(tmp_path):
    def write(image, labels, field=None, **changes):
        path, result = tmp_path / "report.html", describe(labels, **changes)
        write_report(path, result=result, image=image, labels=labels, field=field, overwrite=True)
        return path

    return write


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not installed.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a report. The test fails if the page logs anything or asks for another file."""
    page = browser.new_page(offline=True)
    problems, requests, visited = [], [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(path):
        visited.append(path.as_uri())
        page.goto(path.as_uri())
        page.locator("#viewer.ready").wait_for(timeout=10_000)
        return page

    yield open_page
    page.close()
    assert problems == []
    assert set(requests) == set(visited)
