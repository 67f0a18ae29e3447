"""The verdict on switching, the figures behind it, and what to do next."""

from collections import Counter

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.compare import Comparison
from closecall.model.samples import Scope
from closecall.model.values import MISSING
from closecall.reports.compare.html import comparison_report, headline_metrics
from closecall.store.classifiers.labels import question_labels
from closecall.ui.compare.traces import forget_selection
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.method import how_worked_out, show_answer
from closecall.ui.shared.sampling import not_fitted_button, sample_button
from closecall.ui.shared.session import caller, may, store
from closecall.ui.shared.text import plain
from closecall.workflows.compare.wording import comparison_method, evidence_notes, repeat_noise

_SUGGESTED = 6


@st.dialog("Map labels", width="medium")
def edit_label_map(found: Comparison, a: Version, b: Version) -> None:
    st.caption(
        "A mapped label is read as the other on both sides and in the gold labels. This applies only when "
        "these two classifiers are compared, and changes no stored result."
    )
    labels = list(
        dict.fromkeys([*question_labels(store(), a.question), *question_labels(store(), b.question)])
    )
    chosen = st.multiselect(
        "Labels to map",
        labels,
        placeholder="Choose a label that means the same as another",
        default=list(found.mapping) or _unshared(found, a, b),
    )
    mapping = {}
    with st.grid(2):
        for label in chosen:
            targets = _targets(label, labels, found)
            current = found.mapping.get(label)
            target = st.selectbox(
                f"Read {plain(shorten(label))} as",
                targets,
                index=targets.index(current) if current in targets else None,
                placeholder="Itself",
                key=f"read_as_{label}",
            )
            if target is not None:
                mapping[label] = target
    if st.button("Save", type="primary"):
        with showing_errors():
            actions.compare.map_labels(caller(), a.ref, b.ref, mapping, clear_label_map=True)
            forget_selection()
            st.rerun()


def _unshared(found: Comparison, a: Version, b: Version) -> list[str]:
    """The commonest labels that only one side has, from the side that has more of them."""
    extra = max(set(b.labels) - set(a.labels), set(a.labels) - set(b.labels), key=len)
    given = [label for cell in found.confusion for label in (cell.a, cell.b) if label and label in extra]
    return list(dict.fromkeys(given))[:_SUGGESTED]


def _targets(label: str, labels: list[str], found: Comparison) -> list[str]:
    """What the other side said most often on the same traces comes first."""
    together: Counter[str | None] = Counter()
    for cell in found.confusion:
        if label in (cell.a, cell.b):
            together[cell.b if cell.a == label else cell.a] += cell.traces
    return sorted((other for other in labels if other != label), key=lambda other: -together[other])


_HELP = [
    "The share of traces on which both gave the same label, and its likely range.",
    "What switching away from it would break.",
    "What switching to it would fix.",
]


def show_verdict(found: Comparison, a: Version, b: Version, scope: Scope) -> None:
    words, steps = st.container(border=True).columns([8, 3], vertical_alignment="center")
    with words, st.container(gap=None):
        show_answer(found.verdict, [*evidence_notes(found), *filter(None, [repeat_noise(found)])])
        how_worked_out(comparison_method(found))
    with steps, st.container(horizontal=True, horizontal_alignment="right"):
        under_way = found.open_sample.id if found.open_sample else None
        if found.labels_needed or under_way:
            sample_button(
                "Label until one is proven better", scope, under_way, classifier=a.ref, against=b.ref
            )
        if found.no_verdict == "fitted":
            not_fitted_button(a.ref, b.ref)
        with st.container(horizontal=True, width="content"):
            if may(Permission.EDIT) and st.button("Map labels", icon=":material/merge:", type="tertiary"):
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
    for warning in found.warnings:
        st.warning(plain(warning), icon=":material/warning:")


def show_metrics(found: Comparison) -> None:
    known = [pair for pair in zip(headline_metrics(found), _HELP, strict=True) if pair[0].value != MISSING]
    for column, (metric, hint) in zip(st.columns(len(_HELP)), known, strict=False):
        column.metric(
            plain(metric.name),
            metric.value,
            delta_description=metric.note,
            help=hint,
            border=True,
            height="stretch",
        )
