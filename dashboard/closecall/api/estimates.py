"""Reports, comparisons and floors. The statistics load on first use, which keeps start-up short."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import Field

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.base import Model
from closecall.model.compare import Comparison
from closecall.model.floors import Calibration, FloorInForce, Recheck, Report
from closecall.model.monitoring import Rates
from closecall.model.runs import Dollars
from closecall.model.samples import Scope
from closecall.model.values import TypedShare, TypedTime

router = APIRouter(route_class=JsonRoute, tags=["results"])


class ScopeQuery(Model):
    dataset: str | None = None
    since: TypedTime | None = None
    until: TypedTime | None = None
    metadata: list[str] = Field(default=[], description="FIELD=VALUE.")

    @property
    def scope(self) -> Scope:
        return Scope.parse(self.model_dump(include=set(Scope.model_fields)))


class ReportQuery(ScopeQuery):
    classifier: str
    floor: TypedShare | None = None
    min_accuracy: TypedShare | None = Field(default=None, description="Adds a `gate` to the reply.")
    sample: int | None = None
    by: str | None = Field(default=None, description="A metadata field to split it by.")


class WeeklyQuery(ScopeQuery):
    classifier: str


class RatesQuery(WeeklyQuery):
    sample: int | None = None


class ComparisonQuery(ScopeQuery):
    a: str
    b: str
    fail_if_worse: bool = Field(default=False, description="Adds a `gate` on whether `b` is worse than `a`.")
    sample: int | None = None
    by: str | None = Field(default=None, description="A metadata field to split it by.")


class RecheckQuery(ScopeQuery):
    classifier: str
    max_error: TypedShare | None = None


class CalibrationRequest(Scope):
    classifier: str
    max_error: TypedShare | None = None
    review_budget: TypedShare | None = Field(default=None, description="The share of results to review.")
    per_label: bool = Field(default=False, description="A floor for each label. They hold together.")
    label: str | None = Field(
        default=None, description="With `min_recall`: the label that must not be missed."
    )
    min_recall: TypedShare | None = None
    agree_with: str | None = Field(
        default=None, description="Bound how often it differs from this classifier."
    )
    max_cost: Dollars | None = Field(default=None, description="For the calls that `agree_with` makes.")
    dry_run: bool = Field(default=False, description="Make no call, and say in `notes` what they would cost.")
    sample: int | None = None
    not_fitted: bool = Field(default=False, description="Record that no label shaped this version's edit.")
    apply: bool = False


class FloorByHand(Model):
    classifier: str
    floor: TypedShare | None = Field(description="Null clears the floor.")


@router.get("/api/report")
def get_report(query: Annotated[ReportQuery, Query()], store: CurrentStore) -> Report:
    """Accuracy and calibration figures, and which results they speak for."""
    from closecall.workflows.floors.report import report

    return report(
        store,
        query.classifier,
        query.scope,
        query.floor,
        sample=query.sample,
        by=query.by,
        min_accuracy=query.min_accuracy,
    )


@router.get("/api/rates")
def get_rates(query: Annotated[RatesQuery, Query()], store: CurrentStore) -> Rates:
    """How often each label really happens, corrected for the classifier's mistakes."""
    from closecall.workflows.rates.estimating import rates

    return rates(store, query.classifier, query.scope, sample=query.sample)


@router.get("/api/weekly", response_class=HTMLResponse)
def get_weekly(query: Annotated[WeeklyQuery, Query()], store: CurrentStore) -> HTMLResponse:
    """The weekly report, as one self-contained file."""
    from closecall.reports.rates.weekly import weekly_html
    from closecall.workflows.rates.weekly import week_of

    report = weekly_html(week_of(store, query.classifier, query.scope))
    return HTMLResponse(report, headers={"Content-Disposition": 'attachment; filename="weekly.html"'})


@router.get("/api/compare")
def get_comparison(query: Annotated[ComparisonQuery, Query()], store: CurrentStore) -> Comparison:
    """Two classifiers or versions, paired by trace."""
    from closecall.workflows.compare.comparing import compare

    return compare(
        store,
        query.a,
        query.b,
        query.scope,
        sample=query.sample,
        by=query.by,
        fail_if_worse=query.fail_if_worse,
    )


@router.post("/api/calibrate")
def post_calibration(request: CalibrationRequest, store: CurrentStore) -> Calibration:
    """The floor that can be promised, or why there is none. It is stored only with `apply`."""
    from closecall.workflows.floors.calibrate import calibrate

    options = request.model_dump(exclude={"classifier", "dry_run", *Scope.model_fields})
    return calibrate(
        store, request.classifier, scope=request.scope, may_ask=lambda _: not request.dry_run, **options
    )


@router.get("/api/recheck")
def get_recheck(query: Annotated[RecheckQuery, Query()], store: CurrentStore) -> Recheck:
    """The stored floor, tested on the traffic since it was applied."""
    from closecall.workflows.floors.recheck import recheck

    return recheck(store, query.classifier, query.max_error, query.scope)


@router.get("/api/floor")
def get_floor(classifier: str, store: CurrentStore) -> FloorInForce:
    """The floor in force, with its status and scope."""
    from closecall.workflows.floors.in_force import floor_in_force

    return floor_in_force(store, classifier)


@router.post("/api/floor")
def post_floor(request: FloorByHand, store: CurrentStore) -> FloorInForce:
    """Set a floor by hand, with no promise, or clear it."""
    from closecall.workflows.floors.in_force import set_floor_by_hand

    return set_floor_by_hand(store, request.classifier, request.floor)
