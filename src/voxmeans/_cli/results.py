"""The result of `voxmeans segment`, as text."""

from typing import Any

import click

from voxmeans._cli.display import print_table, printable
from voxmeans._report import wording
from voxmeans._report.table import count_classes, grid, shape_table, table


def print_result(result: dict[str, Any], spacing_flag: str = "--spacing") -> None:
    click.echo(printable(grid(result, spacing_flag)))
    if result["method"]:
        _print_fit(result)
    for note in result["notes"]:
        click.echo(note)
    print_table(*table(result))
    if (shapes := shape_table(result))[1]:
        click.echo()
        print_table(*shapes)
    is_series = "frame" in result["classes"][0]
    for line in (
        None if is_series else wording.porosity(result["classes"]),
        wording.objects(result),
    ):
        if line:
            click.echo(printable(line))


def _print_fit(result: dict[str, Any]) -> None:
    k, features = count_classes(result), ", ".join(result["features"])
    way = wording.way(result)
    click.echo(f"{k} {'classes' if k > 1 else 'class'} by {way} on {features}")
    click.echo(result["description"])
    if choice := wording.choice_of_k(result):
        click.echo(printable(choice))
    if estimates := result["estimates"].items():
        click.echo(", ".join(f"{name} {value:.3g}" for name, value in estimates).capitalize())
    if result["padding"]:
        value = ", ".join(f"{one:g}" for one in result["padding"])
        click.echo(f"Padding of value {value} is left out of all figures.")
        if "skip_padding" in result["settings"]:  # a saved model and `reconstruct` refuse the flag
            click.echo("If that is a background that should count, add --no-skip-padding.")
    if not result["converged"]:
        click.echo(f"Not converged after {result['n_iter']} iterations; raise --max-num-iter.")
    present = {row["label"] for row in result["classes"] if row["count"]}
    if empty := sorted({row["label"] for row in result["classes"]} - present):
        is_shared = result["settings"].get("joint") or result["settings"].get("model")
        advice = "" if is_shared else "; a smaller -k may suit this image"
        click.echo(f"No pixel is in class {', '.join(map(str, empty))}{advice}.")


def print_batch(results: list[dict[str, Any]]) -> None:
    for result in results:
        if "classes" in result:
            click.secho(printable(result["input"]), bold=True)
            print_result(result)
            click.echo()
    print_table(
        ("Input", "Status", "Classes", "Model"),
        [
            (one["input"], one["status"], str(one.get("n_clusters", "-")), one.get("model_id", "-"))
            for one in results
        ],
    )
    if len({one["model_id"] for one in results if "model_id" in one}) > 1:
        click.echo(
            "A label means the same only in rows that share a model; --joint fits one to all."
        )
    for result in results:
        if "error" in result:
            click.echo(printable(f"{result['input']}: {result['error']}"))
