"""The filters and the table that Traces and Results share. The URL holds their values."""

import math
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import Any

import streamlit as st

from closecall.model.base import shorten
from closecall.model.errors import InputError
from closecall.model.results import ResultFilter, TraceFilter
from closecall.model.traces import DEFAULT_DATASET
from closecall.store.data.traces import metadata_keys, metadata_values, tool_names
from closecall.ui.shared.drawing import component
from closecall.ui.shared.errors import error_markdown
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import COUNTABLES, METADATA, filter_from_url, remember, synced

Chip = tuple[str, list[str]]  # A filter in words, and the URL parameters that hold it.

_KEPT_ON_CLEAR = ("classifier", "dataset", "order", "question")


def narrow(**values: object) -> None:
    """Change filters, and go back to the first page."""
    remember(page=None, **values)


def clear() -> None:
    st.query_params.from_dict(
        {name: st.query_params[name] for name in _KEPT_ON_CLEAR if name in st.query_params}
    )


def read_filter() -> ResultFilter:
    """Return the filter in the URL. If it cannot be read, say why and end the page."""
    try:
        return filter_from_url()
    except InputError as error:
        st.error(error_markdown(error), icon=":material/error:")
        st.button("Clear the filters in this link", on_click=clear)
        st.stop()


def show_no_match(noun: str) -> None:
    steps = empty_state("filter_alt_off", f"No {noun} match", "Loosen a filter, or clear them all.")
    steps.button("Clear filters", type="primary", on_click=clear)


def open_drawer(trace: str | None, dataset: str = DEFAULT_DATASET, trial: int = 0, **more: object) -> None:
    """Open the drawer on a trace, or with None close it."""
    remember(trace=trace, trace_dataset=dataset != DEFAULT_DATASET and dataset, trial=trial or None, **more)


def show_table(name: str, data: dict[str, Any], page: int, pages: float) -> None:
    """Draw the table of the page called `name`, whose rows open the drawer."""
    table = component(f"{name}/{name}_table", "shared/table.js", "shared/table.css")
    if place := table(key=f"{name}_table", data=data, on_open_change=lambda: None).get("open"):
        open_drawer(**place)
    if pages > 1:
        st.container(horizontal_alignment="center").pagination(math.ceil(pages), **synced("page", page))


def bound(name: str, value: object) -> dict[str, Any]:
    return synced(name, value, lambda changed: narrow(**{name: changed}))


def search_box(wanted: TraceFilter) -> None:
    st.text_input(
        "Search",
        placeholder="Search text or id",
        type="search",
        label_visibility="collapsed",
        width=230,
        **bound("search", wanted.search or ""),
    )


def trace_controls(wanted: TraceFilter) -> None:
    first = wanted.since.date() if wanted.since else None
    last = (wanted.until - timedelta(microseconds=1)).date() if wanted.until else None
    left, right = st.columns(2)
    left.date_input("From (UTC)", None, date(1970, 1, 1), format="YYYY-MM-DD", **bound("since", first))
    right.date_input(
        "To (UTC)", None, date(1970, 1, 1), format="YYYY-MM-DD", **synced("until", last, _set_until)
    )
    if keys := metadata_keys(store()):
        left, right = st.columns(2)
        key = left.selectbox("Metadata", keys, key="metadata_key")
        current = wanted.metadata.get(key)
        values = dict.fromkeys([*metadata_values(store(), key), *([] if current is None else [current])])
        right.selectbox(
            "Is",
            values,
            index=None,
            placeholder="Any",
            accept_new_options=True,
            **bound(METADATA + key, current),
        )
    for column, (name, words) in zip(st.columns(len(COUNTABLES)), COUNTABLES.items(), strict=True):
        least = getattr(wanted, name)
        shown = None if least is None else min(max(int(least), 0), 10**12)
        column.number_input(words, 0, value=None, placeholder="At least", **bound(name, shown))
    if tools := list(dict.fromkeys([*tool_names(store()), *([wanted.tool] if wanted.tool else [])])):
        st.selectbox(
            "Tool called", tools, index=None, placeholder="Any", **bound("tool", wanted.tool or None)
        )


def _set_until(day: date | None) -> None:
    narrow(until=day and day + timedelta(days=1))


def trace_chips(wanted: TraceFilter) -> list[Chip]:
    words: dict[str, Callable[[Any], str]] = {
        "search": lambda text: f"Contains “{shorten(text)}”",
        "since": lambda moment: f"From {moment:%Y-%m-%d %H:%M} UTC",
        "until": lambda moment: f"Before {moment:%Y-%m-%d %H:%M} UTC",
        "trace_id": lambda name: f"Trace {shorten(name)}",
        "tool": lambda name: f"Called {shorten(name)}",
        "without_tool": lambda name: f"Did not call {shorten(name)}",
    }
    given = wanted.model_dump(exclude_defaults=True)
    chips = [(describe(given[name]), [name]) for name, describe in words.items() if name in given]
    for least, noun in COUNTABLES.items():
        signs = {least: "≥", f"{least.removeprefix('min_')}_below": "<"}
        chips += [(f"{noun} {sign} {given[name]:g}", [name]) for name, sign in signs.items() if name in given]
    chips += [(shorten(f"{key}: {value}", 60), [METADATA + key]) for key, value in wanted.metadata.items()]
    return chips


def show_chips(chips: list[Chip]) -> None:
    if chips:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            for words, names in chips:
                st.button(
                    plain(words),
                    key=f"chip_{names[0]}",
                    icon=":material/close:",
                    icon_position="right",
                    size="small",
                    on_click=partial(narrow, **dict.fromkeys(names)),
                )
            st.button("Clear all", type="tertiary", size="small", on_click=clear)
