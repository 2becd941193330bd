"""`voxmeans phantom`."""

from pathlib import Path

import click

import voxmeans
from voxmeans._cli import flags

_FLAT_FORMATS = (".png", ".bmp")


@click.command()
@click.argument("name", type=click.Choice(["rock", "mosaic"]))
@flags.output
@click.option("--labels", "truth", type=flags.FILE, help="Also write the true labels.")
@click.option("--shape", type=flags.shape, metavar="[Z,]Y,X", help="The size in pixels.")
@click.option("--rng", type=click.IntRange(0), default=0, help="The seed.")
@flags.force
def phantom(
    name: str,
    output: Path,
    truth: Path | None,
    shape: tuple[int, ...] | None,
    rng: int,
    force: bool,
) -> None:
    """Write a test image whose true labels are known.

    rock is a noisy porous volume of four phases; mosaic is five textures of equal mean.
    """
    flags.check_distinct([], [output, truth])
    if shape is None and output.suffix.lower() in _FLAT_FORMATS:
        shape = (480, 480)
    image, labels = getattr(voxmeans.phantoms, name)(**flags.given(shape=shape), rng=rng)
    if truth:
        voxmeans.io.check_writable(truth, labels.shape, labels.dtype, overwrite=force)
    voxmeans.io.write(output, image, labels=False, overwrite=force)
    if truth:
        voxmeans.io.write(truth, labels, overwrite=force)
