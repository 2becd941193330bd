"""The result of `voxmeans segment`, as text."""

from typing import Any

import click

from voxmeans._cli.display import print_table, printable
from voxmeans._report.table import count_classes, grid, table

_GUIDES = ("markers", "thresholds", "priors")


def print_result(result: dict[str, Any]) -> None:
    k = count_classes(result)
    features = ", ".join(result["features"])
    click.echo(printable(grid(result)))
    way = next((name for name in _GUIDES if result["settings"].get(name)), result["method"])
    click.echo(f"{k} {'classes' if k > 1 else 'class'} by {way} on {features}")
    click.echo(result["description"])
    if evidence := result["evidence"]:
        scores = zip(evidence["candidates"], evidence["scores"], strict=True)
        kind = (
            "Odds that the classes differ"
            if evidence["criterion"] == "odds"
            else "How clear the k-th peak of the histogram is"
        )
        click.echo(
            f"k is automatic; the runner-up is {evidence['runner_up']}. {kind} (1 is enough): "
            f"{', '.join(f'k={k} {score:.3g}' for k, score in list(scores)[-7:])}"
        )
    if result["estimates"]:
        click.echo(
            ", ".join(
                f"{name} {value:.3g}" for name, value in result["estimates"].items()
            ).capitalize()
        )
    if result["padding"]:
        value = ", ".join(f"{one:g}" for one in result["padding"])
        click.echo(f"Padding of value {value} is left out of all figures.")
    if not result["converged"]:
        click.echo(f"Not converged after {result['n_iter']} iterations; raise --max-num-iter.")
    present = {row["label"] for row in result["classes"] if row["count"]}
    if empty := sorted({row["label"] for row in result["classes"]} - present):
        is_shared = result["settings"].get("joint") or result["settings"].get("model")
        advice = "" if is_shared else "; a smaller -k may suit this image"
        click.echo(f"No pixel is in class {', '.join(map(str, empty))}{advice}.")
    for note in result["notes"]:
        click.echo(note)
    print_table(*table(result))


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
