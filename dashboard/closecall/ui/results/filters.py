"""The Results page's filter controls. The URL holds their values."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import streamlit as st

from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.results import HISTOGRAM_BINS, Outcome, ResultFilter
from closecall.store.results.counts import ResultCounts
from closecall.ui.shared.trace_filters import (
    bound,
    narrow,
    search_box,
    show_chips,
    trace_chips,
    trace_controls,
)
from closecall.ui.shared.url_state import synced

_GOLD = {"right": "Right", "wrong": "Wrong", "unlabelled": "Not labelled"}


def forget_labels() -> None:
    """Another classifier has other labels."""
    narrow(labels=None, gold_label=None, probability_of=None, probability_bin=None, model=None, floor=None)
    narrow(split=None)


def show(version: Version, wanted: ResultFilter, counts: ResultCounts) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        search_box(wanted)
        if version.labels:
            st.multiselect(
                "Label",
                list(dict.fromkeys([*version.labels, *wanted.labels])),
                placeholder="Any label",
                label_visibility="collapsed",
                select_all=False,
                width=230,
                **bound("labels", wanted.labels),
            )
        with st.popover("More filters", icon=":material/filter_list:"), st.container(width=440):
            _more_filters(version, wanted, counts)
        _shortcuts(version, wanted, counts)
    show_chips(_chips(version, wanted) + trace_chips(wanted))


def _shortcuts(version: Version, wanted: ResultFilter, counts: ResultCounts) -> None:
    has_confidence = bool(version.labels) and version.kind != "noul"
    labelled = counts.right + counts.wrong
    shortcuts: list[tuple[str, str, Any, int, bool]] = [
        ("Low confidence **{:,}**", "low_confidence", True, counts.low_confidence, has_confidence),
        (f"Wrong **{{:,}}** of {labelled:,} labelled", "gold", "wrong", counts.wrong, bool(labelled)),
        ("Failed calls **{:,}**", "outcomes", ["error"], counts.errors, bool(counts.errors)),
        (
            "No confidence **{:,}**",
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
                words.format(count),
                key=f"shortcut_{name}",
                type="primary" if active else "secondary",
                icon=":material/check:" if active else None,
                disabled=not (count or active),
                on_click=partial(narrow, **{name: None if active else value}),
            )


def _more_filters(version: Version, wanted: ResultFilter, counts: ResultCounts) -> None:
    left, right = st.columns(2)
    left.multiselect("Outcome", get_args(Outcome), placeholder="Any", **bound("outcomes", wanted.outcomes))
    right.selectbox(
        "Right or wrong",
        _GOLD,
        index=None,
        format_func=_GOLD.__getitem__,
        placeholder="Any",
        **bound("gold", wanted.gold),
    )
    if version.labels:
        _range_slider(scale_name(version), "confidence", wanted.confidence_from, wanted.confidence_to)
    if counts.scored:
        _range_slider("Score", "score", wanted.score_from, wanted.score_to)
    trace_controls(wanted)


def _range_slider(title: str, name: str, low: float | None, high: float | None) -> None:
    def save(ends: tuple[float, float]) -> None:
        start, end = ends[0] or None, None if ends[1] == 1 else ends[1]
        narrow(**{f"{name}_from": start, f"{name}_to": end, f"{name}_bin": None})

    st.slider(title, 0.0, 1.0, step=0.01, **synced(name, (low or 0.0, 1.0 if high is None else high), save))


def scale_name(version: Version) -> str:
    return "Probability of the answer" if version.kind == "noul" else "Confidence"


def bin_range(index: int) -> str:
    return f"{index / HISTOGRAM_BINS:.2f}–{(index + 1) / HISTOGRAM_BINS:.2f}"


def _chips(version: Version, wanted: ResultFilter) -> list[tuple[str, list[str]]]:
    """The filters on answers that are in force."""
    scale = scale_name(version)
    words: dict[str, Callable[[Any], str]] = {
        "labels": lambda labels: f"Label: {shorten(', '.join(labels), 60)}",
        "outcomes": lambda outcomes: f"Outcome: {', '.join(outcomes)}",
        "gold": lambda verdict: _GOLD[verdict],
        "gold_label": lambda label: f"Gold label: {shorten(label)}",
        "confidence_from": lambda value: f"{scale} ≥ {value:g}",
        "confidence_to": lambda value: f"{scale} ≤ {value:g}",
        "confidence_bin": lambda index: f"{scale} {bin_range(index)}",
        "score_from": lambda value: f"Score ≥ {value:g}",
        "score_to": lambda value: f"Score ≤ {value:g}",
        "score_bin": lambda index: f"Score {bin_range(index)}",
        "graded": lambda _: "Labels used in the estimate",
        "reliability_bin": lambda index: f"Chosen label's probability {index / 10:g}–{(index + 1) / 10:g}",
        "split": lambda pair: f"Split between {shorten(pair[0])} and {shorten(pair[1])}",
        "floor": lambda value: f"Trying a floor of {value:g}",
        "model": lambda name: f"Model: {shorten(name)}",
    }
    given = wanted.model_dump(exclude_defaults=True)
    chips = [(describe(given[name]), [name]) for name, describe in words.items() if name in given]
    if wanted.probability_of is not None and wanted.probability_bin is not None:
        words_for_bin = f"Probability of {shorten(wanted.probability_of)} {bin_range(wanted.probability_bin)}"
        chips.append((words_for_bin, ["probability_of", "probability_bin"]))
    return chips
