"""`run`, `test` and `runs`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from closecall.cli.common import (
    AsJson,
    DatasetName,
    Db,
    Since,
    Until,
    Yes,
    db_before_command,
    moment,
    open_store,
    say,
    show,
    show_table,
)
from closecall.cli.run_terminal import carry_out, warn

commands = typer.Typer()
run_commands = typer.Typer()
commands.add_typer(run_commands, name="runs")

RunId = Annotated[int, typer.Argument(metavar="ID", help="From `closecall runs`.")]
ConnectionName = Annotated[str | None, typer.Option("--connection", help="Instead of the classifier's own.")]


@commands.command()
def run(
    keys: Annotated[list[str], typer.Argument(metavar="KEY...", help="Classifiers, or KEY@2 for a version.")],
    since: Since = None,
    until: Until = None,
    dataset: DatasetName = None,
    search: Annotated[str | None, typer.Option(help="Only traces that contain this text.")] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Only traces with this metadata.")
    ] = None,
    sample: Annotated[int | None, typer.Option(help="A random draw of this many matching traces.")] = None,
    limit: Annotated[int | None, typer.Option(help="At most this many unanswered traces.")] = None,
    trials: Annotated[int, typer.Option(help="Ask this many times, to see how stable the labels are.")] = 1,
    only_failed: Annotated[bool, typer.Option("--only-failed", help="Only retry errors.")] = False,
    max_cost: Annotated[float | None, typer.Option(help="Stop before spending more US dollars.")] = None,
    connection: ConnectionName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show calls, tokens and cost.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Run classifiers over the traces that they have not answered."""
    from closecall.model.errors import InputError
    from closecall.model.runs import RunRequest
    from closecall.reports.runs import describe_plan, why_nothing_to_run
    from closecall.workflows.runs.backfills import plan_run

    if any("=" not in pair for pair in metadata or []):
        raise InputError("--metadata takes FIELD=VALUE, such as --metadata channel=web.")
    wanted = {"since": moment(since), "until": moment(until), "dataset": dataset, "search": search}
    request = RunRequest.parse(
        {
            "classifiers": keys,
            "traces": wanted | {"metadata": dict(pair.split("=", 1) for pair in metadata or [])},
            "sample": sample,
            "limit": limit,
            "trials": trials,
            "only_failed": only_failed,
            "max_cost": max_cost,
            "connection": connection,
        }
    )
    store = open_store(db)
    plan = plan_run(store, request)
    if not dry_run:
        carry_out(store, plan, yes, as_json)
    elif as_json:
        figures = {"traces": len(plan.pending.keys), **plan.estimate.model_dump(), "warnings": plan.warnings}
        print(json.dumps(figures, indent=2))
    else:
        show(describe_plan(plan) if plan.pending.keys else why_nothing_to_run(plan))
        warn(plan.warnings)


@commands.command("test")
def try_out(
    classifier: Annotated[str, typer.Argument(metavar="FILE|KEY", help="A classifier file, or a saved one.")],
    limit: Annotated[int, typer.Option(help="How many of the newest traces.")] = 5,
    dataset: DatasetName = None,
    connection: ConnectionName = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Try a classifier on a few traces, storing nothing."""
    from closecall.importers.definitions.classifiers import read_definitions
    from closecall.model.explain import leading_labels
    from closecall.model.filters import TraceFilter
    from closecall.model.numbers import decimal
    from closecall.workflows.runs.asking import Tried, try_definition
    from closecall.workflows.runs.backfills import classifier_to_try

    store = open_store(db)
    path = Path(classifier)
    asked = (
        read_definitions(path) if path.suffix or path.is_file() else [classifier_to_try(store, classifier)]
    )
    tried: list[tuple[str, Tried]] = []
    for one in asked:
        tried += [
            (one.key, t) for t in try_definition(store, one, limit, connection, TraceFilter(dataset=dataset))
        ]
    if as_json:
        rows = [
            {
                "trace_id": t.trace.id,
                "classifier": key,
                **t.answer.model_dump(),
                "score": t.score,
                "outcome": t.outcome,
            }
            for key, t in tried
        ]
        print(json.dumps(rows, indent=2))
    else:
        show_table(
            ["Trace", "Classifier", "Choice", "Confidence", "Outcome", "Why"],
            (
                [
                    t.trace.id,
                    key,
                    t.answer.choice,
                    decimal(t.answer.confidence),
                    t.outcome,
                    leading_labels(t.answer),
                ]
                for key, t in tried
            ),
        )
        say("Nothing was stored.")
    raise typer.Exit(1 if any(t.outcome == "error" for _, t in tried) else 0)


@run_commands.callback(invoke_without_command=True)
def runs(
    context: typer.Context,
    classifier: Annotated[str | None, typer.Option(metavar="KEY", help="Only this classifier's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="The newest this many.")] = 20,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """List, cancel or resume runs."""
    if context.invoked_subcommand:
        db_before_command.set(db or db_before_command.get())
        return
    from closecall.reports.runs import describe_progress
    from closecall.workflows.runs.backfills import list_runs

    found = list_runs(open_store(db), classifier, limit)
    if as_json:
        print(json.dumps([one.model_dump(mode="json") for one in found], indent=2))
    elif not found:
        say("There are no runs yet. Start one with `closecall run KEY`.")
    else:
        show_table(
            ["Run", "Started (UTC)", "Classifiers", "Status", "Progress", "Note"],
            (
                [
                    one.id,
                    f"{one.created_at:%Y-%m-%d %H:%M}",
                    ", ".join(one.versions),
                    one.status,
                    describe_progress(one),
                    " ".join(filter(None, [one.message, *one.notes])),
                ]
                for one in found
            ),
        )


@run_commands.command()
def cancel(run_id: RunId, db: Db = None) -> None:
    """Stop a run, wherever it was started. Its answers stay."""
    from closecall.workflows.runs.backfills import cancel_run

    status = cancel_run(open_store(db), run_id).status
    show(
        f"Run {run_id} is stopping." if status == "running" else f"Run {run_id} has already ended: {status}."
    )


@run_commands.command()
def resume(
    run_id: RunId,
    only_failed: Annotated[bool, typer.Option("--only-failed", help="Only retry its errors.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Go on with the traces that a run set out to answer."""
    from closecall.workflows.runs.backfills import plan_resume

    store = open_store(db)
    carry_out(store, plan_resume(store, run_id, only_failed), yes, as_json)
