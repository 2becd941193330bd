import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import voxmeans
from voxmeans import io
from voxmeans._cli import command


@pytest.fixture
def run(voxmeans_command):
    voxmeans_command("phantom rock -o rock.tif --labels truth.tif --shape 12,40,40")
    return voxmeans_command


@pytest.mark.parametrize("suffix", [".tif", ".nii.gz", ".npy"])
def test_the_command_gives_the_labels_of_the_function(run, suffix):
    result = json.loads(run(f"segment rock.tif -o out{suffix} -k 4 --json").out)
    expected = voxmeans.segment(io.read("rock.tif").data, 4)
    assert np.array_equal(io.read(f"out{suffix}", as_labels=True).data, expected)
    assert [row["count"] for row in result["classes"]] == np.bincount(expected.ravel())[1:].tolist()


def test_textures_from_phantom_to_score(run):
    run("phantom mosaic -o mosaic.png --labels truth.png")
    run("segment mosaic.png -o out.png -k 5 --features histogram --mean-colors grey.png")
    assert json.loads(run("compare out.png truth.png --json").out)["error"] < 0.02
    assert "Dice" in run("compare out.png truth.png").out
    assert np.abs(io.read("grey.png").data - 128.0).max() < 4


def test_a_saved_model_and_a_mask(run):
    run("segment rock.tif -o a.tif -k 3 --features mean,position=0.1 --save-model m.json")
    run("segment rock.tif -o b.tif --model m.json")
    assert Path("a.tif").read_bytes() == Path("b.tif").read_bytes()
    inside = io.read("truth.tif").data > 1
    np.save("mask.npy", inside)
    run("segment rock.tif -o c.npy -k 3 --mask mask.npy")
    assert np.array_equal(np.load("c.npy") > 0, inside)


def test_spacing_reaches_the_table_and_the_output(run):
    assert "Volume (um³)" in run("segment rock.tif -o a.nii -k 2 --spacing 2,1,1 --unit um").out
    assert (io.read("a.nii").spacing, io.read("a.nii").unit) == ((2, 1, 1), "um")


def test_a_mask_on_another_grid_is_refused(run):
    scan = io.read("rock.tif").with_spacing([1], "mm")
    io.write("rock.nii", scan.data, like=scan, labels=False)
    io.write("mask.nii", scan.data > 0, like=scan.with_spacing([2]))
    (error,) = run("segment rock.nii -o a.nii -k 2 --mask mask.nii", 1).errors
    assert "not on the grid" in error


def test_an_ambiguous_array_names_the_flag(run, rng):
    np.save("thin.npy", rng.random((9, 9, 3)))
    assert "--channel-axis -1" in run("segment thin.npy -o a.npy -k 2", 1).errors[0]
    run("segment thin.npy -o a.npy -k 2 --channel-axis -1")
    run("segment thin.npy -o b.npy -k 2 --channel-axis none")
    assert (np.load("a.npy").ndim, np.load("b.npy").ndim) == (2, 3)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("segment missing.tif -o a.tif -k 2", 1, "missing.tif"),
        ("segment rock.tif -o truth.tif -k 2", 1, "--force"),
        ("segment rock.tif -o a.tif -k 2 --save-model truth.tif", 1, "--force"),
        ("segment rock.tif -o a.png -k 2", 1, "a.png"),
        ("segment truth.tif -o a.tif -k 9", 1, "4 distinct"),
        ("segment rock.tif -o a.tif --model truth.tif", 1, "not a voxmeans model"),
        ("segment rock.tif -o rock.tif -k 2 --force", 2, "replace an input"),
        ("segment rock.tif -o a.tif -k 0", 2, "-k"),
        ("segment rock.tif -o a.tif -k 2 --features hue", 2, "hue"),
        ("segment rock.tif -o a.tif -k 2 --model m.json", 2, "no effect"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, code, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (error,) = run(line, code).errors
    assert words in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_force_replaces(run):
    run("segment rock.tif -o truth.tif -k 2 --force")
    assert io.read("truth.tif").data.max() == 2


def test_an_interrupt_exits_with_130(run, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(voxmeans, "segment", interrupt)
    assert run("segment rock.tif -o a.tif -k 2", 130).errors == ["Error: Interrupted."]


def test_help_imports_neither_numba_nor_numpy():
    script = (
        "import sys; from voxmeans._cli import run; run(['segment', '--help']); "
        "assert not {'numba', 'numpy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_the_adaptive_outputs_and_what_is_said_of_padding(run):
    image = voxmeans.phantoms.rock((150, 150))[0] * np.linspace(0.85, 1.15, 150)
    np.save("padded.npy", np.pad(image, 20))
    extras = "--probabilities p.tif --save-corrected c.nii --save-field f.npy"
    said = run(f"segment padded.npy -o a.npy {extras}").out
    assert "4 classes" in said
    assert "runner-up" in said
    assert "Padding of value 0" in said
    assert "--no-skip-padding" in said
    run("segment padded.npy -o b.npy --save-model m.json")
    assert "--no-skip-padding" not in run("segment padded.npy -o d.npy --model m.json").out
    labels, probabilities = np.load("a.npy"), io.read("p.tif").data
    assert np.array_equal((probabilities.argmax(axis=-1) + 1) * (labels > 0), labels)
    assert np.load("f.npy")[90, 160] > 0 > np.load("f.npy")[90, 30]
    assert io.read("c.nii").data[labels == 3].std() < np.load("padded.npy")[labels == 3].std()


@pytest.mark.parametrize("name", ["segment", "measure", "reconstruct"])
def test_help_lists_every_flag_under_its_purpose(voxmeans_command, name):
    text = voxmeans_command(f"{name} --help").out
    flags = [flag for one in command.commands[name].params for flag in one.opts if flag[0] == "-"]
    assert all(flag in text for flag in flags) and "Options:" not in text
    assert (
        text.index("Check and keep the numbers:")
        < text.index("  --report")
        < text.index("Running:")
    )
