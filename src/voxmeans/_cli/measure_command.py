"""`voxmeans measure`: its flags. The work is in `measuring`."""

from pathlib import Path
from typing import Any

import click

from voxmeans._cli import display, flags
from voxmeans._cli.grouped_help import GroupedCommand


@click.command(cls=GroupedCommand, short_help="Measure the classes and objects of a label file.")
@click.argument("labels", type=flags.FILE)
@click.option("--image", type=flags.FILE, help="The scan, for mean values and for the pictures.")
@click.option("--zero-is-a-class", is_flag=True, help="Count label 0 too, as in a binary mask.")
@flags.mask_option
@flags.crop
@flags.spacing_options
@flags.structure_options
@flags.report
@flags.preview
@flags.csv
@flags.workers
@flags.scheduler
@flags.as_json
@flags.force
@click.pass_context
def measure(context: click.Context, /, labels: Path, image: Path | None, **values: Any) -> None:
    """Print the size of each class in LABELS, and optionally its objects and its morphometry.

    Label 0 is not segmented, but in a binary mask it is a class. Sizes follow the file's spacing.
    """
    if values["mask"] == "sample":
        raise click.UsageError('The specimen is found anyway, as "In sample"; leave out --mask.')
    flags.check_shared(values)

    from voxmeans._cli import results
    from voxmeans._pipeline import measuring
    from voxmeans._pipeline.settings import Outputs, Settings

    files, asked = flags.take_structure(values)
    outputs = Outputs(labels, report=values.pop("report"), preview=values.pop("preview"), **files)
    shared = {name: values.pop(name) for name in ("mask", "crop", "spacing", "unit", "workers")}
    settings = Settings(command=flags.command_line(context), **shared, **asked)
    as_json = values.pop("as_json")
    with display.progress() as progress:
        result = measuring.run(outputs, image, settings, progress=progress, **values)
    if as_json:
        display.print_json(result)
    else:
        results.print_result(result)
