"""The result of `voxmeans segment`, as text."""

from typing import Any

import click

from voxmeans._cli.display import number, print_table


def print_result(result: dict[str, Any]) -> None:
    k = result["n_clusters"]
    click.echo(
        f"{k} class{'es' * (k > 1)} by {result['method']} on {', '.join(result['features'])}"
    )
    if evidence := result["evidence"]:
        scores = zip(evidence["candidates"], evidence["scores"], strict=True)
        click.echo(
            f"k is automatic; the runner-up is {evidence['runner_up']}. "
            "Peak scores, which make a class from 1 up: "
            f"{', '.join(f'k={k} {score:.2f}' for k, score in list(scores)[-7:])}"
        )
    if result["estimates"]:
        click.echo(
            ", ".join(
                f"{name} {value:.3g}" for name, value in result["estimates"].items()
            ).capitalize()
        )
    if result["padding"]:
        click.echo(
            f"Padding of value {number(list(result['padding']))} is left out of all figures."
        )
    if not result["converged"]:
        click.echo(f"Not converged after {result['n_iter']} iterations; raise --max-num-iter.")
    rows = result["classes"]
    columns = {
        "Label": [str(row["label"]) for row in rows],
        "Count": [str(row["count"]) for row in rows],
        "Fraction": [f"{row['fraction']:.3%}" for row in rows],
    }
    if rows and "sample_fraction" in rows[0]:
        columns["In sample"] = [f"{row['sample_fraction']:.3%}" for row in rows]
    for key, power in (("area", "^2"), ("volume", "^3"), ("mean", ""), ("std", "")):
        if rows and key in rows[0]:
            unit = f" ({result['unit']}{power})" if power and result["unit"] else ""
            columns[key.capitalize() + unit] = [number(row[key]) for row in rows]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
