"""The verdict on switching, the figures behind it, and what to do next."""

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.compare import Comparison
from closecall.model.scopes import Scope
from closecall.reports.compare.html import comparison_report, headline_metrics
from closecall.ui.compare.label_map import edit_label_map
from closecall.ui.shared.sampling import not_fitted_button, sample_button
from closecall.ui.shared.text import plain
from closecall.workflows.compare.wording import evidence_notes, repeat_noise

_HELP = [
    "The share of paired traces with the same label, and its 95% interval.",
    "1 is full agreement, and 0 is what chance would give.",
    "What switching away from it would break.",
    "What switching to it would fix.",
]


def show_verdict(found: Comparison, a: Version, b: Version, scope: Scope) -> None:
    answer, stop, reasons = found.verdict.partition(". ")
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            with st.container(gap=None):
                st.subheader(plain(answer + stop), anchor=False)
                if reasons:
                    st.markdown(plain(reasons))
                if notes := list(filter(None, [*evidence_notes(found), repeat_noise(found)])):
                    st.caption(plain(" ".join(notes)))
            if st.button("Map labels", icon=":material/merge:", type="tertiary"):
                edit_label_map(found, a, b)
            st.download_button(
                "Download report",
                lambda: comparison_report(found),
                file_name=f"{a.key}-against-{b.key}.html",
                mime="text/html",
                icon=":material/download:",
                type="tertiary",
                on_click="ignore",
            )
        if found.labels_needed or found.open_sample:
            with st.container(horizontal=True):
                under_way = found.open_sample.id if found.open_sample else None
                sample_button(
                    "Label until one is proven better", scope, under_way, classifier=a.ref, against=b.ref
                )
                if found.no_verdict == "fitted":
                    not_fitted_button(a.ref, b.ref)
    for warning in found.warnings:
        st.warning(plain(warning), icon=":material/warning:")


def show_metrics(found: Comparison) -> None:
    for column, metric, hint in zip(st.columns(len(_HELP)), headline_metrics(found), _HELP, strict=True):
        column.metric(
            plain(metric.name),
            metric.value,
            delta_description=metric.note,
            help=hint,
            border=True,
            height="stretch",
        )
