"""All that the weekly report tells, for one classifier and period."""

from dataclasses import dataclass
from datetime import datetime

from closecall.model.classifiers import Version
from closecall.model.floors import FloorInForce, Report, Slice
from closecall.model.monitoring import Changes, Rates
from closecall.model.samples import Scope, ScopeSummary
from closecall.store.classifiers.labels import label_colors
from closecall.store.engine.sql import Store
from closecall.workflows.floors.calibration_data import CalibrationData, load_calibration_data
from closecall.workflows.floors.recheck import recheck
from closecall.workflows.floors.report import accuracy_curves, report_on
from closecall.workflows.floors.slices import weak_slices
from closecall.workflows.rates.estimating import changes_in, latest_period, period_before, rates_on


@dataclass(frozen=True)
class Week:
    version: Version
    scope: Scope
    period: tuple[datetime, datetime] | None  # None: it covers all the traces.
    results: int
    rates: Rates
    rates_before: Rates | None
    changes: Changes | None
    floor: FloorInForce
    since_applied: str | None  # What the traffic since then says of the floor.
    accuracy: Report  # Of the period if its labels allow, and else of all up to its end.
    weak: list[Slice]
    weak_in: ScopeSummary | None  # The labels that were searched for weak slices.
    colors: dict[str, str]


def week_of(store: Store, ref: str, scope: Scope | None = None, all_time: bool = False) -> Week:
    """Gather the report on the scope's period. With no start, that is the last week of traffic, unless `all_time`."""
    with store.hold():
        whole = load_calibration_data(store, ref, scope)
        period = None if all_time and not whole.scope.since else latest_period(whole)
        data = _during(whole, *period) if period else whole
        earlier = period and period_before(*period)
        before = _during(whole, *earlier) if earlier else None
        so_far = _during(whole, None, whole.scope.until)
        graded = data if data.for_accuracy.usable else so_far
        # One period's few labels can miss a weak slice that earlier labels show.
        searched = [(weak_slices(curves), curves.chosen) for curves in map(accuracy_curves, (graded, so_far))]
        weak, weak_in = next((found for found in searched if found[0]), searched[0])
        floor = whole.floor
        return Week(
            version=whole.version,
            scope=whole.scope,
            period=period,
            results=data.graded,
            rates=rates_on(data),
            rates_before=rates_on(before) if before and before.graded else None,
            changes=changes_in(whole),
            floor=floor,
            since_applied=recheck(store, whole.version.ref).summary if floor.status == "proven" else None,
            accuracy=report_on(store, graded),
            weak=weak,
            weak_in=weak_in.summarise(weak_in.labelled_prefix()) if weak_in else None,
            colors=label_colors(store),
        )


def _during(whole: CalibrationData, since: datetime | None, until: datetime | None) -> CalibrationData:
    scope = whole.scope.model_copy(update={"since": since, "until": until})
    return load_calibration_data(whole.store, whole.version.ref, scope)
