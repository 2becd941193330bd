"""What a run says of its input, and that it loses nothing, on any platform."""

import csv
import os
import resource
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np
import pytest

from voxmeans import io
from voxmeans._pipeline import batch, outcome
from voxmeans._pipeline.settings import Outputs

IMAGE = np.random.default_rng(0).normal(np.repeat([50, 150], 30), 3, (40, 60)).astype(np.uint8)


@pytest.fixture
def run(voxmeans_command):
    for name, image in (("s1.tif", IMAGE), ("s2.tif", IMAGE + 50)):
        io.write(name, image, labels=False)
    return voxmeans_command


def in_a_process(*words, **options):
    command = [sys.executable, "-c", "from voxmeans._cli import main; main()", *words]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)


def test_the_axes_and_the_spacing_are_printed(run):
    np.save("a.npy", np.dstack([IMAGE] * 12))
    assert "Axes z 40, y 60, x 12. No spacing" in run("segment a.npy -o a.tif").out
    printed = run("segment s1.tif -o b.tif --spacing 0.0005 --unit mm").out
    assert "Spacing 0.5 x 0.5 um" in printed
    assert "Area (um²)" in printed
    assert " 300 " in printed


def test_a_run_writes_all_of_its_files_or_none(run, monkeypatch):
    flags = "-o out.tif --save-model m.json --csv t.csv --report r.html --force"
    run(f"segment s1.tif {flags}")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    def fail(*_, **__):
        raise OSError("The disk is full.")

    monkeypatch.setattr(outcome, "draw", fail)
    assert not run(f"segment s2.tif -k 3 {flags}", 1).out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_replaced_file_keeps_its_mode(run):
    for name in ("out.tif", "t.csv"):
        Path(name).touch(0o600)
    run("segment s1.tif -o out.tif --csv t.csv --force")
    assert {Path(name).stat().st_mode & 0o777 for name in ("out.tif", "t.csv")} == {0o600}


def test_the_source_of_a_virtual_dataset_is_an_input(run):
    io.write("source.h5", IMAGE, labels=False)
    layout = h5py.VirtualLayout(IMAGE.shape, IMAGE.dtype)
    layout[:] = h5py.VirtualSource("source.h5", "data", IMAGE.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    assert "replace an input" in run("segment virtual.h5 -o source.h5 --force", 2).errors[0]


def test_hdf5_past_the_file_size_limit_is_one_line(run):
    run("segment s1.tif -o warm.h5")
    limit = resource.RLIMIT_FSIZE, (3000, 3000)
    done = in_a_process(
        "segment", "s1.tif", "-o", "a.h5", preexec_fn=lambda: resource.setrlimit(*limit)
    )
    assert (
        done.stderr == "Error: Cannot write a.h5: file too large; check the path and free space.\n"
    )


@pytest.mark.parametrize(("flag", "n_models"), [("", 2), ("--joint", 1)])
def test_a_batch_shows_which_rows_share_a_model(run, flag, n_models):
    printed = run(f"segment s1.tif s2.tif -o out/ --csv t.csv {flag}").out
    with Path("t.csv").open() as file:
        models = {row["model_id"] for row in csv.DictReader(file)}
    assert len(models) == n_models
    assert all(model in printed for model in models)


def test_on_windows_a_pattern_with_a_folder_is_a_batch(run, monkeypatch):
    monkeypatch.setattr(batch, "sys", type("sys", (), {"platform": "win32"}))
    run("segment *.tif -o out/")
    assert sorted(path.name for path in Path("out").glob("*.tif")) == [
        "s1_labels.tif",
        "s2_labels.tif",
    ]


def test_inputs_on_two_drives(monkeypatch):
    class OnWindows(PureWindowsPath):
        def resolve(self):
            return self

    monkeypatch.setattr(io, "stem", lambda path: path.stem)
    asked = Outputs(Path("out"))
    planned = batch.plan([OnWindows("C:/a/s.tif"), OnWindows("D:/a/s.tif")], asked, ".tif")
    assert [one.labels.name for one in planned] == ["C_a_s_labels.tif", "D_a_s_labels.tif"]


def test_a_name_that_the_pipes_encoding_lacks(run):
    Path("s1.tif").rename("岩.tif")
    done = in_a_process(
        "segment", "岩.tif", "-o", "out/", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (done.returncode, "\\u5ca9.tif" in done.stdout) == (0, True)
