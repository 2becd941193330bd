"""The flags that say what the classes, the channels and the region are."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxmeans
from voxmeans import io

IMAGE, TRUTH = voxmeans.phantoms.rock((24, 48, 56))
AFFINE = np.array([[-2, 0, 0, 5], [0, 2, 0, 6], [0, 0, 2, 7], [0, 0, 0, 1.0]])


def save(name, values):
    nibabel.Nifti1Image(values, AFFINE).to_filename(name)


@pytest.fixture
def run(voxmeans_command):
    save("t1.nii", IMAGE)

    def segment(flags, source="t1.nii"):
        result = json.loads(
            voxmeans_command(f"segment {source} -o l.nii --force --json {flags}").out
        )
        return io.read("l.nii").data, result

    return segment


def test_markers_in_one_slice(run):
    markers = np.zeros_like(TRUTH)
    markers[12] = np.uint8([0, 2, 1, 1, 1])[TRUTH[12]]
    save("markers.nii", markers)
    labels, result = run("--markers markers.nii --names solid,pores --save-model m.json")
    assert ((labels == 2) == (TRUTH == 1)).mean() > 0.95
    assert [row["name"] for row in result["classes"]] == ["solid", "pores"]
    assert (run("--model m.json")[0] == labels)[markers == 0].all()


@pytest.mark.parametrize(("names", "second"), [("a,b,c", "b + c"), ("a,b", "b")])
def test_thresholds_merging_and_names_reach_every_output(run, names, second):
    outputs = "--csv t.csv --report r.html --preview p.png"
    labels, result = run(f"--thresholds -5,20000 --merge 2+3 --names {names} {outputs}")
    assert (labels == 2).all()
    assert result["classes"][1]["name"] == second
    assert f",{second}," in Path("t.csv").read_text()
    assert f">{second}<" in Path("r.html").read_text()


def test_init_takes_levels(run):
    assert_array_equal(run("--init 10000,40000")[0], voxmeans.segment(IMAGE, init=[1e4, 4e4]))


def test_channels_from_files_or_from_a_fourth_axis(run):
    t2 = np.float32(70000 - IMAGE[::-1].astype(float)) / 1000
    save("t2.nii", t2)
    save("both.nii", np.stack([IMAGE, t2], axis=-1))
    labels, result = run("-k 3 --channels t2.nii")
    assert np.diff([row["mean"][0] for row in result["classes"]]).min() > 0
    assert run("-k 3 --channel-axis 3", "both.nii")[1]["axes"] == "xyzc"
    assert_array_equal(
        run("-k 3 --channel-axis -1 --channel 2", "both.nii")[0], run("-k 3", "t2.nii")[0]
    )
    assert labels.shape == IMAGE.shape


def test_a_crop_keeps_its_place_and_its_mask(run):
    save("mask.nii", mask := (TRUTH > 1).astype(np.uint8))
    labels, _ = run("-k 2 --crop 4:20,:,10: --mask mask.nii")
    assert_array_equal(labels > 0, mask[4:20, :, 10:])
    assert_allclose(nibabel.load("l.nii").affine[:, 3], AFFINE @ [4, 0, 10, 1])


@pytest.mark.parametrize("flags", ["--priors all.nii", "--priors p0.nii --priors p1.nii"])
def test_priors_and_partial_volumes(run, flags):
    priors = np.float32(np.stack([TRUTH > 1, TRUTH == 1], axis=-1)) + 0.2
    save("all.nii", priors)
    for n in range(2):
        save(f"p{n}.nii", priors[..., n])
    labels, result = run(f"{flags} --fractions f.nii")
    assert (labels == 1 + (TRUTH == 1)).mean() > 0.95
    sums = 8 * io.read("f.nii").data.sum(axis=(0, 1, 2), dtype=float)
    assert_allclose([row["partial_volume"] for row in result["classes"]], sums)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--crop 0:99,:,:", 1, "range within"),
        ("--crop 3", 2, "range for each axis"),
        ("--channel 2", 1, "no channel 2"),
        ("-k 3 --merge 3+4", 1, "merged once"),
        ("-k 3 --names a,b", 2, "differ"),
    ],
)
def test_an_error_is_one_line(run, voxmeans_command, flags, code, words):
    (error,) = voxmeans_command(f"segment t1.nii -o l.nii {flags}", code).errors
    assert words in error
