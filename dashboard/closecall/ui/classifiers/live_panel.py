"""Deploying a classifier on new traces, and pausing it."""

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import Classifier
from closecall.model.runs import Deployment, LiveSettings
from closecall.model.values import counted
from closecall.reports.runs import describe_cost, describe_deployment, describe_trouble
from closecall.store.data.traces import dataset_names
from closecall.store.runs.deployments import find_deployment, list_deployments
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import list_row
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import message, plain
from closecall.workflows.runs.connections import list_connections

_REFRESH_SECONDS = 5
LIVE_BADGES = {
    "live": ":green-badge[Live]",
    "paused": ":gray-badge[Paused]",
    "waiting": ":orange-badge[Waiting]",
    "failing": ":red-badge[Failing]",
}


def refresh_interval(key: str | None = None) -> int | None:
    """Return the seconds between redraws of what this classifier, or any, changes by being live."""
    is_live = any(not one.paused and key in (None, one.classifier) for one in list_deployments(store()))
    return _REFRESH_SECONDS if is_live else None


def live_panel(classifier: Classifier) -> None:
    deployment = find_deployment(store(), classifier.key)
    st.fragment(_watch, run_every=refresh_interval(classifier.key))(classifier.key)
    title = "Live settings" if deployment else "Classify new traces as they arrive"
    with st.expander(title, icon=":material/sensors:"):
        st.caption(
            "A live classifier scores new traces while the server runs. For earlier ones, start a run."
        )
        _settings(classifier.key, deployment)


def _watch(key: str) -> None:
    with showing_errors():
        if deployment := find_deployment(store(), key):
            _status(deployment)


def _status(deployment: Deployment) -> None:
    key = deployment.classifier
    with st.container(border=True, gap="xsmall"):
        errors = f", {counted(deployment.errors_today, 'error')}" if deployment.errors_today else ""
        today = f"{counted(deployment.scored_today, 'trace')}{errors}, {describe_cost(deployment.today)}"
        with list_row(
            f"{LIVE_BADGES[deployment.state]} Scores {plain(describe_deployment(deployment))}",
            plain(f"Today: {today} · Deployed {deployment.deployed_at:%Y-%m-%d %H:%M} UTC"),
        ):
            label, icon = ("Resume", "play_arrow") if deployment.paused else ("Pause", "pause")
            catching_up = "When resumed, it catches up on the traces that arrived meanwhile."
            if st.button(
                label,
                icon=f":material/{icon}:",
                key=f"live_pause_{key}",
                **needs(Permission.EDIT, catching_up),
            ):
                (actions.runs.resume_live if deployment.paused else actions.runs.pause_live)(caller(), key)
                st.rerun()
            if st.button(
                "End",
                icon=":material/stop:",
                key=f"live_stop_{key}",
                **needs(Permission.EDIT, "The results so far stay."),
            ):
                actions.runs.stop_live(caller(), key)
                st.rerun()
        if trouble := describe_trouble(deployment):
            st.warning(message(trouble), icon=":material/warning:")


def _settings(key: str, deployment: Deployment | None) -> None:
    current = deployment or LiveSettings()
    datasets = list(dict.fromkeys([*dataset_names(store()), *filter(None, [current.dataset])]))
    connections = [connection.name for connection in list_connections(store())]
    with st.form(f"live_{key}", border=False):
        rate, cap, dataset, connection, button = st.columns(5, vertical_alignment="bottom")
        percent = rate.number_input(
            "Share of traces (%)", 0.0, 100.0, current.sample_rate * 100, step=5.0, format="%g"
        )
        fields = {
            "sample_rate": f"{percent}%",
            "daily_cap": cap.number_input(
                "Daily cap ($)", 0.0, value=current.daily_cap, step=1.0, format="%g", placeholder="None"
            ),
            "dataset": dataset.selectbox(
                "From dataset",
                datasets,
                index=datasets.index(current.dataset) if current.dataset else None,
                placeholder="All",
            ),
            "connection": connection.selectbox(
                "Connection",
                connections,
                index=connections.index(current.connection) if current.connection in connections else None,
                placeholder="Where it runs today",
                help="New traces go to this connection and no other. If it is removed, they wait.",
            ),
        }
        submitted = button.form_submit_button(
            "Save changes" if deployment else "Deploy", **needs(Permission.EDIT)
        )
    if submitted and not percent:
        st.error("A share of 0% would score no trace. Give more, or pause it.", icon=":material/error:")
    elif submitted and fields["daily_cap"] == 0:
        st.error("A cap of $0 would score no trace. Give more, or leave it empty.", icon=":material/error:")
    elif submitted:
        with st.spinner("Checking the connection…"):
            actions.runs.deploy.call_with(caller(), fields, key=key)
        st.rerun()
