"""Alert rules, on the Settings page."""

from typing import Any
from urllib.parse import urlsplit

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import Version, parse_reference
from closecall.model.monitoring import (
    METRIC_NAMES,
    SHARES,
    TROUBLE_NAMES,
    Alert,
    AlertStatus,
    Figure,
    FloorRule,
)
from closecall.model.values import counted
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.store.data.traces import dataset_names, tool_names
from closecall.store.monitoring.alerts import list_alerts
from closecall.ui.overview.alerts import state_badge
from closecall.ui.settings.parts import introduce
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import list_row
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import plain

_WINDOWS = {15: "15 minutes", 60: "1 hour", 360: "6 hours", 1440: "1 day", 10080: "7 days", 43200: "30 days"}
_CROSSES = "A figure crosses a threshold"
_WEBHOOK_HELP = (
    "Slack's, or any that takes JSON with `text`. It is kept outside the database and never shown again."
)


def show() -> None:
    versions = default_versions(list_versions(store()))
    statuses = {status.id: status for status in actions.monitoring.alerts(caller()).alerts}
    advice = "An alert watches a floor or one figure, and can post to Slack when it fires and when it clears."
    advice += " Import results or run a classifier first." * (not versions)
    place = introduce(bool(statuses), "notifications", "alerts", advice)
    if place.button(
        "Add an alert", icon=":material/add:", type="primary", **needs(Permission.EDIT, disabled=not versions)
    ):
        _add_dialog(versions)
    for alert in list_alerts(store()):
        if alert.id in statuses:
            with st.container(border=True):
                _show_rule(alert, statuses[alert.id])


def _show_rule(alert: Alert, status: AlertStatus) -> None:
    rule = alert.rule
    what, now = rule.description, f"Now {status.written} on {counted(status.results, 'result')}."
    if isinstance(rule, FloorRule):
        what = rule.headline(alert.last_event)[0] if alert.firing and alert.last_event else what
        now = f"At the last check: {status.written}."
    elif status.results < rule.min_count:
        now = f"Too few results to judge: {status.results:,} in the window."
    usual = (
        "Posts to a webhook." if status.webhook else "It shows on Overview. To be notified, add a webhook."
    )
    delivery = "A restore paused it." if alert.paused else status.failure or usual
    with list_row(f"{state_badge(alert)} {plain(what)}", plain(f"{now} {delivery}")):
        if alert.paused and st.button(
            "Resume", key=f"resume_alert_{alert.id}", type="primary", **needs(Permission.ADMIN)
        ):
            actions.monitoring.resume_alert(caller(), alert.id)
            st.rerun()
        tested = status.webhook and st.button(
            "Send a test", key=f"test_alert_{alert.id}", **needs(Permission.ADMIN)
        )
        if st.button("Webhook", key=f"webhook_{alert.id}", icon=":material/edit:", **needs(Permission.ADMIN)):
            _webhook_dialog(alert)
        with st.popover(
            "Remove", icon=":material/delete:", key=f"removing_alert_{alert.id}", **needs(Permission.EDIT)
        ):
            st.caption("Its history and webhook go with it.")
            if st.button("Remove this alert", key=f"remove_alert_{alert.id}", type="primary"):
                actions.monitoring.remove_alert(caller(), alert.id)
                st.rerun()
    if tested:
        with showing_errors():
            actions.monitoring.test_alert(caller(), alert.id)
            st.toast("The webhook took the test message.", icon=":material/check:")


@st.dialog("Add an alert", width="medium")
def _add_dialog(versions: list[Version]) -> None:
    by_key = {version.key: version for version in versions}
    asked = parse_reference(
        st.query_params.get("classifier", st.session_state.get("last_classifier", ""))
    ).key
    left, right = st.columns(2)
    key = left.selectbox("Classifier", list(by_key), list(by_key).index(asked) if asked in by_key else 0)
    trouble = right.selectbox(
        "Fires when", [None, *TROUBLE_NAMES], format_func=lambda one: TROUBLE_NAMES[one] if one else _CROSSES
    )
    fields = {"figure": trouble} if trouble else _pick_crossing(by_key[key])
    webhook = _webhook_input("Webhook URL (optional)")
    if st.button("Add alert", type="primary"):
        with showing_errors():
            actions.monitoring.add_alert.call_with(
                caller(), fields, key=key, webhook=webhook or None, dashboard_url=_dashboard_url()
            )
            st.rerun()


def _pick_crossing(version: Version) -> dict[str, Any]:
    """Return the options of `add_alert` for a figure that crosses a threshold."""
    with st.container(horizontal=True):
        figure = _pick_figure(version)
        dataset = st.selectbox("Dataset", dataset_names(store()), index=None, placeholder="All")
    cells = st.columns(4)
    falls = figure.metric in ("pass_rate", "score")
    direction = cells[0].selectbox("Goes", ["above", "below"], int(falls))
    threshold = _pick_threshold(cells[1], figure)
    window = cells[2].selectbox("Over the last", list(_WINDOWS), 1, format_func=_WINDOWS.__getitem__)
    min_count = cells[3].number_input(
        "Fewest results",
        1,
        value=20,
        help="With fewer results than this, the alert neither fires nor clears.",
    )
    return {
        "dataset": dataset,
        "figure": f"{figure.metric}={figure.subject or ''}",
        direction: threshold / 100 if figure.metric in SHARES else threshold,
        "window": f"{window}min",
        "min_count": min_count,
    }


def _pick_figure(version: Version) -> Figure:
    subjects = {"label_share": version.distinct_labels, "tool_share": tool_names(store())}
    # A noul has no confidence, so it is never tagged.
    metrics = [
        m for m in METRIC_NAMES if subjects.get(m, True) and (m, version.kind) != ("low_confidence", "noul")
    ]
    metric = st.selectbox(
        "Figure", metrics, metrics.index("error_share"), format_func=METRIC_NAMES.__getitem__
    )
    if metric not in subjects:
        return Figure(metric=metric)
    return Figure(
        metric=metric,
        subject=st.selectbox("Label" if metric == "label_share" else "Tool", subjects[metric]),
    )


def _pick_threshold(cell: DeltaGenerator, figure: Figure) -> float:
    if figure.metric in SHARES:
        usual = 90.0 if figure.metric == "pass_rate" else 10.0
        return cell.number_input("Threshold (%)", 0.0, 100.0, usual, 1.0, format="%g")
    if figure.metric == "score":
        return cell.number_input("Threshold", 0.0, 1.0, 0.5, 0.05)
    if figure.metric == "duration_ms":
        return cell.number_input("Threshold (ms)", 0.0, value=10_000.0, step=1000.0, format="%g")
    return cell.number_input("Threshold", 0.0, value=1.0, step=1.0, format="%g")


@st.dialog("Webhook")
def _webhook_dialog(alert: Alert) -> None:
    st.caption(plain(alert.rule.description))
    webhook = _webhook_input("New webhook URL")
    with st.container(horizontal=True):
        saved = st.button("Save", type="primary")
        dropped = alert.secret is not None and st.button("Stop posting")
    if saved and not webhook:
        st.error("Enter the webhook's URL first.", icon=":material/error:")
    elif saved or dropped:
        with showing_errors():
            actions.monitoring.set_webhook(
                caller(), alert.id, webhook if saved else None, dashboard_url=_dashboard_url()
            )
            st.rerun()


def _webhook_input(label: str) -> str:
    # Live, since Streamlit drops what was typed if Tab leaves the field by its show-password button.
    typed: str = st.text_input(
        label,
        type="password",
        autocomplete="off",
        live="0ms",
        on_change="ignore",
        **needs(Permission.ADMIN, _WEBHOOK_HELP),
    )
    return typed.strip()


def _dashboard_url() -> str | None:
    """Where this person reached the dashboard, unless that works only on the server's own machine."""
    address = (st.context.url or "").rstrip("/").removesuffix("/settings")
    return None if urlsplit(address).hostname in (None, "localhost", "127.0.0.1", "::1") else address
