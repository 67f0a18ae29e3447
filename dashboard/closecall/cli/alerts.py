"""`alerts`: list, add, remove and check alert rules."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from closecall.cli.common import AsJson, DatasetName, Db, Key, open_store, say, show_json, show_table

if TYPE_CHECKING:
    from closecall.model.monitoring import AlertList, AlertStatus

commands = typer.Typer()
alerts = typer.Typer(
    help="Be told when a floor breaks, or a figure crosses a threshold.", no_args_is_help=True
)
commands.add_typer(alerts, name="alerts")

RuleId = Annotated[int, typer.Argument(metavar="ID", help="As `alerts list` shows it.")]

_FIGURES = (
    "score, pass_rate, low_confidence, error_share, label_share=LABEL, "
    "turns, tool_calls, tool_errors, duration_ms, tool_share=TOOL, floor_broken or sample_overdue"
)


@alerts.command("list")
def list_rules(as_json: AsJson = False, db: Db = None) -> None:
    """Show each rule, its figure now, and whether it is firing."""
    from closecall.workflows.monitoring.alerts import alert_statuses

    _show(alert_statuses(open_store(db)), as_json)


@alerts.command()
def add(
    key: Key,
    figure: Annotated[str, typer.Argument(metavar="FIGURE", help=f"{_FIGURES}.")],
    above: Annotated[str | None, typer.Option(help="Fire above this, such as 20% or 0.2.")] = None,
    below: Annotated[str | None, typer.Option(help="Fire below this.")] = None,
    window: Annotated[str, typer.Option(help="How far back to look: 30min, 6h, 7d or 1mo.")] = "1h",
    min_count: Annotated[int, typer.Option(min=1, help="Judge only on this many results or more.")] = 20,
    webhook_env: Annotated[
        str | None, typer.Option(metavar="VAR", help="The environment variable that holds the webhook's URL.")
    ] = None,
    dashboard_url: Annotated[str | None, typer.Option(help="Where the message's link should lead.")] = None,
    dataset: DatasetName = None,
    db: Db = None,
) -> None:
    """Add a rule. A running server checks it every ten seconds."""
    from closecall.model.errors import InputError
    from closecall.model.monitoring import METRIC_NAMES, TROUBLE_NAMES, AnyRule, FloorRule, Rule
    from closecall.model.values import parse_duration, read_number
    from closecall.workflows.monitoring.alerts import add_alert

    if webhook_env is not None and not os.environ.get(webhook_env):
        # Not named, since the URL itself may have been given by mistake.
        raise InputError("--webhook-env takes the name of an environment variable, and that one is not set.")
    metric, _, subject = figure.partition("=")
    rule: AnyRule
    if figure in TROUBLE_NAMES:
        if (above, below, dataset) != (None, None, None):
            raise InputError(f"{figure} takes no threshold and no dataset.")
        rule = FloorRule.parse({"classifier": key, "trouble": figure})
    else:
        if metric not in METRIC_NAMES:
            raise InputError(f"The figure must be {_FIGURES}.")
        if (above is None) == (below is None):
            raise InputError("Give either --above or --below, such as --above 20%.")
        written = above or below or ""
        if (threshold := read_number(written)) is None:
            raise InputError(f"{written} is not a number. Write it like 20%, 0.2 or 1500.")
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
    alert = add_alert(open_store(db), rule, os.environ.get(webhook_env or ""), dashboard_url)
    say(f"Alert rule {alert.id} watches {rule.description}.")


@alerts.command()
def remove(rule: RuleId, db: Db = None) -> None:
    """Remove a rule, with its history and its webhook."""
    from closecall.workflows.monitoring.alerts import remove_alert

    remove_alert(open_store(db), rule)
    say(f"Removed alert rule {rule}.")


@alerts.command()
def resume(rule: RuleId, db: Db = None) -> None:
    """Check a rule again after a restore has paused it."""
    from closecall.workflows.monitoring.alerts import resume_alert

    say(f"Alert rule {rule} watches {resume_alert(open_store(db), rule).rule.description}.")


@alerts.command()
def check(as_json: AsJson = False, db: Db = None) -> None:
    """Check the rules once and send what is due. Exits 1 if any is firing or a message is stuck."""
    from closecall.workflows.monitoring.alerts import alert_statuses, check_alerts

    store = open_store(db)
    check_alerts(store)
    statuses = alert_statuses(store)
    _show(statuses, as_json)
    if any(status.firing or status.failure for status in statuses.alerts):
        raise typer.Exit(1)


def _show(statuses: "AlertList", as_json: bool) -> None:
    if as_json:
        show_json(statuses)
    elif not statuses.alerts:
        say("There are no alert rules. Add one with `closecall alerts add KEY error_share --above 5%`.")
    else:
        rows = [(s.id, _state(s), s.rule, s.written, s.results, _webhook(s)) for s in statuses.alerts]
        show_table(["Id", "State", "Rule", "Now", "Results", "Webhook"], rows)


def _webhook(status: "AlertStatus") -> str:
    return status.failure or ("yes" if status.webhook else "no")


def _state(status: "AlertStatus") -> str:
    return "paused" if status.paused else "firing" if status.firing else "quiet"
