"""The verdict on switching, the figures behind it, and what to do next."""

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.compare import Comparison
from closecall.model.numbers import counted
from closecall.model.samples import MAX_SAMPLE_SIZE, Sample
from closecall.reports.compare.html import comparison_report, headline_metrics
from closecall.ui.compare.label_map import edit_label_map
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.pages import go
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.workflows.compare.wording import evidence_notes, repeat_noise
from closecall.workflows.samples.disagreements import draw_disagreements

_USUAL_SAMPLE = 50
_HELP = [
    "The share of paired traces with the same label, and its 95% interval.",
    "1 is full agreement, and 0 is what chance would give.",
    "What switching away from it would break.",
    "What switching to it would fix.",
]


def show_verdict(found: Comparison, a: Version, b: Version) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            with st.container(gap=None):
                st.subheader(plain(found.verdict), anchor=False)
                st.caption(plain(" ".join([*evidence_notes(found), repeat_noise(found) or ""])))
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
        if found.open_sample or found.disagreements_to_label:
            with st.container(horizontal=True):
                _review_buttons(found, a, b)
    for warning in found.warnings:
        st.warning(plain(warning), icon=":material/warning:")


def _review_buttons(found: Comparison, a: Version, b: Version) -> None:
    where = {"classifier": a.ref} | ({"dataset": found.dataset} if found.dataset is not None else {})
    if found.open_sample is None:
        sample = _draw_sample(found, a, b)
        if sample is not None:
            go("review", where | {"queue": "sample", "sample": str(sample.id)})
    elif st.button("Finish the sample", icon=":material/rate_review:", type="primary"):
        started = found.open_sample
        go("review", where | {"classifier": started.classifier, "queue": "sample", "sample": str(started.id)})
    hint = "Shows both answers. These labels count only once every disagreement has one."
    if found.disagreements_to_label and st.button("Review every disagreement", help=hint):
        go("review", where | {"other": b.ref, "queue": "disagreements"})


def _draw_sample(found: Comparison, a: Version, b: Version) -> Sample | None:
    most = min(found.disagreements_to_label, MAX_SAMPLE_SIZE)
    suggested = min(found.labels_needed or _USUAL_SAMPLE, most)
    with st.popover(
        "Review a random sample", icon=":material/shuffle:", type="secondary" if found.better else "primary"
    ):
        size = st.number_input("Disagreements to label", 1, most, suggested, step=10)
        st.caption(
            f"Drawn from the {counted(found.disagreements_to_label, 'disagreement')} without a usable label, "
            "and shown with both answers hidden. The size is fixed once drawn, and each further round is "
            "tested more strictly.",
            width=320,
        )
        if st.button("Draw and start", type="primary"):
            with showing_errors():
                return draw_disagreements(store(), a.ref, b.ref, size, found.dataset)
    return None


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
