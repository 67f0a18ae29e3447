"""How commands print and ask. Answers go to stdout, and messages and progress to stderr."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from closecall.model.errors import InputError

if TYPE_CHECKING:
    pass

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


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
