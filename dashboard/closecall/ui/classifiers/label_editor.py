"""Editing the failure modes, and renaming or merging the labels of any other question."""

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import FailureMode, LabelUse, NewOption
from closecall.model.definitions import FAILURE_MODE_QUESTION, ISSUE_CLASS_KEY, NO_MATCH
from closecall.model.values import counted
from closecall.store.classifiers.labels import new_options
from closecall.store.classifiers.relabelling import label_uses
from closecall.store.classifiers.taxonomy import list_modes
from closecall.ui.shared.errors import confirmed, showing_errors
from closecall.ui.shared.layout import notify
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import code, plain

_ROWS_IN_VIEW = 14


def show(question: str) -> None:
    is_taxonomy = question == FAILURE_MODE_QUESTION
    modes = {mode.name: mode for mode in list_modes(store(), with_retired=True)} if is_taxonomy else {}
    uses = label_uses(store(), question)
    if is_taxonomy:
        uses.sort(key=lambda use: use.name == NO_MATCH)
    elif len(uses) > _ROWS_IN_VIEW:
        uses.sort(key=lambda use: use.name.casefold())
    with st.container(horizontal=True, vertical_alignment="center"):
        reads = (
            "Failure modes are the ways that your agent can fail. An edit takes effect from the next run. "
            if is_taxonomy
            else ""
        )
        st.caption(f"{reads}Renaming or merging a label keeps its results and reviews.")
        if is_taxonomy:
            link(
                "classifiers", "Issue Classification", {"classifier": ISSUE_CLASS_KEY}, ":material/category:"
            )
            if st.button("Add a failure mode", icon=":material/add:", **needs(Permission.EDIT)):
                _add()
    for option in new_options(store(), question):
        if option.asked_again:
            _ask_sources(option, [use.name for use in uses if use.name != option.label])
    table, side = st.columns([7, 3], gap="medium")
    with table:
        _table(uses, modes)
    with side, st.container(border=True):
        editable = {use.name: use for use in uses if not (is_taxonomy and use.name == NO_MATCH)}
        name = st.selectbox(
            "Label to change",
            list(editable),
            index=None,
            placeholder="Choose a label",
            **needs(Permission.EDIT),
        )
        if name is not None:
            _edit(question, editable[name], modes.get(name))
            _merge(question, editable[name], [use.name for use in uses if use.name != name])


def _ask_sources(option: NewOption, others: list[str]) -> None:
    with st.container(border=True), showing_errors():
        st.markdown(f"**Which labels does {code(option.label)} take traces from?**")
        st.caption(
            f"{counted(option.asked_again, 'gold label was', 'gold labels were')} given before this option existed, "
            "and may be wrong now, so those traces need labelling again. To save work, choose the labels that "
            "such traces used to get. Traces with any other label keep it."
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            sources = st.multiselect(
                "It takes traces from",
                others,
                [name for name in option.takes_from or () if name in others],
                placeholder="Any label",
                label_visibility="collapsed",
                key=f"sources_{option.label}",
                width=420,
            )
            saves = st.button("Save", f"save_sources_{option.label}", **needs(Permission.EDIT))
            is_first = st.button(
                "None: this is its first case",
                f"first_{option.label}",
                type="tertiary",
                **needs(Permission.EDIT),
            )
        if saves or is_first:
            answer = actions.classifiers.new_option(
                caller(),
                option.question,
                option.label,
                takes_from=None if is_first else sources or None,
                first_case=is_first,
            )
            _done(answer.summary)


def _table(uses: list[LabelUse], modes: dict[str, FailureMode]) -> None:
    columns = {
        "Name": [use.name for use in uses],
        "Definition": [use.description or "" for use in uses],
        "Status": [_status(use.name, modes) if modes else "" for use in uses],
        "Formerly": [", ".join(use.former_names) for use in uses],
    }
    # Not a data frame, which cuts a long definition off and pushes the counts out of sight.
    scrolls = len(uses) > _ROWS_IN_VIEW
    with st.container(height=560 if scrolls else "content", border=scrolls):
        st.table(
            {title: list(map(plain, cells)) for title, cells in columns.items() if any(cells)}
            | {
                "Results": [f"{use.results:,}" for use in uses],
                "Gold labels": [f"{use.gold:,}" for use in uses],
            },
            border="horizontal",
        )


def _status(name: str, modes: dict[str, FailureMode]) -> str:
    if name in modes:
        return "retired" if modes[name].retired else ""
    return "" if name == NO_MATCH else "imported"


def _edit(question: str, use: LabelUse, mode: FailureMode | None) -> None:
    is_taxonomy = question == FAILURE_MODE_QUESTION
    offered = mode is not None and not mode.retired
    with st.form(f"edit_{question}_{use.name}_{use.description}", border=False):
        name = st.text_input("Name", use.name).strip()
        text = st.text_area("Definition", use.description or "") if is_taxonomy else ""
        with st.container(horizontal=True):
            save = st.form_submit_button("Save" if mode else "Rename")
            retire = offered and st.form_submit_button("Retire", help="Stop offering it. Its history stays.")
            adopt = is_taxonomy and not offered and st.form_submit_button("Offer to models")
    with showing_errors():
        if retire:
            actions.classifiers.retire_mode(caller(), use.name)
            _done(f"Retired {use.name}.")
        elif adopt:
            actions.classifiers.add_mode(caller(), use.name, text)
            _done(f"{use.name} is now among the failure modes.")
        elif save and mode is not None:
            actions.classifiers.edit_mode(caller(), use.name, text, new_name=name)
            _done(f"Saved {name}.")
        elif save:
            _done(
                f"Renamed {use.name} to {name}.",
                actions.classifiers.relabel(caller(), question, use.name, name).published,
            )


def _merge(question: str, use: LabelUse, others: list[str]) -> None:
    target = st.selectbox("Or merge it into", others, index=None, placeholder="Choose the label to keep")
    if target is None:
        return
    moved = f"{counted(use.results, 'result')} and {counted(use.gold, 'gold label')}"
    st.caption(f"Its {moved} will count as {code(target)}. This cannot be undone.")
    if use.description and question == FAILURE_MODE_QUESTION and target != NO_MATCH:
        st.caption(f"{code(target)} gets both definitions, which you can then edit.")

    def merge(yes: bool) -> None:
        published = actions.classifiers.relabel(
            caller(), question, use.name, target, merge=True, yes=yes
        ).published
        _done(f"Merged {use.name} into {target}.", published)

    confirmed(st.button("Merge", icon=":material/merge:"), "merge_anyway", merge)


@st.dialog("Add a failure mode")
def _add() -> None:
    with st.form("add_mode", border=False):
        name = st.text_input("Name", placeholder="wrong_language")
        text = st.text_area(
            "Definition", placeholder="The agent answered in a language that the user did not use."
        )
        if st.form_submit_button("Add", type="primary"):
            with showing_errors():
                actions.classifiers.add_mode(caller(), name, text)
                _done(f"Added {name.strip()}.")


def _done(text: str, published: list[str] | None = None) -> None:
    notify(" ".join([text, *(f"Published {ref}." for ref in published or ())]))
    st.rerun()
