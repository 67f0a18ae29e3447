"""The Results page's filter controls. The URL holds their values."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import Any, get_args

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.filters import HISTOGRAM_BINS, ResultFilter
from closecall.model.results import Outcome
from closecall.store.data.traces import metadata_keys, metadata_values, tool_names
from closecall.store.results.counts import ResultCounts
from closecall.ui.shared.filter_url import COUNTABLES, METADATA
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain, shorten
from closecall.ui.shared.url_state import remember, synced

_GOLD = {"right": "Right", "wrong": "Wrong", "unlabelled": "No gold label"}
_KEPT_ON_CLEAR = ("classifier", "dataset", "order")


def narrow(**values: object) -> None:
    """Change filters, and go back to the first page."""
    remember(page=None, **values)


def clear() -> None:
    st.query_params.from_dict(
        {name: st.query_params[name] for name in _KEPT_ON_CLEAR if name in st.query_params}
    )


def forget_labels() -> None:
    """Another classifier has other labels."""
    narrow(labels=None, gold_label=None, probability_of=None, probability_bin=None, model=None, floor=None)
    narrow(split=None)


def show(version: Version, wanted: ResultFilter, counts: ResultCounts) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.text_input(
            "Search",
            placeholder="Search text or id",
            type="search",
            label_visibility="collapsed",
            width=230,
            **_bound("search", wanted.search or ""),
        )
        if version.labels:
            st.multiselect(
                "Label",
                list(dict.fromkeys([*version.labels, *wanted.labels])),
                placeholder="Any label",
                label_visibility="collapsed",
                select_all=False,
                width=230,
                **_bound("labels", wanted.labels),
            )
        with st.popover("More filters", icon=":material/filter_list:"), st.container(width=440):
            _more_filters(version, wanted, counts)
        _shortcuts(version, wanted, counts)
    if chips := _chips(version, wanted):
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


def _bound(name: str, value: object) -> dict[str, Any]:
    return synced(name, value, lambda changed: narrow(**{name: changed}))


def _shortcuts(version: Version, wanted: ResultFilter, counts: ResultCounts) -> None:
    has_confidence = bool(version.labels) and version.kind != "noul"
    shortcuts: list[tuple[str, str, Any, int, bool]] = [
        ("Low confidence", "low_confidence", True, counts.low_confidence, has_confidence),
        ("Wrong", "gold", "wrong", counts.wrong, bool(counts.right or counts.wrong)),
        ("Errors", "outcomes", ["error"], counts.errors, True),
        (
            "No confidence",
            "no_confidence",
            True,
            counts.no_confidence,
            bool(version.labels and counts.no_confidence),
        ),
    ]
    for words, name, value, count, offered in shortcuts:
        active = getattr(wanted, name) == value
        if offered or active:
            st.button(
                f"{words} **{count:,}**",
                key=f"shortcut_{name}",
                type="primary" if active else "secondary",
                icon=":material/check:" if active else None,
                disabled=not (count or active),
                on_click=partial(narrow, **{name: None if active else value}),
            )


def _more_filters(version: Version, wanted: ResultFilter, counts: ResultCounts) -> None:
    left, right = st.columns(2)
    left.multiselect("Outcome", get_args(Outcome), placeholder="Any", **_bound("outcomes", wanted.outcomes))
    right.selectbox(
        "Against gold",
        _GOLD,
        index=None,
        format_func=_GOLD.__getitem__,
        placeholder="Any",
        **_bound("gold", wanted.gold),
    )
    if version.labels:
        _range_slider(scale_name(version), "confidence", wanted.confidence_from, wanted.confidence_to)
    if counts.scored:
        _range_slider("Score", "score", wanted.score_from, wanted.score_to)
    first = wanted.since.date() if wanted.since else None
    last = (wanted.until - timedelta(microseconds=1)).date() if wanted.until else None
    left, right = st.columns(2)
    left.date_input("From (UTC)", None, date(1970, 1, 1), format="YYYY-MM-DD", **_bound("since", first))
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
            **_bound(METADATA + key, current),
        )
    for column, (name, words) in zip(st.columns(len(COUNTABLES)), COUNTABLES.items(), strict=True):
        least = getattr(wanted, name)
        shown = None if least is None else min(max(int(least), 0), 10**12)
        column.number_input(words, 0, value=None, placeholder="At least", **_bound(name, shown))
    if tools := list(dict.fromkeys([*tool_names(store()), *([wanted.tool] if wanted.tool else [])])):
        st.selectbox(
            "Tool called", tools, index=None, placeholder="Any", **_bound("tool", wanted.tool or None)
        )


def _range_slider(title: str, name: str, low: float | None, high: float | None) -> None:
    def save(ends: tuple[float, float]) -> None:
        start, end = ends[0] or None, None if ends[1] == 1 else ends[1]
        narrow(**{f"{name}_from": start, f"{name}_to": end, f"{name}_bin": None})

    st.slider(title, 0.0, 1.0, step=0.01, **synced(name, (low or 0.0, 1.0 if high is None else high), save))


def _set_until(day: date | None) -> None:
    narrow(until=day and day + timedelta(days=1))


def scale_name(version: Version) -> str:
    return "Probability of the likelier side" if version.kind == "noul" else "Confidence"


def bin_range(index: int) -> str:
    return f"{index / HISTOGRAM_BINS:.2f}–{(index + 1) / HISTOGRAM_BINS:.2f}"


def _chips(version: Version, wanted: ResultFilter) -> list[tuple[str, list[str]]]:
    """The filters that are in force, each with the URL parameters that hold it."""
    scale = scale_name(version)
    words: dict[str, Callable[[Any], str]] = {
        "search": lambda text: f"Contains “{shorten(text)}”",
        "labels": lambda labels: f"Label: {shorten(', '.join(labels), 60)}",
        "outcomes": lambda outcomes: f"Outcome: {', '.join(outcomes)}",
        "gold": lambda verdict: _GOLD[verdict],
        "gold_label": lambda label: f"Gold: {shorten(label)}",
        "confidence_from": lambda value: f"{scale} ≥ {value:g}",
        "confidence_to": lambda value: f"{scale} ≤ {value:g}",
        "confidence_bin": lambda index: f"{scale} {bin_range(index)}",
        "score_from": lambda value: f"Score ≥ {value:g}",
        "score_to": lambda value: f"Score ≤ {value:g}",
        "score_bin": lambda index: f"Score {bin_range(index)}",
        "representative": lambda _: "Representative labels only",
        "reliability_bin": lambda index: f"Chosen label's probability {index / 10:g}–{(index + 1) / 10:g}",
        "split": lambda pair: f"Split between {shorten(pair[0])} and {shorten(pair[1])}",
        "floor": lambda value: f"Trying a floor of {value:g}",
        "since": lambda moment: f"From {moment:%Y-%m-%d %H:%M} UTC",
        "until": lambda moment: f"Before {moment:%Y-%m-%d %H:%M} UTC",
        "trace_id": lambda name: f"Trace {shorten(name)}",
        "model": lambda name: f"Model: {shorten(name)}",
        "tool": lambda name: f"Called {shorten(name)}",
        "without_tool": lambda name: f"Did not call {shorten(name)}",
    }
    given = wanted.model_dump(exclude_defaults=True)
    chips = [(describe(given[name]), [name]) for name, describe in words.items() if name in given]
    for least, noun in COUNTABLES.items():
        signs = {least: "≥", f"{least.removeprefix('min_')}_below": "<"}
        chips += [(f"{noun} {sign} {given[name]:g}", [name]) for name, sign in signs.items() if name in given]
    chips += [(shorten(f"{key}: {value}", 60), [METADATA + key]) for key, value in wanted.metadata.items()]
    if wanted.probability_of is not None and wanted.probability_bin is not None:
        words_for_bin = f"P({shorten(wanted.probability_of)}) {bin_range(wanted.probability_bin)}"
        chips.append((words_for_bin, ["probability_of", "probability_bin"]))
    return chips
