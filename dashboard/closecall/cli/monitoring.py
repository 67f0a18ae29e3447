"""The commands for the status, true rates, the weekly report and alerts."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from closecall import actions
from closecall.cli.common import act, open_store, say_what_is_in_production
from closecall.cli.options import AsJson, DatasetName, Key, Metadata, ResolvedModel, SampleId, Since, Until
from closecall.cli.terminal import how_to_label, say, show, show_json, show_list, show_table
from closecall.model.errors import InputError

if TYPE_CHECKING:
    from closecall.model.monitoring import AlertList


commands = typer.Typer()

_MOST_SHIFTS = 5


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Say what needs attention, and exit 1 if anything does."""
    if not (
        path := open_store().path
    ).exists():  # A monitor with a wrong path must not hear that all is well.
        raise InputError(f"There is no database at {path}. Check the folder, or name the file with --db.")
    found = act(actions.monitoring.status, locals())
    if as_json:
        show_json(found)
    else:
        lines = (f"{one.what} {one.why}\n  {one.next}" for one in found.attention)
        show("\n".join(lines) or "Nothing needs attention.")
    raise typer.Exit(1 if found.attention else 0)


@commands.command()
def rates(
    key: Key,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
    sample: SampleId = None,
    model: ResolvedModel = None,
    as_json: AsJson = False,
) -> None:
    """Show how often each label really happens, corrected for the classifier's mistakes."""
    from closecall.model.values import day, percent
    from closecall.workflows.compare.wording import span

    found = act(actions.monitoring.rates, locals())
    if as_json:
        show_json(found)
        return
    say_what_is_in_production(key)
    show(found.summary)
    if not found.labels:
        return
    show("")
    rows = [
        (one.label, percent(one.shown), percent(one.estimate), span(one.interval)) for one in found.labels
    ]
    columns = 2 if found.labels[0].estimate is None else 4
    headings = ["Label", f"{found.classifier} says", "True rate", "Likely range"]
    show_table(headings[:columns], [row[:columns] for row in rows])
    if found.left_out:
        show(f"Left out: {'; '.join(found.left_out)}.")
    if found.changes and found.changes.shifts:
        show(f"\nWhat {found.classifier} says more or less often since {day(found.changes.since)}:")
        shifts = found.changes.shifts[:_MOST_SHIFTS]
        show_table(
            ["Label", "Before", "Since"], [(s.label, percent(s.before), percent(s.after)) for s in shifts]
        )
    if found.open_sample:
        say(how_to_label(found.open_sample))
    elif found.labels_needed:
        say(f"To start one, run `closecall sample {found.classifier} --size {found.labels_needed}`.")


@commands.command()
def weekly(
    key: Key,
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The HTML file to write.")],
    all_time: Annotated[
        bool, typer.Option("--all-time", help="Cover all the traffic, not its last week.")
    ] = False,
    dataset: DatasetName = None,
    since: Since = None,
    until: Until = None,
    metadata: Metadata = None,
) -> None:
    """Write a report on the last week of traffic, to send to people who do not use Closecall."""
    act(actions.monitoring.weekly, locals())
    say(f"Wrote {path}.")


alerts = typer.Typer(
    help="Be told when a floor breaks, or a figure crosses a threshold.", no_args_is_help=True
)
commands.add_typer(alerts, name="alerts")

RuleId = Annotated[int, typer.Argument(metavar="ID", help="As `alerts list` shows it.")]
WebhookEnv = Annotated[
    str | None, typer.Option(metavar="VAR", help="The environment variable that holds the webhook's URL.")
]
DashboardUrl = Annotated[str | None, typer.Option(help="Where the message's link should lead.")]

_FIGURES = (
    "score, pass_rate, low_confidence, error_share, label_share=LABEL, "
    "turns, tool_calls, tool_errors, duration_ms, tool_share=TOOL, "
    "floor_status, floor_broken or sample_overdue"
)


@alerts.command("list")
def list_rules(as_json: AsJson = False) -> None:
    """Show each rule, its figure now, and whether it is firing."""
    _show(act(actions.monitoring.alerts, locals()), as_json)


@alerts.command()
def add(
    key: Key,
    figure: Annotated[str, typer.Argument(metavar="FIGURE", help=f"{_FIGURES}.")],
    above: Annotated[str | None, typer.Option(help="Fire above this, such as 20% or 0.2.")] = None,
    below: Annotated[str | None, typer.Option(help="Fire below this.")] = None,
    window: Annotated[str, typer.Option(help="How far back to look: 30min, 6h, 7d or 1mo.")] = "1h",
    min_count: Annotated[int, typer.Option(min=1, help="Judge only on this many results or more.")] = 20,
    webhook_env: WebhookEnv = None,
    dashboard_url: DashboardUrl = None,
    dataset: DatasetName = None,
) -> None:
    """Add a rule. A running server checks it every ten seconds."""
    added = act(actions.monitoring.add_alert, locals() | {"webhook": _webhook_in(webhook_env)})
    say(f"Alert rule {added.id} watches {added.rule}.")


@alerts.command()
def remove(alert_id: RuleId) -> None:
    """Remove a rule, with its history and its webhook."""
    act(actions.monitoring.remove_alert, locals())
    say(f"Removed alert rule {alert_id}.")


@alerts.command()
def resume(alert_id: RuleId) -> None:
    """Check a rule again after a restore has paused it."""
    resumed = act(actions.monitoring.resume_alert, locals())
    say(f"Alert rule {alert_id} watches {resumed.rule}.")


@alerts.command()
def check(as_json: AsJson = False) -> None:
    """Check the rules once and send what is due. Exits 1 if any is firing or a message is stuck."""
    statuses = act(actions.monitoring.check_alerts, locals())
    _show(statuses, as_json)
    if any(status.firing or status.failure for status in statuses.alerts):
        raise typer.Exit(1)


@alerts.command("webhook")
def set_webhook(
    alert_id: RuleId,
    webhook_env: WebhookEnv = None,
    clear: Annotated[bool, typer.Option("--clear", help="Stop posting.")] = False,
    dashboard_url: DashboardUrl = None,
) -> None:
    """Change where a rule posts."""
    if clear == (webhook_env is not None):
        raise InputError("Give either --webhook-env VAR or --clear.")
    act(actions.monitoring.set_webhook, locals() | {"webhook": _webhook_in(webhook_env)})
    say(f"Alert rule {alert_id} {'no longer posts' if clear else 'now posts to that webhook'}.")


@alerts.command("test")
def send_test(alert_id: RuleId) -> None:
    """Post a test message to a rule's webhook."""
    act(actions.monitoring.test_alert, locals())
    say("The webhook took the test message.")


def _webhook_in(variable: str | None) -> str | None:
    if variable is not None and not os.environ.get(variable):
        # Not named, since the URL itself may have been given by mistake.
        raise InputError("--webhook-env takes the name of an environment variable, and that one is not set.")
    return variable and os.environ[variable]


def _show(statuses: "AlertList", as_json: bool) -> None:
    rows = (
        {
            "Id": one.id,
            "State": "paused" if one.paused else "firing" if one.firing else "quiet",
            "Rule": one.rule,
            "Now": one.written,
            "Results": one.results,
            "Webhook": one.failure or ("yes" if one.webhook else "no"),
        }
        for one in statuses.alerts
    )
    if_none = "There are no alert rules. Add one with `closecall alerts add KEY error_share --above 5%`."
    show_list(statuses, as_json, rows, if_none)
