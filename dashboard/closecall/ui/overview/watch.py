"""Whether the floor still holds: a line at the top when it does not, and the watch's periods."""

import re
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from closecall import actions
from closecall.model.classifiers import ACCENT, BAD, NEUTRAL, Version
from closecall.model.floors import FloorInForce
from closecall.model.monitoring import Alert, FloorRule
from closecall.model.samples import Period
from closecall.model.values import counted, exact_percent, percent
from closecall.store.classifiers.catalog import list_classifiers
from closecall.ui.overview.alerts import banner
from closecall.ui.overview.trend_charts import HOVER
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.pages import go as go_to
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import settle_button
from closecall.ui.shared.session import caller, store
from closecall.workflows.monitoring.alerts import from_other_models
from closecall.workflows.proofs.periods import watched_periods
from closecall.workflows.samples.watch import overdue_samples

_HEIGHT = 190
_ONWARD = ":material/arrow_forward:"

Estimate = tuple[Period, float, tuple[float, float], str]  # A share, its interval and its counts in words.


def show_trouble(alerts: list[Alert]) -> list[Alert]:
    """Draw a line for whatever needs attention in any floor. Return the alerts that have something else to tell."""
    told = set()
    for classifier in list_classifiers(store()):
        key = classifier.key
        if classifier.floor:
            told.add(key)
            _show_status(actions.floors.floor(caller(), key))
            if others := from_other_models(store(), classifier.floor):
                why = f"The floor was not chosen on it, so {counted(others, 'trace')} went to review in the last day."
                with banner(
                    "Other model", "swap_horiz", "orange", f"Another model is answering for {key}.", why
                ):
                    link("calibrate", "Choose a floor for it", {"classifier": key}, _ONWARD)
        if late := overdue_samples(store(), key):
            told.add(key)
            why = "Until it is labelled, a break in the floor would go unseen."
            with banner("Overdue", "schedule", "orange", f"The watch's sample of {key} is overdue.", why):
                link("review", "Label it", {"sample": str(late[0])}, _ONWARD)
    return [
        alert for alert in alerts if not (isinstance(alert.rule, FloorRule) and alert.rule.classifier in told)
    ]


def _show_status(floor: FloorInForce) -> None:
    key = floor.classifier
    if floor.reason:
        what, why = re.split(r"[:.] ", floor.reason, maxsplit=1)
        is_broken = floor.status == "broken"
        line = banner(
            str(floor.status).capitalize(),
            "report" if is_broken else "help",
            "red" if is_broken else "orange",
            f"{key}: {what}.",
            why[:1].upper() + why[1:],
        )
    elif floor.needs_check:
        why = "More than a month of traffic has come since anyone labelled answers that it accepts."
        line = banner("Unchecked", "schedule", "orange", f"The floor of {key} needs a check.", why)
    else:
        return
    with line:
        settle_button(floor, primary=False)
        link("calibrate", "See the floor", {"classifier": key}, _ONWARD)


def show_periods(version: Version, floor: FloorInForce, dataset: str | None) -> None:
    periods = watched_periods(store(), version, dataset)
    if not periods:
        return
    caption = "From each period's random sample. The truth is very likely within each bar."
    with st.card("The watch", caption=caption, height="content"):
        errors = [
            (
                one,
                one.wrong / one.kept_labelled,
                one.error_interval,
                f"{one.wrong} of {one.kept_labelled} wrong",
            )
            for one in periods
            if floor.floor is not None and one.kept_labelled and one.error_interval
        ]
        accuracies = [
            (one, one.accuracy, one.accuracy_interval, f"by {one.labelled:,} labels")
            for one in periods
            if one.accuracy is not None and one.accuracy_interval
        ]
        columns = st.columns(2 if errors else 1)
        if errors:
            with columns[0]:
                _show("Wrong among those that the floor accepts", errors, floor.max_error)
        with columns[-1]:
            _show("Accuracy of all results", accuracies)


def _show(title: str, estimates: list[Estimate], target: float | None = None) -> None:
    st.caption(title)
    latest = estimates[-1]
    alt = f"{title}. Latest: {percent(latest[1])}, {latest[3]}."
    if clicked := show_chart(_chart(estimates, target), f"watch_{title[:5]}", alt, _HEIGHT, clickable=True):
        go_to("review", {"sample": str(clicked[0])})


def _chart(estimates: list[Estimate], target: float | None) -> Any:
    days = [f"{period.until.day} {period.until:%b}" for period, *_ in estimates]
    above = [target is not None and low > target for _, _, (low, _), _ in estimates]
    chart = go.Figure(
        go.Scatter(
            x=list(range(len(days))),
            y=[share for _, share, _, _ in estimates],
            mode="lines+markers",
            line={"color": ACCENT, "width": 2},
            marker={"size": 9, "color": [BAD if clearly else ACCENT for clearly in above]},
            error_y={
                "array": [high - share for _, share, (_, high), _ in estimates],
                "arrayminus": [share - low for _, share, (low, _), _ in estimates],
                "color": NEUTRAL,
                "thickness": 1.2,
                "width": 3,
            },
            cliponaxis=False,
            hovertext=[
                f"To {day}<br><b>{percent(share)}</b>, {counts}<br>Likely {percent(low)} to {percent(high)}"
                for day, (_, share, (low, high), counts) in zip(days, estimates, strict=True)
            ],
            hovertemplate=HOVER,
            customdata=[[period.sample] for period, *_ in estimates],
        )
    )
    if target is not None:
        chart.add_hline(
            target,
            line={"color": BAD, "width": 1, "dash": "dash"},
            annotation={"text": f"Target {exact_percent(target)}", "font": {"size": 11, "color": BAD}},
        )
    every = len(days) // 7 + 1
    chart.update_layout(
        xaxis={
            "tickvals": list(range(len(days)))[::-every],
            "ticktext": days[::-every],
            "range": [-0.5, len(days) - 0.3],
            "showgrid": False,
            "zeroline": False,
        },
        yaxis={"tickformat": ".0%", "nticks": 5, "rangemode": "normal" if target is None else "tozero"},
    )
    return chart
