"""One label's true rate for each value of a metadata field, beside the classifier's accuracy there."""

from contextlib import suppress
from typing import Any

import pandas as pd
import streamlit as st

from closecall import actions
from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.definitions import FAILURE_MODE_QUESTION, NO_MATCH
from closecall.model.errors import NotFoundError
from closecall.model.floors import Report, Slice
from closecall.model.monitoring import LabelRate, Rates
from closecall.model.samples import Scope
from closecall.model.values import percent
from closecall.ui.shared.method import how_worked_out
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import synced
from closecall.workflows.floors.slices import commonest_values
from closecall.workflows.proofs.choosing import FEWEST_LABELS

_MOST_VALUES = 8
_ANY_FAILURE = "Any failure"
_TOO_FEW = ":gray[Too few labels]"


def show(overall: Rates, version: Version, scope: Scope, fields: list[str], firing: list[str]) -> None:
    labels = sorted((one.label for one in overall.labels), key=lambda label: label not in firing)
    if version.question == FAILURE_MODE_QUESTION and NO_MATCH in labels:
        labels.insert(0, _ANY_FAILURE)
    with st.container(horizontal=True):
        label, field = _pick("Label", "label", labels), _pick("Split by", "by", fields)
    try:
        slices, report = _slices(version, scope, field)
    except NotFoundError:
        st.caption(plain(f"None of these traces has a value for {field}. Choose another field."))
        return
    rows = []
    for one in slices[:_MOST_VALUES]:
        within: dict[str, Any] = {"metadata": {**scope.metadata, field: one.value}}
        found = actions.monitoring.rates(caller(), version.ref, model=overall.model, **dict(scope) | within)
        rows.append((one, found, _rate_of(label, found)))
    rows.sort(key=lambda row: (row[2].estimate is None, -(row[2].estimate or 0), -row[2].shown))
    cells = [
        (
            f"**{plain(shorten(one.value or '', 40))}**",
            f"{found.results:,}",
            _true_rate(rate, found),
            percent(rate.shown),
            _accuracy(one),
        )
        for one, found, rate in rows
    ]
    key = plain(version.key)
    headings = [
        f"By {plain(shorten(field))}",
        "Traces",
        "True rate",
        f"What {key} says",
        f"How often {key} is right",
    ]
    st.table(pd.DataFrame(cells, columns=headings), border="horizontal", hide_index=True)
    notes = [
        "A true rate is what the classifier says, corrected by checking traces that were picked at random. "
        "Its likely range is in brackets.",
        "Where two ranges overlap, the order may be chance.",
    ]
    if any(rate.estimate is None for *_, rate in rows):
        notes.append(f"A row needs about {FEWEST_LABELS} random labels of its own: label a sample in Review.")
    if len(slices) > len(rows):
        notes.append(f"Only weak spots and the commonest values are shown, {len(rows)} in all.")
    st.caption(" ".join(notes))
    method = [f"How often {version.key} is right: {report.scope.text}."] if report and report.scope else []
    for one, found, _ in rows:
        basis = found.scope.text if found.scope else "no random labels"
        method.append(f"The rate for {shorten(one.value or '', 40)}: {basis}.")
    how_worked_out(method)


def _slices(version: Version, scope: Scope, field: str) -> tuple[list[Slice], Report | None]:
    """Return the weak spots, and then the commonest values, including those that came after the labels."""
    found, report = {one.value: one for one in commonest_values(store(), version.ref, scope, field)}, None
    with suppress(NotFoundError):  # The labelled traces may be older than the field.
        report = actions.floors.report(caller(), version.ref, by=field, **dict(scope))
        found |= {one.value: one for one in report.slices}
    return sorted(
        (one for one in found.values() if one.value is not None), key=lambda one: not one.worse
    ), report


def _pick(title: str, name: str, options: list[str]) -> str:
    chosen = asked if (asked := st.query_params.get(name, "")) in options else options[0]
    st.selectbox(title, options, width=240, **synced(name, chosen))
    return chosen


def _rate_of(label: str, found: Rates) -> LabelRate:
    """Return one label's rate. Any failure is whatever is not `none`."""
    wanted = NO_MATCH if label == _ANY_FAILURE else label
    unseen = LabelRate(label=wanted, shown=0, estimate=None, interval=None)
    rate = next((one for one in found.labels if one.label == wanted), unseen)
    # A few traces that are all labelled do get an estimate, but it is too rough to rank by.
    if not found.scope or found.scope.labels < FEWEST_LABELS:
        rate = rate.model_copy(update={"estimate": None, "interval": None})
    if label != _ANY_FAILURE:
        return rate
    return LabelRate(
        label=label,
        shown=1 - rate.shown,
        estimate=None if rate.estimate is None else 1 - rate.estimate,
        interval=rate.interval and (1 - rate.interval[1], 1 - rate.interval[0]),
    )


def _true_rate(rate: LabelRate, found: Rates) -> str:
    if rate.interval is None:
        return _TOO_FEW
    if found.scope and found.scope.has_many_holes:
        return _range(rate.interval)
    return f"**{percent(rate.estimate)}** :gray[({_range(rate.interval)})]"


def _accuracy(one: Slice) -> str:
    if one.accuracy_interval is None or (one.labelled < FEWEST_LABELS and not one.worse):
        return _TOO_FEW
    return _range(one.accuracy_interval) + " &nbsp;:red-badge[Weak spot]" * one.worse


def _range(ends: tuple[float, float]) -> str:
    return f"{percent(ends[0])} to {percent(ends[1])}"
