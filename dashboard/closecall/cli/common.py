"""What commands share: their options, their store, and how they print.

Command modules import only this, Typer and the `actions` package at the top, which keeps `--help` fast.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from closecall.model.errors import InputError, ProductionError

if TYPE_CHECKING:
    from closecall.actions.registry import Action
    from closecall.model.floors import Gate
    from closecall.store.engine.project import ProjectStore

R = TypeVar("R")

Db = Annotated[
    Path | None,
    typer.Option(
        "--db",
        callback=lambda path: _choose_database(path),
        help="The database. Default: CLOSECALL_DB, else one in your data folder.",
    ),
]
Key = Annotated[
    str,
    typer.Argument(
        metavar="KEY", help="A classifier that `closecall classifiers` lists, or KEY@2 for a version."
    ),
]
Name = Annotated[str, typer.Argument(metavar="NAME")]
Confused = Annotated[
    list[str] | None, typer.Option(metavar="LABEL", help="A label that it confuses. Repeat it for the other.")
]
DatasetName = Annotated[str | None, typer.Option("--dataset", help="Only this dataset. Default: all.")]
Explain = Annotated[bool, typer.Option("--explain", help="Also say how it was worked out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Since = Annotated[str | None, typer.Option(help="From this time: 2026-12-01, an ISO time, or 7d ago.")]
Until = Annotated[str | None, typer.Option(help="Before this time.")]
Metadata = Annotated[
    list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Only traces with this metadata.")
]
ResolvedModel = Annotated[
    str | None, typer.Option("--model", help="The resolved model. Default: the one that answered last.")
]
SliceField = Annotated[
    str | None, typer.Option("--by", metavar="FIELD", help="Also split it by this metadata field.")
]
SampleId = Annotated[
    int | None, typer.Option("--sample", metavar="ID", help="Use this sample's labels, and its scope.")
]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report to share.")]
Encoding = Annotated[str | None, typer.Option(help="The text's encoding, such as cp1252. Default: detected.")]
Search = Annotated[str | None, typer.Option(help="Only traces that contain this text.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

# What `--db` named, whether before or after the command.
chosen_database: ContextVar[Path | None] = ContextVar("db", default=None)

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _choose_database(path: Path | None) -> None:
    if path:
        chosen_database.set(path)


def open_store() -> "ProjectStore":
    from closecall.store.engine.location import database_path
    from closecall.store.engine.project import ProjectStore

    return ProjectStore(database_path(chosen_database.get()))


def act(action: "Action[..., R]", flags: Mapping[str, Any], doing: str | None = None, **hooks: Any) -> R:
    """Call an action by keyword, with each of a command's flags that it takes. Pass `locals()` as `flags`.

    `doing` titles a progress bar, and `hooks` are fields of the `Caller`.
    """
    from closecall.actions.registry import Caller

    try:
        with ExitStack() as stack:
            bar: dict[str, Any] = {"progress": stack.enter_context(progress_bar(doing))} if doing else {}
            caller = stack.enter_context(closing(Caller(open_store(), tell=say, **hooks | bar)))
            return action.call_with(caller, flags)
    except ProductionError as error:
        confirm(f"{error.message} Go ahead anyway?", False)
        return act(action, {**flags, "yes": True}, doing, **hooks)


def say_what_is_in_production(db: Path | None, *refs: str) -> None:
    """Name the version in production, for each of these classifiers that has several."""
    from closecall.store.classifiers.catalog import list_versions

    for key in dict.fromkeys(ref.partition("@")[0] for ref in refs):
        versions = list_versions(open_store(), key)
        for version in versions if len(versions) > 1 else []:
            if version.in_production:
                say(f"{version.ref} is in production.")


def every_row(action: "Action[..., Any]", flags: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the rows of a paged action, page after page."""
    from closecall.actions.registry import Caller

    return action.every_row(Caller(open_store()), dict(flags))


def read_json(written: str | None, flag: str) -> Any:
    import json

    try:
        return None if written is None else json.loads(written)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{flag} takes JSON, which this is not: {error}") from None


def printable(text: object) -> str:
    """Control codes in users' text could redraw the terminal."""
    return _CONTROL_CODES.sub("\N{REPLACEMENT CHARACTER}", str(text))


def say(message: str) -> None:
    """A message for the person, on stderr."""
    print(printable(message), file=sys.stderr)


def show(text: str) -> None:
    """The command's answer, on stdout."""
    print(printable(text))


def show_json(answer: object) -> None:
    """A model, or lists and dictionaries of models and plain values."""
    from pydantic_core import to_json

    print(to_json(answer, indent=2, by_alias=False, inf_nan_mode="null").decode())


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(
        *(Text(printable(header)).markup for header in headers), box=box.SIMPLE_HEAD, show_edge=False
    )
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def show_list(found: object, as_json: bool, rows: Iterable[Mapping[str, object]], if_none: str) -> None:
    """Print `found` as JSON, or else its rows as a table. With no row, say `if_none`."""
    if as_json:
        show_json(found)
    elif listed := list(rows):
        show_table(list(listed[0]), (list(row.values()) for row in listed))
    else:
        say(if_none)


def show_answer(found: object, as_json: bool, text: str) -> None:
    show_json(found) if as_json else show(text)


def say_each(heading: str, lines: Iterable[str]) -> None:
    for line in lines:
        say(f"{heading}: {line}")


def minute(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""


def start_of(text: str | None, length: int = 80) -> str:
    """Return the start of a trace's text on one line, for a table."""
    return " ".join((text or "").split())[:length]


def exit_by(gate: "Gate | None") -> None:
    """With no estimate a check neither passes nor fails, which the code for bad input says."""
    if gate is not None:
        say(gate.summary)
        raise typer.Exit({True: 0, False: 1, None: 2}[gate.passed])


def confirm(question: str, yes: bool) -> None:
    """Stops unless the person agrees. Without a terminal to ask on, `--yes` is needed."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{question} Add --yes to go ahead.")
    typer.confirm(printable(question), abort=True, err=True)


@contextmanager
def progress_bar(description: str, hidden: bool = False) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a `(done, total)` callback. The bar is drawn on stderr, and only on a terminal.

    Without a total it pulses, beside the time taken.
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[count]}"), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=hidden or not console.is_terminal
    ) as bar:
        task = bar.add_task(escape(printable(description)), total=None, count="")

        def advance(done: int, total: int | None) -> None:
            # `update` can neither take a total away, nor restart the clock of a bar that was full.
            bar.tasks[0].total, bar.tasks[0].finished_time = total, None
            bar.update(task, completed=done, count=f"{done:,}{f' of {total:,}' if total else ''}")

        yield advance


def how_to_label(sample: int) -> str:
    return (
        f"Label sample {sample} on the dashboard (`closecall serve`) at /review?sample={sample}, "
        f"or write a sheet with `closecall samples next {sample} > sheet.csv`."
    )
