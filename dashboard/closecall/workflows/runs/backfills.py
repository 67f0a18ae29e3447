"""Trying, planning, starting, watching and stopping runs of classifiers over stored traces."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from closecall.engines.prices import Tokens, cost_of
from closecall.model.classifiers import Version, parse_reference
from closecall.model.connections import Estimate, Route, alias_warning
from closecall.model.definitions import Definition
from closecall.model.errors import ClosecallError, InputError, Remedy
from closecall.model.runs import Pending, Run, RunPlan, RunRequest
from closecall.model.values import counted, dollars
from closecall.store.classifiers.answerers import may_answer
from closecall.store.classifiers.catalog import list_versions
from closecall.store.data.traces import get_traces
from closecall.store.engine.leases import Lease
from closecall.store.engine.sql import Store
from closecall.store.runs.history import (
    add_run,
    close_dead_runs,
    dead_runs,
    find_run,
    run_extent,
)
from closecall.store.runs.journal import recover_calls
from closecall.store.runs.work import open_questions, pending_traces
from closecall.workflows.runs.asking import Asker, open_asker
from closecall.workflows.runs.cascades import floor_warnings
from closecall.workflows.runs.connections import route_for
from closecall.workflows.runs.runner import Runner
from closecall.workflows.runs.versions import other_model_error, versions_to_plan, versions_to_run

_log = logging.getLogger(__name__)
_ESTIMATE_FROM = 200  # Traces; the rest are taken to be like them.


def plan_run(
    store: Store, request: RunRequest, last_trace: int | None = None, chosen: list[int] | None = None
) -> RunPlan:
    """Work out what a run would ask and cost. It calls no model and publishes nothing, but fails as the run would."""
    window = request.traces
    if window.since and window.until and window.since >= window.until:
        raise InputError("The period is empty: its start must come before its end.")
    with store.hold():
        versions = versions_to_plan(store, request.classifiers)
        superseded = _superseded(store, request, versions)
        pending = pending_traces(
            store, request, _ids_with_answers(store, request, versions, superseded), last_trace, chosen
        )
    return plan_for(store, request, versions, pending, superseded).but(chosen=chosen)


def plan_traces(store: Store, ref: str, keys: Sequence[int], max_cost: float | None = None) -> RunPlan:
    """Plan a run of one version on these traces, leaving out those that it has answered."""
    request = RunRequest.parse({"classifiers": [ref], "max_cost": max_cost, "limit": max(len(keys), 1)})
    return plan_run(store, request, chosen=list(keys))


def answer_traces(store: Store, ref: str, keys: Sequence[int], max_cost: float | None = None) -> Run:
    """Ask this version about these traces, under this cap, and store the answers.

    It is a run like any other: listed, open to cancelling and resuming, and in the ledger. The answers are under
    `run.versions[0]`. For the background, pass `plan_traces` to `start_run`.
    """
    return execute_run(store, plan_traces(store, ref, keys, max_cost))


def plan_for(
    store: Store,
    request: RunRequest,
    versions: list[Version],
    pending: Pending,
    superseded: Sequence[int] = (),
) -> RunPlan:
    with open_asker(store, versions, request.connection) as asker:
        estimate = _estimate(
            store, asker, request, _ids_with_answers(store, request, versions, superseded), pending
        )
    routes = list(dict.fromkeys(asker.routes))
    if request.max_cost and any(r and cost_of(r, Tokens(0, 0)) is None for r in routes):
        raise InputError(
            "A spending cap needs the model's price, which is not known.",
            Remedy("To give the connection its input and output prices", "connect", "NAME", "input_price"),
        )
    earlier = _going_back(store, request, versions, superseded)
    warnings: list[str | None] = [
        f"{version.ref} was answered by {version.answerer or 'another model'}. This run asks {route.answerer}, "
        + (
            f"so it goes back to that model's version. {earlier[version.id].ref} already has this model's answers, "
            "and only the rest are paid for."
            if version.id in earlier
            else "so it publishes a new version, which starts with no answers."
        )
        for version, route in zip(versions, asker.routes, strict=False)
        if route and version.id in superseded
    ]
    warnings += [warning for version in versions for warning in floor_warnings(store, version.asked)]
    warnings += [alias_warning(route.model) for route in routes if route]
    if pending.without_text:
        warnings.append(f"Left out, with no text to read: {counted(pending.without_text, 'trace')}.")
    if request.max_cost and (estimate.cost or 0) > request.max_cost:
        warnings.append(f"The run may reach its cap of {dollars(request.max_cost)} before the last trace.")
    return RunPlan(
        request=request,
        versions=versions,
        superseded=list(superseded),
        going_back={version: one.ref for version, one in earlier.items()},
        pending=pending,
        estimate=estimate,
        models=list(dict.fromkeys(filter(None, map(_answerer_name, asker.definitions, asker.routes)))),
        warnings=list(dict.fromkeys(filter(None, warnings))),
    )


def _answerer_name(asked: Definition, route: Route | None) -> str | None:
    if route:
        return f"{route.model} on {route.connection.name}"
    if asked.engine == "local":
        return "the built-in engine"
    return None if asked.is_composite else asked.function_name or f"the stored answers of {asked.key}"


def _going_back(
    store: Store, request: RunRequest, versions: list[Version], superseded: Sequence[int]
) -> dict[int, Version]:
    """Return, for each superseded version's id, any other version that asked this run's model the same thing."""
    return {
        version.id: earlier
        for version in versions
        if version.id in superseded
        for earlier in list_versions(store, version.key)
        if earlier.asks_the_same(version.asked, version.details)
        and earlier.answerer
        and earlier.answerer.is_same(route_for(store, version.asked, request.connection).answerer)
    }


def plan_resume(store: Store, run_id: int, only_failed: bool = False) -> RunPlan:
    """Plan the rest of a run, or only its failures, on the same versions and what is left of its cap."""
    run = find_run(store, run_id)
    if run.status == "running":
        raise InputError(f"Run {run.id} is still running.")
    if not run.versions:
        raise InputError(f"The classifiers of run {run.id} have been deleted.")
    cap = run.request.max_cost and run.request.max_cost - run.at_most
    if cap is not None and cap <= 0:
        raise InputError(
            f"Run {run.id} has spent its cap. Start a new run, which skips what this one answered."
        )
    last_trace, chosen = run_extent(store, run.id)
    changes = {"classifiers": run.versions, "limit": chosen and len(chosen), "max_cost": cap}
    request = run.request.but(**changes | {"only_failed": only_failed or run.request.only_failed})
    plan = plan_run(store, request, last_trace, chosen)
    replaced = [
        f"{version.ref} has been replaced by {newest.ref}. Resuming pays for more answers from {version.ref}. "
        f"For answers from {newest.ref}, start a new run."
        for version in plan.versions
        if (newest := [one for one in list_versions(store, version.key) if one.definition][-1]).id
        != version.id
    ]
    return plan.but(warnings=replaced + plan.warnings)


def execute_run(
    store: Store,
    plan: RunPlan,
    on_progress: Callable[[Run], None] | None = None,
    live: bool = False,
    interrupt: threading.Event | None = None,
) -> Run:
    """Run in this thread until the end. Raises `AccessError` for a bad key or spent credit."""
    with ExitStack() as stack:
        _, runner = _begin(store, plan, stack, on_progress, live)
        return runner.work(interrupt)


def start_run(store: Store, plan: RunPlan) -> Run:
    """Run in a background thread of this process. Follow it with `find_run`."""
    with ExitStack() as stack:
        run, runner = _begin(store, plan, stack, None, live=False)
        threading.Thread(
            target=_work, args=(runner, stack.pop_all()), name="closecall-run", daemon=True
        ).start()
    return run


def _superseded(store: Store, request: RunRequest, versions: list[Version]) -> list[int]:
    """Return the ids of the versions that a different model has answered."""
    pinned = {parse_reference(ref) for ref in request.classifiers}
    superseded = []
    for version in (version for version in versions if version.asked.is_remote):
        answerer = route_for(store, version.asked, request.connection).answerer
        if may_answer(store, version.id, answerer):
            continue
        if (version.key, version.number) in pinned:
            raise other_model_error(version, answerer)
        superseded.append(version.id)
    return superseded


def _ids_with_answers(
    store: Store, request: RunRequest, versions: list[Version], superseded: Sequence[int]
) -> list[int]:
    """Return version ids for looking up answers. One that is yet to be published is negated, so it finds none."""
    instead = {version: -version for version in superseded}
    instead |= {version: one.id for version, one in _going_back(store, request, versions, superseded).items()}
    return [instead.get(version.id, version.id) for version in versions]


def _begin(
    store: Store, plan: RunPlan, stack: ExitStack, on_progress: Callable[[Run], None] | None, live: bool
) -> tuple[Run, Runner]:
    request = plan.request
    if any(version.id < 0 for version in plan.versions):
        plan = plan.but(versions=versions_to_run(store, request.classifiers))
    asker = stack.enter_context(
        open_asker(store, plan.versions, request.connection, "live" if live else "run", request.max_cost)
    )
    lease = Lease(store.path)
    stack.callback(lease.release)
    with store.hold():
        recover_killed_work(store)
        versions = asker.bound(plan.versions)
        plan = plan.but(versions=versions[: len(plan.versions)], superseded=[], going_back={})
        run = add_run(store, plan, lease.name, live)
        return run, Runner(store, asker, plan, run, on_progress)


def _work(runner: Runner, resources: ExitStack) -> None:
    with resources:
        try:
            runner.work()
        except ClosecallError as error:
            _log.warning("A run stopped on a %s. `closecall runs` says why.", type(error).__name__)
        except Exception:
            _log.exception("A run stopped unexpectedly.")


def recover_killed_work(store: Store) -> None:
    """Store the calls that killed processes made, and end their runs."""
    recover_calls(store)
    if dead_runs(store):
        close_dead_runs(store)


def _estimate(store: Store, asker: Asker, request: RunRequest, ids: list[int], pending: Pending) -> Estimate:
    if not pending.keys or not any(asker.routes):
        return Estimate()
    keys = pending.keys[:: -(-len(pending.keys) // _ESTIMATE_FROM)]
    with store.hold():
        questions = open_questions(store, request, ids, keys)
        traces = {trace.key: trace for trace in get_traces(store, keys)}
        stored = asker.stored_answers(keys)
    asked = [
        (traces[key], sorted(map(ids.index, lacking)), stored.get((key, trial), {}))
        for key, trial, lacking in questions
        if key in traces
    ]
    answers = sum(len(positions) for _, positions, _ in asked)
    return asker.estimate(asked).times(pending.answers / (answers or 1))
