"""The Settings page's connections: presets, keys, the default and a test."""

import json

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.connections import PRESETS, Connection, alias_warning
from closecall.model.errors import ConflictError
from closecall.model.runs import Purpose, Spending
from closecall.model.values import counted
from closecall.reports.runs import describe_cost
from closecall.ui.settings.parts import KEY_NOTE, introduce, key_hint
from closecall.ui.shared.errors import confirmed, showing_errors
from closecall.ui.shared.layout import list_row, notify
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import message, plain
from closecall.workflows.keys import describe_key, has_stored_key
from closecall.workflows.runs.connections import (
    ENVIRONMENT,
    changed_connection,
    users_of,
)

_ENGINES = {"auto": "Automatic", "decisions": "Decision model", "llm": "Chat model"}
_PURPOSES: dict[Purpose, str] = {
    "run": "Runs",
    "live": "Live",
    "test": "Tests",
    "suite": "Suites",
    "decide": "Decisions",
    "suggest": "Suggestions",
}
_CONTROLS = {"url": "fill in Base URL", "model": "fill in Model"}


def show() -> None:
    connections = actions.connections.connections(caller())
    advice = (
        "A connection lets your classifiers call a model: at TypeSafe, OpenAI, Gemini, OpenRouter or your own server. "
        "Imported results and the built-in engine need no connection."
    )
    place = introduce(bool(connections), "cable", "connections", advice)
    if place.button("Add connection", icon=":material/add:", type="primary", **needs(Permission.ADMIN)):
        _add()
    bills = actions.runs.spending(caller(), since="30d")
    for connection in connections:
        with st.container(border=True), showing_errors():
            _row(connection, [bill for bill in bills if bill.connection == connection.name])
    for name in sorted({bill.connection for bill in bills} - {connection.name for connection in connections}):
        with st.container(border=True, gap="xsmall"):
            st.markdown(f"**{plain(name)}** :gray-badge[Removed]")
            _show_bills([bill for bill in bills if bill.connection == name])


def _show_bills(bills: list[Spending]) -> None:
    for bill in bills:
        used = f"{counted(bill.calls, 'call')}, {describe_cost(bill)}"
        st.caption(plain(f"{_PURPOSES[bill.purpose]}, last 30 days: {used}"))


def _row(connection: Connection, bills: list[Spending]) -> None:
    name = connection.name
    title = f"**{plain(name)}** :gray-badge[{_ENGINES[connection.engine_for()]}]"
    facts = f"{connection.model} · {connection.url} · Key: {describe_key(store(), connection)}"
    with list_row(title + " :blue-badge[Default]" * connection.default, plain(facts)):
        if not connection.default and st.button(
            "Make default", key=f"default_{name}", type="tertiary", **needs(Permission.ADMIN)
        ):
            actions.connections.set_default_connection(caller(), name)
            st.rerun()
        if name != ENVIRONMENT and st.button(
            "Edit", key=f"edit_{name}", icon=":material/edit:", **needs(Permission.ADMIN)
        ):
            _edit(connection)
        testing = st.button(
            "Test", key=f"test_{name}", icon=":material/network_check:", **needs(Permission.ADMIN)
        )
    _show_bills(bills)
    if warning := alias_warning(connection.model):
        st.caption(f":orange[:material/warning:] {plain(warning)}")
    if testing:
        with st.spinner("Asking one small question…"):
            st.session_state[f"tested_{name}"] = actions.connections.test_connection(caller(), name)
        st.rerun()  # The test may have found another engine, and it adds to the bill.
    if tested := st.session_state.pop(f"tested_{name}", None):
        if tested.works:
            st.success(message(tested.summary), icon=":material/check_circle:")
        else:
            st.error(message(tested.summary), icon=":material/error:")


@st.dialog("Add a connection", width="medium")
def _add() -> None:
    titles = {name: preset.title for name, preset in PRESETS.items()}
    name = st.segmented_control(
        "Provider", titles, format_func=titles.__getitem__, default="typesafe", required=True
    )
    with showing_errors(_CONTROLS):
        _form(PRESETS[name].draft("" if name == "custom" else name), is_new=True)


@st.dialog("Edit the connection", width="medium")
def _edit(connection: Connection) -> None:
    with showing_errors(_CONTROLS):
        _form(connection, is_new=False)


def _form(draft: Connection, is_new: bool) -> None:
    with st.form(f"connection_{is_new}_{draft.name}", border=False, enter_to_submit=False):
        left, right = st.columns(2)
        fields: dict[str, object] = {
            "name": left.text_input("Name", draft.name, disabled=not is_new),
            "model": right.text_input("Model", draft.model, placeholder="Its id at the provider"),
            "url": st.text_input("Base URL", draft.url, placeholder="https://…, with or without /v1"),
        }
        hint = key_hint(draft.key_env, not is_new and has_stored_key(store(), draft))
        key = st.text_input("Key", type="password", autocomplete="off", placeholder=hint)
        st.caption(KEY_NOTE)
        with st.expander("Engine, rate limit, prices and extra fields"):
            fields |= _advanced_fields(draft)
        fields["default"] = st.checkbox("Use by default", draft.default, disabled=draft.default)
        with st.container(horizontal=True):
            saving = st.form_submit_button("Save", type="primary")
            st.space("stretch")
            removing = not is_new and _asks_to_remove(draft.name)
    if saving:
        _save(changed_connection(draft, fields), draft, key, is_new)
        st.rerun()

    def remove(yes: bool) -> None:
        actions.connections.remove_connection(caller(), draft.name, yes=yes)
        notify(f"Removed {draft.name}.")
        st.rerun()

    confirmed(removing, "remove_connection_anyway", remove)


def _asks_to_remove(name: str) -> bool:
    with st.popover("Remove", icon=":material/delete:", type="tertiary"):
        st.caption("Its stored key goes with it. Results stay.")
        if users := users_of(store(), name):
            st.markdown("\n".join(f"- {plain(user)}." for user in users))
        return st.form_submit_button("Remove this connection")


def _advanced_fields(draft: Connection) -> dict[str, object]:
    left, right = st.columns(2)
    price = (
        "US dollars for a million tokens. A spending cap needs the price. "
        "Closecall knows those of Jev, and of Gemini's and OpenAI's decision models."
    )
    return {
        "engine": left.selectbox(
            "Engine", _ENGINES, list(_ENGINES).index(draft.engine), format_func=_ENGINES.__getitem__
        ),
        "requests_per_minute": right.number_input(
            "Requests a minute", min_value=1, value=draft.requests_per_minute, placeholder="Automatic"
        ),
        "input_price": left.number_input(
            "Input price", 0.0, value=draft.input_price, format="%g", help=price
        ),
        "output_price": right.number_input(
            "Output price", 0.0, value=draft.output_price, format="%g", help=price
        ),
        "extra": st.text_input(
            "Extra request fields",
            json.dumps(draft.extra) if draft.extra else "",
            placeholder='{"reasoning_effort": "none"}',
            help="A JSON object that is added to every request. Changing it gives classifiers a new version.",
        ),
    }


def _save(connection: Connection, draft: Connection, key: str, is_new: bool) -> None:
    if is_new and any(other.name == connection.name for other in actions.connections.connections(caller())):
        raise ConflictError(f"There is already a connection called {connection.name}. Choose another name.")
    had_key = draft.key_env is not None or (not is_new and has_stored_key(store(), draft))
    # The form holds every field, so no preset may fill one in.
    saved = actions.connections.connect.call_with(
        caller(), dict(connection), preset="custom", key=key.strip() or None
    )
    lost_key = had_key and not saved.key_env and not has_stored_key(store(), saved)
    notify(f"Saved {saved.name}." + " Its URL changed, so it has no key until you enter one." * lost_key)
