"""Keeps a page's choices in its URL, so that reloading or sharing it shows the same view."""

from collections.abc import Callable
from typing import Any, NoReturn

import streamlit as st

from closecall.model.results import ResultFilter
from closecall.ui.shared.pages import go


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


METADATA = "metadata."
COUNTABLES = {
    "min_turns": "Turns",
    "min_tool_calls": "Tool calls",
    "min_tool_errors": "Tool errors",
    "min_duration_ms": "Duration (ms)",
}
_LISTS = ("labels", "outcomes", "split")


def filter_from_url() -> ResultFilter:
    fields: dict[str, Any] = {"metadata": {}}
    for name in st.query_params:
        if name.startswith(METADATA):
            fields["metadata"][name.removeprefix(METADATA)] = st.query_params[name]
        elif name in ResultFilter.model_fields and name != "metadata":
            fields[name] = st.query_params.get_all(name) if name in _LISTS else st.query_params[name]
    return ResultFilter.parse(fields)


def open_results(wanted: ResultFilter) -> NoReturn:
    go("results", wanted.as_query())
