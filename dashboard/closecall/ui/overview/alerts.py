"""Alerts on the Overview page: a banner for each that is firing, and the badge of a rule's state."""

from datetime import datetime
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall.model.monitoring import Alert
from closecall.ui.shared.pages import link
from closecall.ui.shared.text import plain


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
    """Draw one line at the top of the page, and return the place for its link."""
    # Columns, because they stack on a phone.
    words, steps = st.container(border=True).columns([8, 3], vertical_alignment="center")
    words.markdown(
        f":{color}-badge[:material/{icon}: {badge}] &nbsp;**{plain(what)}** &ensp;:gray[{plain(detail)}]"
    )
    return steps.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center")


def state_badge(alert: Alert) -> str:
    if alert.paused:
        return ":orange-badge[Paused]"
    state = ":red-badge[Firing]" if alert.firing else ":gray-badge[Quiet]"
    return state + " :orange-badge[Not delivered]" * bool(alert.failure)


def _when(moment: datetime) -> str:
    return f"{moment.day} {moment:%b}, {moment:%H:%M} UTC"
