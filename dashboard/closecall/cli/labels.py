"""`labels`."""

import sys
from itertools import chain, islice
from typing import Annotated, Literal

import typer

from closecall.cli.common import DatasetName, Db, open_store, say, show_table

commands = typer.Typer()

_TABLE_ROWS = 20


@commands.command()
def labels(
    key: Annotated[
        str | None, typer.Argument(help="Only the labels of this classifier's question. Default: all.")
    ] = None,
    dataset: DatasetName = None,
    form: Annotated[Literal["table", "jsonl", "csv"], typer.Option("--format")] = "table",
    db: Db = None,
) -> None:
    """List or export gold labels, reviewed and imported."""
    from closecall.store.classifiers.catalog import find_version
    from closecall.workflows.data.export import each_label, write_labels

    store = open_store(db)
    found = each_label(store, None if key is None else find_version(store, key).question, dataset)
    # Reading first means that a wrong name fails before any of a file is written.
    first = list(islice(found, _TABLE_ROWS))
    if not first:
        say("No labels yet. Give some on the Review page, or import a file that has them.")
    if form != "table":
        write_labels(chain(first, found), form, sys.stdout.buffer)
    elif first:
        show_table(
            ["Trace", "Question", "Label", "Reviewer", "Source", "Blind", "Note"],
            (
                [
                    given.trace_id,
                    given.question,
                    given.label,
                    given.reviewer,
                    given.source,
                    {True: "yes", False: "no", None: ""}[given.blind],
                    given.note,
                ]
                for given in first
            ),
        )
        if next(found, None):
            say(f"Showing the first {_TABLE_ROWS}. Use --format csv or jsonl for all.")
