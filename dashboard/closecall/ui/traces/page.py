"""Traces: what happened?"""

import math
from typing import Any

import streamlit as st

from closecall import actions
from closecall.model.definitions import FAILURE_MODE_QUESTION, key_from
from closecall.model.results import TraceFilter
from closecall.model.samples import MAX_SAMPLE_SIZE, Scope
from closecall.model.values import counted
from closecall.store.classifiers.labels import gold_by_question, known_questions, label_colors
from closecall.store.data.browsing import PAGE_SIZE, ListedTrace, TracePage, browse_traces
from closecall.store.data.traces import dataset_names
from closecall.store.samples.stored import list_samples
from closecall.ui.shared import trace_filters
from closecall.ui.shared.drawing import component
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state, header, show_notices
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.pickers import pick_dataset
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.url_state import filter_from_url, synced, whole_number
from closecall.ui.traces import drawer
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE, describe


def offer(question: str, wanted: TraceFilter) -> None:
    menu = st.popover("Label a sample", icon=":material/casino:", key="traces_sample", on_change="rerun")
    if not menu.open:
        return
    with menu, st.container(width=380), showing_errors():
        st.markdown(
            f"Label traces that chance chose, in Review. They measure any classifier on {code(question)}, "
            "including one that you write later."
        )
        for stored in list_samples(store(), [question]):
            is_own = stored.kind == "sized" and stored.classifier is None
            if is_own and (sample := describe(store(), stored)).is_open:
                text = plain(f"Continue sample {sample.id}: {sample.summary}")
                link("review", text, {"sample": str(sample.id)}, ":material/rate_review:")
        scope = Scope(**wanted.model_dump(include=set(Scope.model_fields)))
        if wanted.model_dump(exclude_defaults=True).keys() - Scope.model_fields.keys():
            st.caption("A sample keeps to the dataset, dates and metadata. It ignores your other filters.")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            size = st.number_input("Traces", 1, MAX_SAMPLE_SIZE, DEFAULT_SAMPLE_SIZE, 10)
            pressed = st.button("Start the sample", type="primary")
        if pressed:
            started = actions.samples.sample(caller(), question, size=size, as_question=True, **dict(scope))
            go("review", {"sample": str(started.id)})


_SHOWN = {"all": None, "unlabelled": False, "labelled": True}


def show() -> None:
    show_notices()
    has_traces = bool(dataset_names(store()))
    with header("Traces", "What happened? Read, take notes and label, with or without a classifier."):
        if has_traces:
            question = _pick_question()
            pick_dataset()
    if not has_traces:
        with empty_state(
            "inbox", "No traces yet", "Import what your agent said, and every trace is listed here."
        ):
            link("data", "Import a file", icon=":material/upload:")
        return
    wanted = None
    with showing_errors():
        wanted = filter_from_url()
    if wanted is None:
        st.button("Clear the filters in this link", on_click=trace_filters.clear)
        return

    shown = next((name for name in _SHOWN if name == st.query_params.get("show")), "all")
    found = browse_traces(store(), wanted, question, _SHOWN[shown], whole_number("page", 1))
    with st.container(horizontal=True, vertical_alignment="center"):
        trace_filters.search_box(wanted)
        with st.popover("More filters", icon=":material/filter_list:"), st.container(width=440):
            trace_filters.trace_controls(wanted)
        _pick_shown(shown, found)
        st.space("stretch")
        offer(question, wanted)
    trace_filters.show_chips(trace_filters.trace_chips(wanted))
    if found.total:
        st.markdown(f"**{counted(found.total, 'trace')}**")
        _show_table(found)
    else:
        with empty_state("filter_alt_off", "No traces match", "Loosen a filter, or clear them all."):
            st.button("Clear filters", type="primary", on_click=trace_filters.clear)
    drawer.show_if_open(
        question, found, lambda page: browse_traces(store(), wanted, question, _SHOWN[shown], page)
    )


def _pick_question() -> str:
    known = [name for name in known_questions(store()) if name]
    labelled = gold_by_question(store())
    usual = (
        max(known, key=lambda name: labelled.get(name, 0))
        if labelled.keys() & known
        else FAILURE_MODE_QUESTION
    )
    asked = st.query_params.get("question", "").strip() or usual
    question = asked if asked in known else key_from(asked)
    st.selectbox(
        "Question",
        list(dict.fromkeys([*known, question])),
        accept_new_options=True,
        help="What your labels answer. Type a name to start another. A classifier on that question is graded by them.",
        width=220,
        **trace_filters.bound("question", question),
    )
    return question


def _pick_shown(shown: str, found: TracePage) -> None:
    counts = {
        "all": found.labelled + found.unlabelled,
        "unlabelled": found.unlabelled,
        "labelled": found.labelled,
    }
    st.segmented_control(
        "Show",
        list(_SHOWN),
        format_func=lambda name: f"{name.capitalize()} **{counts[name]:,}**",
        required=True,
        label_visibility="collapsed",
        **trace_filters.bound("show", shown),
    )


def _show_table(found: TracePage) -> None:
    colors = label_colors(store())
    table = component("traces/traces_table", "shared/table.js", "shared/table.css")(
        key="traces_table",
        data={"rows": [_row(row, colors) for row in found.rows]},
        on_open_change=lambda: None,
    )
    if table.get("open"):
        drawer.open_on(**table["open"])
    if (pages := math.ceil(found.total / PAGE_SIZE)) > 1:
        with st.container(horizontal_alignment="center"):
            st.pagination(pages, **synced("page", found.page))


def _row(trace: ListedTrace, colors: dict[str, str]) -> dict[str, Any]:
    return trace.model_dump(exclude={"key", "id", "dataset"}) | {
        "place": {"trace": trace.id, "dataset": trace.dataset},
        "time": f"{trace.time:%Y-%m-%d %H:%M}",
        "color": colors.get(trace.gold or ""),
        "answers": [
            {"classifier": key, "label": label, "color": colors.get(label or "")}
            for key, label in trace.answers.items()
        ],
    }
