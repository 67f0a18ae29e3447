"""The `closecall` command: gathers the commands and turns failures into messages and exit codes."""

import gc
import os
import sys
from typing import Annotated

import typer

from closecall.cli import (
    alerts,
    builtin,
    classifiers,
    compare,
    connections,
    floors,
    importing,
    imports,
    labels,
    links,
    live,
    maintenance,
    rates,
    results,
    runs,
    samples,
    serve,
    suites,
)
from closecall.cli.common import Db, db_before_command, say
from closecall.model.errors import ClosecallError

app = typer.Typer(
    help="Browse a classifier's answers, review the unsure ones, and choose a confidence floor.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, which may hold keys.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
# In the order that a newcomer needs them, which `--help` keeps.
for module in (
    serve,
    importing,
    imports,
    links,
    results,
    labels,
    samples,
    floors,
    rates,
    builtin,
    compare,
    connections,
    classifiers,
    runs,
    live,
    alerts,
    suites,
    maintenance,
):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"closecall {version('closecall')}")
        raise typer.Exit


@app.callback()
def _options(
    db: Db = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    db_before_command.set(db)


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(50_000)  # At the usual 700, collecting takes a fifth of the time that libraries load in.
    try:
        app(arguments, prog_name="closecall")
    except ClosecallError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        say("Error: Closecall ran out of memory. Close other programs, or split the file, and try again.")
        sys.exit(2)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. This keeps Python from flushing to it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(2)
