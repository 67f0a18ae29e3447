"""Starting a classifier: "Which kind do I want?", then the editor."""

from typing import Any, get_args
from uuid import uuid4

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.definitions import Kind
from closecall.model.results import ResultFilter, TraceFilter
from closecall.store.data.traces import tool_names
from closecall.ui.classifiers import editor
from closecall.ui.classifiers.form import Fields, Form
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import header
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import KIND_NAMES, plain
from closecall.ui.shared.url_state import COUNTABLES
from closecall.workflows.classifiers.advice import Advice, Approach

_APPROACHES: dict[Approach, tuple[str, str]] = {
    "countable": ("Countable", "Turns, tool calls, tool errors and duration. No model is asked."),
    "choice": ("Choice", "One of 2 to 255 labels, with a probability for each."),
    "noul": ("Yes/no", "Is this true? The score is the probability that it is."),
    "score": ("Score", "3 to 5 ordered levels, rescaled to a score from 0 to 1."),
    "judge": ("Judge", "A chat model that also writes a reason, and passes at a score."),
}


def show() -> None:
    with header("New classifier", "Write one question, try it on a few traces, then save and run it."):
        link("classifiers", "All classifiers", icon=":material/arrow_back:")
    form, advice = _ask_advice()

    with st.container(horizontal=True, vertical_alignment="center"):
        approach: Approach = st.segmented_control(
            "Kind",
            list(_APPROACHES),
            default=(advice and advice.approach) or "choice",
            format_func=lambda approach: _APPROACHES[approach][0],
            required=True,
            label_visibility="collapsed",
            **form.keyed("approach"),
        )
        st.caption(_APPROACHES[approach][1])
        kind = _judges_kind(form) if approach == "judge" else approach
    if kind == "countable":
        _show_countable(form, advice.countable if advice and advice.countable else TraceFilter())
    else:
        editor.show(form, kind, is_judge=approach == "judge")


def _ask_advice() -> tuple[Form, Advice | None]:
    """A suggestion fills in only the fields that the person has not."""
    sitting = editor.sitting_name(editor.NEW)
    visit, form, advice, kept = st.session_state.setdefault(sitting, (uuid4().hex, _form({}), None, False))
    with st.form(f"describe_{visit}"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            description = st.text_input(
                "Which kind do I want? Describe what to measure",
                placeholder="Did the agent promise a refund without checking the order?",
                max_chars=2000,
            )
            asked = st.form_submit_button("Suggest", icon=":material/lightbulb:", **needs(Permission.EDIT))
        if asked:
            with showing_errors(), st.spinner("Thinking it over"):
                advice, edits = actions.classifiers.suggest(caller(), description), form.edits
                edits.pop("approach", None)
                kept, form = bool(edits), _form(advice.draft)
                form.take_over(edits)
                st.session_state[sitting] = visit, form, advice, kept
        if advice and advice.approach:
            st.markdown(f"**{_APPROACHES[advice.approach][0]}.** {plain(advice.why)}")
        elif advice:
            kinds = (f"- **{name}.** {gives}" for name, gives in _APPROACHES.values())
            st.markdown("\n".join([plain(advice.why), *kinds]))
        if advice:
            switch = " You can switch below." * bool(advice.approach)
            st.caption(f"{plain(advice.source)}{switch}{' What you had typed is kept.' * kept}")
    return form, advice


def _form(start: Fields) -> Form:
    return Form(f"new_{uuid4().hex}", start, is_new=True)


def _judges_kind(form: Form) -> Kind:
    kinds: tuple[Kind, ...] = get_args(Kind)
    kind: Kind = st.selectbox(
        "The judge's answer",
        kinds,
        index=kinds.index(form.start.get("kind", "score")),
        format_func=lambda kind: f"Its answer: {KIND_NAMES[kind]}",
        label_visibility="collapsed",
        width=220,
        **form.keyed("judge_kind"),
    )
    return kind


def _show_countable(form: Form, start: TraceFilter) -> None:
    with st.container(border=True):
        st.markdown(
            "**There is nothing to define.** Every trace already has these columns, to filter and chart."
        )
        wanted: dict[str, Any] = {}
        *columns, last = st.columns(len(COUNTABLES) + 1)
        for column, (field, title) in zip(columns, COUNTABLES.items(), strict=True):
            least = int(getattr(start, field) or 0)
            wanted[field] = (
                column.number_input(f"{title}, at least", 0, value=least, **form.keyed(field)) or None
            )
        tools = list(dict.fromkeys(filter(None, [start.tool, *tool_names(store())])))
        wanted["tool"] = last.selectbox(
            "Called the tool", tools, index=0 if start.tool else None, placeholder="Any", **form.keyed("tool")
        )
        with st.container(horizontal=True):
            link(
                "results",
                "Filter on the Results page",
                ResultFilter(**wanted).as_query(),
                ":material/table_rows:",
            )
            link("overview", "Chart on Overview", _chart_query(wanted), ":material/monitoring:")


def _chart_query(wanted: dict[str, Any]) -> dict[str, str]:
    if wanted["tool"]:
        return {"figure": "tool_share", "subject": wanted["tool"]}
    field = next((field for field in COUNTABLES if wanted[field]), "min_turns")
    return {"figure": field.removeprefix("min_")}
