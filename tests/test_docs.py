"""Run each page's `sh` and `python` blocks in order. Those marked `console` or `py` need more."""

import re
import shlex
from pathlib import Path

import pytest

from voxmeans._cli import run
from voxmeans._intensity.score import WEIGHTS

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for kind, text in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(text, names)
            continue
        for line in text.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert (program, run(arguments)) == ("voxmeans", 0), line


def test_the_manual_gives_the_weights_that_the_score_uses():
    page = (ROOT / "docs/methods.md").read_text("utf-8")
    rows = re.findall(r"^\| ([a-z ]+) \| (-?[\d.]+) \|", page, re.MULTILINE)
    assert {name: float(weight) for name, weight in rows} == WEIGHTS
