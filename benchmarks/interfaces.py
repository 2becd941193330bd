"""Each job by the function, on Dask and by the command: `python benchmarks/interfaces.py`."""

from common import THREADS, goal, header, ms, row, run_sections, timed  # isort: skip

import contextlib
from functools import partial

import dask
import dask.array as da
import numpy as np
import peers
import scans
import streaming
import tifffile

import voxmeans

SHAPES = {"256²": (256, 256), "1024²": (1024, 1024), "256³": (256, 256, 256)}


def jobs(image, truth, markers):
    """For each name: our call on (image, labels), our command, the peer, its name and the goal."""
    segment = "segment image.tif -o out.tif"
    return {
        "default": (
            lambda values, _: np.asarray(voxmeans.segment(values, 4)),
            f"{segment} -k 4",
            *(partial(peers.gaussian_and_thresholds, image, 4), "Gaussian + multi-Otsu", 1),
        ),
        "markers": (
            lambda values, _: np.asarray(voxmeans.segment(values, markers=markers)),
            f"{segment} --markers markers.tif",
            *(partial(peers.forest, image, markers) if image.ndim == 2 else None, "forest", 20),
        ),
        "objects": (
            lambda values, labels: voxmeans.objects(labels, 1, image=values),
            "measure truth.tif --image image.tif --objects 1 objects.csv",
            *(partial(peers.region_table, truth == 1, image), "scikit-image", 10),
        ),
        "morphometry": (
            lambda _, labels: voxmeans.morphometry(labels == 1),
            "measure pores.tif --morphometry",
            *(partial(peers.local_thickness, truth == 1), "PoreSpy's thickness", 5),
        ),
    }


def speed():
    header("Time", "Work", "Input", "Function", "Dask", "Command", "Peer", "Its time", "Speed-up")
    dask.config.set(num_workers=THREADS)
    for size, shape in SHAPES.items():
        arrays = voxmeans.phantoms.rock(shape, rng=909)
        lazy = [da.from_array(one, (shape[0] // 4, *shape[1:]), name=False) for one in arrays]
        markers = scans.strokes(arrays[1])
        with streaming.scratch() as folder, contextlib.chdir(folder):
            files = {"image": arrays[0], "truth": arrays[1], "markers": markers}
            for name, values in (files | {"pores": np.uint8(arrays[1] == 1)}).items():
                tifffile.imwrite(f"{name}.tif", values)
            for name, (call, line, peer, peer_name, least) in jobs(*arrays, markers).items():
                times = [timed(partial(call, *own), 3)[0] for own in (arrays, lazy)]
                times.append(min(streaming.command(*line.split())[0] for _ in range(2)))
                beside = [""] * 3
                if peer:
                    theirs = timed(peer, 3)[0]
                    ratio = theirs / times[0]
                    beside = peer_name, ms(theirs), goal(f"{ratio:.1f}x", ratio >= least)
                row(name, size, *map(ms, times), *beside)


def many_objects():
    header("A million objects in 2 GiB of labels", "Time", "Peak memory")
    plane = np.zeros((1024, 2048), np.uint8)
    plane[np.ix_(np.arange(1024) % 12 < 4, np.arange(2048) % 12 < 4)] = 1
    planes = (plane * np.uint8(z % 15 < 4) for z in range(1024))
    with streaming.scratch() as folder, contextlib.chdir(folder):
        tifffile.imwrite("in.tif", planes, shape=(1024, *plane.shape), dtype="u1", bigtiff=True)
        seconds, peak = streaming.command("measure", "in.tif", "--objects", 1, "objects.csv")
    row(f"{seconds:.1f} s", goal(f"{peak:.0f} MiB", peak < 2048))


if __name__ == "__main__":
    run_sections(speed, many_objects)
