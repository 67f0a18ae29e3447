"""One trace in full, with a form to label it, in a drawer beside the table. The URL says which."""

from collections.abc import Callable

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.base import shorten
from closecall.model.definitions import FAILURE_MODE_QUESTION
from closecall.model.errors import InputError
from closecall.model.results import StoredResult, sentence
from closecall.model.review import GivenLabel
from closecall.model.traces import DEFAULT_DATASET, StoredTrace
from closecall.store.data.browsing import PAGE_SIZE, ListedTrace, OpenTrace, TracePage, open_trace
from closecall.ui.shared.drawing import component, show_conversation, show_distribution
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import notify
from closecall.ui.shared.session import caller, may, needs, store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.trace_filters import open_drawer
from closecall.workflows.review.dealing import offered_labels

_REVIEWER, _DRAFTS = "reviewer", "unsaved_notes"
Neighbour = tuple[ListedTrace, int]  # With its page.


def show_if_open(question: str, listed: TracePage, fetch: Callable[[int], TracePage]) -> None:
    # Here and not in the drawer, so that the name is known by the time that one opens.
    kept = component("traces/reviewer")(
        key="kept_reviewer", data=st.session_state.get(_REVIEWER), height=0, on_name_change=lambda: None
    )
    if person := caller().person:
        st.session_state[_REVIEWER] = person
    elif kept.get("name") and not st.session_state.get(_REVIEWER):
        st.session_state[_REVIEWER] = kept["name"]
    if not (trace_id := st.query_params.get("trace")):
        return
    found = open_trace(store(), trace_id, st.query_params.get("trace_dataset") or DEFAULT_DATASET)
    if found is None:
        st.toast(f"There is no trace {code(shorten(trace_id))}.")
        open_drawer(None)
        return
    title = f"Trace {plain(shorten(trace_id))}"
    drawer = st.dialog(title, width="large", position="right", on_dismiss=lambda: open_drawer(None))
    drawer(_show)(found, question, *_neighbours(found.trace.key, listed, fetch))


def _neighbours(key: int, listed: TracePage, fetch: Callable[[int], TracePage]) -> list[Neighbour | None]:
    """Return the traces before and after this one in the list, or nothing if it is not listed nearby."""
    if listed.page > 1 and all(row.key != key for row in listed.rows):
        listed = fetch(listed.page - 1)  # Under Unlabelled, each label moves the later traces up by one.
    keys = [row.key for row in listed.rows]
    if key not in keys:
        return [None, None]
    at = (listed.page - 1) * PAGE_SIZE + keys.index(key)

    def at_place(place: int) -> Neighbour | None:
        if not 0 <= place < listed.total:
            return None
        page = place // PAGE_SIZE + 1
        rows = listed.rows if page == listed.page else fetch(page).rows
        return rows[min(place % PAGE_SIZE, len(rows) - 1)], page

    return [at_place(at - 1), at_place(at + 1)]


def _go_to(neighbour: Neighbour | None) -> None:
    if neighbour:
        open_drawer(neighbour[0].id, neighbour[0].dataset, page=neighbour[1] > 1 and neighbour[1])
    st.rerun()


def _show(found: OpenTrace, question: str, before: Neighbour | None, after: Neighbour | None) -> None:
    trace = found.trace
    reading, side = st.columns([3, 2], gap="medium")
    with reading:
        with st.container(horizontal=True, vertical_alignment="center"):
            facts = [trace.dataset, f"{trace.timestamp:%Y-%m-%d %H:%M} UTC" if trace.timestamp else ""]
            st.caption(plain(" · ".join(filter(None, facts))), width="stretch")
            if st.button("Previous", icon=":material/arrow_upward:", size="small", disabled=before is None):
                _go_to(before)
            if st.button("Next", icon=":material/arrow_downward:", size="small", disabled=after is None):
                _go_to(after)
        show_conversation(trace, "trace_conversation")
        if trace.metadata:
            with st.expander(
                "Metadata", key=f"metadata_{trace.key}", on_change=_saw_metadata, args=(trace.key,)
            ):
                st.json(trace.metadata)
    with side:
        with st.container(border=True), showing_errors():
            _show_form(trace, question, after, _is_blind(found))
        with showing_errors():
            _show_labels(found)
        _show_answers(found.answers)


def _saw_metadata(key: int) -> None:
    st.session_state[f"saw_metadata_{key}"] = True


def _is_blind(found: OpenTrace) -> bool:
    """Metadata may hold a copy of a model's answer, and an earlier label may have accepted one."""
    own = st.session_state.get(_REVIEWER, "").lower()
    swaying = any(
        given.label and not (given.blind and (given.reviewer or "").lower() == own) for given in found.labels
    )
    return not (found.answers or swaying or st.session_state.get(f"saw_metadata_{found.trace.key}"))


def _show_form(trace: StoredTrace, question: str, after: Neighbour | None, blind: bool) -> None:
    offered, is_mode = offered_labels(store(), question), question == FAILURE_MODE_QUESTION
    key = f"{trace.key}_{st.session_state.get('saved_reviews', 0)}"
    drafts = st.session_state.setdefault(_DRAFTS, {})
    note = st.text_area(
        "Note",
        drafts.get(trace.key, ""),
        key=f"note_{key}",
        placeholder="What do you notice?",
        height=80,
        on_change=lambda: drafts.update({trace.key: st.session_state[f"note_{key}"]}),
    )
    label = st.selectbox(
        "Failure mode" if is_mode else f"Label for {code(question)}",
        list(offered),
        index=None,
        accept_new_options=True,
        placeholder="Choose one, or type a new one",
        key=f"label_{key}",
    )
    definition = ""
    if is_mode and label and label not in offered:
        definition = st.text_input(
            "Its definition", key=f"definition_{key}", placeholder="One sentence on what the agent did wrong"
        )
    elif label and offered.get(label):
        st.caption(plain(offered[label]))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        reviewer = st.text_input(
            "Your name", st.session_state.get(_REVIEWER, ""), disabled=bool(caller().person)
        ).strip()
        pressed = st.button("Save and next" if after else "Save", type="primary", **needs(Permission.REVIEW))
    if not pressed:
        return
    if not reviewer:
        raise InputError("Fill in your name, which is saved with each label.")
    given = {"question": question, "label": label, "note": note.strip() or None, "reviewer": reviewer}
    place = {"trace_id": trace.id, "dataset": trace.dataset, "source": "traces", "blind": blind}
    actions.review.review.call_with(caller(), given | place, definition=definition)
    drafts.pop(trace.key, None)
    st.session_state.update(
        {_REVIEWER: reviewer, "saved_reviews": st.session_state.get("saved_reviews", 0) + 1}
    )
    notify(
        f"Labelled {shorten(trace.id)} as {label}." if label else f"Saved your note on {shorten(trace.id)}."
    )
    _go_to(after)


def _show_labels(found: OpenTrace) -> None:
    own = st.session_state.get(_REVIEWER, "").lower()
    if said := [
        given
        for given in found.labels
        if given.note or (given.label and (given.stands or given.earlier_text))
    ]:
        st.markdown("**Labels and notes**")
    for given in reversed(said):
        row = st.container(horizontal=True)
        with row.container(gap=None):
            label = f"**{plain(given.label)}**" if given.stands else f"~~{plain(given.label)}~~"
            origin = f"by {given.reviewer}" if given.reviewer else "imported"
            facts = f"for {given.question} · {origin} · {given.created_at:%Y-%m-%d}"
            facts += " · given for an earlier text" * given.earlier_text
            st.markdown(f"{label if given.label else 'A note'} :small[:gray[{plain(facts)}]]")
            if given.note:
                st.text(given.note)
        request = found.request_ids.get(given.created_at)
        is_own = (given.reviewer or "").lower() == own and may(Permission.REVIEW)
        if (
            request
            and is_own
            and row.button("Remove", f"remove_{request}", type="tertiary", icon=":material/delete:")
        ):
            _remove(given, request)


def _remove(given: GivenLabel, request_id: str) -> None:
    review = given.model_dump(include={"trace_id", "dataset", "question", "reviewer"})
    saved = actions.review.save_reviews(caller(), [review | {"request_id": request_id, "undo": True}])
    if saved.rejected:
        raise InputError(saved.rejected[0].reason)
    notify(f"Removed your {'label' if given.label else 'note'} from {shorten(given.trace_id)}.")
    st.rerun()


def _show_answers(answers: list[StoredResult]) -> None:
    if answers:
        st.markdown("**Classifiers’ answers**")
    for answer in answers:
        with st.container(gap="xsmall"):
            st.markdown(f"{code(f'{answer.classifier}@{answer.version}')} {plain(sentence(answer))}")
            if words := answer.error or answer.reason:
                st.text(words)
            if answer.probabilities:
                show_distribution(answer, f"answer_{answer.classifier}", answer.kind, 3)
