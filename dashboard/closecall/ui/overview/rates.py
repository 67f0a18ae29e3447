"""How often each label really happens, beside how often the classifier says so, and what has changed."""

from functools import partial
from typing import Any

import streamlit as st

from closecall import actions
from closecall.model.base import now, shorten
from closecall.model.classifiers import Version, parse_reference
from closecall.model.monitoring import Alert, Rule
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope
from closecall.model.values import percent, period
from closecall.reports.rates.charts import rates_chart
from closecall.store.classifiers.labels import label_colors
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.sampling import sample_button
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import open_results, synced
from closecall.workflows.floors.calibration_data import CalibrationData
from closecall.workflows.rates.estimating import changes_in, rates_on
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE

_MOST_LABELS = 8
_MOST_SHIFTS = 4
_ROW_HEIGHT = 32


def firing_labels(version: Version, alerts: list[Alert]) -> list[str]:
    """Return the labels of this version whose share has set off an alert."""
    rules = [alert.rule for alert in alerts if alert.firing and isinstance(alert.rule, Rule)]
    return [
        rule.figure.subject
        for rule in rules
        if rule.classifier in (version.key, version.ref)
        and rule.figure.metric == "label_share"
        and rule.figure.subject
    ]


def show(data: CalibrationData, alerts: list[Alert]) -> bool:
    """Draw the rates, and return whether there were any."""
    found, version = rates_on(data), data.version
    if not found.labels:
        return False
    caption, needs_sample = found.summary, found.labels[0].estimate is None
    if needs_sample and (part := data.for_accuracy.partial):
        found = rates_on(data.narrowed_to(part))
        caption = f"{found.summary} Label a sample to see today's true rates."
    firing = firing_labels(version, alerts)
    ranked = sorted(found.labels, key=lambda one: one.label not in firing)
    shows_all = "all_labels" in st.query_params
    top, is_estimated = ranked if shows_all else ranked[:_MOST_LABELS], ranked[0].estimate is not None
    if ranked[0].label in firing:
        caption += " Labels with a firing alert come first."
    card = st.card("How often each label happens", height="content")
    if len(ranked) > _MOST_LABELS:
        with card.header_extras:
            st.toggle(f"All {len(ranked):,} labels", **synced("all_labels", shows_all))
    with card:
        st.caption(plain(caption))  # A card's own caption is cut at two lines, which would hide caveats.
        chart = rates_chart(top, version.key, label_colors(store()))
        alt = "; ".join(f"{one.label}: {percent(one.estimate if is_estimated else one.shown)}" for one in top)
        height = _ROW_HEIGHT * len(top) + 40
        if clicked := show_chart(
            chart, "rates", plain(f"Share of each label. {alt}"), height, clickable=True
        ):
            open_results(_results(data, labels=[clicked[0]]))
        if needs_sample and (size := data.left_to_sample(DEFAULT_SAMPLE_SIZE)):
            under_way = data.open_sample
            sample_button(
                "Go on with the sample" if under_way else f"Label {size} to see the true rates",
                data.scope,
                under_way.id if under_way else None,
                primary=False,
                classifier=version.ref,
                size=size,
                model=found.model,
            )
    return True


def show_changes(data: CalibrationData) -> None:
    changes = changes_in(data)
    if not changes or not changes.shifts:
        return
    caption = (
        f"What {data.version.key} said {period(changes.since, changes.until)}, against the period before."
    )
    with st.card("What changed", caption=plain(caption), height="content"):
        for index, shift in enumerate(changes.shifts[:_MOST_SHIFTS]):
            with st.container(horizontal=True, wrap=False, gap="xsmall"):
                icon = "trending_up" if shift.after > shift.before else "trending_down"
                st.markdown(f":primary[:material/{icon}:]", width="content")
                with st.container(gap=None):
                    if st.button(
                        f"**{plain(shorten(shift.label, 28))}**",
                        f"shift_{index}",
                        type="tertiary",
                        size="small",
                    ):
                        open_results(
                            _results(data, labels=[shift.label], since=changes.since, until=changes.until)
                        )
                    st.caption(f"From {percent(shift.before)} to {percent(shift.after)} of results.")


def offer_report(ref: str, scope: Scope) -> None:
    st.download_button(
        "Download report",
        partial(actions.monitoring.weekly, caller(), ref, all_time=True, **dict(scope)),
        f"{parse_reference(ref).key}-{now():%Y-%m-%d}.html",
        "text/html",
        help="One HTML file on the period that is shown. It holds no trace text.",
        icon=":material/download:",
        on_click="ignore",
    )


def _results(data: CalibrationData, **narrowing: Any) -> ResultFilter:
    return ResultFilter(classifier=data.version.ref, **data.scope.model_dump() | narrowing)
