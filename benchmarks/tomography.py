"""The X-ray front end: `python benchmarks/tomography.py [section ...]`.

`measured` reads the folder that VOXMEANS_DATA names.
"""

from common import THREADS, goal, header, ms, output, row, run_sections, timed  # isort: skip

import itertools
import os
from functools import partial
from pathlib import Path

import astra
import matplotlib.pyplot as plt
import numba
import numpy as np
import peers
import scipy.io
import skimage
from algotom.rec.reconstruction import fbp_reconstruction

import voxmeans
from voxmeans import ct

numba.set_num_threads(THREADS)


def astra_sirt(sinogram, beam, volume, n_steps):
    kind = "line_fanflat" if beam["type"] == "fanflat" else "linear"
    settings = astra.astra_dict("SIRT") | {
        "ProjectorId": astra.create_projector(kind, beam, volume),
        "ProjectionDataId": astra.data2d.create("-sino", beam, sinogram),
        "ReconstructionDataId": astra.data2d.create("-vol", volume),
        "option": {"MinConstraint": 0},
    }
    astra.algorithm.run(astra.algorithm.create(settings), n_steps)
    return astra.data2d.get(settings["ReconstructionDataId"])


def speed():
    header("512² from 720 views", "Work", "voxmeans", "Peer", "Speed-up", "RMS error", "Peer's")
    discs, geometry = ct.phantoms.circles(25), ct.ParallelBeam(np.arange(720) / 4, None, 1 / 512)
    sinogram, angles = discs.sinogram(geometry, 512), np.radians(geometry.angles_deg)
    true = discs.image(2048).reshape(512, 4, 512, 4).mean(axis=(1, 3))
    algotom = partial(
        fbp_reconstruction,
        center=255.5,
        angles=angles,
        filter_name=None,
        apply_log=False,
        gpu=False,
        ncore=THREADS,
    )
    for name, views, least in (
        ("FBP", sinogram, 3),
        ("FBP, 16 rows", np.stack([sinogram] * 16, 1), 10),
    ):
        ours, image = timed(partial(ct.reconstruct, views, geometry, workers=THREADS))
        theirs, other = timed(partial(algotom, views), 3)
        image, other = (image, other) if views.ndim == 2 else (image[0], other[:, 0])
        other = other * (other * true).sum() / (other * other).sum()  # its scale is free of charge
        errors = [f"{np.sqrt(np.mean((one - true) ** 2)):.4f}" for one in (image, other)]
        row(
            name,
            ms(ours),
            f"algotom {ms(theirs)}",
            goal(f"{theirs / ours:.1f}x", theirs >= least * ours),
            *errors,
        )

    def step_time(run):
        return (timed(partial(run, 3), 1)[0] - timed(partial(run, 1), 1)[0]) / 2

    beam, volume = astra.create_proj_geom("parallel", 1, 512, angles), astra.create_vol_geom(512)
    theirs = step_time(partial(astra_sirt, sinogram, beam, volume))
    for workers in (1, THREADS):  # ASTRA has one thread
        ours = step_time(
            lambda n, w=workers: ct.reconstruct(
                sinogram, geometry, method="sirt", num_iter=n, workers=w
            )
        )
        row(
            f"SIRT step, {workers} thread(s)",
            ms(ours),
            f"ASTRA {ms(theirs)}",
            goal(f"{theirs / ours:.1f}x", theirs >= 5 * ours),
            "",
            "",
        )


def measured():
    if not (folder := os.environ.get("VOXMEANS_DATA")):
        return
    header("HTC 2022 from 16 views: pixels wrong", "Disc", "voxmeans", "ASTRA SIRT + Otsu", "Ratio")
    geometry, voxel_size = ct.FanBeam(np.arange(16) * 22.5, 410.66, 553.74, None, 0.2), 0.148322
    lengths = np.array([410.66, 553.74 - 410.66]) / voxel_size
    beam = astra.create_proj_geom(
        "fanflat", 0.2 / voxel_size, 560, np.radians(geometry.angles_deg), *lengths
    )
    for name in ("ta", "tb"):
        stem = Path(folder, "htc2022", f"htc2022_{name}_full")
        views = scipy.io.loadmat(f"{stem}.mat", simplify_cells=True)["CtDataFull"]["sinogram"][
            :720:45
        ]
        truth = 1 + (voxmeans.io.read(f"{stem}_recon_fbp_seg.png").data > 0)
        ours = ct.segment(views, geometry, 2, size=512, voxel_size=voxel_size)
        image = astra_sirt(views, beam, astra.create_vol_geom(512), 200)
        theirs = 1 + (image > skimage.filters.threshold_otsu(image))
        ours, theirs = (voxmeans.compare(labels, truth).error for labels in (ours, theirs))
        row(name, f"{ours:.2%}", f"{theirs:.2%}", goal(f"{ours / theirs:.2f}", ours <= theirs / 2))


def pipe():
    header(
        "Gas, oil and water from 16 fan views, 10 pipes",
        "Photons a ray",
        "k=3 found",
        "Worst fraction, points off",
    )
    geometry = ct.FanBeam(np.arange(16) * 22.5, 1.2, 2.4, None, 2.2 / 128)
    for photons in (100_000, 10_000, 3_000):
        gaps = []
        for seed in range(100, 110):
            discs = ct.phantoms.pipe(rng=seed)
            found = ct.find_phases(discs.sinogram(geometry, 128, photons=photons), geometry)
            inside = ct.phantoms.Discs(discs.discs[:1]).image(128, found.voxel_size) > 0
            if found.model.n_clusters == 3:
                both = (found.labels, discs.labels(128, found.voxel_size))
                sizes = [np.bincount(one[inside], minlength=4) / inside.sum() for one in both]
                gaps.append(100 * np.abs(sizes[0] - sizes[1]).max())
        row(photons, len(gaps), f"{max(gaps, default=np.nan):.1f}")


def error_on_fine_grid(labels, discs):
    fine = skimage.transform.resize(labels, (768, 768), order=0, preserve_range=True)
    in_view = np.hypot(*(np.indices(fine.shape) - 383.5)) < 384
    return ((fine > 1) != (discs.labels(768) > 1))[in_view].mean()


def circle_scans():
    for count, scale, n_views in itertools.product((5, 25), (0.6, 1.0), (8, 16, 32)):
        discs = ct.phantoms.circles(count, radius=scale * (0.08 if count == 5 else 0.04))
        geometry = ct.ParallelBeam((np.arange(n_views) + 0.3) * 180 / n_views, None, 1 / 64)
        yield count, scale, n_views, discs, geometry, discs.sinogram(geometry, 64, photons=10_000)


def paper():
    """Shi et al., Tables 2 to 4 and Fig. 8."""
    columns = (
        "All background",
        "LBP + k-means",
        "LBP + G-K-means",
        "Default",
        "GPI's size",
        "LBP's best size",
    )
    header("The paper's circles from 16 views: pixels wrong at 64²", "Circles", *columns)
    figure, panels = plt.subplots(4, 6, figsize=(15, 10), layout="constrained")
    ladder = [16, 23, 32, 64, 128]
    for count, scale, n_views, discs, geometry, sinogram in circle_scans():
        if n_views != 16:
            continue
        top, bottom = panels[:2] if count == 5 else panels[2:]
        curve = ct.select_size(sinogram, geometry, criterion="gpi", sizes=ladder)
        bottom[0].semilogx(curve.sizes, curve.scores, "o-", label=f"radius x {scale}")
        bottom[0].set(xlabel="size", ylabel="GPI")
        bottom[0].legend()
        if scale != 1:
            continue
        found = [ct.find_phases(sinogram, geometry, method="lbp", size=size) for size in ladder]
        errors = [error_on_fine_grid(one.labels, discs) for one in found]
        image = found[3].image
        plain = peers.plain_sklearn(image[image > 0][:, np.newaxis], 3, 4)
        brightest = np.zeros(image.shape, np.uint8)
        brightest[image > 0] = plain == plain[image[image > 0].argmax()]
        others = (
            np.ones((64, 64)),
            1 + brightest,
            found[3].labels,
            ct.segment(sinogram, geometry, 2),
        )
        row(
            count,
            *(f"{error_on_fine_grid(one, discs):.1%}" for one in others),
            curve.size,
            ladder[np.argmin(errors)],
        )
        shown = [discs.image(256), *(one.image for one in found), *(one.labels for one in found)]
        titles = ["true", *(f"{name}, {size}²" for name in ("LBP", "G-K-means") for size in ladder)]
        for panel, picture, title in zip([*top, *bottom[1:]], shown, titles, strict=True):
            panel.imshow(picture, cmap="gray")
            panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(output("tomography_paper.png"), dpi=80)


if __name__ == "__main__":
    run_sections(speed, measured, pipe, paper)
