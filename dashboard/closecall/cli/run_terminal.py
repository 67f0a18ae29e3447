"""Carries out a planned run in a terminal: the question first, progress, Ctrl-C and the report."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from closecall.cli.common import confirm, progress_bar, say, show, show_json

if TYPE_CHECKING:
    from closecall.model.runs import Run, RunPlan
    from closecall.store.engine.sql import Store

_INTERRUPTED = 130


def carry_out(store: "Store", plan: "RunPlan", yes: bool, as_json: bool) -> None:
    from closecall.reports.runs import describe_plan, why_nothing_to_run
    from closecall.workflows.runs.backfills import execute_run

    if not plan.pending.keys:
        say(why_nothing_to_run(plan))
        if as_json:
            print(json.dumps({"status": "finished", "total": 0, "answered": 0, "errors": 0, "cost": None}))
        return
    say(describe_plan(plan))
    warn(plan.warnings)
    confirm("Start this run?", yes or not plan.estimate.calls)
    with _catching_ctrl_c() as interrupt, progress_bar("Running") as advance:
        ended = execute_run(store, plan, lambda run: advance(run.done, run.total), interrupt=interrupt)
    _report(store, plan, ended, as_json)
    if ended.status == "interrupted":
        raise typer.Exit(_INTERRUPTED)
    raise typer.Exit(0 if ended.status == "finished" and not ended.errors else 1)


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


def _report(store: "Store", plan: "RunPlan", run: "Run", as_json: bool) -> None:
    from closecall.reports.runs import describe_progress, describe_stability
    from closecall.store.runs.history import commonest_errors, stability

    if as_json:
        show_json(run)
    tell = say if as_json else show
    tell(f"Run {run.id} {run.status}: {describe_progress(run)}. {run.message or ''}".rstrip())
    for version in plan.versions if run.request.trials > 1 else []:
        if (figure := stability(store, version.id)).traces:
            tell(f"{version.ref}: {describe_stability(figure)}")
    warn(run.notes)
    for error, count in commonest_errors(store, run.id) if run.errors else []:
        say(f"{count:,} × {error}")
    if run.resumable:
        say(f"Go on with `closecall runs resume {run.id}`.")
    elif run.errors:
        say(f"Retry the errors with `closecall runs resume {run.id} --only-failed`.")


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
