"""`voxmeans segment`: its flags. The work is in `job`."""

from pathlib import Path
from typing import Any

import click

from voxmeans import _choices as choices
from voxmeans._cli import flags

_FIT_FLAGS = (
    "n_clusters",
    "method",
    "features",
    "radius",
    "n_bins",
    "init",
    "grid_size",
    "max_num_iter",
    "rng",
    "smoothing",
    "blur",
    "noise",
    "shading",
    "skip_padding",
)


@click.command()
@click.argument("source", metavar="INPUT", type=flags.FILE)
@flags.output
@click.option(
    "-k",
    "--n-clusters",
    type=flags.n_clusters,
    metavar="N|auto",
    help="The number of classes.  [default: auto]",
)
@click.option("--method", type=click.Choice(choices.METHODS), help="[default: adaptive]")
@click.option(
    "--features",
    type=flags.features,
    metavar="NAME[=WEIGHT],...",
    help=f"Any of {', '.join(choices.FEATURE_NAMES)}.  [default: intensity]",
)
@click.option(
    "--radius",
    type=click.IntRange(0, choices.MAX_RADIUS),
    help="Half the width of the window, in pixels.  [default: 4]",
)
@click.option(
    "--n-bins", type=click.IntRange(2, choices.MAX_BINS), help="Histogram bins.  [default: 16]"
)
@click.option("--init", type=click.Choice(choices.STARTS), help="The start.  [default: auto]")
@click.option(
    "--grid-size",
    type=flags.grid_size,
    metavar="SIZE|auto|gpi",
    help="The box size of the grid method.  [default: auto]",
)
@click.option(
    "--max-num-iter",
    type=click.IntRange(1, choices.MAX_ITERATIONS),
    help="The most iterations.  [default: 300]",
)
@click.option(
    "--rng", type=click.IntRange(0, 2**64), help="The seed of a drawn start.  [default: 0]"
)
@click.option(
    "--smoothing",
    type=click.FloatRange(0, 1000),
    help="The weight of neighbours.  [default: estimated]",
)
@click.option(
    "--blur",
    type=click.FloatRange(0, choices.MAX_BLUR),
    help="The image's blur, in pixels.  [default: estimated]",
)
@click.option(
    "--noise", type=flags.positive, metavar="FLOAT", help="The image's noise.  [default: estimated]"
)
@click.option(
    "--shading",
    type=click.IntRange(0, choices.MAX_DEGREE),
    help="The degree of the shading field; 0 for none.  [default: estimated]",
)
@click.option(
    "--skip-padding/--no-skip-padding",
    default=None,
    help="Leave a frame of one exact value unsegmented.  [default: skip]",
)
@click.option(
    "--mask",
    type=flags.mask,
    metavar="FILE|sample",
    help="Segment only where this file is not 0, or inside the specimen's outline.",
)
@click.option(
    "--spacing",
    type=flags.spacing,
    metavar="STEP[,STEP...]",
    help="The size of a pixel, in place of the file's: [Z,]Y,X, but I,J,K for NIfTI.",
)
@click.option("--unit", help="The unit of --spacing, such as mm or um.")
@click.option(
    "--channel-axis",
    type=flags.channel_axis,
    default="auto",
    metavar="AXIS|none",
    help="The axis of channels, for a file that does not state it.",
)
@click.option("--model", type=flags.FILE, help="Apply this saved model; fit nothing.")
@click.option("--save-model", type=flags.FILE, help="Also write the model, as JSON.")
@click.option("--mean-colors", type=flags.FILE, help="Also write each class in its mean colour.")
@click.option("--probabilities", type=flags.FILE, help="Also write the probability of each class.")
@click.option("--save-corrected", type=flags.FILE, help="Also write the image without its shading.")
@click.option("--save-field", type=flags.FILE, help="Also write the shading field.")
@click.option(
    "--workers", type=click.IntRange(1, choices.MAX_WORKERS), help="Threads.  [default: all cores]"
)
@flags.as_json
@flags.force
def segment(source: Path, as_json: bool, **values: Any) -> None:
    """Split INPUT into classes, numbered from 1, dark to bright, and print their sizes."""
    fit_options = flags.given(**{name: values.pop(name) for name in _FIT_FLAGS})
    if values["model"] and fit_options:
        flag = next(iter(fit_options)).replace("_", "-")
        raise click.UsageError(f"--{flag} has no effect with --model, which fits nothing.")
    if values["unit"] and not values["spacing"]:
        raise click.UsageError("--unit needs --spacing.")

    from voxmeans._cli import display, job, results

    settings = job.Settings(fit_options=fit_options, **values)
    flags.check_distinct([source, settings.mask_file, settings.model], settings.outputs)
    result = job.run(source, settings)
    if as_json:
        display.print_json(result)
    else:
        results.print_result(result)
