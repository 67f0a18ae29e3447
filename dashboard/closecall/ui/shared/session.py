"""The pages' store, and how they report what goes wrong."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from closecall.model.errors import ClosecallError
from closecall.store.engine.sql import Store
from closecall.ui.shared.text import message

_attached: list[Store] = []


def attach(opened: Store) -> None:
    _attached[:] = [opened]


def store() -> Store:
    return _attached[0]


@contextmanager
def showing_errors() -> Iterator[None]:
    """Pages are wrapped in this already. Use it in fragments and dialogs, and to carry on after a failure."""
    try:
        yield
    except ClosecallError as error:
        st.error(message(str(error)), icon=":material/error:")
