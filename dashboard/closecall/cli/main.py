"""The `closecall` command: gathers the commands and turns failures into messages and exit codes."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from closecall.cli.common import chosen_database
from closecall.cli.terminal import say
from closecall.model.errors import ClosecallError, InputError

_FEATURES = "classifiers compare connections data floors improve monitoring results review runs users"
_HELP = ["-h", "--help"]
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
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _offer(next(option for option in self.params if option.name == "db"), self)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:
            # Typer names a missing argument, and does not say what it is.
            error.message = error.message or getattr(error.param, "help", None) or ""
            raise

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
        chosen_database.set(None)
        return super().parse_args(ctx, args)


def _offer(option: Any, command: Any) -> None:
    """Give an option to every command below this one."""
    for below in getattr(command, "commands", {}).values():
        if below.callback and all(own.name != option.name for own in below.params):
            below.params.append(option)
        _offer(option, below)


def _refuse_repeats(command: Any, arguments: list[str], seen: set[str]) -> None:
    """Typer would keep only the last value of an option that is given twice."""
    try:
        # A command keeps the help option of its first parse, so this one must know `-h` too.
        parser = command.make_parser(typer.Context(command, help_option_names=_HELP))
        _, rest, given = parser.parse_args(list(arguments))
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
    context_settings={"help_option_names": _HELP, "max_content_width": 110},
)
for feature in _FEATURES.split():
    app.add_typer(import_module(f"closecall.cli.{feature}").commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"closecall {version('closecall')}")
        raise typer.Exit


@app.callback()
def _options(
    db: Annotated[
        Path | None,
        typer.Option(
            callback=lambda path: path and chosen_database.set(path),
            expose_value=False,
            help="The database. Default: CLOSECALL_DB, else one in your data folder.",
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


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
