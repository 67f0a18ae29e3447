"""The commands for running classifiers, on stored traces and live."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from closecall import actions
from closecall.cli.common import act, open_store
from closecall.cli.options import AsJson, Confused, DatasetName, Encoding, Metadata, Search, Since, Until, Yes
from closecall.cli.terminal import (
    confirm,
    minute,
    progress_bar,
    say,
    say_each,
    show,
    show_json,
    show_list,
    show_table,
)

if TYPE_CHECKING:
    from closecall.actions.registry import Action
    from closecall.model.runs import Run, RunPlan
    from closecall.store.engine.sql import Store


_INTERRUPTED = 130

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
    search: Search = None,
    metadata: Metadata = None,
    sample: Annotated[int | None, typer.Option(help="A random draw of this many matching traces.")] = None,
    limit: Annotated[int | None, typer.Option(help="At most this many unanswered traces.")] = None,
    trials: Annotated[int, typer.Option(help="Ask this many times, to see how stable the labels are.")] = 1,
    only_failed: Annotated[bool, typer.Option("--only-failed", help="Only retry errors.")] = False,
    max_cost: Annotated[float | None, typer.Option(help="Stop before spending more US dollars.")] = None,
    connection: Annotated[
        list[str] | None,
        typer.Option(help="Instead of the classifier's own. Repeat it to try several models."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show calls, tokens and cost.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Run classifiers over the traces that they have not answered."""
    first = {"connection": connection[0] if connection else None}
    flags = locals() | {"request": actions.runs.run_request(keys, locals() | first)}
    if connection and len(set(connection)) > 1:
        _run_on_each(connection, flags)
        return
    if not dry_run:
        _carry_out(actions.runs.run, flags)
        return
    estimate = act(actions.runs.estimate_run, flags)
    if as_json:
        show_json(estimate)
    else:
        show(estimate.summary)
        say_each("Warning", estimate.warnings)


def _run_on_each(connections: list[str], flags: Mapping[str, Any]) -> None:
    """Show every price, ask once, and run on each connection in turn."""
    from closecall.actions.registry import Caller

    store, runs = open_store(), []
    requests = actions.runs.request_for_each(Caller(store), flags["request"], connections)
    estimates = [act(actions.runs.estimate_run, {**flags, "request": request}) for request in requests]
    for request, estimate in zip(requests, estimates, strict=True):
        (show if flags["dry_run"] and not flags["as_json"] else say)(
            f"{request.connection}: {estimate.summary}"
        )
    if not flags["dry_run"]:
        confirm(f"Start these {len(requests)} runs?", flags["yes"] or not any(one.calls for one in estimates))
    for request in [] if flags["dry_run"] else requests:
        with suppress(actions.runs.NothingToRunError):
            ended = act(
                actions.runs.run, {**flags, "request": request}, carry_out=partial(_ask_and_watch, yes=True)
            )
            _report(store, ended, flags["as_json"])
            runs.append(ended)
            if ended.status == "interrupted":
                break
    if flags["as_json"]:
        show_json(estimates if flags["dry_run"] else runs)
    if runs:
        say(f"Next: `closecall leaderboard {flags['keys'][0]}`.")
    raise typer.Exit(max(map(_exit_code, runs), default=0))


@commands.command("test")
def try_out(
    classifier: Annotated[str, typer.Argument(metavar="FILE|KEY", help="A classifier file, or a saved one.")],
    limit: Annotated[int, typer.Option(help="How many traces, the newest first.")] = 5,
    dataset: DatasetName = None,
    connection: ConnectionName = None,
    encoding: Encoding = None,
    search: Search = None,
    mistakes: Annotated[
        bool, typer.Option("--mistakes", help="Take traces that it got wrong, and some that it got right.")
    ] = False,
    confused: Confused = None,
    as_json: AsJson = False,
) -> None:
    """Try a classifier on a few traces, storing no answer."""
    from closecall.model.results import leading_labels
    from closecall.model.values import rounded_down

    tried = act(actions.classifiers.test, locals())
    if as_json:
        show_json([one.row for one in tried])
    elif mistakes or confused:
        from closecall.workflows.classifiers.sharpening import tally_in_words

        show(tally_in_words(tried) + "\n")
        changes = [(t.trace.id, t.gold, t.before, t.answer.choice or t.answer.error, t.change) for t in tried]
        show_table(["Trace", "Gold label", "Before", "After", "Change"], changes)
    else:
        rows = [
            (
                t.trace.id,
                t.classifier,
                t.answer.choice,
                rounded_down(t.answer.confidence),
                t.outcome,
                leading_labels(t.answer),
            )
            for t in tried
        ]
        show_table(
            ["Trace", "Classifier", "Answer", "Confidence", "Outcome", "Probabilities or reason"], rows
        )
        say("No answer was stored.")
    raise typer.Exit(1 if any(one.outcome == "error" for one in tried) else 0)


@commands.command()
def spending(since: Since = None, as_json: AsJson = False) -> None:
    """Show the calls that went through each connection, and what they cost."""
    from closecall.reports.runs import describe_cost

    found = act(actions.runs.spending, locals())
    rows = (
        {
            "Connection": b.connection,
            "For": b.purpose,
            "Calls answered": f"{b.calls:,}",
            "Cost": describe_cost(b),
        }
        for b in found
    )
    show_list(found, as_json, rows, f"No call to a provider is recorded {'since then' if since else 'yet'}.")


@run_commands.callback(invoke_without_command=True)
def runs(
    context: typer.Context,
    classifier: Annotated[str | None, typer.Option(metavar="KEY", help="Only this classifier's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="The newest this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List, cancel or resume runs."""
    if context.invoked_subcommand:
        return
    found = act(actions.runs.runs, locals())
    _show_runs(found, as_json, found)


@run_commands.command("show")
def show_run(run_id: RunId, as_json: AsJson = False) -> None:
    """Show how far a run has come."""
    found = act(actions.runs.get_run, locals())
    _show_runs(found, as_json, [found])


def _show_runs(found: object, as_json: bool, listed: list["Run"]) -> None:
    from closecall.reports.runs import describe_progress

    rows = (
        {
            "Run": one.id,
            "Started (UTC)": minute(one.created_at),
            "Classifiers": ", ".join(one.versions),
            "Status": one.status,
            "Progress": describe_progress(one),
            "Note": " ".join(filter(None, [one.waiting, one.message, *one.notes])),
        }
        for one in listed
    )
    show_list(found, as_json, rows, "There are no runs yet. Start one with `closecall run KEY`.")


@run_commands.command()
def cancel(run_id: RunId) -> None:
    """Stop a run, wherever it was started. Calls under way are kept, unless it is cancelled again."""
    status = act(actions.runs.cancel_run, locals()).status
    show(
        f"Run {run_id} is stopping." if status == "running" else f"Run {run_id} has already ended: {status}."
    )


@run_commands.command()
def resume(
    run_id: RunId,
    only_failed: Annotated[bool, typer.Option("--only-failed", help="Only retry its errors.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Go on with the traces that a run set out to answer."""
    _carry_out(actions.runs.resume_run, locals())


def _carry_out(action: "Action[..., Run]", flags: Mapping[str, Any]) -> None:
    try:
        ended = act(action, flags, carry_out=partial(_ask_and_watch, yes=flags["yes"]))
    except actions.runs.NothingToRunError as nothing:
        say(nothing.message)
        if flags["as_json"]:
            show_json({"status": "finished", "total": 0, "answered": 0, "errors": 0, "cost": None})
        return
    if flags["as_json"]:
        show_json(ended)
    _report(open_store(), ended, flags["as_json"])
    raise typer.Exit(_exit_code(ended))


def _exit_code(ended: "Run") -> int:
    return (
        _INTERRUPTED if ended.status == "interrupted" else int(ended.status != "finished" or ended.errors > 0)
    )


def _ask_and_watch(store: "Store", plan: "RunPlan", yes: bool) -> "Run":
    from closecall.reports.runs import describe_plan, why_nothing_to_run
    from closecall.workflows.runs.backfills import execute_run

    if not plan.pending.keys:
        raise actions.runs.NothingToRunError(why_nothing_to_run(plan))
    say(describe_plan(plan))
    say_each("Warning", plan.warnings)
    confirm("Start this run?", yes or not plan.estimate.calls)
    with _catching_ctrl_c() as interrupt, progress_bar("Running") as advance:
        said: set[str] = set()

        def watch(run: "Run") -> None:
            advance(run.done, run.total)
            if interrupt.is_set() and run.waiting and "stopping" not in said:
                said.add("stopping")
                say(f"{run.waiting} Press Ctrl-C again to stop without waiting.")
            elif not interrupt.is_set() and run.waiting and run.waiting not in said:
                said.add(run.waiting)
                say(run.waiting)

        return execute_run(store, plan, watch, interrupt=interrupt)


@contextmanager
def _catching_ctrl_c() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that it cannot land in the middle of storing answers."""
    pressed = threading.Event()

    def note(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)


def _report(store: "Store", run: "Run", as_json: bool) -> None:
    from closecall.reports.runs import describe_progress, describe_stability
    from closecall.store.classifiers.catalog import find_version
    from closecall.store.runs.history import commonest_errors, stability

    tell = say if as_json else show
    tell(f"Run {run.id} {run.status}: {describe_progress(run)}. {run.message or ''}".rstrip())
    for ref in run.versions if run.request.trials > 1 else []:
        if (figure := stability(store, find_version(store, ref).id)).traces:
            tell(f"{ref}: {describe_stability(figure)}")
    say_each("Warning", run.notes)
    for error, count in commonest_errors(store, run.id) if run.errors else []:
        say(f"{count:,} {'trace' if count == 1 else 'traces'}: {error}")
    if run.resumable:
        say(f"Go on with `closecall runs resume {run.id}`.")
    elif run.errors:
        say(f"Retry the errors with `closecall runs resume {run.id} --only-failed`.")


live_commands = typer.Typer()
commands.add_typer(live_commands, name="live")

LiveKey = Annotated[str, typer.Argument(metavar="KEY", help="A classifier.")]


@live_commands.callback(invoke_without_command=True)
def deployments(context: typer.Context, as_json: AsJson = False) -> None:
    """List, deploy or pause the classifiers that score new traces while the server runs."""
    if context.invoked_subcommand:
        return
    from closecall.reports.runs import describe_cost, describe_deployment, describe_trouble

    found = act(actions.runs.live, locals())
    rows = (
        {
            "Classifier": one.classifier,
            "State": one.state,
            "Scores": describe_deployment(one),
            "Scored today": f"{one.scored_today:,}",
            "Spent today": describe_cost(one.today),
            "Note": describe_trouble(one),
        }
        for one in found
    )
    show_list(found, as_json, rows, "No classifier is live. Deploy one with `closecall live deploy KEY`.")


@live_commands.command()
def deploy(
    key: LiveKey,
    sample_rate: Annotated[
        str, typer.Option(metavar="SHARE", help="How many new traces to score: 0.1 or 10%.")
    ] = "100%",
    daily_cap: Annotated[float | None, typer.Option(help="US dollars for each UTC day.")] = None,
    dataset: DatasetName = None,
    connection: Annotated[
        str | None, typer.Option(help="Where traces are sent from now on. Default: where it runs today.")
    ] = None,
) -> None:
    """Score the traces that arrive from now on, or change how."""
    from closecall.reports.runs import describe_deployment

    deployment = act(actions.runs.deploy, locals())
    show(f"{key} is {deployment.state}: {describe_deployment(deployment)}.")
    say("Traces are scored only while `closecall serve` runs, with that process's API keys.")


@live_commands.command()
def pause(key: LiveKey) -> None:
    """Stop scoring for now."""
    act(actions.runs.pause_live, locals())
    show(f"Paused {key}. When resumed, it catches up on the traces that arrive meanwhile.")


@live_commands.command("resume")
def resume_live(key: LiveKey) -> None:
    """Go on scoring, and catch up."""
    act(actions.runs.resume_live, locals())
    show(f"{key} is live again.")


@live_commands.command()
def stop(key: LiveKey) -> None:
    """End a deployment. Its results stay."""
    act(actions.runs.stop_live, locals())
    show(f"{key} is no longer live.")
