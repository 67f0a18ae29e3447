"""Live classification: deployed classifiers score new traces once they are complete."""

from datetime import timedelta

from closecall.model.base import now
from closecall.model.classifiers import Version, parse_reference
from closecall.model.errors import ClosecallError, InputError
from closecall.model.results import TraceFilter
from closecall.model.runs import Deployment, LiveSettings, Pending, Run, RunRequest
from closecall.model.values import dollars
from closecall.store.classifiers.catalog import find_classifier, find_version
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.runs.deployments import (
    list_deployments,
    name_connection,
    put_deployment,
    set_problem,
    start_of_today,
    waiting_traces,
)
from closecall.store.runs.work import recent_trace_keys
from closecall.workflows.runs.backfills import execute_run, plan_for, recover_killed_work
from closecall.workflows.runs.connections import list_connections, route_for
from closecall.workflows.runs.trying import try_definition
from closecall.workflows.runs.versions import version_in_production, versions_to_run

# Each pass is short, so that an edit soon takes effect.
_TRACES_A_PASS = 200
_WAIT_AFTER_FAILURE = timedelta(minutes=2)


def deploy(store: Store, key: str, settings: LiveSettings) -> Deployment:
    """Score the traces that arrive from now on. A version without results is first tested on one trace."""
    if parse_reference(key).is_pinned:
        raise InputError(
            "Live classification follows the version with a proven floor, or else the newest. Give its key without @."
        )
    version = live_version(store, key)
    settings = settings.but(connection=_connection_for(store, version, settings.connection))
    newest = recent_trace_keys(store, TraceFilter(), 1)
    # Planning checks the connection, its key and, under a cap, its price.
    request = RunRequest(classifiers=[key], max_cost=settings.daily_cap, connection=settings.connection)
    plan_for(store, request, [version], Pending(keys=[], answers=0))
    if newest and not version.results:
        (tried,) = try_definition(store, version, get_traces(store, newest), settings.connection)
        if tried.answer.error and tried.answer.duration_ms is not None:
            raise InputError(f"{key} was not deployed: a test on one trace failed. {tried.answer.error}")
    return put_deployment(store, key, settings)


def live_version(store: Store, key: str) -> Version:
    """Return the version in production while its floor is a proven one, and otherwise the newest."""
    floor = find_classifier(store, key).floor
    is_held = floor and floor.is_calibrated and find_version(store, floor.ref).definition
    return version_in_production(store, key) if is_held else versions_to_run(store, [key])[0]


def _connection_for(store: Store, version: Version, asked: str | None) -> str | None:
    """Name the connection for live work, so that traces never follow a new default elsewhere."""
    if version.asked.function:
        raise InputError(
            f"{version.key} is a Python function. Live work is the server's, which runs nobody's code."
        )
    if not version.asked.is_remote:  # A cascade's classifiers stay with what first answered them.
        return None
    named = version.classifier.definition and version.classifier.definition.connection
    if asked and named and asked != named:
        raise InputError(f"{version.key} names the connection {named}. Change that in its definition.")
    return route_for(store, version.asked, asked).connection.name


def classify_new_traces(store: Store) -> None:
    """Classify the traces that are waiting. This is one pass of the server's background job."""
    recover_killed_work(store)
    wanted_by: dict[int, list[str]] = {}
    for deployment in list_deployments(store):
        if deployment.paused or (deployment.retry_at and deployment.retry_at > now()):
            continue
        if _has_lost_its_connection(store, deployment):
            continue
        if deployment.problem:
            set_problem(store, deployment.classifier, None, None)
        for trace in waiting_traces(store, deployment, _TRACES_A_PASS):
            wanted_by.setdefault(trace, []).append(deployment.classifier)
    # Classifiers that want the same traces run together, so that they can share requests.
    groups: dict[tuple[str, ...], list[int]] = {}
    for trace, keys in wanted_by.items():
        groups.setdefault(tuple(keys), []).append(trace)
    for group, traces in groups.items():
        _classify(store, group, traces)


def _has_lost_its_connection(store: Store, deployment: Deployment) -> bool:
    name = deployment.connection
    if name is None or any(connection.name == name for connection in list_connections(store)):
        return False
    saved = find_classifier(store, deployment.classifier).definition
    if saved and not saved.is_remote:
        return False
    problem = f"The connection {name} is gone. New traces wait until you add it again, or deploy on another."
    if deployment.problem != problem:
        set_problem(store, deployment.classifier, problem, None)
    return True


def _classify(store: Store, keys: tuple[str, ...], traces: list[int]) -> None:
    deployments = [d for d in list_deployments(store) if d.classifier in keys and not (d.paused or d.problem)]
    if not deployments:
        return
    problem: str | None
    try:
        run = _run(store, deployments, traces)
        # After a pause, the next pass takes up the others.
        if run and run.status in ("finished", "cancelled"):
            return
        capped, problem = run is None or run.status == "capped", run.message if run else None
    except ClosecallError as error:
        capped, problem = False, str(error)

    if len(deployments) > 1:
        # One classifier's cap or bad key must not hold the others back.
        for deployment in deployments:
            _classify(store, (deployment.classifier,), traces)
    elif capped:
        problem = (
            f"It reached its daily cap of {dollars(deployments[0].daily_cap)}, and goes on at 00:00 UTC."
        )
        set_problem(store, deployments[0].classifier, problem, start_of_today() + timedelta(days=1))
    else:
        set_problem(store, deployments[0].classifier, problem, now() + _WAIT_AFTER_FAILURE)


def _run(store: Store, deployments: list[Deployment], traces: list[int]) -> Run | None:
    """Run these deployments under the tightest of their caps. Return None if that cap is spent."""
    left = min((d.daily_cap - d.today.at_most for d in deployments if d.daily_cap), default=None)
    if left is not None and left <= 0:
        return None
    request = RunRequest(classifiers=[deployment.classifier for deployment in deployments], max_cost=left)
    pending = Pending(keys=traces, answers=len(traces) * len(deployments))
    versions = [live_version(store, key) for key in request.classifiers]
    for deployment, version in zip(deployments, versions, strict=True):
        if deployment.connection is None and (name := _connection_for(store, version, None)):
            name_connection(store, version.key, name)
    return execute_run(store, plan_for(store, request, versions, pending), live=True)
