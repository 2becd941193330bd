import json
from pathlib import Path

import numpy as np
import pytest

from voxmeans import io


@pytest.fixture
def run(voxmeans_command):
    voxmeans_command(
        "phantom circles5 -o image.tif --labels truth.png --shape 64,64 --projections scan.h5"
    )
    return voxmeans_command


def test_from_counts_to_labels_with_only_an_output_named(run):
    said = run("reconstruct scan.h5 -o labels.png --segment --report r.html --csv t.csv").out
    assert "centre of rotation was found at column 31.5" in said
    assert json.loads(run("compare labels.png truth.png --json").out)["error"] < 0.01
    page = Path("r.html").read_text(encoding="utf-8")
    assert 'id="sinogram"' in page
    assert 'id="size"' in page


def test_line_integrals_with_angles_from_a_file(run):
    run("phantom pipe -o pipe.tif --shape 64,64 --projections scan.npy --views 90")
    assert "--angles" in run("reconstruct scan.npy -o out.tif", 1).errors[0]
    Path("angles.txt").write_bytes("\r\n".join(map(str, range(0, 180, 2))).encode("utf-8-sig"))
    run("reconstruct scan.npy -o out.tif --angles angles.txt --pixel-size 0.015625 --unit cm")
    found = io.read("out.tif")
    assert (found.spacing, found.unit) == ((0.015625, 0.015625), "cm")
    assert np.abs(found.data - io.read("pipe.tif").data).mean() < 0.15


def test_the_size_can_be_chosen(run):
    result = json.loads(run("reconstruct scan.h5 -o out.npy --size auto --json").out)
    assert np.load("out.npy").shape == (result["size_curve"]["size"],) * 2


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("-o a.png", 1, "a.png"),
        ("-o a.tif -k 3", 2, "without --segment"),
        ("-o a.tif --segment --method sirt", 2, "joint"),
        ("-o a.tif --source-origin 9", 2, "both"),
        ("-o a.tif --arc 3.14", 1, "radians"),
        ("-o scan.h5 --force", 2, "replace an input"),
    ],
)
def test_an_error_is_one_line(run, flags, code, words):
    (error,) = run(f"reconstruct scan.h5 {flags}", code).errors
    assert words in error
