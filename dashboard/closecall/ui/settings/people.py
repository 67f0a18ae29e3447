"""The Settings page's people and keys, and the list of what they have done."""

import streamlit as st

from closecall import actions
from closecall.model.users import ROLE_MEANINGS, Invitation, NewKey, Role, User
from closecall.model.values import counted
from closecall.ui.settings.parts import introduce
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state, list_row
from closecall.ui.shared.session import caller, is_shared
from closecall.ui.shared.text import code, plain

_SHOWN_ACTIVITY = 200


def show() -> None:
    users = actions.users.users(caller())
    advice = "Give each person or application a role, and a sign-in link or an API key. Skip this if you work alone."
    if introduce(bool(users), "group", "users", advice).button(
        "Add a user", icon=":material/person_add:", type="primary"
    ):
        _add()
    if users and not is_shared():
        st.caption(
            "This server answers only its own machine, with no sign-in. "
            "To share it, start it with `CLOSECALL_API_KEY` set."
        )
    for user in users:
        with st.container(border=True), showing_errors():
            _row(user)


def _row(user: User) -> None:
    name = user.name
    title = f"**{plain(name)}** :gray-badge[{user.role}]" + " :blue-badge[You]" * (name == caller().name)
    facts = [user.email, user.state, user.keys and counted(len(user.keys), "key")]
    with list_row(title, plain(" · ".join(str(fact) for fact in facts if fact))):
        if user.role != "app" and st.button("New sign-in link", f"invite_{name}", icon=":material/link:"):
            _show_once(*_about(actions.users.invite_user(caller(), name, url=_address())))
        if st.button("New key", f"key_{name}", icon=":material/key:"):
            _show_once(*_about(actions.users.add_key(caller(), name)))
        if st.button("Manage", f"manage_{name}", icon=":material/manage_accounts:"):
            _manage(user)


def _address() -> str | None:
    return (st.context.url or "").rstrip("/").removesuffix("/settings") or None


def _about(made: Invitation | NewKey) -> tuple[str, str]:
    if isinstance(made, NewKey):
        return f"This is a key for {made.name}, to send as a Bearer token.", made.key
    return (
        f"Send {made.name} this link. It signs them in once, within seven days, and replaces any earlier link.",
        made.link or "",
    )


def _draw_once(about: str, secret: str) -> None:
    st.markdown(f"{plain(about)} **It is not shown again.**")
    st.code(secret, None, wrap_lines=True)


_show_once = st.dialog("Copy it now", width="medium", on_dismiss="rerun")(_draw_once)


def _pick_role(current: Role) -> Role:
    roles = list(ROLE_MEANINGS)
    return st.radio(
        "Role", roles, roles.index(current), str.capitalize, captions=list(ROLE_MEANINGS.values())
    )


@st.dialog("Add a user", width="medium", on_dismiss="rerun")
def _add() -> None:
    place = st.empty()
    with place.form("add_user", border=False):
        left, right = st.columns(2)
        name = left.text_input("Name", placeholder="As it should stand on their labels")
        email = right.text_input("Email (optional)", placeholder="For signing in through OIDC")
        role = _pick_role("editor")
        adding = st.form_submit_button("Add", type="primary")
    if adding:
        with showing_errors():
            added = actions.users.add_user(
                caller(), name, role=role, email=email.strip() or None, url=_address()
            )
            with place.container():
                _draw_once(*_about(added if added.link else actions.users.add_key(caller(), added.name)))


@st.dialog("Manage a user", width="medium")
def _manage(user: User) -> None:
    st.markdown(f"**{plain(user.name)}**")
    with showing_errors():
        role = _pick_role(user.role)
        for key in user.keys:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"Key {code(key.id + '…')}, made on {key.created_at:%Y-%m-%d}", width="stretch")
                if st.button("End this key", f"end_{key.id}"):
                    actions.users.remove_key(caller(), user.name, key.id)
                    st.rerun()
        with st.container(horizontal=True):
            if st.button("Save the role", type="primary", disabled=role == user.role):
                actions.users.set_role(caller(), user.name, role)
                st.rerun()
            st.space("stretch")
            with st.popover("Remove", icon=":material/delete:", type="tertiary"):
                st.caption("They are signed out, and their keys stop working. Their labels stay.")
                if st.button("Remove this user"):
                    actions.users.remove_user(caller(), user.name)
                    st.rerun()


def show_activity() -> None:
    if done := actions.users.activity(caller(), limit=_SHOWN_ACTIVITY):
        st.dataframe(
            [
                {"When (UTC)": f"{one.at:%Y-%m-%d %H:%M}", "Who": one.who or "The owner", "What": one.what}
                for one in done
            ],
            hide_index=True,
            height="content" if len(done) < 10 else 350,
            alt="Who changed what, newest first",
        )
    else:
        empty_state(
            "history",
            "No activity yet",
            "Imports, runs, floors and other changes are listed here, with who made them.",
        )
