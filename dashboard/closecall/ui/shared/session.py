"""The store that pages read, and the caller in whose name they call actions."""

from dataclasses import replace
from typing import Any

import streamlit as st

from closecall.actions.registry import Caller
from closecall.store.engine.sql import Store
from closecall.ui.shared.errors import on_page

NEWS = "floor_news"  # In the session: what writes have meant for floors, until the shell shows it.

_attached: list[Store] = []


def attach(opened: Store) -> None:
    _attached[:] = [opened]


def store() -> Store:
    return _attached[0]


def caller(**hooks: Any) -> Caller:
    """Return the person at this page. `hooks` are fields of a `Caller`, such as `progress`."""
    news: list[str] = st.session_state.setdefault(NEWS, [])
    return replace(Caller(store(), wording=on_page, tell=news.append), **hooks)
