"""Reading, measuring and writing a 256 MB TIFF stack: `python benchmarks/files.py`."""

from common import THREADS, goal, header, ms, row, timed  # isort: skip

import tempfile
from pathlib import Path

import numpy as np
import tifffile

import voxmeans
from voxmeans import io


def main(folder):
    source, target = folder / "in.tif", folder / "out.tif"
    image, labels = (np.tile(one, (4, 4, 4)) for one in voxmeans.phantoms.rock((128, 128, 128)))
    tifffile.imwrite(source, image)

    def ours():
        scan = io.read(source)
        voxmeans.measure(labels, scan.data, workers=THREADS)
        io.write(target, labels, like=scan)
        target.unlink()

    def bare():
        tifffile.imread(source)
        tifffile.imwrite(target, labels)
        target.unlink()

    header("A 512³ uint16 stack", "Read, measure and write", "tifffile's read and write", "Ratio")
    mine, theirs = timed(ours)[0], timed(bare)[0]
    row(ms(mine), ms(theirs), goal(f"{mine / theirs:.2f}", mine <= 1.5 * theirs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
