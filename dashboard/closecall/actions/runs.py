"""Running classifiers over stored traces, and on new ones as they arrive."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from closecall.actions.fields import Count, Id, Key, Moment, Scoped, Share, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.connections import Estimate
from closecall.model.errors import InputError
from closecall.model.results import TraceFilter
from closecall.model.runs import Deployment, LiveSettings, Run, RunPlan, RunRequest, Spending
from closecall.reports.runs import describe_plan, why_nothing_to_run
from closecall.store.runs import history, journal
from closecall.store.runs.deployments import list_deployments, remove_deployment, set_paused
from closecall.workflows.runs import backfills
from closecall.workflows.runs import live as deployments


class RunEstimate(Estimate):
    traces: int = Field(description="Those that still need an answer.")
    versions: list[str] = Field(description="The versions that would hold the answers.")
    models: list[str]
    summary: str
    warnings: list[str]


class NothingToRunError(InputError):
    """Every trace that a run would ask about has its answer."""


class RunOptions(Scoped, total=False):
    search: str | None
    sample: int | None
    limit: int | None
    trials: int | None
    only_failed: bool
    max_cost: float | None
    connection: str | None


def run_request(keys: Sequence[str], options: Mapping[str, Any]) -> RunRequest:
    """Build the request from the flat options that the command and Python take."""
    return fill(RunRequest, options, classifiers=keys, traces=fill(TraceFilter, options))


@action(Permission.EDIT, "POST /api/runs", status=202)
def run(caller: Caller, request: RunRequest) -> Run:
    """Answer the matching traces that these classifiers have not answered. It does not ask first.

    Over HTTP it goes on in the server's background, with the server's keys.
    """
    return (caller.carry_out or backfills.start_run)(caller.store, backfills.plan_run(caller.store, request))


@action(Permission.READ, "POST /api/runs/estimate", command="run")
def estimate_run(caller: Caller, request: RunRequest) -> RunEstimate:
    """Say what a run would ask and cost. It calls no model and stores nothing."""
    return _estimate(backfills.plan_run(caller.store, request))


@action(Permission.READ, "GET /api/runs/{run_id}/estimate", command="runs resume")
def estimate_resume(caller: Caller, run_id: Id, *, only_failed: bool = False) -> RunEstimate:
    """Say what resuming a run would ask and cost, and whether a newer version has replaced its own."""
    return _estimate(backfills.plan_resume(caller.store, run_id, only_failed))


def _estimate(plan: RunPlan) -> RunEstimate:
    return RunEstimate(
        **dict(plan.estimate),
        traces=len(plan.pending.keys),
        versions=plan.refs,
        models=plan.models,
        summary=describe_plan(plan) if plan.pending.keys else why_nothing_to_run(plan),
        warnings=plan.warnings,
    )


def request_for_each(caller: Caller, request: RunRequest, connections: Sequence[str]) -> list[RunRequest]:
    """Return the request once for each connection. Its cap is shared out in proportion to their estimates."""
    requests = [request.but(connection=name) for name in dict.fromkeys(connections)]
    # Planning them all now also finds a bad connection before anything is spent.
    costs = [estimate_run(caller, one).cost or 0 for one in requests]
    if not (cap := request.max_cost):
        return requests
    least = sum(costs) / 1000 or 1  # A cap must be above 0.
    weights = [max(cost, least) for cost in costs]
    return [
        one.but(max_cost=cap * weight / sum(weights)) for one, weight in zip(requests, weights, strict=True)
    ]


@action(Permission.READ, "GET /api/runs")
def runs(caller: Caller, classifier: str | None = None, *, limit: Count = 20) -> list[Run]:
    """List runs, newest first."""
    return history.list_runs(caller.store, classifier or None, limit)


@action(Permission.READ, "GET /api/runs/{run_id}", command="runs show")
def get_run(caller: Caller, run_id: Id) -> Run:
    """Return a run, and how far it has come."""
    return history.find_run(caller.store, run_id)


@action(Permission.EDIT, "POST /api/runs/{run_id}/cancel", command="runs cancel")
def cancel_run(caller: Caller, run_id: Id) -> Run:
    """Stop a run, wherever it was started. Calls under way are kept, unless it is cancelled a second time."""
    return history.cancel_run(caller.store, run_id)


@action(Permission.EDIT, "POST /api/runs/{run_id}/resume", command="runs resume", status=202)
def resume_run(caller: Caller, run_id: Id, *, only_failed: bool = False) -> Run:
    """Go on with the traces that a run set out to answer, or retry only its errors."""
    plan = backfills.plan_resume(caller.store, run_id, only_failed)
    if not plan.pending.keys:
        raise NothingToRunError(why_nothing_to_run(plan))
    return (caller.carry_out or backfills.start_run)(caller.store, plan)


@action(Permission.READ, "GET /api/spending")
def spending(caller: Caller, *, since: Moment = None) -> list[Spending]:
    """List the calls that went through each connection, and what they cost."""
    return journal.spending(caller.store, TraceFilter.parse({"since": since or None}).since)


@action(Permission.READ, "GET /api/live")
def live(caller: Caller) -> list[Deployment]:
    """List the classifiers that score new traces while the server runs."""
    return list_deployments(caller.store)


@action(Permission.EDIT, "POST /api/live", command="live deploy")
def deploy(
    caller: Caller,
    key: Key,
    *,
    sample_rate: Share = None,
    daily_cap: float | None = None,
    dataset: str | None = None,
    connection: str | None = None,
) -> Deployment:
    """Score the traces that arrive from now on, or change how. `daily_cap` is US dollars for each UTC day."""
    return deployments.deploy(caller.store, key, fill(LiveSettings, locals()))


@action(Permission.EDIT, "POST /api/live/{classifier}/pause", command="live pause")
def pause_live(caller: Caller, key: Key) -> None:
    """Stop scoring new traces for now."""
    set_paused(caller.store, key, True)


@action(Permission.EDIT, "POST /api/live/{classifier}/resume", command="live resume")
def resume_live(caller: Caller, key: Key) -> None:
    """Go on scoring, and catch up on the traces that arrived meanwhile."""
    set_paused(caller.store, key, False)


@action(Permission.EDIT, "DELETE /api/live/{classifier}", command="live stop")
def stop_live(caller: Caller, key: Key) -> None:
    """End a deployment. Its results stay."""
    remove_deployment(caller.store, key)
