"""The `voxmeans` command. It only presents what the library does."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

import click

from voxmeans import __version__
from voxmeans._cli.compare_command import compare
from voxmeans._cli.display import printable
from voxmeans._cli.measure_command import measure
from voxmeans._cli.phantom_command import phantom
from voxmeans._cli.reconstruct_command import reconstruct
from voxmeans._cli.segment_command import segment
from voxmeans._pipeline.messages import DATA_ERRORS, UsageError, one_line

BAD_DATA, BAD_USAGE, INTERRUPTED = 1, 2, 130


@click.group(
    commands=[segment, measure, reconstruct, compare, phantom],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="voxmeans")
def command() -> None:
    """Split images and volumes into their materials, tissues or textures."""


def run(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit code. An error is one line, with no traceback."""
    try:
        return command.main(arguments, "voxmeans", standalone_mode=False, obj=arguments) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return error.exit_code
    except click.ClickException as error:
        message, code = error.format_message(), error.exit_code
    except UsageError as error:
        message, code = str(error), BAD_USAGE
    except (click.Abort, KeyboardInterrupt):
        message, code = "Interrupted.", INTERRUPTED
    except DATA_ERRORS as error:
        message, code = one_line(error), BAD_DATA
    click.echo(f"Error: {printable(' '.join(message.split()))}", err=True)
    return code


def main() -> None:
    # Nothing here gains from BLAS threads, and starting them is slow.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Numba's import makes many objects that live to the end; looking through them takes a third
    # of a short run.
    gc.set_threshold(500_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a job's time limit cleans up too
    for stream in (sys.stdout, sys.stderr):  # a Windows pipe has only 256 letters
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
