"""Alerts on the Overview page: a banner for each that is firing, and the state of every rule."""

from datetime import datetime

import streamlit as st

from closecall.model.alerts import Alert, AlertEvent, Rule
from closecall.model.numbers import counted
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.text import plain, shorten

_MOST_RULES = 4


def show_firing(alerts: list[Alert]) -> None:
    for alert in alerts:
        if (event := alert.last_event) and alert.firing:
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                st.badge("Firing", icon=":material/notifications_active:", color="red")
                st.markdown(_banner(alert.rule, event), width="stretch")
                link(
                    "results",
                    "Open the traces",
                    alert.results_behind(event).as_query(),
                    ":material/arrow_forward:",
                )


def _banner(rule: Rule, event: AlertEvent) -> str:
    what = f"{rule.subject}: the {rule.figure.phrase} went {rule.condition}"
    measured = f"{rule.figure.written(event.value)} over {counted(event.results, 'result')}"
    return f"**{plain(what)}** &ensp;:gray[It was {measured} on {_when(event.created_at)}.]"


def show_rules(alerts: list[Alert]) -> None:
    firing = sum(alert.firing for alert in alerts)
    caption = f"{firing or 'None'} of {len(alerts)} firing." if alerts else "No rules yet."
    with st.card("Alerts", caption=caption, height="content"):
        if not alerts:
            st.caption(
                "A rule watches one figure over a window of time. When it crosses a threshold, "
                "it shows at the top of this page and can post to Slack."
            )
        for alert in sorted(alerts, key=lambda alert: (not alert.firing, not alert.failure))[:_MOST_RULES]:
            rule = alert.rule
            with st.container(gap=None):
                st.markdown(f"{state_badge(alert)} {plain(shorten(rule.subject, 30))}")
                details = [f"{shorten(rule.figure.phrase, 50)} {rule.condition}, last {rule.window}"]
                if alert.last_event and not alert.last_event.firing:
                    details.append(f"cleared {_when(alert.last_event.created_at)}")
                st.caption(plain(" · ".join(details)))
        if st.button("Manage alerts" if alerts else "Add an alert", size="small"):
            go("settings")


def state_badge(alert: Alert) -> str:
    if alert.paused:
        return ":orange-badge[Paused]"
    state = ":red-badge[Firing]" if alert.firing else ":gray-badge[Quiet]"
    return state + " :orange-badge[Not delivered]" * bool(alert.failure)


def _when(moment: datetime) -> str:
    return f"{moment.day} {moment:%b}, {moment:%H:%M} UTC"
