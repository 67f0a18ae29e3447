"""Trying, planning, starting, watching and stopping runs of classifiers over stored traces."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from closecall.engines.prices import cost_of
from closecall.model.catalog import Version
from closecall.model.connections import Estimate, alias_warning
from closecall.model.definitions import Definition
from closecall.model.errors import ClosecallError, InputError, Remedy
from closecall.model.filters import TraceFilter
from closecall.model.numbers import counted, dollars
from closecall.model.references import parse_reference
from closecall.model.runs import Pending, Run, RunPlan, RunRequest
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.data.traces import get_traces
from closecall.store.engine.leases import Lease
from closecall.store.engine.sql import Store
from closecall.store.runs.history import (
    add_run,
    close_dead_runs,
    dead_runs,
    last_trace_of,
    request_cancel,
    stored_run,
    stored_runs,
)
from closecall.store.runs.work import open_questions, pending_traces
from closecall.workflows.classifiers.definitions import Written, definitions_in, runnable_version
from closecall.workflows.runs.asking import Asker, Tried, open_asker, try_definition
from closecall.workflows.runs.runner import Runner

_log = logging.getLogger(__name__)
_ESTIMATE_FROM = 200  # Traces; the rest are taken to be like them.


def plan_run(store: Store, request: RunRequest, last_trace: int | None = None) -> RunPlan:
    """What the run would ask and cost. It calls no model, and fails if the run could not start."""
    window = request.traces
    if window.since and window.until and window.since >= window.until:
        raise InputError("The window is empty: its start must come before its end.")
    with store.hold():
        versions = versions_to_run(store, request.classifiers)
        pending = pending_traces(store, request, [version.id for version in versions], last_trace)
    return plan_for(store, request, versions, pending)


def plan_for(store: Store, request: RunRequest, versions: list[Version], pending: Pending) -> RunPlan:
    with open_asker(store, versions, request.connection) as asker:
        estimate = _estimate(store, asker, request, versions, pending)
    routes = list(dict.fromkeys(asker.routes))
    if request.max_cost and any(r and cost_of(r.connection, r.model, 0, 0) is None for r in routes):
        raise InputError(
            "A spending cap needs the model's price, which is not known.",
            Remedy("To give the connection its input and output prices", "connect", "NAME", "input_price"),
        )
    warnings = [alias_warning(route.model) for route in routes if route]
    if pending.without_text:
        warnings.append(f"Left out, with no text to read: {counted(pending.without_text, 'trace')}.")
    if request.max_cost and (estimate.cost or 0) > request.max_cost:
        warnings.append(f"The run may reach its cap of {dollars(request.max_cost)} before the last trace.")
    return RunPlan(
        request=request,
        versions=versions,
        pending=pending,
        estimate=estimate,
        models=[f"{r.model} on {r.connection.name}" if r else "the built-in engine" for r in routes],
        warnings=list(dict.fromkeys(filter(None, warnings))),
    )


def plan_resume(store: Store, run_id: int, only_failed: bool = False) -> RunPlan:
    """The rest of an earlier run, or only its failures, on the same versions and under what its cap has left."""
    run = find_run(store, run_id)
    if run.status == "running":
        raise InputError(f"Run {run.id} is still running.")
    if not run.versions:
        raise InputError(f"The classifiers of run {run.id} have been deleted.")
    cap = run.request.max_cost and run.request.max_cost - (run.cost or 0)
    if cap is not None and cap <= 0:
        raise InputError(
            f"Run {run.id} has spent its cap. Start a new run, which skips what this one answered."
        )
    changes = {"classifiers": run.versions, "limit": None, "max_cost": cap}
    request = run.request.model_copy(update=changes | {"only_failed": only_failed or run.request.only_failed})
    return plan_run(store, request, last_trace_of(store, run.id))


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


def find_run(store: Store, run_id: int) -> Run:
    with store.hold():
        _notice_dead_runs(store)
        return stored_run(store, run_id)


def list_runs(store: Store, key: str | None = None, limit: int = 20) -> list[Run]:
    """Newest first."""
    with store.hold():
        _notice_dead_runs(store)
        return stored_runs(store, key and find_classifier(store, key).key, limit)


def cancel_run(store: Store, run_id: int) -> Run:
    """It stops within seconds, in whichever process it runs, and keeps its answers."""
    request_cancel(store, run_id)
    return find_run(store, run_id)


def versions_to_run(store: Store, refs: list[str]) -> list[Version]:
    versions = {}
    for ref in refs:
        version = runnable_version(store, ref)
        saved = version.classifier.definition
        if version.definition and saved:  # The connection is no part of a version, so today's applies.
            definition = version.definition.model_copy(update={"connection": saved.connection})
            version = version.model_copy(update={"definition": definition})
        versions[version.id] = version
    return list(versions.values())


def try_classifier(
    store: Store,
    written: Written,
    limit: int,
    dataset: str | None = None,
    connection: str | None = None,
    encoding: str | None = None,
) -> list[Tried]:
    """Try a saved key, or anything that can be saved, on the newest traces. Stores nothing."""
    is_key = isinstance(written, str) and not Path(written).suffix and not Path(written).is_file()
    asked = [_saved_to_try(store, str(written))] if is_key else definitions_in(written, encoding)
    wanted = TraceFilter(dataset=dataset)
    return [tried for one in asked for tried in try_definition(store, one, limit, connection, wanted)]


def _saved_to_try(store: Store, ref: str) -> Definition | Version:
    """As a run would ask it, but without publishing a version for a changed taxonomy."""
    saved = None if parse_reference(ref).is_pinned else find_classifier(store, ref).definition
    return saved if saved and saved.taxonomy else versions_to_run(store, [ref])[0]


def _begin(
    store: Store, plan: RunPlan, stack: ExitStack, on_progress: Callable[[Run], None] | None, live: bool
) -> tuple[Run, Runner]:
    asker = stack.enter_context(open_asker(store, plan.versions, plan.request.connection))
    lease = Lease(store.path)
    stack.callback(lease.release)
    ids, last_trace = [version.id for version in plan.versions], max(plan.pending.keys, default=0)
    with store.hold():
        run = add_run(store, plan.request, ids, last_trace, plan.pending.answers, lease.name, live)
        return run, Runner(store, asker, plan, run, on_progress)


def _work(runner: Runner, resources: ExitStack) -> None:
    with resources:
        try:
            runner.work()
        except ClosecallError as error:
            _log.warning("A run stopped: %s", error)
        except Exception:
            _log.exception("A run stopped unexpectedly.")


def _notice_dead_runs(store: Store) -> None:
    if dead_runs(store):
        close_dead_runs(store)


def _estimate(
    store: Store, asker: Asker, request: RunRequest, versions: list[Version], pending: Pending
) -> Estimate:
    if not pending.keys or not any(asker.routes):
        return Estimate()
    ids = [version.id for version in versions]
    keys = pending.keys[:: -(-len(pending.keys) // _ESTIMATE_FROM)]
    with store.hold():
        questions = open_questions(store, request, ids, keys)
        traces = {trace.key: trace for trace in get_traces(store, keys)}
    total, answers = Estimate(), 0
    for key, _, lacking in questions:
        if key in traces:
            total += asker.estimate(traces[key], sorted(map(ids.index, lacking)))
            answers += len(lacking)
    return total.times(pending.answers / answers) if answers else total
