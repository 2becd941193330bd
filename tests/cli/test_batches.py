import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from voxmeans import io


def save(name, levels, seed=0):
    Path(name).parent.mkdir(exist_ok=True)
    image = np.random.default_rng(seed).normal(np.repeat(levels, 60 // len(levels)), 3, (40, 60))
    io.write(name, image.astype(np.uint8), labels=False, overwrite=True)


@pytest.fixture
def run(voxmeans_command):
    save("a.png", [50, 120])
    save("b.tif", [120, 200])
    return voxmeans_command


def statuses(run, line, code=0):
    return [result["status"] for result in json.loads(run(f"{line} --json", code).out)]


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_joint_model_gives_labels_that_mean_the_same(run):
    for flag, expected in (("", [1, 2]), ("--joint --force", [2, 3])):
        run(f"segment a.png b.tif -o out {flag}")
        assert np.unique(io.read("out/b_labels.tif").data).tolist() == expected


@pytest.mark.parametrize("flag", ["", "--joint"])
def test_a_bad_file_does_not_stop_the_rest(run, flag):
    Path("empty.tif").touch()
    done = run(f"segment empty.tif a.png missing.png b.tif -o out {flag} --csv all.csv", 1)
    assert done.errors == ["Error: 2 of 4 inputs failed; the summary says why."]
    assert "it is empty" in done.out
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == [
        "a_labels.png",
        "b_labels.tif",
    ]
    assert {row["input"] for row in table("all.csv")} == {"a.png", "b.tif"}


def test_a_rerun_skips_its_own_outputs_and_refuses_any_other(run):
    line = "segment a.png b.tif -o out --preview look.png --csv out/all.csv"
    assert statuses(run, line) == ["done", "done"]
    assert statuses(run, line) == ["skipped", "skipped"]
    Path("out/a_look.png").unlink()
    assert statuses(run, line) == ["done", "skipped"]

    line = "segment a.png b.tif -o out"
    before = Path("out/b_labels.tif").read_bytes()
    assert statuses(run, f"{line} -k 3", 1) == ["failed", "failed"]
    save("b.tif", [120, 200], seed=1)
    Path("out/a_labels.png").write_bytes(b"corrected by hand")
    assert statuses(run, line, 1) == ["failed", "failed"]
    assert Path("out/b_labels.tif").read_bytes() == before
    assert statuses(run, f"{line} --force") == ["done", "done"]


def test_an_input_that_failed_leaves_no_claim_on_its_output(run):
    Path("c.tif").touch()
    run("segment c.tif -o out/", 1)
    Path("out/c_labels.tif").write_bytes(b"from elsewhere")
    assert "exists" in run("segment c.tif -o out/", 1).out


def test_two_inputs_never_share_an_output(run):
    save("one/scan.png", [50, 120])
    save("two/scan.png", [50, 200])
    run("segment one/scan.png two/scan.png -o out --suffix .npy")
    assert len(list(Path("out").glob("*_scan_labels.npy"))) == 2
    save("a.tif", [50, 120])
    assert "both" in run("segment a.png a.tif -o out --suffix .npy", 2).errors[0]
    assert "quotes" in run("segment a.png b.tif -o labels.tif", 2).errors[0]


def test_a_time_series_has_one_model_and_rows_for_each_frame(run):
    frames = np.stack([io.read(name).data for name in ("a.png", "b.tif")])
    tifffile.imwrite("movie.tif", frames, imagej=True, metadata={"axes": "TYX"})
    rows = json.loads(run("segment movie.tif -o out.tif --json").out)["classes"]
    assert [(row["frame"], row["count"]) for row in rows[2:4]] == [(0, 0), (1, 0)]
    labels = io.read("out.tif")
    assert (labels.time_axis, labels.data[1].min(), labels.data[0].max()) == (0, 2, 2)


def test_tables_keep_names_as_text_and_say_how_to_repeat_the_run(run):
    save("=1+1<b>.png", [50, 120])
    extras = "--csv t.csv --profile p.csv --report r.html --save-class 1 pores.npy"
    run(f"segment '=1+1<b>.png' -o out.png -k 2 --spacing 2 --unit um {extras}")
    first = table("t.csv")[0]
    assert (first["input"], first["area"], first["unit"]) == ("'=1+1<b>.png", "4800.0", "um")
    assert json.loads(first["settings"]).items() >= {"n_clusters": 2, "method": "adaptive"}.items()
    assert table("p.csv")[0]["fraction"] == "0.5"
    assert "<b>.png" not in Path("r.html").read_text(encoding="utf-8")
    assert np.array_equal(np.load("pores.npy"), io.read("out.png", as_labels=True).data == 1)


@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -signal.SIGKILL)])
def test_a_run_that_is_stopped_in_mid_write_leaves_no_output_and_resumes(run, name, code):
    script = f"""
import os, signal
from voxmeans._cli import main
import voxmeans.io._formats.npy as npy
def write(path, *args, **options):
    path.write_bytes(b"half")
    os.kill(os.getpid(), signal.{name})
npy.write = write
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
main()
"""
    line, before = "segment a.png -o out/ --suffix .npy", Path("a.png").read_bytes()
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (code, False)
    assert (list(Path("out").glob("[!.]*")), Path("a.png").read_bytes()) == ([], before)
    assert statuses(run, line) == ["done"]


def test_unlike_and_empty_inputs_fail_alone_in_a_joint_fit(run):
    io.write("deep.tif", io.read("b.tif").data * np.uint16(257), labels=False)
    np.save("volume.npy", np.zeros((5, 9, 9), np.uint8))
    line = "segment a.png deep.tif volume.npy b.tif -o out --joint"
    assert statuses(run, line, 1) == ["done", "failed", "failed", "done"]
    np.save("nan.npy", np.full((9, 9), np.nan))
    np.save("c.npy", io.read("a.png").data * 1.0)
    assert statuses(run, "segment nan.npy c.npy -o other --joint", 1) == ["failed", "done"]


def test_a_rerun_may_add_outputs_and_ignores_its_own_among_the_inputs(run):
    for flags in (
        "--preview p.png",
        "--save-class 1 c.png",
        "--preview p.png --save-class 1 c.png",
    ):
        run(f"segment a.png b.tif -o ./ {flags}")
    assert statuses(run, "segment a.png a_labels.png a_p.png b.tif -o ./") == ["skipped"] * 2
    assert statuses(run, "segment a.png -o ./ --save-class 2 c.png", 1) == ["failed"]


def test_a_file_name_is_never_respelt_as_a_flag(run):
    assert "my n_clusters.png" in run("segment 'my n_clusters.png' -o x.png", 1).errors[0]
