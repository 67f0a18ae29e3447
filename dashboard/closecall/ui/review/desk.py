"""Mounts the review component. It fetches traces and saves labels itself, so no rerun can misplace one."""

import hashlib
from dataclasses import dataclass

import streamlit as st

from closecall.actions.registry import Permission
from closecall.model.classifiers import Version
from closecall.model.review import Queue
from closecall.model.values import SIDES
from closecall.ui.shared.drawing import component
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.pages import PageName, Query, go
from closecall.ui.shared.session import caller
from closecall.ui.shared.url_state import remember

_SCRIPTS = [f"review/{part}.js" for part in ("outbox", "sitting", "picker", "keys", "card", "status")]
_DEALT = "times_dealt"


def deal_again() -> None:
    """Make the desk fetch its queue afresh, after traces were given out or taken back."""
    st.session_state[_DEALT] = st.session_state.get(_DEALT, 0) + 1


@dataclass(frozen=True)
class Onward:
    """Where a finished queue leads."""

    text: str
    page: PageName
    query: Query


def show_desk(
    queue: Queue,
    about: Version | str,
    *,
    empty: str,
    finished: str,
    hint: str = "",
    onward: Onward | None = None,
    prompt: str | None = None,
) -> None:
    """`empty` and `finished` are said when the queue has no traces, and when it has run out.

    `about` is a version, or a question that no classifier has answered.
    """
    reviewer = caller()
    if Permission.REVIEW not in reviewer.permissions:
        empty_state(
            "visibility",
            "Your role cannot label traces",
            "History and Reviewers show the labels that others gave.",
        )
        return
    version = None if isinstance(about, str) else about
    settling = queue.kind == "conflicts"
    setup = {
        "queue": queue.model_dump(mode="json"),
        "question": about if isinstance(about, str) else about.question,
        "reviewer": reviewer.person,
        "prompt": prompt or (version and version.definition and version.definition.prompt),
        "source": "settled" if settling else queue.kind,
        "may_add_labels": not reviewer.labeller and (version is None or version.kind == "choice"),
        "sides": SIDES if version and version.kind == "noul" else {},
        # It names the browser's store of unsaved labels, which the next person to sign in must not send.
        "database": hashlib.sha256(bytes(reviewer.store.path) + (reviewer.person or "").encode()).hexdigest()[
            :12
        ],
        "done_word": "settled" if settling else "labelled",
        "empty": empty,
        "finished": finished,
        "hint": hint,
        "dealt": st.session_state.get(_DEALT, 0),
        "onward": onward and {"text": onward.text, "place": "onward"},
    }
    told = component("review/review", "shared/conversation.js", *_SCRIPTS)(
        key="review_desk", data=setup, on_go_change=lambda: None, on_ended_change=lambda: None
    )
    if told.go == "conflicts":
        remember(queue="conflicts", sample=None)
        st.rerun()
    if told.go == "onward" and onward:
        go(onward.page, onward.query)
