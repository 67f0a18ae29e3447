"""Reading results and the figures that come from them."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.base import Model
from closecall.model.compare import Comparison
from closecall.model.filters import ResultFilter
from closecall.model.floors import Calibration, Report
from closecall.model.results import Outcome, Result
from closecall.model.shares import TypedShare
from closecall.model.times import TypedTime
from closecall.store.results.stored import Cursor, results_after

router = APIRouter(route_class=JsonRoute, tags=["results"])


class ResultQuery(Model):
    classifier: str | None = Field(default=None, description="KEY or KEY@2. Default: all.")
    dataset: str | None = None
    trace_id: str | None = None
    since: TypedTime | None = None
    until: TypedTime | None = None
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


class CalibrationRequest(Model):
    classifier: str
    max_error: TypedShare | None = None
    review_budget: TypedShare | None = Field(default=None, description="The share of results to review.")
    dataset: str | None = None
    apply: bool = False


@router.get("/api/results")
def list_results(query: Annotated[ResultQuery, Query()], store: CurrentStore) -> ResultPage:
    """Page through results in the order that their traces were stored."""
    fields = query.model_dump(exclude={"label", "outcome", "limit", "cursor"})
    wanted = ResultFilter(**fields, labels=query.label, outcomes=query.outcome)
    after = Cursor(*map(int, query.cursor.split("."))) if query.cursor else None
    results, last = results_after(store, wanted, after, query.limit)
    return ResultPage(results=list(results), next_cursor=".".join(map(str, last)) if last else None)


# The statistics load on first use, which keeps start-up short.


@router.get("/api/report")
def get_report(
    classifier: str, store: CurrentStore, dataset: str | None = None, floor: TypedShare | None = None
) -> Report:
    """Accuracy and calibration figures on representative gold labels."""
    from closecall.workflows.floors.report import report

    return report(store, classifier, dataset, floor)


@router.get("/api/compare")
def get_comparison(a: str, b: str, store: CurrentStore, dataset: str | None = None) -> Comparison:
    """Two classifiers or versions, paired by trace."""
    from closecall.workflows.compare.comparing import compare

    return compare(store, a, b, dataset)


@router.post("/api/calibrate")
def post_calibration(request: CalibrationRequest, store: CurrentStore) -> Calibration:
    """The floor that can be promised, or why there is none. It is stored only with `apply`."""
    from closecall.workflows.floors.calibrate import calibrate

    return calibrate(store, request.classifier, **request.model_dump(exclude={"classifier"}))
