"""Overview: is anything wrong?"""

from collections.abc import Callable
from functools import partial

import streamlit as st

from closecall import actions
from closecall.model.classifiers import Version
from closecall.model.monitoring import Extent
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope
from closecall.store.classifiers.labels import gold_by_question
from closecall.store.data.traces import dataset_names, metadata_keys
from closecall.store.monitoring.alerts import list_alerts
from closecall.store.monitoring.trends import extent
from closecall.ui.overview import by_field, figures, labels, rates, steps, trend, watch
from closecall.ui.shared.layout import empty_state, header, tabs
from closecall.ui.shared.pickers import pick_scope, pick_version, versions_with_results
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.url_state import remember

_MOST_VERSIONS = 6


def show() -> None:
    versions = versions_with_results()
    has_traces = bool(versions or dataset_names(store()))
    with header("Overview", "Is anything wrong?" if has_traces else "Welcome to Closecall."):
        version = (
            pick_version(versions, on_change=trend.forget_figure, follows_production=True)
            if versions
            else None
        )
        asked = pick_scope(lambda: remember(step=None)) if has_traces else None
        if version and version.labels:
            rates.offer_report(version.ref, asked or Scope())
    if asked is None:
        steps.show_first_launch()
        return
    scope, alerts = ResultFilter(**asked.model_dump()), list_alerts(store())
    watch.show_attention(alerts)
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

    floor = actions.floors.floor(caller(), version.key)
    found = actions.monitoring.rates(caller(), version.ref, **dict(asked))
    summaries = figures.summarise(scope, versions, version)
    labelled = gold_by_question(store())
    summary = summaries[version.id]
    gold = labelled.get(version.question, 0)

    def show_summary() -> None:
        main, side = st.columns([5, 2])
        with main:
            if found.labels:
                rates.show(found, version, asked, alerts)
            else:
                trend.show(scope, span, drawn, summary, alerts)
        with side:
            steps.show(scope, summary, floor, versions, gold, alerts)
            rates.show_changes(found, version, asked)
        figures.show_headline(scope, summary, floor, gold)

    def show_over_time() -> None:
        bucket = trend.show(scope, span, drawn, summary, alerts)
        watch.show_periods(version, floor, scope.dataset)
        labels.show(scope, version, bucket)

    views: dict[str, Callable[[], None]] = {"Summary": show_summary}
    if found.labels:
        if fields := [field for field in metadata_keys(store()) if field not in asked.metadata]:
            views["By field"] = partial(
                by_field.show, found, version, asked, fields, rates.firing_labels(version, alerts)
            )
        views["Over time"] = show_over_time
    if len(summaries) > 1:
        views["All classifiers"] = partial(figures.show_all_classifiers, summaries, labelled, alerts)
    is_chart_link = any(name in st.query_params for name in ("figure", "group", "step"))
    tabs(views, "Over time" if is_chart_link else None)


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
