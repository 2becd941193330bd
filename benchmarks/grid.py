"""Grid-based k-means and automatic k on images: `python benchmarks/grid.py [section ...]`."""

from common import THREADS, goal, header, ms, output, photograph, row, run_sections, timed  # isort: skip

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import peers
import scans
import skimage

import voxmeans
from voxmeans._base.choices import METHODS
from voxmeans._clustering.cells import Cells
from voxmeans._clustering.lloyd import Points, lloyd
from voxmeans._clustering.mean_shift import pack

segment = partial(voxmeans.segment, workers=THREADS)


def colour():
    columns = ("Faster peer", "Speed-up", "Squared error")
    header("Colour, k=8", "Input", "voxmeans", *columns)
    for name, side in (("retina", 1411), ("coffee", 1600), ("astronaut", 2048)):
        image = photograph(name, (side, side))
        table = partial(peers.feature_table, image, "colour")
        ours, labels = timed(partial(segment, image, 8, method="grid"), 15)
        fast = [
            timed(lambda peer=peer, table=table: peer(table(), 8))
            for peer in (peers.with_faiss, peers.sampled_sklearn)
        ]
        peer = min(seconds for seconds, _ in fast)
        error = peers.squared_error(table(), labels.ravel())
        error /= min(peers.squared_error(table(), found) for _, found in fast)
        row(
            *(f"{name}, {side}²", ms(ours), ms(peer)),
            goal(f"{peer / ours:.1f}x", peer >= 4 * ours),
            goal(f"{error:.3f}", error <= 1.05),
        )


def automatic():
    header("Automatic k on 200 simulated scans", "Shading", *METHODS)
    for shading in ("none", None):
        right = np.zeros(len(METHODS))
        for seed in range(1000, 1200):
            scan = scans.simulate(
                seed,
                k=1 + seed % 5,
                gaps=(4, 10),
                blur=(0.5, 0.8, 1.1, 1.5)[seed // 5 % 4],
                shading=shading or scans.SHADINGS[1 + seed % 3],
                shapes=scans.SHAPES[:3],
            )
            right += [voxmeans.fit(scan.image, method=m).n_clusters == scan.k for m in METHODS]
        row(shading or "8 to 22%", *(f"{share:.1%}" for share in right / 200))


def cost_of_automatic():
    header("Time with k automatic over k given", "Input", *METHODS)
    inputs = {
        "rock, 256³": (voxmeans.phantoms.rock((256,) * 3)[0], "intensity"),
        "grey, 4096²": (photograph("camera", (4096, 4096)), "intensity"),
        "colour, 4096²": (photograph("astronaut", (4096, 4096)), "intensity"),
        "histogram, 4096²": (voxmeans.phantoms.mosaic((4096, 4096))[0], "histogram"),
    }
    for name, (image, features) in inputs.items():
        ratios = []
        for method in METHODS:
            run = partial(segment, image, method=method, features=features)
            seconds, labels = timed(run)
            ratios.append(seconds / timed(partial(run, int(labels.max())))[0])
        row(name, *(goal(f"{ratio:.2f}", ratio <= 2) for ratio in ratios))


def photographs():
    """The paper's section 4.1."""
    columns = (f"k={k}" for k in range(2, 13, 2))
    header(
        "Squared error over that of k-means with four starts, on astronaut",
        "Picture",
        "Method",
        *columns,
    )
    figure, panels = plt.subplots(4, 6, figsize=(15, 10), layout="constrained")
    pictures = {
        "colour": skimage.data.astronaut(),
        "grey": photograph("astronaut", (512, 512), True),
    }
    for (name, image), pair in zip(pictures.items(), panels.reshape(2, 2, 6), strict=True):
        table = image.reshape(512 * 512, -1).astype(np.float32)
        ratios = []
        for k in range(2, 13, 2):
            theirs, ours = peers.plain_sklearn(table, k, 4), segment(image, k, method="grid")
            boxes = voxmeans.cluster(table, k, refine=False).labels
            errors = [peers.squared_error(table, found.ravel()) for found in (theirs, ours, boxes)]
            ratios.append([f"{error / errors[0]:.3f}" for error in errors[1:]])
            shown = {"k-means": theirs.reshape(512, 512) + 1, "G-K-means": ours}
            for panel, (method, labels) in zip(pair[:, k // 2 - 1], shown.items(), strict=True):
                panel.imshow(voxmeans.mean_colors(labels, image), cmap="gray", vmin=0, vmax=255)
                panel.set(title=f"{method}, k={k}", xticks=[], yticks=[])
        for method, own in zip(("G-K-means", "boxes alone"), np.transpose(ratios), strict=True):
            row(name, method, *own)
    figure.savefig(output("grid_photographs.png"), dpi=80)


def convergence():
    """The paper's Fig. 2: from where does the first centre lead to all six clusters?"""
    rng = np.random.default_rng(0)
    true = np.array([[2, 2], [6, 1.5], [10, 2.5], [2.5, 7], [6.5, 6], [10, 8]])
    shapes = rng.normal(0, 0.2, (6, 2, 2)) + 0.45 * np.eye(2)
    rows = np.concatenate(
        [c + rng.normal(size=(300, 2)) @ s for c, s in zip(true, shapes, strict=True)]
    )
    points = Points.of(rows.T)
    cells, size = Cells.of(points), 2.0

    def grid_run(start, n_grids):
        seeds = np.vstack([cells.project(start), cells.seeds(size)[: n_grids - 6]])
        return cells.restore(pack(cells, 6, size, seeds))

    runs = {
        "k-means": lambda start: lloyd(points, start, 300).centers,
        "G-K-means, 16 grids": partial(grid_run, n_grids=16),
        "G-K-means, 32 grids": partial(grid_run, n_grids=32),
    }
    header("Starts that find all six clusters", "Method", "Share")
    figure, panels = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
    firsts = np.stack(np.meshgrid(np.linspace(0, 12, 36), np.linspace(0, 10, 30)), -1).reshape(
        -1, 2
    )
    others = rng.uniform(0, [12, 10], (len(firsts), 10, 5, 2))
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        gaps = [
            [
                np.linalg.norm(run(np.vstack([first, rest]))[:, None] - true, axis=2)
                .min(axis=0)
                .max()
                for rest in rests
            ]
            for first, rests in zip(firsts, others, strict=True)
        ]
        share = (np.array(gaps) < 0.7).mean(axis=1).reshape(30, 36)
        row(name, f"{share.mean():.0%}")
        shown = panel.imshow(share, origin="lower", extent=(0, 12, 0, 10), vmin=0, vmax=1)
        panel.plot(*rows.T, "r.", markersize=1)
        panel.set_title(name)
    figure.colorbar(shown, label="share of runs that find every cluster")
    figure.savefig(output("grid_convergence.png"), dpi=80)


if __name__ == "__main__":
    run_sections(colour, automatic, cost_of_automatic, photographs, convergence)
