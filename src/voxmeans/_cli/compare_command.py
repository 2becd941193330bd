"""`voxmeans compare`."""

from dataclasses import asdict
from pathlib import Path

import click

import voxmeans
from voxmeans._cli import display, flags


@click.command(short_help="Score labels against a reference.")
@click.argument("labels", type=flags.FILE)
@click.argument("reference", type=flags.FILE)
@click.option("--zero-is-a-class", is_flag=True, help='Do not read label 0 as "not segmented".')
@flags.as_json
def compare(labels: Path, reference: Path, zero_is_a_class: bool, as_json: bool) -> None:
    """Score LABELS against REFERENCE, after matching their class numbers."""
    found, true = (
        voxmeans.io.read(path, as_labels=True, lazy=True) for path in (labels, reference)
    )
    found = voxmeans.io.match_grid(found, true, names=(str(labels), str(reference)))
    result = voxmeans.compare(found.data, true.data, unlabelled=None if zero_is_a_class else "auto")
    if as_json:
        display.print_json(asdict(result))
        return
    click.echo(
        f"Mis-segmented: {result.mis_segmented} of {result.n_pixels} pixels, {result.error:.2%} "
        f"(all background: {result.background_error:.2%})\nGrey error: {result.grey_error:.4f}"
    )
    matched = {value: str(label) for label, value in result.matching.items()}
    display.print_table(
        ("Reference", "Label", "Dice"),
        [
            (str(value), matched.get(value, "-"), f"{dice:.4f}")
            for value, dice in result.dice.items()
        ],
    )
