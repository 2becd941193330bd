"""Every method and feature, through each interface, beside its peer.

Usage: wide.py [--full] [WORD ...]. Words, such as `dask grid 128²`, pick the cases that have them
all. The command takes a second or more each time, so without --full it runs two of the twelve
combinations of type, mask and k for each method, feature and size. All rows go to output/wide.csv.
"""

from common import THREADS, header, ms, output, row, timed  # isort: skip

import csv
import itertools
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import peers
import skimage
from dask.callbacks import Callback

import voxmeans
from voxmeans._base.choices import FEATURE_NAMES, METHODS

SHAPES = {"128²": (128, 128), "2048²": (2048, 2048), "128³": (128, 128, 128)}
VARIANTS = list(itertools.product(("uint8", "uint16", "float32"), ("whole", "masked"), (2, 16)))
PATIENCE = 3  # dask-ml takes minutes, so it is stopped at this many times our time
NUMBA_FLOOR = """
import gc, os, sys
gc.disable()
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
from voxmeans._intensity.classes import count_cuts_below
for _ in range(2):
    values = np.load(sys.argv[1])
labels = np.zeros(values.shape[: int(sys.argv[3])], np.uint8)
count_cuts_below(labels.ravel()[:1], labels.ravel()[:1], 1, labels.ravel()[:1])
np.save(sys.argv[2], labels)
os._exit(0)
"""


class Case(NamedTuple):
    interface: str
    size: str
    feature: str
    dtype: str
    masking: str
    k: int
    method: str

    @property
    def options(self):
        features = ["intensity", "position"] if self.feature == "position" else [self.feature]
        return {
            "method": self.method,
            "features": features,
            "channel_axis": -1 if self.feature == "lab" else None,
        }

    @property
    def peers(self):
        """Those of the goals that each feature was built to; else faiss."""
        if self.feature == "texture" and self.size != "128³":
            return ("Gabor + k-means",)
        if self.method == "adaptive":
            return ("median + multi-Otsu",) if self.feature == "intensity" else ("faiss",)
        if self.feature in ("intensity", "lab", "histogram"):
            return ("sampled sklearn", "faiss")[: 1 + (self.interface == "function")]
        return ("faiss",)

    @property
    def arrays(self):
        image = _image(self.size, self.feature == "lab", self.dtype)
        return image, _mask(self.size) if self.masking == "masked" else None


@cache
def _image(size, is_colour, dtype):
    """Nothing was tuned on these: a deep field, a rocket's launch, and a rock with its own seed."""
    shape, rng = SHAPES[size], np.random.default_rng(9)
    if len(shape) == 3:
        grey = voxmeans.phantoms.rock(shape, noise=0.08, rng=909)[0] / 65535
        values = np.stack([grey, grey**2, 1 - grey], axis=-1) if is_colour else grey
    else:
        picture = skimage.data.rocket() if is_colour else skimage.data.hubble_deep_field()[..., 1]
        values = skimage.transform.resize(picture, shape, order=1)
    values = (values + rng.normal(0, 0.008, values.shape)).clip(0, 1)
    return (values if dtype == "float32" else values * np.iinfo(dtype).max).astype(dtype)


@cache
def _mask(size):
    side = SHAPES[size][-1]
    disc = np.hypot(*np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]) < 0.9
    return np.broadcast_to(disc, SHAPES[size]).copy()


def by_function(case, known):
    image, mask = case.arrays
    ours = quickly(
        partial(voxmeans.segment, image, case.k, mask=mask, workers=THREADS, **case.options)
    )
    theirs = {
        name: known(
            (name, *case[:6]), partial(peers.segmented, name, image, case.feature, case.k, mask)
        )
        for name in case.peers
    }
    floor = known(
        ("floor", *case[:5]), lambda: (image.max(), image.min(), np.ones(SHAPES[case.size], "u1"))
    )
    return ours, theirs, floor


def by_command(case, known):
    run, (image, mask) = partial(subprocess.run, check=True, capture_output=True), case.arrays
    with tempfile.TemporaryDirectory() as folder:
        source, target, masks = (
            f"{folder}/in.npy",
            f"{folder}/out.npy",
            [f"{folder}/mask.npy"] * (mask is not None),
        )
        for name, values in zip((source, *masks), (image, mask), strict=False):
            np.save(name, values)
        line = [
            Path(sys.executable).with_name("voxmeans"),
            "segment",
            source,
            "-o",
            target,
            "--force",
        ]
        line += [
            "-k",
            str(case.k),
            "--method",
            case.method,
            "--features",
            ",".join(case.options["features"]),
        ]
        line += [
            "--channel-axis",
            str(case.options["channel_axis"]).lower(),
            *(f"--mask={one}" for one in masks),
        ]
        ours, (name,) = quickly(partial(run, line)), case.peers
        script = [
            sys.executable,
            peers.__file__,
            name,
            case.feature,
            str(case.k),
            source,
            target,
            *masks,
        ]
        least = [sys.executable, "-c", NUMBA_FLOOR, source, target, str(len(SHAPES[case.size]))]
        theirs = {name: known((name, *case[:6]), partial(run, script))}
        return ours, theirs, known(("floor", *case[:2]), partial(run, least))


def by_dask(case, known):
    from dask_ml.cluster import KMeans

    image, mask = case.arrays
    chunks = (len(image) // 4, *image.shape[1:])
    lazy, lazy_mask = (
        one if one is None else da.from_array(one, chunks[: one.ndim], name=False)
        for one in (image, mask)
    )
    ours = quickly(lambda: voxmeans.segment(lazy, case.k, mask=lazy_mask, **case.options).compute())
    # Its table is made for it, free; for texture it is given the histogram's, which is as wide.
    table = _table(
        case.size, case.feature.replace("texture", "histogram"), case.dtype, case.masking
    )
    start = time.perf_counter()

    def lose_patience(*_):
        if time.perf_counter() - start > PATIENCE * ours:
            raise TimeoutError

    try:
        with Callback(pretask=lose_patience):
            KMeans(case.k, random_state=0).fit(table).labels_.compute()
    except TimeoutError:
        return ours, {"dask-ml, stopped": time.perf_counter() - start}, np.nan
    return ours, {"dask-ml": time.perf_counter() - start}, np.nan


@lru_cache(maxsize=1)
def _table(size, feature, dtype, masking):
    image, mask = Case("", size, feature, dtype, masking, 0, "").arrays
    table = peers.feature_table(image, feature, mask)
    return da.from_array(table, (len(table) // 4 + 1, -1), name=False)


def quickly(function):
    return timed(function, repeats=5, budget=0.1)[0]


def cases(is_full):
    grid = itertools.product(("function", "dask", "command"), SHAPES, FEATURE_NAMES)
    for number, (interface, size, feature) in enumerate(grid):
        few = [VARIANTS[(5 * number + step) % 12] for step in (0, 7)]
        for variant, method in itertools.product(
            VARIANTS if is_full or interface != "command" else few, METHODS
        ):
            yield Case(interface, size, feature, *variant, method)


def main():
    words, times, rows = set(sys.argv[1:]) - {"--full"}, {}, []
    warnings.simplefilter("ignore")
    dask.config.set(num_workers=THREADS)

    def known(key, function):
        return times.get(key) or times.setdefault(key, quickly(function))

    with output("wide.csv").open("w", buffering=1) as file:
        table = csv.writer(file)
        table.writerow([*Case._fields, "voxmeans", "peer", "its time", "floor"])
        for case in cases("--full" in sys.argv):
            if words <= set(map(str, case)):
                ours, theirs, floor = globals()[f"by_{case.interface}"](case, known)
                name = min(theirs, key=theirs.get)
                table.writerow([*case, ours, name, theirs[name], floor])
                rows.append((theirs[name] / ours, ours / floor, ours, name, case))
    columns = (
        "Cases",
        "Median speed-up",
        "Under 2x",
        "Of those, near the floor",
        "Worst",
        "Its case",
        "Its time",
        "Its peer",
    )
    header("Speed-up over the peer", "Interface", "Method", *columns)
    for group in itertools.product(("function", "command", "dask"), METHODS):
        if own := sorted(one for one in rows if (one[-1].interface, one[-1].method) == group):
            slow, (worst, _, ours, name, case) = [one for one in own if one[0] < 2], own[0]
            median = f"{np.median([one[0] for one in own]):.1f}x"
            described = f"{', '.join(case[1:5])}, k={case.k}"
            row(
                *group,
                len(own),
                median,
                len(slow),
                sum(one[1] <= 1.5 for one in slow),
                f"{worst:.2f}x",
                described,
                ms(ours),
                name,
            )


if __name__ == "__main__":
    main()
