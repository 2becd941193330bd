"""`voxmeans phantom`."""

from pathlib import Path
from typing import Any

import click

import voxmeans
from voxmeans._base.atomic import atomic_path
from voxmeans._cli import flags

_DISCS = ("circles5", "circles25", "pipe")
_FLAT_FORMATS = (".png", ".bmp")


@click.command()
@click.argument("name", type=click.Choice(["rock", "mosaic", *_DISCS]))
@flags.output
@click.option("--labels", "truth", type=flags.FILE, help="Also write the true labels.")
@click.option("--shape", type=flags.shape, metavar="[Z,]Y,X", help="The size in pixels.")
@click.option(
    "--projections",
    type=flags.FILE,
    help="Of discs, also write a parallel-beam scan over 180 degrees: counts as .h5, else line "
    "integrals.",
)
@click.option("--views", type=click.IntRange(1, 10_000), default=180, show_default=True)
@click.option(
    "--photons",
    type=click.FloatRange(1, 1e9),
    default=10_000,
    show_default=True,
    help="The mean count of a ray through air.",
)
@click.option("--rng", type=click.IntRange(0), default=0, help="The seed.")
@flags.force
def phantom(
    name: str,
    output: Path,
    truth: Path | None,
    shape: tuple[int, ...] | None,
    projections: Path | None,
    views: int,
    photons: float,
    rng: int,
    force: bool,
) -> None:
    """Write a test image whose true labels are known.

    rock is a noisy porous volume of four phases; mosaic is five textures of equal mean.
    circles5 and circles25 are discs of one material; pipe holds gas, oil and water.
    """
    from voxmeans._pipeline.messages import given
    from voxmeans._pipeline.settings import check_distinct
    from voxmeans.io._staging import check_output

    check_distinct([], [output, truth, projections])
    for path in filter(None, (output, truth, projections)):
        check_output(path, overwrite=force)
    if name in _DISCS:
        if shape and (len(shape) != 2 or shape[0] != shape[1]):
            raise click.UsageError(f"{name} is one square slice; give --shape N,N.")
        size, phantoms = shape[0] if shape else 256, voxmeans.ct.phantoms
        discs = phantoms.pipe(rng=rng) if name == "pipe" else phantoms.circles(int(name[7:]))
        image, labels = discs.image(size), discs.labels(size)
        if output.suffix.lower() in _FLAT_FORMATS:
            image = (255 * image / image.max()).round().astype("uint8")
    elif projections:
        raise click.UsageError(f"--projections is for {', '.join(_DISCS)}.")
    else:
        if shape is None and output.suffix.lower() in _FLAT_FORMATS:
            shape = (480, 480)
        image, labels = getattr(voxmeans.phantoms, name)(**given(shape=shape), rng=rng)
    if truth:
        voxmeans.io.check_writable(truth, labels.shape, labels.dtype, overwrite=force)
    voxmeans.io.write(output, image, labels=False, overwrite=force)
    if truth:
        voxmeans.io.write(truth, labels, overwrite=force)
    if projections:
        angles: Any = [180 * view / views for view in range(views)]
        geometry = voxmeans.ct.ParallelBeam(angles, pixel_size=1 / size)
        sinogram = discs.sinogram(geometry, size, photons=photons, rng=rng)
        _write_projections(projections, sinogram, geometry.angles_deg, photons, force)


def _write_projections(path: Path, sinogram: Any, angles: Any, photons: float, force: bool) -> None:
    import numpy as np

    from voxmeans.io._formats.hdf5_projections import write_data_exchange
    from voxmeans.io._formats.registry import HDF5

    if path.suffix.lower() not in HDF5.suffixes:
        voxmeans.io.write(path, sinogram, labels=False, overwrite=force)
        return
    counts = np.rint(photons * np.exp(-sinogram[:, np.newaxis]))
    with atomic_path(path, overwrite=force) as temporary:
        write_data_exchange(temporary, counts, np.full_like(counts[:1], photons), angles)
