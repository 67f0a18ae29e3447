"""`results` and `traces`."""

import sys
from itertools import islice
from typing import Annotated, Literal

import typer

from closecall.cli.common import (
    DatasetName,
    Db,
    Metadata,
    Search,
    Since,
    Until,
    open_store,
    progress_bar,
    say,
    show_table,
)

commands = typer.Typer()

_TABLE_ROWS = 20

Limit = Annotated[
    int | None, typer.Option(min=0, help=f"At most this many. Default: {_TABLE_ROWS} in a table.")
]


@commands.command()
def results(
    key: Annotated[str | None, typer.Argument(help="A classifier, or KEY@2. Default: all.")] = None,
    low_confidence: Annotated[
        bool, typer.Option("--low-confidence", help="Only those below the floor.")
    ] = False,
    floor: Annotated[str | None, typer.Option(help="Tag by this floor instead of the stored one.")] = None,
    outcome: Annotated[
        list[str] | None, typer.Option(help="pass, weak, disagreement, classified, skipped or error.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option(help="Only results that chose this label.")] = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    dataset: DatasetName = None,
    metadata: Metadata = None,
    limit: Limit = None,
    form: Annotated[Literal["table", "jsonl", "csv", "parquet"], typer.Option("--format")] = "table",
    db: Db = None,
) -> None:
    """List or export results."""
    from closecall.model.errors import InputError
    from closecall.model.results import ResultFilter, leading_labels
    from closecall.model.values import rounded_down
    from closecall.store.results.stored import count_results, list_results
    from closecall.workflows.data.export import write_results

    store = open_store(db)
    wanted = ResultFilter.parse(
        {
            "classifier": key,
            "low_confidence": low_confidence,
            "floor": floor,
            "outcomes": outcome or [],
            "labels": label or [],
            "search": search,
            "since": since,
            "until": until,
            "dataset": dataset,
            "metadata": metadata,
        }
    )
    if form == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text. Send it to a file: --format parquet > results.parquet")
    # Counting first also means that a wrong name fails before any of a file is written.
    total = count_results(store, wanted)
    if form != "table":
        file, total = sys.stdout.buffer, min(total, total if limit is None else limit)
        with progress_bar("Exporting", hidden=file.isatty()) as progress:
            write_results(store, wanted, form, file, limit, lambda done: progress(done, total))
        return
    if not total:
        say("No results match. `closecall import FILE` adds some.")
        return
    shown = list_results(store, wanted, min(total, _TABLE_ROWS if limit is None else limit))
    show_table(
        ["Trace", "Classifier", "Choice", "Confidence", "Outcome", "Gold", "Why"],
        (
            [
                result.trace_id,
                f"{result.classifier}@{result.version}",
                result.choice,
                rounded_down(result.confidence) + (" low" if result.low_confidence else ""),
                result.outcome,
                result.gold,
                leading_labels(result),
            ]
            for result in shown
        ),
    )
    if len(shown) < total:
        say(f"Showing {len(shown):,} of {total:,}. Use --limit or --format for more.")


@commands.command()
def traces(
    search: Search = None,
    since: Since = None,
    until: Until = None,
    dataset: DatasetName = None,
    include_empty: Annotated[bool, typer.Option("--all", help="Include traces without text.")] = False,
    limit: Limit = None,
    form: Annotated[Literal["table", "jsonl"], typer.Option("--format")] = "table",
    db: Db = None,
) -> None:
    """List or export traces."""
    from closecall.model.results import TraceFilter
    from closecall.workflows.data.export import each_trace, write_jsonl

    wanted = TraceFilter.parse({"search": search, "since": since, "until": until, "dataset": dataset})
    found = each_trace(open_store(db), wanted, with_text=not include_empty)
    if form == "jsonl":
        file = sys.stdout.buffer
        with progress_bar("Exporting", hidden=file.isatty()) as progress:
            for done, trace in enumerate(islice(found, limit), 1):
                write_jsonl([trace.model_dump(mode="json", exclude={"key"})], file)
                progress(done, None)
        return
    shown = list(islice(found, _TABLE_ROWS if limit is None else limit))
    if not shown:
        say("No traces with text match. `closecall import FILE` adds some.")
        return
    show_table(
        ["Id", "Dataset", "Time (UTC)", "Messages", "Input"],
        (
            [
                trace.id,
                trace.dataset,
                trace.timestamp and f"{trace.timestamp:%Y-%m-%d %H:%M}",
                len(trace.conversation),
                " ".join((trace.input or "").split())[:80],
            ]
            for trace in shown
        ),
    )
    if next(found, None):
        say(f"Showing the first {len(shown):,}. Use --limit or --format jsonl for more.")
