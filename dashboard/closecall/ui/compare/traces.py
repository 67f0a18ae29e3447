"""The confusion matrix, and beside it the traces of the chosen cell, one at a time."""

from contextlib import suppress
from typing import Any, Literal

import streamlit as st
from streamlit.errors import StreamlitAPIException

from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.compare import Comparison, LabelSet, PairedTrace, PairFilter
from closecall.model.results import StoredResult, unread_turns
from closecall.model.samples import FrozenScope, Scope
from closecall.model.values import rounded_down
from closecall.reports.compare.charts import matrix_figure
from closecall.store.compare.pairs import paired_traces
from closecall.store.data.traces import get_traces
from closecall.store.results.stored import results_for_traces
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.drawing import show_conversation, show_distribution
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.url_state import remember, synced, whole_number
from closecall.workflows.compare.confusion import Group, Matrix, confusion_matrix, label_group

_MATRIX_LABELS = 10
_BARS = 4


def forget_selection() -> None:
    remember(row=None, column=None, right=None, at=None)


@st.fragment
def show_matrix_and_traces(found: Comparison, a: Version, b: Version, scope: Scope) -> None:
    """A fragment, so that stepping through traces does not count every pair again."""
    with showing_errors():
        matrix = confusion_matrix(found.confusion, _MATRIX_LABELS, [*a.labels, *b.labels])
        left, right = st.columns(2)
        with left.card(
            "What each one said", caption="Orange cells are disagreements. Click one to see its traces."
        ):
            _matrix(matrix, found)
        with right:
            _traces(found, a, b, FrozenScope.of(scope), _chosen(matrix, "row"), _chosen(matrix, "column"))


def _chosen(matrix: Matrix, name: str) -> Group | None:
    key = st.query_params.get(name, "")
    shown = next((group for group in matrix.groups if group.key == key), None)
    return shown or (label_group(key.removeprefix("label:")) if key.startswith("label:") else None)


def _matrix(matrix: Matrix, found: Comparison) -> None:
    row, column = _chosen(matrix, "row"), _chosen(matrix, "column")
    groups = matrix.groups
    selected = (groups.index(row), groups.index(column)) if row in groups and column in groups else None
    figure = matrix_figure(matrix, found, selected)
    alt = f"Confusion matrix: they agree on {found.agree:,} of {found.paired:,} traces."
    if clicked := show_chart(figure, "matrix", alt, figure.layout.height, clickable=True):
        remember(row=groups[clicked[0]].key, column=groups[clicked[1]].key, right=None, at=None)
        with suppress(StreamlitAPIException):  # The click may have arrived with a run of the whole page.
            st.rerun(scope="fragment")
        st.rerun()
    if matrix.folding_note:
        st.caption(matrix.folding_note)


def _traces(
    found: Comparison, a: Version, b: Version, bounds: FrozenScope, row: Group | None, column: Group | None
) -> None:
    sides: dict[str, Literal["a", "b"]] = {"a": "a", "b": "b"}
    right = sides.get(st.query_params.get("right", ""))
    wanted = PairFilter(
        a=_members(row),
        b=_members(column),
        disagreements_only=not (row and column) or bool(right),
        right=right,
    )
    at = max(1, whole_number("at", 1))
    page = paired_traces(store(), a, b, bounds, wanted, 1, at - 1)
    if not page and at > 1:
        at, page = 1, paired_traces(store(), a, b, bounds, wanted, 1)
    said = [
        f"{plain(side.name)} said {code(shorten(group.title))}"
        for side, group in ((found.a, row), (found.b, column))
        if group
    ]
    title = "Disagreements" if wanted.disagreements_only else "Traces in this cell"
    card = st.card(title, caption=" and ".join(said) or "The most confident clashes come first.")
    if page:
        with card.header_extras:
            _stepper(at, page[0].of)
    with card:
        _filters(found, row, column, right)
        if page:
            _trace(page[0], found, a, b)
        else:
            st.caption("No trace matches." if said or right else "They agree on every trace.")


def _members(group: Group | None) -> LabelSet | None:
    return group.members if group else None


def _stepper(at: int, total: int) -> None:
    st.caption(f"{at:,} of {total:,}", width="content")
    for label, icon, to in (("Previous", "chevron_left", at - 1), ("Next", "chevron_right", at + 1)):
        st.button(
            label,
            icon=f":material/{icon}:",
            icon_position="left" if to < at else "right",
            disabled=not 1 <= to <= total,
            on_click=remember,
            kwargs={"at": to},
        )


def _filters(found: Comparison, row: Group | None, column: Group | None, right: str | None) -> None:
    """The same choices as a click on the matrix, for the keyboard and for labels that it folds away."""
    with st.container(horizontal=True, vertical_alignment="center"):
        for name, side, group, labels in (
            ("row", found.a, row, {cell.a for cell in found.confusion}),
            ("column", found.b, column, {cell.b for cell in found.confusion}),
        ):
            groups = [label_group(label) for label in sorted(filter(None, labels))]
            titles = {option.key: option.title for option in [*groups, *filter(None, [group])]}
            st.selectbox(
                f"{plain(side.name)} said",
                list(titles),
                index=None,
                format_func=titles.__getitem__,
                placeholder=f"{side.name} said…",
                label_visibility="collapsed",
                **_restarting(name, group.key if group else None),
            )
        names = {"a": f"Only {found.a.name} right", "b": f"Only {found.b.name} right"}
        st.selectbox(
            "Which is right",
            list(names),
            index=None,
            format_func=names.__getitem__,
            placeholder="Which is right…",
            label_visibility="collapsed",
            **_restarting("right", right),
        )


def _restarting(name: str, value: str | None) -> dict[str, Any]:
    return synced(name, value, lambda picked: remember(**{name: picked, "at": None}))


def _trace(pair: PairedTrace, found: Comparison, a: Version, b: Version) -> None:
    traces = get_traces(store(), [pair.key])
    results = [
        result
        for version, trial in ((a, pair.a_trial), (b, pair.b_trial))
        for result in results_for_traces(store(), version, [pair.key])
        if result.trial == trial
    ]
    if not traces or len(results) < 2:
        return  # It was deleted a moment ago.
    gold = list(dict.fromkeys(result.gold for result in results if result.gold is not None))
    truth = f"gold label {' or '.join(map(code, gold))}" if gold else "no gold label"
    st.caption(f"Trace {code(shorten(traces[0].id))} · {truth}")
    if traces[0].conversation:
        show_conversation(traces[0], "compare_conversation", max_height=220)
    else:
        st.caption("This trace has no text. Import its text to read it here.")
    for column, key, side, result in zip(st.columns(2), "ab", (found.a, found.b), results, strict=True):
        with column.container(border=True, height="stretch", gap="xsmall"):
            _answer(key, side.name, result, gold, found.mapping)


def _answer(key: str, name: str, result: StoredResult, gold: list[str], mapping: dict[str, str]) -> None:
    read_as = mapping.get(result.choice or "", result.choice)
    mark = ""
    if gold and result.choice is not None:
        right = read_as in {mapping.get(label, label) for label in gold}
        mark = " :green-badge[right]" if right else " :red-badge[wrong]"
    st.markdown(f"**{plain(name)}**{mark}")
    st.text(result.choice or "Skipped: no label fits")
    details = [
        f"Read as {code(read_as)}" if read_as != result.choice else "",
        f"Confidence {rounded_down(result.confidence)}" if result.confidence is not None else "",
        "" if result.probabilities or result.choice is None else "No probabilities reported",
        unread_turns(result),
    ]
    if any(details):
        st.caption(" · ".join(filter(None, details)))
    if result.probabilities:
        show_distribution(result, f"compare_{key}", result.kind, _BARS + (result.kind == "score"))
    if result.reason:
        st.text(result.reason)
