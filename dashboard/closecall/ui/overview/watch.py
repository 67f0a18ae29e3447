"""What needs attention, at the top of the page, and the watch's periods."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

from closecall import actions
from closecall.model.classifiers import ACCENT, BAD, NEUTRAL, Version
from closecall.model.floors import FloorInForce
from closecall.model.monitoring import Alert, AttentionKind
from closecall.model.samples import Period
from closecall.model.values import exact_percent, percent
from closecall.ui.overview.alerts import banner, show_firing
from closecall.ui.overview.trend_charts import HOVER
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.pages import PageName, link
from closecall.ui.shared.pages import go as go_to
from closecall.ui.shared.sampling import settle_button
from closecall.ui.shared.session import caller, store
from closecall.workflows.proofs.periods import watched_periods

_HEIGHT = 190
_ONWARD = ":material/arrow_forward:"
# For each kind of trouble: its badge and icon, and the page and words of its link.
_LINES: dict[AttentionKind, tuple[str, str, PageName, str]] = {
    "broken": ("Broken", "report", "calibrate", "See the floor"),
    "stale": ("Stale", "help", "calibrate", "See the floor"),
    "doubtful": ("Doubtful", "help", "calibrate", "See the floor"),
    "unchecked": ("Unchecked", "schedule", "calibrate", "See the floor"),
    "other_model": ("Other model", "swap_horiz", "calibrate", "Choose a floor for it"),
    "overdue": ("Overdue", "schedule", "review", "Label it"),
    "undelivered": ("Not delivered", "notifications_off", "settings", "Check its webhook"),
    "live": ("Not scoring", "pause_circle", "classifiers", "See the classifier"),
    "run": ("Stopped", "pause_circle", "classifiers", "See the run"),
    "link": ("Not pulled", "link_off", "settings", "Check the link"),
}

Estimate = tuple[Period, float, tuple[float, float], str]  # A share, its interval and its counts in words.


def show_attention(alerts: list[Alert]) -> None:
    """Draw a line for each thing that `closecall status` lists."""
    for one in actions.monitoring.status(caller()).attention:
        if one.kind == "firing":
            show_firing([alert for alert in alerts if alert.id == one.id])
            continue
        badge, icon, page, words = _LINES[one.kind]
        with banner(badge, icon, "red" if one.kind == "broken" else "orange", one.what, one.why):
            if one.classifier and words == "See the floor":
                settle_button(actions.floors.floor(caller(), one.classifier), primary=False)
            query = {"sample": str(one.id)} if page == "review" else {"classifier": one.classifier or ""}
            query |= {"tab": "run"} if page == "classifiers" else {}
            if page == "settings":
                query = {"tab": "tracing_tools" if one.kind == "link" else "alerts"}
            link(page, words, query, _ONWARD)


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
