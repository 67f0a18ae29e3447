"""`labels` and `sample`."""

import sys
from itertools import chain, islice
from typing import Annotated, Literal

import typer

from closecall.cli.common import AsJson, DatasetName, Db, Key, open_store, say, show, show_table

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
    from closecall.workflows.review.label_export import each_label, write_labels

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
            ["Trace", "Question", "Label", "Reviewer", "Source", "Representative", "Note"],
            (
                [
                    given.trace_id,
                    given.question,
                    given.label,
                    given.reviewer,
                    given.source,
                    "yes" if given.representative else "no",
                    given.note,
                ]
                for given in first
            ),
        )
        if next(found, None):
            say(f"Showing the first {_TABLE_ROWS}. Use --format csv or jsonl for all.")


@commands.command()
def sample(
    key: Key,
    size: Annotated[int, typer.Option(help="How many traces. It cannot be changed later.")],
    dataset: DatasetName = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Draw a random sample of a classifier's traces, to review blind."""
    from closecall.model.numbers import counted
    from closecall.store.classifiers.catalog import find_version
    from closecall.workflows.samples.sampling import draw_random_sample

    store = open_store(db)
    drawn = draw_random_sample(store, find_version(store, key), size, dataset)
    if as_json:
        keys = {"id", "classifier", "question", "dataset", "size", "population", "round"}
        print(drawn.model_dump_json(include=keys, indent=2))
    else:
        show(
            f"Sample {drawn.id}: {drawn.size:,} of {counted(drawn.population, 'trace')}, round {drawn.round}."
        )
    say(f"Label it on the dashboard (`closecall serve`), at /review?sample={drawn.id}")
