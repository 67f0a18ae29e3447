"""Runs, which go on in the server's background with the server's keys."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.runs import Run, RunRequest, Spending
from closecall.workflows.runs import backfills
from closecall.workflows.runs.asking import spending

router = APIRouter(route_class=JsonRoute, tags=["runs"])

RunId = Annotated[int, Path(ge=1, lt=2**31)]


@router.post("/api/runs", status_code=202)
def start_run(request: RunRequest, store: CurrentStore) -> Run:
    """Answer the matching traces that these classifiers have not answered."""
    return backfills.start_run(store, backfills.plan_run(store, request))


@router.get("/api/runs")
def list_runs(
    store: CurrentStore, classifier: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 20
) -> list[Run]:
    """Newest first."""
    return backfills.list_runs(store, classifier or None, limit)


@router.get("/api/runs/{run_id}")
def get_run(run_id: RunId, store: CurrentStore) -> Run:
    return backfills.find_run(store, run_id)


@router.post("/api/runs/{run_id}/cancel")
def cancel_run(run_id: RunId, store: CurrentStore) -> Run:
    """Calls under way finish and are kept, unless it is cancelled a second time."""
    return backfills.cancel_run(store, run_id)


@router.get("/api/spending")
def get_spending(store: CurrentStore, since: str | None = None) -> list[Spending]:
    """The calls that went through each connection, and what they cost."""
    return spending(store, since or None)
