"""A `ResultFilter` as URL parameters: its field names, with metadata as `metadata.KEY`."""

from typing import Any, NoReturn

import streamlit as st

from closecall.model.filters import ResultFilter
from closecall.ui.shared.pages import go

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
