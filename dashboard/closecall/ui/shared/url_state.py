"""Keeps a page's choices in its URL, so that reloading or sharing it shows the same view."""

from collections.abc import Callable
from typing import Any

import streamlit as st


def remember(**values: object) -> None:
    """None, False and empty values leave the URL."""
    before = {name: st.query_params.get_all(name) for name in st.query_params}
    query = dict(before)
    for name, value in values.items():
        if value is None or value is False or value in ("", []):
            query.pop(name, None)
        elif isinstance(value, list):
            query[name] = [str(item) for item in value]
        else:
            query[name] = ["true" if value is True else str(value)]
    if query != before:
        st.query_params.from_dict(query)  # All at once, so that Back undoes it in one step.


def synced(name: str, value: object, save: Callable[[Any], None] | None = None) -> dict[str, Any]:
    """Widget arguments: it shows `value`, read from the URL, and writes a change back as `name`.

    Unlike Streamlit's own binding, this lets a chart click or a link change the same parameter.
    """
    key = f"url_{name}"
    st.session_state[key] = value

    def on_change() -> None:
        changed = st.session_state[key]
        save(changed) if save else remember(**{name: changed})

    return {"key": key, "on_change": on_change}


def whole_number(name: str, default: int) -> int:
    text = st.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 15 else default
