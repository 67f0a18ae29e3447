"""Reading results."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.base import Model
from closecall.model.results import Outcome, Result, ResultFilter
from closecall.model.values import TypedShare, TypedTime
from closecall.store.results.stored import Cursor, results_after

router = APIRouter(route_class=JsonRoute, tags=["results"])


class ResultQuery(Model):
    classifier: str | None = Field(default=None, description="KEY or KEY@2. Default: all.")
    dataset: str | None = None
    trace_id: str | None = None
    since: TypedTime | None = None
    until: TypedTime | None = None
    metadata: list[str] = Field(default=[], description="FIELD=VALUE.")
    search: str | None = None
    label: list[str] = []
    outcome: list[Outcome] = []
    low_confidence: bool = False
    floor: TypedShare | None = None
    limit: int = Field(default=100, ge=1, le=5_000)
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,15}(\.[0-9]{1,9}){2}$")


class ResultPage(Model):
    results: list[Result]
    next_cursor: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last.")


@router.get("/api/results")
def list_results(query: Annotated[ResultQuery, Query()], store: CurrentStore) -> ResultPage:
    """Page through results in the order that their traces were stored."""
    fields = query.model_dump(exclude={"label", "outcome", "limit", "cursor"})
    wanted = ResultFilter.parse(fields | {"labels": query.label, "outcomes": query.outcome})
    after = Cursor(*map(int, query.cursor.split("."))) if query.cursor else None
    results, last = results_after(store, wanted, after, query.limit)
    return ResultPage(results=list(results), next_cursor=".".join(map(str, last)) if last else None)
