"""What the benchmarks share: equal threads, timing, pictures and tables."""

import compileall
import os
import sys
import time
from pathlib import Path

THREADS = 2
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
    os.environ[name] = str(THREADS)

import numpy as np  # noqa: E402
import skimage  # noqa: E402

OUTPUT = Path(__file__).parent / "output"
# As pip does for an installed package, and has done for the peers.
compileall.compile_dir(Path(__file__).parent.parent / "src", quiet=2)


def timed(function, repeats=7, budget=3.0):
    """The least time of several warm runs, and the result. A slow function runs twice."""
    times = []
    while len(times) < 2 or (len(times) <= repeats and sum(times) < budget):
        time.sleep(0.05 * (len(times) == 0))  # the last contender's threads stop spinning
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def photograph(name, shape, grey=False):
    """One of scikit-image's samples at another size, with a little grain, as uint8."""
    picture = getattr(skimage.data, name)()
    if grey and picture.ndim == 3:
        picture = skimage.color.rgb2gray(picture)
    picture = 255 * skimage.transform.resize(picture, shape, order=1)
    picture += np.random.default_rng(0).normal(0, 2, picture.shape)
    return picture.clip(0, 255).round().astype(np.uint8)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def goal(text, met):
    return text if met else f"**{text} (missed)**"


def ms(seconds):
    return f"{1000 * seconds:.1f} ms" if seconds < 0.1 else f"{1000 * seconds:.0f} ms"


def output(name):
    OUTPUT.mkdir(exist_ok=True)
    return OUTPUT / name


def run_sections(*sections):
    """Run those that are named on the command line, or all."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
