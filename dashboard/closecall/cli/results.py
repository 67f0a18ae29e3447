"""The commands for listing and exporting results and traces."""

import sys
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from closecall import actions
from closecall.cli.common import every_row, open_store
from closecall.cli.options import DatasetName, Metadata, Search, Since, Until
from closecall.cli.terminal import minute, progress_bar, say, show, show_list, start_of
from closecall.model.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from closecall.model.traces import Trace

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
    floor: Annotated[
        str | None, typer.Option(help="Mark answers as low by this floor, not the stored one.")
    ] = None,
    outcome: Annotated[
        list[str] | None, typer.Option(help="pass, weak, disagreement, classified, skipped or error.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option(help="Only results that chose this label.")] = None,
    trace_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the results of this trace.")
    ] = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    dataset: DatasetName = None,
    metadata: Metadata = None,
    limit: Limit = None,
    form: Annotated[Literal["table", "jsonl", "csv", "parquet"], typer.Option("--format")] = "table",
) -> None:
    """List or export the classifiers' answers."""
    from closecall.model.results import leading_labels
    from closecall.model.values import rounded_down
    from closecall.store.results.stored import count_results, list_results
    from closecall.workflows.data.export import write_results

    store, wanted = open_store(), actions.results.result_filter(key, locals())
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
    has_outcomes = any(result.outcome != "classified" for result in shown)
    rows = (
        {
            "Trace": result.trace_id,
            "Input": start_of(result.preview, 40),
            "Classifier": f"{result.classifier}@{result.version}",
            "Answer": result.choice,
            "Confidence": rounded_down(result.confidence) + (" low" if result.low_confidence else ""),
            **({"Outcome": result.outcome} if has_outcomes else {}),
            "Gold label": result.gold,
            "Probabilities or reason": leading_labels(result),
        }
        for result in shown
    )
    show_list(shown, False, rows, "")
    if any(result.confidence is not None and result.probabilities for result in shown):
        say("Confidence is the classifier's own figure, and may differ from its answer's probability.")
    if len(shown) < total:
        say(
            f"Showing the first {len(shown):,} of {total:,}. Add --limit N for more, or --format csv to export."
        )


@commands.command()
def traces(
    trace_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this trace in full.")] = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    dataset: DatasetName = None,
    metadata: Metadata = None,
    include_empty: Annotated[bool, typer.Option("--all", help="Include traces without text.")] = False,
    limit: Limit = None,
    form: Annotated[Literal["table", "jsonl"], typer.Option("--format")] = "table",
) -> None:
    """List or export traces, or read one."""
    from closecall.workflows.data.export import write_jsonl

    found = every_row(actions.results.traces, locals())
    if trace_id is not None:
        found = iter(named := list(found))
        if not named:
            raise NotFoundError(f"No trace with the id {trace_id} matches. `closecall traces` lists them.")
        if form == "table":
            show("\n\n".join(map(_in_full, named)))
            return
    if form == "jsonl":
        file = sys.stdout.buffer
        with progress_bar("Exporting", hidden=file.isatty()) as progress:
            for done, trace in enumerate(islice(found, limit), 1):
                write_jsonl([trace.model_dump(mode="json", exclude={"key"})], file)
                progress(done, None)
        return
    shown = list(islice(found, _TABLE_ROWS if limit is None else limit))
    rows = (
        {
            "Id": trace.id,
            "Dataset": trace.dataset,
            "Time (UTC)": minute(trace.timestamp),
            "Messages": len(trace.conversation),
            "Input": start_of(trace.input),
        }
        for trace in shown
    )
    show_list(shown, False, rows, "No traces with text match. `closecall import FILE` adds some.")
    if next(found, None):
        say(f"Showing the first {len(shown):,}. Add --limit N for more, or --format jsonl to export.")


def _in_full(trace: "Trace") -> str:
    when = f", {trace.timestamp:%Y-%m-%d %H:%M} UTC" if trace.timestamp else ""
    lines = [f"Trace {trace.id}, in the dataset {trace.dataset}{when}"]
    lines += [f"  {field}: {value}" for field, value in trace.metadata.items()]
    for said in trace.conversation:
        calls = [f"[{call.name}({call.arguments})]" for call in said.tool_calls]
        lines.append("\n" + " ".join(filter(None, [f"{said.role}:", said.content, *calls])))
    return "\n".join(lines if trace.conversation else [*lines, "This trace has no text."])
