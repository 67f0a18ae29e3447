"""Alerts on the Overview page: a banner for each that is firing, and the state of every rule."""

from datetime import datetime
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall.model.base import shorten
from closecall.model.monitoring import Alert
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.text import plain

_MOST_RULES = 4


def show_firing(alerts: list[Alert]) -> None:
    for alert in alerts:
        if (event := alert.last_event) and alert.firing:
            what, measured = alert.rule.headline(event)
            page, query, action = alert.rule.destination(event)
            with banner(
                "Firing",
                "notifications_active",
                "red",
                what,
                f"{measured}{'. It fired' if event.state else ''} on {_when(event.created_at)}.",
            ):
                link(page, action, query, ":material/arrow_forward:")


def banner(badge: str, icon: str, color: Literal["red", "orange"], what: str, detail: str) -> DeltaGenerator:
    """One line at the top of the page. Put its link inside."""
    line = st.container(border=True, horizontal=True, wrap=False, vertical_alignment="center")
    line.badge(badge, icon=f":material/{icon}:", color=color)
    line.markdown(f"**{plain(what)}** &ensp;:gray[{plain(detail)}]", width="stretch")
    return line


def show_rules(alerts: list[Alert]) -> None:
    firing = sum(alert.firing for alert in alerts)
    caption = f"{firing or 'None'} of {len(alerts)} firing." if alerts else "No rules yet."
    with st.card("Alerts", caption=caption, height="content"):
        if not alerts:
            st.caption(
                "A rule watches the floor, or one figure over a window of time. When it fires, "
                "it shows at the top of this page and can post to Slack."
            )
        for alert in sorted(alerts, key=lambda alert: (not alert.firing, not alert.failure))[:_MOST_RULES]:
            rule = alert.rule
            with st.container(gap=None):
                st.markdown(f"{state_badge(alert)} {plain(shorten(rule.subject, 30))}")
                details = [shorten(rule.watched, 90)]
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
