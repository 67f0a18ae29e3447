"""Overview: is anything wrong?"""

from datetime import timedelta

import streamlit as st

from closecall.model.base import now
from closecall.model.catalog import Version
from closecall.model.filters import ResultFilter
from closecall.model.trends import Extent
from closecall.store.classifiers.labels import gold_by_question
from closecall.store.data.traces import dataset_names
from closecall.store.monitoring.alerts import list_alerts
from closecall.store.monitoring.trends import extent
from closecall.ui.overview import figures, labels, steps, trend
from closecall.ui.overview.alerts import show_firing, show_rules
from closecall.ui.shared.layout import empty_state, header
from closecall.ui.shared.pickers import pick_dataset, pick_version, versions_with_results
from closecall.ui.shared.session import store
from closecall.ui.shared.url_state import remember, synced

_PERIODS = {
    "24h": ("Last 24 hours", 1),
    "7d": ("Last 7 days", 7),
    "30d": ("Last 30 days", 30),
    "90d": ("Last 90 days", 90),
}
_MOST_VERSIONS = 6


def show() -> None:
    versions = versions_with_results()
    has_traces = bool(versions or dataset_names(store()))
    with header("Overview", "Is anything wrong?" if has_traces else "Welcome to Closecall."):
        version = pick_version(versions, on_change=trend.forget_figure) if versions else None
        scope = _pick_scope() if has_traces else None
    if scope is None:
        steps.show_first_launch()
        return
    alerts = list_alerts(store())
    show_firing(alerts)
    drawn = _drawn_versions(versions, version)
    span = extent(store(), scope, drawn)
    if version is None:
        _traces_only(scope, span)
        return
    if span is None:
        with empty_state(
            "event_busy", "No results here", "Nothing was classified in this period or dataset."
        ):
            st.button("Show everything", type="primary", on_click=lambda: remember(period=None, dataset=None))
        return

    summaries = figures.summarise(scope, versions, version)
    labelled = gold_by_question(store())
    summary = summaries[version.id]
    figures.show_headline(scope, summary, labelled.get(version.question, 0))
    charts, side = st.columns([5, 2])
    with charts:
        bucket = trend.show(scope, span, drawn, summary, alerts)
        labels.show(scope, version, bucket)
    with side:
        steps.show(scope, summary, versions, labelled.get(version.question, 0), alerts)
        show_rules(alerts)
    figures.show_all_classifiers(summaries, labelled, alerts)


def _pick_scope() -> ResultFilter:
    dataset = pick_dataset()
    period = asked if (asked := st.query_params.get("period")) in _PERIODS else "all"
    st.selectbox(
        "Period",
        ["all", *_PERIODS],
        format_func=lambda name: _PERIODS[name][0] if name in _PERIODS else "All time",
        width=150,
        **synced("period", period, lambda picked: remember(period=picked != "all" and picked, step=None)),
    )
    if period not in _PERIODS:
        return ResultFilter(dataset=dataset)
    # Whole minutes keep a chart the same between drawing it and hearing its click.
    since = now().replace(second=0, microsecond=0) - timedelta(days=_PERIODS[period][1])
    return ResultFilter(dataset=dataset, since=since)


def _drawn_versions(versions: list[Version], chosen: Version | None) -> list[Version]:
    if chosen is None:
        return []
    siblings = [version for version in versions if version.key == chosen.key]
    return [
        version for version in siblings if version.id == chosen.id or version in siblings[-_MOST_VERSIONS:]
    ]


def _traces_only(scope: ResultFilter, span: Extent | None) -> None:
    steps.show_no_results()
    if span is not None:
        trend.show(scope, span, [], None, [])
