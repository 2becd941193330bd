"""Tables on stdout, and progress on stderr."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import click


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=1))


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Plain and never wrapped, so that no digit is lost in a narrow terminal or a pipe."""
    rows = [[printable(cell) for cell in cells] for cells in rows]
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    for number, cells in enumerate([columns, *rows]):
        line = "  ".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        click.secho(line, bold=number == 0)


def printable(text: str) -> str:
    """A file's name may hold codes that a terminal would obey, or bytes that are no text."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None] | None]:
    """Give a progress callback for a terminal, and say when the first run has to compile."""
    from voxmeans._base.jit import on_compile

    said = False

    def say_once() -> None:
        nonlocal said
        if not said:
            print(
                "Compiling for this kind of input; later runs skip this if it can be cached.",
                file=sys.stderr,
            )
        said = True

    with ExitStack() as stack:
        stack.enter_context(on_compile(say_once))
        if not sys.stderr.isatty():
            yield None
            return
        from rich.console import Console
        from rich.progress import Progress

        bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
        task = bar.add_task("Starting", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
