"""`voxmeans segment`: its flags. The work is in `session`."""

import os
from pathlib import Path
from typing import Any

import click

from voxmeans._base import choices
from voxmeans._cli import display, flags
from voxmeans._cli.grouped_help import GroupedCommand
from voxmeans._pipeline.messages import given

_IMAGE_SUFFIXES = (".tif", ".tiff", ".nii", ".gz", ".nrrd", ".npy", ".png", ".bmp", ".h5", ".raw")
_FILES_OF_AN_INPUT = (
    "mean_colors",
    "probabilities",
    "fractions",
    "corrected",
    "shading_field",
    "report",
    "preview",
)


@click.command(cls=GroupedCommand, short_help="Split images or volumes into classes.")
@click.argument("sources", metavar="INPUT...", type=flags.FILE, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="PATH",
    help="A file or Zarr store for the labels; 'FOLDER/*.tif' for slices; a batch's folder.",
)
@flags.k
@click.option("--markers", type=flags.FILE, help="A label image with a few strokes in each class.")
@flags.fit_option(
    "--thresholds", type=flags.numbers, metavar="A,B,...", help="Fixed cuts, in the image's units."
)
@click.option(
    "--priors",
    type=flags.FILE,
    multiple=True,
    help="An atlas on the image's grid: one file, or one for each class.",
)
@click.option("--names", type=flags.names, metavar="A,B,...", help="A name for each class.")
@click.option(
    "--merge", type=flags.group, multiple=True, metavar="2+3", help="Join these classes into one."
)
@flags.fit_option(
    "--method",
    type=click.Choice(choices.METHODS),
    help="How classes are found.  [default: adaptive]",
)
@flags.fit_option(
    "--features",
    type=flags.features,
    metavar="NAME[=WEIGHT],...",
    help=f"Any of {', '.join(choices.FEATURE_NAMES)}.  [default: intensity]",
)
@flags.fit_option(
    "--radius",
    type=click.IntRange(0, choices.MAX_RADIUS),
    help="Half the width of the window, in pixels.  [default: 4; texture chooses its own]",
)
@flags.fit_option(
    "--n-bins", type=click.IntRange(2, choices.MAX_BINS), help="Histogram bins.  [default: 16]"
)
@flags.fit_option(
    "--init",
    type=flags.start,
    metavar="A,B,...|NAME",
    help=f"The classes' rough levels, or one of {', '.join(choices.STARTS)}.  [default: auto]",
)
@flags.fit_option(
    "--grid-size",
    type=flags.grid_size,
    metavar="SIZE|auto|gpi",
    help="The box size of the grid method.  [default: auto]",
)
@flags.fit_option(
    "--max-num-iter",
    type=click.IntRange(1, choices.MAX_ITERATIONS),
    help="The most iterations.  [default: 300]",
)
@flags.fit_option(
    "--rng", type=click.IntRange(0, 2**64), help="The seed of a drawn start.  [default: 0]"
)
@flags.fit_option(
    "--smoothing",
    type=click.FloatRange(0, 1000),
    help="Steps of denoising, or the weight of neighbours.  [default: estimated]",
)
@flags.fit_option(
    "--blur",
    type=click.FloatRange(0, choices.MAX_BLUR),
    help="The image's blur, in pixels.  [default: estimated]",
)
@flags.fit_option(
    "--noise", type=flags.positive, metavar="FLOAT", help="The image's noise.  [default: estimated]"
)
@flags.fit_option(
    "--shading",
    type=click.IntRange(0, choices.MAX_DEGREE),
    help="The degree of the shading field; 0 for none.  [default: estimated]",
)
@flags.fit_option(
    "--skip-padding/--no-skip-padding",
    default=None,
    help="Leave blank frames, strips and slices unsegmented.  [default: skip]",
)
@flags.mask_option
@flags.spacing_options
@click.option(
    "--channel-axis",
    type=flags.channel_axis,
    default="auto",
    metavar="AXIS|none",
    help="The axis of channels, if the file does not state it, or calls it time.",
)
@click.option(
    "--channels", type=flags.FILE, multiple=True, help="Add this registered file's channels."
)
@flags.fit_option(
    "--same-units/--own-units",
    default=None,
    help="With their own units, channels count alike and the first orders the labels.  "
    "[default: own with --channels]",
)
@click.option("--channel", type=click.IntRange(1), help="Use only this channel, counted from 1.")
@flags.crop
@click.option(
    "--series",
    type=click.IntRange(0),
    help="Which DICOM series, by its own number; or which image of a CZI, ND2 or LIF file, from 1.",
)
@click.option("--dataset", help="Which dataset of an HDF5 file to read.")
@click.option("--shape", type=flags.shape, metavar="[Z,]Y,X", help="The size of a raw file.")
@click.option(
    "--dtype", help="The type of a raw file's values, such as uint16, or >u2 for big-endian."
)
@click.option("--offset", type=click.IntRange(0), help="The bytes before a raw file's values.")
@click.option(
    "--joint", is_flag=True, help="Fit one model to all inputs, so that labels mean the same."
)
@click.option(
    "--suffix", metavar=".EXT", help="The format of a batch's labels.  [default: the input's]"
)
@click.option("--model", type=flags.FILE, help="Apply this saved model; fit nothing.")
@click.option("--save-model", type=flags.FILE, help="Also write the model, as JSON.")
@click.option("--mean-colors", type=flags.FILE, help="Also write each class in its mean colour.")
@click.option("--probabilities", type=flags.FILE, help="Also write the probability of each class.")
@click.option(
    "--fractions",
    type=flags.FILE,
    help="Also write each class's part of each voxel (partial volume).",
)
@click.option(
    "--save-corrected",
    "corrected",
    type=flags.FILE,
    help="Also write the image without its shading.",
)
@click.option(
    "--save-field", "shading_field", type=flags.FILE, help="Also write the shading field."
)
@flags.structure_options
@flags.report
@flags.preview
@flags.csv
@click.option(
    "--profile", type=flags.FILE, help="Also write each class's fraction in each slice, as CSV."
)
@flags.workers
@flags.scheduler
@flags.as_json
@flags.force
@click.pass_context
def segment(
    context: click.Context, /, sources: tuple[Path, ...], output: str, **values: Any
) -> None:
    """Split each INPUT into classes, numbered from 1, dark to bright, and print their sizes.

    An INPUT is a file, a Zarr store, a folder of slices or of DICOM files, or a quoted pattern of
    slices such as 'scan/s*.tif'. With several inputs, the output is a folder.
    """

    def take(*names: str) -> dict[str, Any]:
        return {name: values.pop(name) for name in names}

    is_folder = output.endswith(("/", os.sep)) or Path(output).is_dir()
    is_batch = len(sources) > 1 or (is_folder and Path(output).suffix.lower() != ".zarr")
    fit_options = given(**take(*flags.fit_names(context)))
    _check_usage(fit_options, values, is_batch, output)

    from voxmeans._cli import results
    from voxmeans._pipeline import session
    from voxmeans._pipeline.settings import Outputs, Settings

    files, structure = flags.take_structure(values)
    asked = Outputs(Path(output), values.pop("save_model"), **files, **take(*_FILES_OF_AN_INPUT))
    settings = Settings(
        fit_options=fit_options,
        read_options=given(**take("series", "dataset", "shape", "dtype", "offset")),
        **structure,
        command=flags.command_line(context),
        **take("mask", "spacing", "unit", "channel_axis", "model", "joint", "workers"),
        **take("markers", "priors", "channels", "channel", "crop", "merge", "names"),
    )
    as_json = values.pop("as_json")
    with display.progress() as progress:
        found = session.run(
            sources, settings, asked, is_batch=is_batch, progress=progress, **values
        )
    if as_json:
        display.print_json(found if is_batch else found[0])
    elif is_batch:
        results.print_batch(found)
    else:
        results.print_result(found[0])
    if n_failed := sum(result.get("status") == "failed" for result in found):
        raise ValueError(f"{n_failed} of {len(found)} inputs failed; the summary says why.")


def _check_usage(
    fit_options: dict[str, Any], values: dict[str, Any], is_batch: bool, output: str
) -> None:
    if values["model"] and (fit_options or values["joint"]):
        flag = next(iter(fit_options), "joint").replace("_", "-")
        raise click.UsageError(f"--{flag} has no effect with --model, which fits nothing.")
    if values["markers"] and (values["model"] or is_batch):
        raise click.UsageError(
            "--markers fit a model on one image; keep it with --save-model, and give it to the "
            "others with --model."
        )
    if values["priors"] and values["joint"]:
        raise click.UsageError("--priors fit each input by itself; leave out --joint.")
    if values["channels"] and is_batch:
        raise click.UsageError("--channels belong to one input; run each set of files by itself.")
    flags.check_shared(values)
    if values["suffix"] and not (is_batch and values["suffix"].startswith(".")):
        raise click.UsageError("--suffix is for a batch, and starts with a dot.")
    names_a_file = Path(output).exists() or output.lower().endswith(_IMAGE_SUFFIXES)
    is_store = Path(output).suffix.lower() == ".zarr"
    if is_batch and (is_store or (names_a_file and not Path(output).is_dir())):
        raise click.UsageError(
            "Several inputs need a folder as their output; to read slices as one volume, give "
            "their folder, or put their pattern in quotes."
        )
    for name in _FILES_OF_AN_INPUT if is_batch else ():
        if values[name] and values[name].name != str(values[name]):
            raise click.UsageError(
                f"In a batch, {values[name]} only ends each name; give no folder."
            )
    is_shaded = (
        choices.has_background(
            fit_options.get("method", "adaptive"), fit_options.get("features", ["intensity"])
        )
        and "thresholds" not in fit_options
    )
    if (values["corrected"] or values["shading_field"]) and not is_shaded:
        raise click.UsageError(
            "--save-corrected and --save-field need the adaptive method, on intensity."
        )
