"""`voxmeans reconstruct`: its flags. The work is in `tomography`."""

from pathlib import Path
from typing import Any

import click

from voxmeans._base import choices
from voxmeans._cli import display, flags
from voxmeans._cli.grouped_help import GroupedCommand

_ONLY_WITH_SEGMENT = ("n_clusters", "save_image", "report", "preview", "csv")
_ONLY_WITHOUT = ("filter_name", "num_iter")
_NUMBER: dict[str, Any] = {"type": flags.positive, "metavar": "FLOAT"}


@click.command(cls=GroupedCommand, short_help="Reconstruct slices from X-ray projections.")
@click.argument("source", metavar="PROJECTIONS", type=flags.FILE)
@flags.output
@click.option("--segment", is_flag=True, help="Write the labels of the phases, not the slices.")
@flags.k
@click.option(
    "--method",
    type=click.Choice(list(dict.fromkeys(choices.CT_METHODS + choices.CT_ROUTES))),
    help="fbp, sirt, tv or lbp; with --segment, auto, fbp, joint or lbp.  "
    "[default: fbp; auto with --segment]",
)
@click.option(
    "--size",
    type=flags.size,
    metavar="N|auto",
    help="Pixels along a side; auto tries sizes on unused views.  [default: the detector's width]",
)
@click.option(
    "--voxel-size",
    **_NUMBER,
    help="The side of a slice's pixel.  [default: the detector's field over the size]",
)
@click.option(
    "--filter-name",
    type=click.Choice(choices.CT_FILTERS),
    help="The filter of fbp.  [default: ramp]",
)
@click.option(
    "--num-iter", type=click.IntRange(1, choices.MAX_ITERATIONS), help="SIRT steps.  [default: 100]"
)
@click.option(
    "--beam-hardening",
    type=flags.factor,
    metavar="FLOAT|auto",
    help="Take each line integral p to p + FLOAT p^2.  [default: auto with --segment, else 0]",
)
@click.option("--angles", type=flags.FILE, help="A text file of the angles, in degrees.")
@click.option(
    "--arc", **_NUMBER, help="Or the degrees that even views cover, the end not included."
)
@click.option("--center", type=float, help="The column of the axis.  [default: found]")
@click.option("--pixel-size", **_NUMBER, help="The width of a detector column.")
@click.option("--unit", help="The unit of the lengths, such as mm or um.")
@click.option("--source-origin", **_NUMBER, help="For a fan beam: from the source to the axis.")
@click.option(
    "--source-detector", **_NUMBER, help="For a fan beam: from the source to the detector."
)
@click.option("--flats", type=flags.FILE, help="Frames with the beam on and no object.")
@click.option("--darks", type=flags.FILE, help="Frames with the beam off.")
@click.option(
    "--counts/--line-integrals",
    default=None,
    help="What the projections are.  [default: counts if air is bright]",
)
@click.option(
    "--remove-stripes/--keep-stripes",
    default=True,
    help="Stripes in counts make rings in the slices.  [default: remove]",
)
@click.option("--save-image", type=flags.FILE, help="With --segment, also write the slices.")
@flags.report
@flags.preview
@flags.csv
@flags.workers
@flags.scheduler
@flags.as_json
@flags.force
@click.pass_context
def reconstruct(context: click.Context, /, source: Path, **values: Any) -> None:
    """Reconstruct slices from X-ray projections, and optionally split them into phases.

    PROJECTIONS is Data Exchange or NXtomo HDF5, or a TIFF stack, folder or .npy file on the axes
    (angle, column) or (angle, row, column).
    """
    is_segmented = values["segment"]
    for name in _ONLY_WITHOUT if is_segmented else _ONLY_WITH_SEGMENT:
        if values[name] is not None:
            state = "with" if is_segmented else "without"
            raise click.UsageError(f"--{name.replace('_', '-')} has no effect {state} --segment.")
    methods = choices.CT_ROUTES if is_segmented else choices.CT_METHODS
    if values["method"] not in (None, *methods):
        raise click.UsageError(f"--method must here be one of {', '.join(methods)}.")
    for name, method in zip(_ONLY_WITHOUT, ("fbp", "sirt"), strict=True):
        if values[name] and (values["method"] or "fbp") != method:
            raise click.UsageError(f"--{name.replace('_', '-')} is only for --method {method}.")
    if (values["source_origin"] is None) != (values["source_detector"] is None):
        raise click.UsageError("A fan beam needs both --source-origin and --source-detector.")
    for first, second in (
        ("angles", "arc"),
        ("workers", "scheduler"),
        ("voxel_size", "size" if values["size"] == "auto" else ""),
    ):
        if values[first] and values.get(second):
            raise click.UsageError(f"Give --{first.replace('_', '-')} or --{second}, not both.")

    from voxmeans._cli import results
    from voxmeans._pipeline import tomography

    with display.progress() as progress:
        result = tomography.run(source, flags.command_line(context), values, progress)
    if values["as_json"]:
        display.print_json(result)
    elif is_segmented:
        results.print_result(result, "--pixel-size")
    else:
        click.echo("\n".join(result["notes"]))
