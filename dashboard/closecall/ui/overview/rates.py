"""How often each label really happens, beside how often the classifier says so, and what has changed."""

from functools import partial
from typing import Any

import streamlit as st

from closecall import actions
from closecall.model.base import now, shorten
from closecall.model.classifiers import Version, parse_reference
from closecall.model.monitoring import Alert, Rates, Rule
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


def show(found: Rates, version: Version, scope: Scope, alerts: list[Alert]) -> None:
    firing = firing_labels(version, alerts)
    ranked = sorted(found.covered or found.labels, key=lambda one: one.label not in firing)
    shows_all = "all_labels" in st.query_params
    top, is_estimated = ranked if shows_all else ranked[:_MOST_LABELS], ranked[0].estimate is not None
    notes = ["The chart shows only the part that the labels cover."] * bool(found.covered)
    notes += ["Labels with a firing alert come first."] * (ranked[0].label in firing)
    card = st.card("How often each label happens", height="content")
    if len(ranked) > _MOST_LABELS:
        with card.header_extras:
            st.toggle(f"All {len(ranked):,} labels", **synced("all_labels", shows_all))
    with card:
        answer, based_on, basis = found.summary.partition(" Based on ")
        st.markdown(plain(answer))
        if found.open_sample or found.labels_needed:
            sample_button(
                "Go on with the sample"
                if found.open_sample
                else f"Label {found.labels_needed} to see the true rates",
                scope,
                found.open_sample,
                primary=False,
                classifier=version.ref,
                size=found.labels_needed,
                model=found.model,
            )
        chart = rates_chart(top, version.key, label_colors(store()))
        alt = "; ".join(f"{one.label}: {percent(one.estimate if is_estimated else one.shown)}" for one in top)
        height = _ROW_HEIGHT * len(top) + 40
        if clicked := show_chart(
            chart, "rates", plain(f"Share of each label. {alt}"), height, clickable=True
        ):
            open_results(_results(version, scope, labels=[clicked[0]]))
        if caption := " ".join([based_on + basis, *notes]).strip():
            st.caption(plain(caption))


def show_changes(found: Rates, version: Version, scope: Scope) -> None:
    changes = found.changes
    if not changes or not changes.shifts:
        return
    caption = f"What {version.key} said {period(changes.since, changes.until)}, against the period before."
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
                            _results(
                                version, scope, labels=[shift.label], since=changes.since, until=changes.until
                            )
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


def _results(version: Version, scope: Scope, **narrowing: Any) -> ResultFilter:
    return ResultFilter(classifier=version.ref, **scope.model_dump() | narrowing)
