"""The Settings page's links to tracing tools: saving one, pulling and pushing."""

from collections.abc import Callable
from datetime import date, timedelta

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.base import now
from closecall.model.errors import ConflictError
from closecall.model.links import TOOLS, LinkError, SavedLink, ToolName
from closecall.model.traces import DEFAULT_DATASET
from closecall.model.values import counted
from closecall.reports.links import describe_last_pull, describe_link, period
from closecall.store.classifiers.catalog import list_versions
from closecall.ui.settings.parts import KEY_NOTE, introduce, key_hint
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import list_row, notify
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import message, plain
from closecall.workflows.keys import describe_key, has_stored_key

_REPEATS = {"never": "Only when I pull", "15min": "Every 15 minutes", "1h": "Every hour", "1d": "Every day"}
_NEW, _ALL, _DATE = "new", "all", "date"
_REACHES = {"7d": "The last 7 days", "30d": "The last 30 days", _DATE: "From a date", _ALL: "Everything"}
_LABELS_ONLY = ""
_CONTROLS = {"pull": "press Pull"}
_NOTES = "link_notes"


def show() -> None:
    links = actions.connections.links(caller())
    advice = "A link pulls traces, scores and annotations from Langfuse, Phoenix or LangSmith, and pushes labels back."
    place = introduce(bool(links), "sync_alt", "links", advice)
    if place.button("Add link", icon=":material/add:", type="primary", **needs(Permission.ADMIN)):
        _add()
    for link in links:
        with st.container(border=True), showing_errors(_CONTROLS):
            _row(link)


def _row(link: SavedLink) -> None:
    name = link.name
    title = f"**{plain(name)}**" + " :red-badge[Last pull failed]" * link.failed
    facts = f"{describe_link(link)} · Key: {describe_key(store(), link)}"
    with list_row(title, plain(facts), message(describe_last_pull(link))):
        if st.button("Edit", key=f"edit_link_{name}", icon=":material/edit:", **needs(Permission.ADMIN)):
            _edit(link)
        testing = st.button(
            "Test", key=f"test_link_{name}", icon=":material/network_check:", **needs(Permission.ADMIN)
        )
        if st.button(
            "Push",
            key=f"push_{name}",
            icon=":material/upload:",
            **needs(Permission.EDIT, disabled=link.pulled_until is None),
        ):
            _push(link)
        pulling = st.button("Pull", key=f"pull_{name}", icon=":material/download:", **needs(Permission.EDIT))
    for note in st.session_state.get(_NOTES, {}).pop(name, []):
        st.caption(f":material/info: {message(note)}")
    if testing:
        with st.spinner(f"Asking {link.title}…"):
            probe = actions.connections.test_link(caller(), name)
        (st.success if probe.works else st.error)(message(probe.summary))
    if pulling:
        _choose_pull(link)


def _counter(verb: str, noun: str) -> Callable[[int, int | None], None]:
    line = st.empty()

    def advance(done: int, _total: int | None) -> None:
        line.caption(f"{verb} {counted(done, noun)}")

    return advance


def _pull(link: SavedLink, since: str | None) -> None:
    try:
        with st.spinner(f"Pulling from {link.title}…", show_time=True):
            report = actions.connections.pull(
                caller(progress=_counter("Read", "record")), link.name, since=since
            )
    except LinkError:
        st.rerun()  # The link's card now says that it failed, and why.
    _finish(link, report.summary, [*report.notes, *report.listed_problems])


def _finish(link: SavedLink, summary: str, notes: list[str]) -> None:
    notify(summary)
    st.session_state[_NOTES] = {link.name: notes}
    st.rerun()


@st.dialog("Pull traces")
def _choose_pull(link: SavedLink) -> None:
    reaches = ({_NEW: "What is new since the last pull"} if link.pulled_until else {}) | _REACHES
    reach = st.radio("How far back?", reaches, format_func=reaches.__getitem__)
    since = {_NEW: None, _ALL: "2020-01-01"}.get(reach, reach)
    if reach == _DATE:
        today = now().date()
        day = st.date_input(
            "From (UTC)", today - timedelta(days=90), date(2020, 1, 1), today, format="YYYY-MM-DD"
        )
        since = day.isoformat()
    st.caption(
        "Nothing is added twice. You can undo a pull on the Data page, and pull the same traces again later."
    )
    if st.button("Start pulling", type="primary"):
        with showing_errors():
            _pull(link, since)


@st.dialog("Push answers and labels")
def _push(link: SavedLink) -> None:
    keys = list(dict.fromkeys(version.key for version in list_versions(store()) if version.results))
    key = _LABELS_ONLY
    if keys:
        key = st.selectbox(
            "Answers of", [*keys, _LABELS_ONLY], format_func=lambda one: one or "None, only labels"
        )
    what = (
        "The classifier’s answers, and the labels that people gave in Review,"
        if key
        else "The labels that people gave in Review"
    )
    st.caption(
        f"{what} are written onto the traces in {link.title}. "
        "Nothing is sent twice. Closecall cannot take back what it has sent."
    )
    if st.button(f"Push to {link.title}", type="primary"):
        with showing_errors(_CONTROLS), st.spinner("Pushing…", show_time=True):
            report = actions.connections.push(
                caller(progress=_counter("Sent", "item")), link.name, key or None
            )
            _finish(link, report.summary, report.notes)


@st.dialog("Add a link", width="medium")
def _add() -> None:
    to = st.segmented_control(
        "Tool", TOOLS, format_func=lambda tool: TOOLS[tool].title, default="langfuse", required=True
    )
    with showing_errors():
        _form(to, None)


@st.dialog("Edit the link", width="medium")
def _edit(link: SavedLink) -> None:
    with showing_errors():
        _form(link.to, link)


def _form(to: ToolName, link: SavedLink | None) -> None:
    every = period(link.every) if link and link.every else "never"
    repeats = _REPEATS | {every: _REPEATS.get(every, f"Every {every}")}
    with st.form(f"link_{to}_{link and link.name}", border=False, enter_to_submit=False):
        left, right = st.columns(2)
        name = left.text_input("Name", link.name if link else to, disabled=link is not None)
        fields: dict[str, object] = {"to": to, "url": right.text_input("URL", (link or TOOLS[to]).url)}
        key = _key_fields(to, link)
        left, right = st.columns(2)
        if to != "langfuse":
            fields["project"] = left.text_input(
                "Project", link.project or "" if link else "", placeholder="default"
            )
        if to == "langsmith":
            fields["workspace"] = st.text_input(
                "Workspace id",
                link.workspace or "" if link else "",
                placeholder="Only for an organisation's key",
            ).strip()
        fields["dataset"] = (left if to == "langfuse" else right).text_input(
            "Into the dataset", link.dataset if link else DEFAULT_DATASET
        ).strip() or DEFAULT_DATASET
        fields["every"] = (right if to == "langfuse" else left).selectbox(
            "Repeat", repeats, list(repeats).index(every), format_func=repeats.__getitem__
        )
        with st.container(horizontal=True):
            saving = st.form_submit_button("Save", type="primary")
            st.space("stretch")
            removing = link is not None and _asks_to_remove()
    if saving:
        if link is None and any(other.name == name.strip() for other in actions.connections.links(caller())):
            raise ConflictError(f"There is already a link called {name}. Choose another name.")
        saved = actions.connections.link.call_with(caller(), fields, name=name, key=key)
        notify(f"Saved {saved.name}.")
        st.rerun()
    if removing:
        actions.connections.remove_link(caller(), name)
        notify(f"Removed {name}.")
        st.rerun()


def _key_fields(to: ToolName, link: SavedLink | None) -> str | None:
    hint = key_hint((link or TOOLS[to]).key_env, link is not None and has_stored_key(store(), link))
    titles = ["Public key", "Secret key"] if to == "langfuse" else ["Key"]
    parts = [
        cell.text_input(
            title, type="password", autocomplete="off", placeholder=None if "Public" in title else hint
        )
        for cell, title in zip(st.columns(len(titles)), titles, strict=True)
    ]
    st.caption(KEY_NOTE)
    return ":".join(filter(None, map(str.strip, parts))) if parts[-1].strip() else None


def _asks_to_remove() -> bool:
    with st.popover("Remove", icon=":material/delete:", type="tertiary"):
        st.caption("Its stored key goes with it. What it pulled stays.")
        return st.form_submit_button("Remove this link")
