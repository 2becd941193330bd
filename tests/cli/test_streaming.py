import json
import os
import signal
import socket
from contextlib import nullcontext
from pathlib import Path

import dask.array as da
import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from distributed import Client, LocalCluster

import voxmeans
from voxmeans import ct, io
from voxmeans._cli import display
from voxmeans._engine.arrays import lazy, tasks
from voxmeans.io import _streaming

ROCK = voxmeans.phantoms.rock((24, 60, 70))[0]


@pytest.fixture(autouse=True)
def everything_is_large(small_blocks, monkeypatch):
    small_blocks()
    monkeypatch.setattr(_streaming, "LEAST_BYTES", 0)
    monkeypatch.setattr(tasks, "TASK_BYTES", 50_000)
    monkeypatch.setattr("voxmeans.io._formats.zarr.writing._CHUNK_SIZE", 4096)


@pytest.fixture
def no_memory(monkeypatch):
    """Nothing as large as the labels may be loaded whole."""
    monkeypatch.setattr(lazy, "_ALWAYS_FITS", ROCK.size - 1)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 0}))


def appended(name):
    for plane in ROCK:
        tifffile.imwrite(name, plane, append=True)


def chunked_hdf5(name):
    with h5py.File(name, "w") as file:
        file.create_dataset("scan/volume", data=ROCK, chunks=(5, 16, 16), compression="gzip")


INPUTS = {
    "a.tif": lambda name: tifffile.imwrite(name, ROCK, byteorder=">"),
    "packed.tif": lambda name: tifffile.imwrite(name, ROCK, compression="zlib", tile=(16, 16)),
    "appended.tif": appended,
    "tiffs": lambda name: io.write(f"{name}/s*.tif", ROCK, labels=False),
    "pngs": lambda name: io.write(f"{name}/s*.png", ROCK, labels=False),
    "a.npy": lambda name: np.save(name, ROCK),
    "a.raw --shape 24,60,70 --dtype uint16": lambda name: ROCK.tofile(name.split()[0]),
    "a.nii": lambda name: nibabel.save(nibabel.Nifti1Image(ROCK, np.eye(4)), name),
    "a.h5": chunked_hdf5,
    "a.zarr": lambda name: zarr.create_array(name, data=ROCK, chunks=(7, 9, 70)),
    "old.zarr": lambda name: zarr.create_array(name, data=ROCK, chunks=(1, 60, 70), zarr_format=2),
}


@pytest.mark.parametrize("name", INPUTS)
def test_each_format_streams_in(name, voxmeans_command, request):
    INPUTS[name](name)
    before, expected = set(Path().iterdir()), voxmeans.segment(ROCK, 4)
    request.getfixturevalue("no_memory")
    rows = json.loads(voxmeans_command(f"segment {name} -o out.npy -k 4 --json").out)["classes"]
    np.testing.assert_array_equal(np.load("out.npy"), expected)
    assert [row["count"] for row in rows] == np.bincount(expected.ravel())[1:].tolist()
    assert set(Path().iterdir()) == before | {Path("out.npy")}


@pytest.mark.parametrize(
    "name",
    ["b.tif", "b.ome.tif", "b.nii", "b.h5", "b.zarr", "b.ome.zarr", "b.raw", "b/s*.tif", "b/*.png"],
)
def test_each_format_streams_out(name, voxmeans_command, no_memory, monkeypatch):
    np.save("a.npy", ROCK)
    voxmeans_command(f"segment a.npy -o {name} -k 4 --spacing 2 --unit um")
    monkeypatch.setattr(lazy, "_ALWAYS_FITS", 1 << 30)
    scan = io.read(
        name, as_labels=True, **({"shape": ROCK.shape, "dtype": "u1"} if "raw" in name else {})
    )
    np.testing.assert_array_equal(scan.data, voxmeans.segment(ROCK, 4), strict=True)
    if "*" not in name and "raw" not in name:
        assert (scan.spacing, scan.unit) == ((2, 2, 2), "um")


def test_every_other_output_streams_and_is_the_same(voxmeans_command, monkeypatch):
    io.write("a.tif", np.stack([ROCK, ROCK[::-1]]), labels=False)
    io.write("mask.tif", ROCK > 15_000)
    names = "{0}l.tif --probabilities {0}p.nii --mean-colors {0}m.ome.zarr"
    names += " --save-class 2 {0}c.h5 --save-corrected {0}s.zarr"
    names += " --preview {0}.png --report {0}.html"
    for start, least in (("x", 0), ("y", 1 << 30)):
        monkeypatch.setattr(_streaming, "LEAST_BYTES", least)
        voxmeans_command(f"segment a.tif -k 3 --mask mask.tif -o {names.format(start)}")
    for name in ("l.tif", "p.nii", "m.ome.zarr", "c.h5", "s.zarr", ".png"):
        np.testing.assert_array_equal(io.read(f"x{name}").data, io.read(f"y{name}").data)


@pytest.mark.parametrize("line", ["a.nii.gz -o b.tif", "a.nrrd -o b.tif", "a.tif -o b.nii.gz"])
def test_what_cannot_stream_or_fit_is_refused_with_a_remedy(line, voxmeans_command, request):
    io.write(line.split()[0], ROCK, labels=False)
    request.getfixturevalue("no_memory")
    (error,) = voxmeans_command(f"segment {line}", 1).errors
    assert "does not fit in memory; convert it to a format that streams" in error


def test_ome_zarr_has_a_pyramid_and_label_colours(voxmeans_command):
    np.save("a.npy", ROCK)
    voxmeans_command("segment a.npy -o b.ome.zarr -k 4 --spacing 4,1,1 --unit um")
    group = zarr.open_group("b.ome.zarr", mode="r")
    ome = group.attrs["ome"]
    (image,) = ome["multiscales"]
    assert [one["label-value"] for one in ome["image-label"]["colors"]] == [1, 2, 3, 4]
    assert image["axes"][0] == {"name": "z", "type": "space", "unit": "micrometer"}
    assert image["datasets"][1]["coordinateTransformations"][0]["scale"] == [4, 2, 2]
    np.testing.assert_array_equal(group["1"], group["0"][:, ::2, ::2])


def test_the_level_and_the_scale_of_ome_zarr_come_from_its_metadata(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    group.create_array("full", data=ROCK[None, None])
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    steps = [
        {"type": "scale", "scale": [1, 1, 5, 2, 2]},
        {"type": "translation", "translation": [0, 0, 7, 8, 9]},
    ]
    datasets = [{"path": "full", "coordinateTransformations": steps}]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    scan = io.read(tmp_path / "a.zarr")
    assert (scan.data.shape, scan.spacing, scan.unit) == (ROCK.shape, (5, 2, 2), "nm")
    io.write(tmp_path / "b.ome.zarr", da.from_array(ROCK > 20_000, 13), like=scan)
    (image,) = zarr.open_group(tmp_path / "b.ome.zarr").attrs["ome"]["multiscales"]
    assert image["datasets"][0]["coordinateTransformations"][1]["translation"] == [7, 8, 9]
    np.testing.assert_array_equal(io.read(tmp_path / "b.ome.zarr").data, ROCK > 20_000)


@pytest.fixture
def on_progress(monkeypatch):
    def listen(callback):
        monkeypatch.setattr(display, "progress", lambda: nullcontext(callback))

    return listen


@pytest.mark.parametrize("name", ["b.zarr", "b.ome.zarr"])
def test_an_interrupted_run_resumes_and_only_as_itself(name, voxmeans_command, on_progress):
    np.save("a.npy", ROCK)
    line, totals = f"segment a.npy -o {name} --workers 1 -k", []

    def interrupt(stage, done, total):
        if stage == "Writing" and done == 1:
            totals.append(total)
        if stage == "Writing" and done == 2 and len(totals) == 1:
            raise KeyboardInterrupt

    on_progress(interrupt)
    voxmeans_command(f"{line} 4", 130)
    assert not Path(name).exists()
    assert "unfinished" in voxmeans_command(f"compare {name}.partial a.npy", 1).errors[0]
    assert "other settings" in voxmeans_command(f"{line} 3", 1).errors[0]
    dates = Path("a.npy").stat()
    os.utime("a.npy", ns=(0, 0))
    assert "another input" in voxmeans_command(f"{line} 4", 1).errors[0]
    os.utime("a.npy", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    voxmeans_command(f"{line} 4")
    assert totals[1] == totals[0] - 2
    np.testing.assert_array_equal(io.read(name).data, voxmeans.segment(ROCK, 4))
    assert {path.name for path in Path().iterdir()} == {"a.npy", name}
    voxmeans_command(f"{line} 3", 1)
    voxmeans_command(f"{line} 3 --force")
    assert io.read(name).data.max() == 3


def test_no_folder_of_other_files_is_replaced(voxmeans_command):
    io.write("in/s*.tif", ROCK, labels=False)
    io.write("a.zarr", ROCK, labels=False)
    Path("notes.zarr").mkdir()
    Path("notes.zarr/mine.txt").write_text("mine")
    for line, code in (
        ("in -o in/s*.tif", 2),
        ("a.zarr -o a.zarr/c/b.zarr", 2),
        ("in -o notes.zarr", 1),
        ("in -o notes.zarr/*.tif", 1),
    ):
        voxmeans_command(f"segment {line} --force", code)
    assert Path("notes.zarr/mine.txt").exists()
    np.testing.assert_array_equal(io.read("in").data, ROCK)


def test_slices_fill_their_folder_and_spare_other_files(tmp_path):
    (tmp_path / "disk").mkdir(0o700)
    (tmp_path / "link").symlink_to("disk")
    for values in (ROCK, ROCK[:5]):
        io.write(tmp_path / "link/*.tif", values, labels=False, overwrite=True)
        np.testing.assert_array_equal(io.read(tmp_path / "disk").data, values)
    assert (tmp_path / "disk").stat().st_mode & 0o777 == 0o700
    assert len(list((tmp_path / "disk").iterdir())) == 5
    (tmp_path / "disk/2024_mine.tif").touch()
    with pytest.raises(FileExistsError, match="other files"):
        io.write(tmp_path / "link/*.tif", ROCK, labels=False, overwrite=True)


@pytest.mark.parametrize("name", ["b.zarr", "b.tif"])
def test_a_second_run_cannot_take_an_output_over(name, tmp_path):
    labels = da.from_array(ROCK > 20_000, 13)

    def intrude(*_):
        with pytest.raises(FileExistsError, match="another run"):
            io.write(tmp_path / name, ~labels, overwrite=True, resume=2)

    io.write(tmp_path / name, labels, resume=1, progress=intrude)
    np.testing.assert_array_equal(io.read(tmp_path / name).data, ROCK > 20_000)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_store_that_goes_away_is_not_read_as_zeros(tmp_path):
    io.write(tmp_path / "a.zarr", ROCK, labels=False)
    values = io.read(tmp_path / "a.zarr", lazy=True).data
    (tmp_path / "a.zarr").rename(tmp_path / "b.zarr")
    with pytest.raises(ValueError, match="was moved"):
        np.asarray(values)


@pytest.mark.parametrize("layout", [{"tile": (16, 32)}, {"rowsperstrip": 7}])
@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_large_compressed_page_is_decoded_in_parts(layout, planar, tmp_path):
    rgb = np.moveaxis(ROCK[:3], 0, -1)
    stored = rgb if planar == "contig" else ROCK[:3]
    tifffile.imwrite(
        tmp_path / "a.tif",
        stored,
        compression="zlib",
        photometric="rgb",
        planarconfig=planar,
        **layout,
    )
    values = io.read(tmp_path / "a.tif", lazy=True).data
    assert values.grain[0] <= 16
    np.testing.assert_array_equal(values[5:, 31:, 1:], rgb[5:, 31:, 1:])


def test_a_batch_of_stores_is_skipped_the_second_time(voxmeans_command):
    io.write("a.zarr", ROCK, labels=False)
    for status in ("done", "skipped"):
        (result,) = json.loads(voxmeans_command("segment a.zarr -o out/ -k 2 --json").out)
        assert (result["status"], result["output"]) == (status, "out/a_labels.zarr")


def test_several_datasets_are_listed(voxmeans_command):
    with h5py.File("a.h5", "w") as file:
        file["first"], file["more/second"] = ROCK, ROCK[0]
    assert (
        "more/second (60, 70); pass --dataset"
        in voxmeans_command("segment a.h5 -o b.tif", 1).errors[0]
    )
    voxmeans_command("segment a.h5 -o b.tif --dataset more/second")
    assert io.read("b.tif").data.shape == (60, 70)


@pytest.mark.parametrize("more", ["", "--segment -k 2 --report r.html --force"])
def test_reconstruct_streams(more, voxmeans_command, monkeypatch):
    geometry = ct.ParallelBeam(np.arange(64) * 180 / 64, pixel_size=1 / 40)
    paths = (
        ct.phantoms.circles(5).sinogram(geometry, 40)[:, None] * np.linspace(1, 1.1, 10)[:, None]
    )
    counts = np.random.default_rng(0).poisson(9000 * np.exp(-paths)).astype(np.uint16)
    tifffile.imwrite("a.tif", counts, compression="zlib")
    for name, least in (("x.zarr", 0), ("y.tif", 1 << 30)):
        monkeypatch.setattr(_streaming, "LEAST_BYTES", least)
        voxmeans_command(f"reconstruct a.tif --arc 180 -o {name} {more}")
    np.testing.assert_array_equal(io.read("x.zarr").data, io.read("y.tif").data)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        yield own


@pytest.mark.parametrize("names", ["a.tif -o b.ome.zarr", "a.nii.gz -o b.tif"])
def test_a_worker_that_dies_in_mid_run_changes_no_label(
    names, client, voxmeans_command, on_progress
):
    io.write(names.split()[0], ROCK, labels=False)
    client.wait_for_workers(2)
    victims = list(client.run(os.getpid).values())[:1]

    def kill(stage, done, total):
        if stage == "Writing" and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    on_progress(kill)
    voxmeans_command(f"segment {names} -k 4 --scheduler {client.scheduler.address}")
    assert not victims
    np.testing.assert_array_equal(io.read(names.split()[-1]).data, voxmeans.segment(ROCK, 4))


def test_a_dask_array_on_a_cluster_outlives_a_worker(client):
    client.wait_for_workers(2)
    victim = next(iter(client.run(os.getpid).values()))
    labels = voxmeans.segment(
        da.from_array(ROCK, (9, 31, 40)), 3, features="texture", workers=client
    )
    running = client.compute(labels)
    os.kill(victim, signal.SIGKILL)
    np.testing.assert_array_equal(running.result(), voxmeans.segment(ROCK, 3, features="texture"))


def test_a_scheduler_that_is_not_there_gets_one_sentence(voxmeans_command, monkeypatch):
    monkeypatch.setattr("voxmeans._pipeline.resources._CONNECT_SECONDS", 0.2)
    np.save("a.npy", ROCK)
    with socket.socket() as unused:  # ours, and not listening
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        (error,) = voxmeans_command(f"segment a.npy -o b.tif --scheduler {address}", 1).errors
    assert "Cannot reach a Dask scheduler" in error
