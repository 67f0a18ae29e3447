"""Who is at this page. Both the store and the caller are handed out only by their role as it is now."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from closecall.actions.registry import Caller, Permission, caller_as
from closecall.model.errors import ForbiddenError
from closecall.model.users import Identity
from closecall.store.engine.sql import Store
from closecall.ui.shared.errors import on_page

NEWS = "floor_news"  # In the session: what writes have meant for floors, until the shell shows it.

Identify = Callable[[Mapping[str, str]], Identity | None]

# A download is built outside the page's script, but in the context of its websocket.
socket_headers: ContextVar[Mapping[str, str]] = ContextVar("socket_headers")


@dataclass(frozen=True)
class _Server:
    store: Store
    identify: Identify
    is_shared: bool


_attached: list[_Server] = []


def attach(opened: Store, identify: Identify = lambda _: Identity(), is_shared: bool = False) -> None:
    _attached[:] = [_Server(opened, identify, is_shared)]


def is_shared() -> bool:
    return _attached[0].is_shared


def caller(**hooks: Any) -> Caller:
    """Return the person at this page. `hooks` are fields of a `Caller`, such as `progress`."""
    in_script = get_script_run_ctx(suppress_warning=True) is not None
    identity = _attached[0].identify(st.context.headers if in_script else socket_headers.get({}))
    if identity is None:
        raise ForbiddenError("You are signed out. Reload the page to sign in.")
    news: list[str] = st.session_state.setdefault(NEWS, []) if in_script else []
    usual: dict[str, Any] = {"wording": on_page, "tell": news.append}
    return caller_as(identity, _attached[0].store, **usual | hooks)


def may(permission: Permission) -> bool:
    return permission in caller().permissions


def needs(permission: Permission, help: str | None = None, disabled: bool = False) -> dict[str, Any]:
    """Return the arguments that grey out a control, and say why, for a role without this permission."""
    if may(permission):
        return {"help": help, "disabled": disabled}
    return {"help": f"Your role cannot {permission}.", "disabled": True}


def store() -> Store:
    """Return the store to read from. Someone who may not read everything gets nothing from it."""
    reader = caller()
    reader.require(Permission.READ)
    return reader.store
