"""Traces: what happened?"""

from typing import Any

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.definitions import FAILURE_MODE_QUESTION, key_from
from closecall.model.results import TraceFilter
from closecall.model.samples import MAX_SAMPLE_SIZE, Scope
from closecall.store.classifiers.catalog import list_versions
from closecall.store.classifiers.labels import gold_by_question, known_questions, label_colors
from closecall.store.data.browsing import PAGE_SIZE, ListedTrace, TracePage, browse_traces
from closecall.store.data.traces import dataset_names
from closecall.store.samples.stored import list_samples
from closecall.ui.shared import trace_filters
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state, header
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.pickers import pick_dataset
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.url_state import whole_number
from closecall.ui.traces import drawer
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE, describe


def _offer_sample(question: str, wanted: TraceFilter) -> None:
    menu = st.popover(
        "Label a random sample",
        icon=":material/casino:",
        key="traces_sample",
        on_change="rerun",
        **needs(Permission.EDIT),
    )
    if not menu.open:
        return
    with menu, st.container(width=380), showing_errors():
        st.markdown(
            "Closecall picks traces at random, and you label them in Review. Those labels show how accurate "
            f"any classifier on {code(question)} is, including one that you write later."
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
    has_traces = bool(dataset_names(store()))
    with header(
        "Traces", "Read each conversation, take notes, and give it its right answer: its gold label."
    ):
        if has_traces:
            question = _pick_question()
            pick_dataset()
    if not has_traces:
        with empty_state(
            "inbox", "No traces yet", "Import what your agent said, and every trace is listed here."
        ):
            link("data", "Import a file", icon=":material/upload:")
        return
    wanted = trace_filters.read_filter()
    shown = next((name for name in _SHOWN if name == st.query_params.get("show")), "all")
    found = browse_traces(store(), wanted, question, _SHOWN[shown], whole_number("page", 1))
    with st.container(horizontal=True, vertical_alignment="center"):
        trace_filters.search_box(wanted)
        with st.popover("More filters", icon=":material/filter_list:"), st.container(width=440):
            trace_filters.trace_controls(wanted)
        _pick_shown(shown, found)
        st.space("stretch")
        _offer_sample(question, wanted)
    trace_filters.show_chips(trace_filters.trace_chips(wanted))
    if found.total:
        _show_table(found, question)
    else:
        trace_filters.show_no_match("traces")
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
        help="What you are labelling, such as topic or tone. Type a new name to label something else. "
        "Your labels grade every classifier that answers the same question.",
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


def _show_table(found: TracePage, question: str) -> None:
    colors = label_colors(store())
    keys = {one.key for one in list_versions(store()) if one.question == question and one.results}
    rows = [_row(row, colors, keys) for row in found.rows]
    trace_filters.show_table("traces", {"rows": rows}, found.page, found.total / PAGE_SIZE)


def _row(trace: ListedTrace, colors: dict[str, str], keys: set[str]) -> dict[str, Any]:
    """Answers are those of `keys`, the classifiers on the question, or everyone's if there are none."""
    return trace.model_dump(exclude={"key", "id", "dataset"}) | {
        "place": {"trace": trace.id, "dataset": trace.dataset},
        "time": f"{trace.time:%Y-%m-%d %H:%M}",
        "color": colors.get(trace.gold or ""),
        "answers": [
            {"classifier": key, "label": label, "color": colors.get(label or "")}
            for key, label in trace.answers.items()
            if key in keys or not keys
        ],
    }
