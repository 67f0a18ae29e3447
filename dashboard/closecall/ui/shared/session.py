"""The store that pages read, and the caller in whose name they call actions."""

from dataclasses import replace
from typing import Any

from closecall.actions.registry import Caller
from closecall.store.engine.sql import Store
from closecall.ui.shared.errors import on_page

_attached: list[Store] = []


def attach(opened: Store) -> None:
    _attached[:] = [opened]


def store() -> Store:
    return _attached[0]


def caller(**hooks: Any) -> Caller:
    """Return the person at this page. `hooks` are fields of a `Caller`, such as `progress`."""
    return replace(Caller(store(), wording=on_page), **hooks)
