"""`voxmeans measure`, and the same flags on `segment`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import trimesh

import voxmeans
from voxmeans import io
from voxmeans.io import _mesh

Z, Y, X = np.ogrid[:30, :40, :50]
BALLS = sum((Z - 15) ** 2 + (Y - 20) ** 2 + (X - x) ** 2 < 64 for x in (12, 25)) > 0
LABELS = np.uint8(1 + BALLS)
IMAGE = np.random.default_rng(0).normal(100.0 * LABELS, 5).astype(np.float32)


@pytest.fixture
def run(voxmeans_command):
    like = io.Scan(IMAGE, (2, 2, 2), "um", axis_order="zyx")
    io.write("labels.tif", LABELS, like=like)
    io.write("scan.tif", IMAGE, like=like, labels=False)
    return voxmeans_command


@pytest.mark.parametrize(
    "start", ["measure labels.tif --image scan.tif", "segment scan.tif -o l.tif"]
)
def test_objects_and_morphometry(run, start):
    flags = (
        "--objects 2 o.csv --split --save-objects o.tif --morphometry --csv c.csv --report r.html"
    )
    printed = run(f"{start} {flags}").out
    assert "Class 2 has 2 object(s)" in printed
    assert "Thickness (um)" in printed
    with Path("o.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [round(float(row["equivalent_diameter"])) for row in rows] == [32, 32]
    assert float(rows[0]["mean"]) == pytest.approx(200, abs=1)
    assert io.read("o.tif").data.max() == 2
    assert "closed_fraction" in Path("c.csv").read_text()
    page = Path("r.html").read_text("utf-8")
    assert all(f'id="{name}"' in page for name in ("sizes", "thickness", "morphometry"))
    assert "[&#39;" not in page


def test_labels_alone_with_a_mask_and_a_crop(run):
    io.write("mask.tif", np.broadcast_to(X < 25, LABELS.shape))
    result = json.loads(run("measure labels.tif --mask mask.tif --crop 15:,:,: --json").out)
    assert result["classes"][1]["volume"] == 8 * BALLS[15:, :, :25].sum()


@pytest.mark.parametrize("affine", [None, np.diag([2.0, -2, 2, 1]), np.diag([2.0, 2, 2, 1])])
def test_a_mesh_is_closed_and_in_world_units(run, monkeypatch, rng, affine):
    monkeypatch.setattr(_mesh, "_BLOCK_SIZE", 4000)
    labels = LABELS.copy()
    labels[:4] = rng.integers(1, 3, labels[:4].shape)  # every kind of cube, and the volume's faces
    io.write(
        "a.tif",
        labels,
        like=io.Scan(labels, (2, 2, 2), "mm", affine=affine, qform_code=1, axis_order="zyx"),
    )
    run("measure a.tif --save-class 2 a.stl")
    mesh = trimesh.load("a.stl")
    assert mesh.is_watertight
    balls = min(mesh.split(), key=lambda part: abs(part.volume - 8 * BALLS.sum()))
    assert balls.volume == pytest.approx(8 * BALLS.sum(), rel=0.03)
    middle = [37, 40, 30] if affine is None else affine[:3, :3] @ [15, 20, 18.5]
    assert balls.center_mass == pytest.approx(middle, abs=0.1)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--split", 2, "needs --objects"),
        ("--objects 3 o.csv", 1, "no class 3"),
        ("--save-class 2 labels.tif --force", 2, "replace an input"),
        ("--image small.tif", 1, "not on the grid"),
    ],
)
def test_an_error_is_one_line(run, flags, code, words):
    io.write("small.tif", LABELS[:5])
    (error,) = run(f"measure labels.tif {flags}", code).errors
    assert words in error
    assert not Path("o.csv").exists()


def test_the_choice_of_k_and_the_porosity_are_put_in_words(run):
    image, truth = voxmeans.phantoms.rock((200, 200))
    inside = np.hypot(*np.ogrid[-100:100, -100:100]) < 85
    air = np.random.default_rng(0).choice(image[truth == 1], image.shape)
    io.write("core.tif", np.where(inside, image, air), labels=False)
    printed = run("segment core.tif -o a.tif --save-model m.json").out
    assert all(words in printed for words in ("clear peak(s)", "add -k ", "The porosity is "))
    run("segment core.tif -o b.tif --model m.json --report r.html")
    assert "fitted on another scan" in Path("r.html").read_text("utf-8")


def test_a_binary_mask_has_two_classes_and_may_be_masked(run):
    io.write("bone.tif", 255 * np.uint8(BALLS))
    io.write("mask.tif", np.broadcast_to(X < 25, BALLS.shape))
    flags = "--mask mask.tif --morphometry --report r.html --json"
    bone, marrow = json.loads(run(f"measure bone.tif {flags}").out)["classes"]
    assert (bone["label"], marrow["label"], bone["closed_fraction"]) == (255, 0, 0)
    assert bone["fraction"] == pytest.approx(BALLS[..., :25].mean())
