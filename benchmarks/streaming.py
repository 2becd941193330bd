"""Volumes larger than memory: peak memory, time beside the disk's, and a second worker.

It writes up to 26 GiB under VOXMEANS_SCRATCH, or else under benchmarks/output.
"""

from common import goal, header, output, row, run_sections, timed  # isort: skip

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

import voxmeans

TILE = (128, 256, 256)
SMALL = (1024, 1024, 1024)
FLOAT_STACKS = ((512, 1024, 1024), (1280, 2048, 2048))


def scratch():
    return tempfile.TemporaryDirectory(dir=os.environ.get("VOXMEANS_SCRATCH", output("")))


def write_stack(path, shape, dtype=np.uint16):
    """A rock phantom, mirrored again and again."""
    tile = voxmeans.phantoms.rock(TILE, rng=7)[0].astype(dtype)
    margins = [(0, side - own) for side, own in zip(shape[1:], TILE[1:], strict=True)]
    depths = np.pad(np.arange(TILE[0]), (0, shape[0] - TILE[0]), "symmetric")
    planes = (np.pad(tile[z], margins, "symmetric") for z in depths)
    tifffile.imwrite(path, planes, shape=shape, dtype=dtype, bigtiff=True)
    os.sync()


def command(*arguments):
    """Seconds, and the peak resident memory in MiB."""
    program = Path(sys.executable).with_name("voxmeans")
    # Through a small parent: a child starts with the peak of the process that forked it.
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-S", "-c", script, program, *map(str, arguments), "--force"]
    seconds, peak = map(float, subprocess.check_output(line).split())
    return seconds, peak / 1024


def floor(source, target, itemsize):
    """Read the input twice, and write a byte for each voxel; with nothing else done."""
    buffer = memoryview(bytearray(8 << 20))
    with target.open("wb") as labels:
        for is_last in (False, True):
            with source.open("rb", buffering=0) as file:
                while size := file.readinto(buffer):
                    labels.write(buffer[: size // itemsize * is_last])
    target.unlink()


def by_tifffile(source, target):
    for _ in range(2):
        values = tifffile.imread(source)
    tifffile.imwrite(target, np.ones(values.shape, np.uint8), bigtiff=True)
    target.unlink()


def forget(path):
    """Drop a file from the system's cache."""
    os.sync()
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def memory():
    header(
        "Float32 TIFF stacks, from the disk",
        "Size",
        "Method",
        "Time",
        "Per voxel",
        "Peak memory",
        "Over the floor",
    )
    for shape in FLOAT_STACKS:
        with scratch() as folder:
            source, target, size = Path(folder) / "in.tif", Path(folder) / "out.tif", np.prod(shape)
            write_stack(source, shape, np.float32)
            forget(source)
            start = time.perf_counter()
            floor(source, target, 4)
            least = time.perf_counter() - start
            for method, flags in (
                ("kmeans, k=4", ("--method", "kmeans", "-k", 4)),
                ("default", ()),
            ):
                if shape == FLOAT_STACKS[0]:  # so that no figure holds the compiling
                    command("segment", source, "-o", target, *flags)
                    target.unlink()
                forget(source)
                seconds, peak = command("segment", source, "-o", target, *flags)
                target.unlink()
                ratio = goal(f"{seconds / least:.2f}", seconds <= 2 * least) if flags else "-"
                each, held = f"{1e9 * seconds / size:.1f} ns", goal(f"{peak:.0f} MiB", peak < 1024)
                row(f"{size / 2**28:.0f} GiB", method, f"{seconds:.1f} s", each, held, ratio)


def kmeans():
    header(
        "Plain k-means, k=4, on 2 GiB of uint16 in the cache", "Beside", "Command", "That", "Ratio"
    )
    with scratch() as folder:
        source, target = Path(folder) / "in.tif", Path(folder) / "out.tif"
        write_stack(source, SMALL)
        times = []
        for _ in range(4):
            times.append(command("segment", source, "-o", target, "-k", 4, "--method", "kmeans")[0])
            target.unlink()
        for name, other in (
            ("two reads and a write by tifffile", lambda: by_tifffile(source, target)),
            ("the floor", lambda: floor(source, target, 2)),
        ):
            ours, least = min(times), timed(other, 3, 10)[0]
            row(
                name,
                f"{ours:.2f} s",
                f"{least:.2f} s",
                goal(f"{ours / least:.2f}", ours <= 2 * least),
            )


def workers():
    from distributed import LocalCluster

    header("Default settings on a cluster, 512 MiB of uint16", "One worker", "Two workers", "Ratio")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    times = []
    with scratch() as folder:
        source, target = Path(folder) / "in.tif", Path(folder) / "out.zarr"
        write_stack(source, (256, 1024, 1024))
        for n_workers in (1, 2):
            with LocalCluster(n_workers=n_workers, **options) as cluster:
                times.append(
                    command(
                        "segment", source, "-o", target, "--scheduler", cluster.scheduler_address
                    )[0]
                )
    ratio = times[0] / times[1]
    row(*(f"{one:.1f} s" for one in times), goal(f"{ratio:.2f}x", ratio >= 1.7))


def terabyte():
    """Plan the passes over a volume that does not exist, and count what they would read."""
    from voxmeans._engine.arrays import passes, stored, tasks
    from voxmeans._engine.boxes import Runner, around, grow, shape_of, tiles
    from voxmeans._engine.volume import Volume

    shape, runner = (7680, 8192, 8192), Runner(type("Cluster", (), {"scheduler_info": None}))
    image, labels = (
        stored.StoredArray(shape, np.dtype(t), [(Path("none"), 0)]) for t in ("u2", "u1")
    )
    header("The passes over 7680 x 8192 x 8192 of uint16", "Pass", "Tasks", "Read")
    for name, arrays, boxes, halo in (
        ("Surveying", [image], Volume(image).boxes(1 << 19, (2,) * 3), 2),
        ("Labelling", [image], tiles(shape, Volume(image).block_shape(1 << 19, (5,) * 3, 4)), 5),
        ("Measuring", [labels, image], tasks.loose_boxes([labels, image], shape, 1 << 22), 0),
    ):
        groups = passes.grouped(arrays, boxes, shape, runner, bool(halo))
        windows = (
            grow(around([boxes[n] for n in group]), (halo,) * 3, shape)[0] for group in groups
        )
        n_bytes = sum(np.prod(shape_of(one)) for one in windows) * sum(
            a.dtype.itemsize for a in arrays
        )
        row(name, f"{len(groups):,}", f"{n_bytes / 1e12:.2f} TB")


if __name__ == "__main__":
    run_sections(kmeans, workers, memory, terabyte)
