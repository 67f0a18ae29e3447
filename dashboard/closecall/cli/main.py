"""The `closecall` command: gathers the commands and turns failures into messages and exit codes."""

import gc
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from closecall.cli import (
    classifiers,
    compare,
    connections,
    data,
    floors,
    improve,
    monitoring,
    results,
    review,
    runs,
    users,
)
from closecall.cli.common import Db, db_before_command, say
from closecall.model.errors import ClosecallError, InputError

# How `--help` groups the commands.
JOBS = {
    "Start here": "demo import serve calibrate sample",
    "Browse": "status results traces labels report rates weekly",
    "Label": "samples queue review reviews relabel new-option modes",
    "Use a floor": "improve floor decide recheck alerts",
    "Write and run classifiers": "suggest add classifiers test sharpen run runs live spending builtin train",
    "Compare and check": "compare leaderboard not-fitted check cases",
    "Connect": "connect connections link links pull push mcp",
    "Share with a team": "users work reviewers set-aside activity",
    "Look after the data": "imports backup restore export delete",
}


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        widest = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [
                        (name.ljust(widest), self.commands[name].get_short_help_str(200))
                        for name in names.split()
                    ]
                )

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(self, args, set())
        return super().parse_args(ctx, args)


def _refuse_repeats(command: Any, arguments: list[str], seen: set[str]) -> None:
    """Typer would keep only the last value of an option that is given twice."""
    try:
        _, rest, given = command.make_parser(typer.Context(command)).parse_args(list(arguments))
    except typer.TyperException:
        return  # The real parse reports it, with the command's usage.
    for option in (one for one in given if isinstance(one, TyperOption) and not one.multiple):
        if option.secondary_opts and option.opts[0] in arguments and option.secondary_opts[0] in arguments:
            raise InputError(f"Give either {option.opts[0]} or {option.secondary_opts[0]}, not both.")
        if option.opts[0] in seen and not option.is_flag:
            raise InputError(f"{option.opts[0]} was given more than once, and takes one value. Keep one.")
        seen.add(option.opts[0])
    if rest and (subcommand := getattr(command, "commands", {}).get(rest[0])):
        _refuse_repeats(subcommand, rest[1:], seen)


app = typer.Typer(
    cls=_Commands,
    help="Browse a classifier's answers, review the unsure ones, and choose a confidence floor.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, which may hold keys.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (
    classifiers,
    compare,
    connections,
    data,
    floors,
    improve,
    monitoring,
    results,
    review,
    runs,
    users,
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
