"""The status, true rates, the weekly report and alerts."""

from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from closecall.actions.fields import (
    Count,
    Id,
    Key,
    LocalPath,
    ResolvedModel,
    Scoped,
    Secret,
    Share,
    fill,
    revealed,
)
from closecall.actions.registry import Caller, Permission, action
from closecall.model.errors import InputError, Remedy
from closecall.model.monitoring import (
    METRIC_NAMES,
    TROUBLE_NAMES,
    AlertList,
    AlertStatus,
    AnyRule,
    FloorRule,
    Rates,
    Rule,
    Status,
)
from closecall.model.samples import Scope
from closecall.model.values import parse_duration, read_number
from closecall.workflows.data.writing import write_text
from closecall.workflows.monitoring import alerts as rules
from closecall.workflows.monitoring.attention import project_status
from closecall.workflows.rates.estimating import rates as estimate_rates
from closecall.workflows.rates.weekly import week_of
from closecall.workflows.samples.watch import start_due_periods

_FIGURES = (
    "score, pass_rate, low_confidence, error_share, label_share=LABEL, "
    "turns, tool_calls, tool_errors, duration_ms, tool_share=TOOL, "
    "floor_status, floor_broken or sample_overdue"
)


@action(Permission.READ, "GET /api/status")
def status(caller: Caller) -> Status:
    """List what needs attention, each with its next step. The list is empty when all is well."""
    return project_status(caller.store, caller.wording)


@action(Permission.READ, "GET /api/rates")
def rates(
    caller: Caller,
    key: Key,
    *,
    sample: int | None = None,
    model: ResolvedModel = None,
    **scope: Unpack[Scoped],
) -> Rates:
    """Estimate how often each label really happens, corrected for the classifier's mistakes."""
    return estimate_rates(caller.store, key, scope=fill(Scope, scope), model=model, sample=sample)


@action(Permission.READ, "GET /api/weekly")
def weekly(
    caller: Caller, key: Key, path: LocalPath = None, *, all_time: bool = False, **scope: Unpack[Scoped]
) -> str:
    """Build the weekly report, as one self-contained HTML file. With `all_time` and no start, it covers everything."""
    from closecall.reports.rates.weekly import weekly_html  # Plotly is slow to load.

    html = weekly_html(week_of(caller.store, key, fill(Scope, scope), all_time))
    if path is not None:
        write_text(caller.store, Path(path), html)
    return html


@action(Permission.READ, "GET /api/alerts", command="alerts list")
def alerts(caller: Caller) -> AlertList:
    """List each alert rule, its figure now, and whether it is firing."""
    return rules.alert_statuses(caller.store)


@action(Permission.EDIT, "POST /api/alerts", command="alerts add", raised_by={"webhook": Permission.ADMIN})
def add_alert(
    caller: Caller,
    key: Key,
    figure: Annotated[str, Field(description=f"{_FIGURES}.")],
    *,
    above: Share = None,
    below: Share = None,
    window: str = "1h",
    min_count: Count = 20,
    dataset: str | None = None,
    webhook: Secret = None,
    dashboard_url: str | None = None,
) -> AlertStatus:
    """Add a rule that fires when a figure goes `above` or `below` a threshold over the last `window`."""
    metric, _, subject = figure.partition("=")
    rule: AnyRule
    if figure in TROUBLE_NAMES:
        if (above, below, dataset) != (None, None, None):
            raise InputError(f"{figure} takes no threshold and no dataset.")
        rule = FloorRule.parse({"classifier": key, "trouble": figure})
    elif metric not in METRIC_NAMES:
        raise InputError(f"The figure must be {_FIGURES}.")
    elif (above is None) == (below is None):
        raise InputError(
            "Give one threshold, either above or below.", Remedy("For example", option="above", value="20%")
        )
    elif (threshold := read_number(written := str(below if above is None else above))) is None:
        raise InputError(f"{written} is not a number. Write it like 20%, 0.2 or 1500.")
    else:
        rule = Rule.parse(
            {
                "classifier": key,
                "dataset": dataset,
                "figure": {"metric": metric, "subject": subject or None},
                "direction": "below" if above is None else "above",
                "threshold": threshold,
                "window_minutes": parse_duration(window).total_seconds() // 60,
                "min_count": min_count,
            }
        )
    added = rules.add_alert(caller.store, rule, revealed(webhook), dashboard_url)
    rules.evaluate_alerts(caller.store)
    return _status_of(caller, added.id)


@action(Permission.ADMIN, "PUT /api/alerts/{alert_id}/webhook", command="alerts webhook")
def set_webhook(caller: Caller, alert_id: Id, webhook: Secret, *, dashboard_url: str | None = None) -> None:
    """Change where a rule posts. With null, it shows on the Overview page only."""
    rules.change_webhook(caller.store, alert_id, revealed(webhook), dashboard_url)


@action(Permission.ADMIN, "POST /api/alerts/{alert_id}/test", command="alerts test")
def test_alert(caller: Caller, alert_id: Id) -> None:
    """Post a test message to a rule's webhook."""
    rules.send_test(caller.store, alert_id)


@action(Permission.EDIT, "DELETE /api/alerts/{alert_id}", command="alerts remove")
def remove_alert(caller: Caller, alert_id: Id) -> None:
    """Remove a rule, with its history and its webhook."""
    rules.remove_alert(caller.store, alert_id)


@action(Permission.ADMIN, "POST /api/alerts/{alert_id}/resume", command="alerts resume")
def resume_alert(caller: Caller, alert_id: Id) -> AlertStatus:
    """Check a rule again after a restore has paused it."""
    return _status_of(caller, rules.resume_alert(caller.store, alert_id).id)


@action(Permission.EDIT, "POST /api/alerts/check", command="alerts check")
def check_alerts(caller: Caller) -> AlertList:
    """Start any period of a watch that is due, check the rules once, and send the messages that are due."""
    start_due_periods(caller.store)
    rules.check_alerts(caller.store)
    return rules.alert_statuses(caller.store)


def _status_of(caller: Caller, alert_id: int) -> AlertStatus:
    return next(status for status in rules.alert_statuses(caller.store).alerts if status.id == alert_id)
