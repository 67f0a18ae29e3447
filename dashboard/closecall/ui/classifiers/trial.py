"""Trying an unsaved definition on a few real traces. No answer is stored."""

from typing import Any

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.definitions import ISSUE_CLASS_KEY, Definition
from closecall.model.errors import InputError
from closecall.model.results import unread_turns
from closecall.model.values import counted, decimal, dollars, rounded_down
from closecall.store.data.traces import dataset_names
from closecall.ui.shared.drawing import show_conversation, show_distribution
from closecall.ui.shared.errors import error_markdown, showing_errors
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.url_state import synced
from closecall.workflows.classifiers.sharpening import tally_in_words
from closecall.workflows.runs.connections import NoConnectionError
from closecall.workflows.runs.trying import Tried

_BADGES = {
    "pass": ":green-badge[pass]",
    "weak": ":orange-badge[weak]",
    "disagreement": ":red-badge[disagreement]",
    "error": ":red-badge[error]",
    "skipped": ":gray-badge[skipped]",
    "classified": "",
}


_CHANGES = {"fixed": "green", "broken": "red", "still wrong": "orange", "still right": "gray"}
_SOURCES = {"mistakes": "Its mistakes", "newest": "Newest traces"}


def confused_labels(mistaken: Version) -> list[str]:
    return [label for label in st.query_params.get_all("confused") if label in mistaken.labels]


def show(draft: Definition | InputError, form_name: str, mistaken: Version | None = None) -> None:
    """`mistaken` is the stored version, if gold labels show mistakes of it that the draft can be tried on."""
    st.subheader("Test", anchor=False)
    datasets = dataset_names(store())
    if not datasets:
        st.caption("A test asks the model about a few of your traces, and you have none yet.")
        link("data", "Import traces", icon=":material/upload:")
        return
    confused = confused_labels(mistaken) if mistaken else []
    source = mistaken and st.segmented_control(
        "Test on",
        list(_SOURCES),
        default="mistakes" if confused else "newest",
        format_func=_SOURCES.__getitem__,
        required=True,
        label_visibility="collapsed",
        key=f"{form_name}_source",
    )
    wanted: dict[str, Any] = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if mistaken and source == "mistakes":
            wanted = {"mistakes": True, "confused": confused}
            wanted["limit"] = st.selectbox("Traces", (6, 12, 20), index=1, width=80)
            st.multiselect(
                "Between", mistaken.distinct_labels, placeholder="Any labels", **synced("confused", confused)
            )
        else:
            wanted["limit"] = st.selectbox("Newest traces", (3, 5, 10, 20), index=1, width=110)
            if len(datasets) > 1:
                wanted["dataset"] = st.selectbox("Dataset", datasets, index=None, placeholder="All")
            wanted["search"] = st.text_input("That contain", placeholder="Any text").strip() or None
        asked = st.button("Test", icon=":material/play_arrow:", **needs(Permission.EDIT))
    state = f"{form_name}_tried"
    if asked:
        st.session_state.pop(state, None)
        with showing_errors():
            _try(draft, wanted, state)
    if state in st.session_state:
        tested, tried = st.session_state[state]
        _show_tried(tested, tried, draft)
    elif not asked and source == "mistakes":
        st.caption(
            "Asks the draft about traces that were wrong, and some that were right. No answer is stored."
        )
    elif not asked:
        st.caption("Asks the model about a few real traces, and shows its answers. No answer is stored.")


def _try(draft: Definition | InputError, wanted: dict[str, Any], state: str) -> None:
    if isinstance(draft, InputError):
        raise draft
    try:
        with st.spinner("Asking the model"):
            tried = actions.classifiers.try_classifier(caller(), draft, **wanted)
            st.session_state[state] = draft, tried
    except NoConnectionError as error:
        st.info(_what_a_test_needs(draft, error), icon=":material/link_off:")
        link("settings", "Add a connection", icon=":material/settings:")


def _what_a_test_needs(draft: Definition, error: NoConnectionError) -> str:
    if draft.reason or draft.key == ISSUE_CLASS_KEY:
        return error_markdown(error)
    advice = "A test needs a connection to a model. You can save without one."
    if draft.kind == "choice" and not draft.taxonomy:
        advice += (
            " If the labels are topics, choose the built-in engine under **Model and evidence** instead."
        )
    return advice


def _show_tried(definition: Definition, tried: list[Tried], draft: Definition | InputError) -> None:
    models = dict.fromkeys(one.answer.model for one in tried if one.answer.model)
    costs = [one.answer.cost for one in tried if one.answer.cost is not None]
    facts = [
        counted(len(tried), "trace"),
        *map(code, models),
        *([plain(dollars(sum(costs)))] if costs else []),
    ]
    unchanged = isinstance(draft, Definition) and draft.model_dump(
        exclude={"key", "name"}
    ) == definition.model_dump(exclude={"key", "name"})
    st.caption(
        " · ".join([*facts, "not stored"]) + ("" if unchanged else " :orange-badge[edited since this test]")
    )
    if any(one.gold for one in tried):
        st.markdown(tally_in_words(tried))
    with st.container(height=560 if len(tried) > 2 else "content", border=False):
        for number, one in enumerate(tried):
            with st.container(border=True, gap="xsmall"):
                _show_one(definition, one, number)


def _show_one(definition: Definition, tried: Tried, number: int) -> None:
    answer, trace = tried.answer, tried.trace
    opening = trace.input or next(
        (turn.content for turn in trace.conversation if turn.role == "user"), trace.id
    )
    reading = st.expander(
        plain(shorten(" ".join(opening.split()), 70)),
        key=f"tried_{number}",
        on_change="rerun",
        type="compact",
    )
    if reading.open:
        with reading:
            show_conversation(trace, f"tried_conversation_{number}", max_height=320)
    if answer.error is not None:
        st.markdown(f"{_BADGES['error']} {plain(answer.error)}")
        return
    if tried.change:
        steps = {"Gold": tried.gold, "before": tried.before, "after": answer.choice or "no label"}
        story = " · ".join(f"{name} {code(shorten(str(label)))}" for name, label in steps.items())
        sure = "" if answer.confidence is None else f", at {rounded_down(answer.confidence)}"
        st.markdown(f":{_CHANGES[tried.change]}-badge[{tried.change}] {story}{sure}")
        return
    facts = [f"**{plain(shorten(answer.choice))}**" if answer.choice else "No label fits"]
    facts += [f"confidence {rounded_down(answer.confidence)}"] if answer.confidence is not None else []
    facts += [f"score {decimal(tried.score)}"] if tried.score is not None else []
    facts += filter(None, [unread_turns(answer)])
    st.markdown(f"{_BADGES[tried.outcome]} {' · '.join(facts)}")
    marks = {definition.expect: "expected"} if definition.expect else None
    show_distribution(
        answer, f"tried_bars_{number}", definition.kind, 5 if definition.kind == "score" else 4, marks
    )
    if answer.reason:
        st.text(answer.reason)
