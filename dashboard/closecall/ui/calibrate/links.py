"""The results behind the Calibrate page's numbers."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from closecall.model.filters import ResultFilter
from closecall.ui.shared.filter_url import open_results
from closecall.ui.shared.layout import linked_figure
from closecall.workflows.floors.evidence import Evidence
from closecall.workflows.floors.wording import Figure

Narrowing = Mapping[str, Any]  # Fields of a `ResultFilter`.

RIGHT: Narrowing = {"gold": "right", "representative": True}
WRONG: Narrowing = {"gold": "wrong", "representative": True}

_ROW_HEIGHT = 32
_VISIBLE_ROWS = 10


def results_of(evidence: Evidence, narrowing: Narrowing) -> ResultFilter:
    model = evidence.grading.model if len(evidence.models) > 1 else None
    return ResultFilter(
        classifier=evidence.version.ref, dataset=evidence.grading.dataset, model=model, **narrowing
    )


def below(evidence: Evidence, floor: float) -> Narrowing:
    if evidence.version.kind == "noul":  # It is never tagged, and a range includes its end.
        return {"confidence_to": math.nextafter(floor, 0)}
    return {"low_confidence": True, "floor": floor}


def figure_tile(evidence: Evidence, figure: Figure, narrowing: Narrowing) -> None:
    query = results_of(evidence, narrowing).as_query()
    linked_figure(figure.name, figure.value, figure.note, figure.meaning, "results", query)


def linked_table(
    evidence: Evidence,
    rows: Sequence[Mapping[str, Any]],
    columns: Mapping[str, Any],
    key: str,
    behind: Callable[[int, str], Narrowing],
) -> None:
    """A click on a cell opens the results that `behind(row, column)` names."""
    event = st.dataframe(
        rows,
        column_config=columns,
        column_order=list(columns),
        hide_index=True,
        key=key,
        on_select="rerun",
        selection_mode="single-cell",
        row_height=_ROW_HEIGHT,
        height="content" if len(rows) <= _VISIBLE_ROWS else round(_ROW_HEIGHT * (_VISIBLE_ROWS + 1.5)),
        placeholder="–",
    )
    for row, column in event["selection"]["cells"]:
        open_results(results_of(evidence, behind(row, column)))
