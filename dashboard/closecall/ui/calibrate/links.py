"""The results behind the Calibrate page's numbers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from closecall.model.results import ResultFilter
from closecall.stats.floors import GRID
from closecall.ui.shared.layout import linked_figure
from closecall.ui.shared.url_state import open_results
from closecall.workflows.floors.calibration_data import FloorCurves
from closecall.workflows.floors.wording import Figure

Narrowing = Mapping[str, Any]  # Fields of a `ResultFilter`, and `kept_at`, a floor in hundredths.

RIGHT: Narrowing = {"gold": "right"}
WRONG: Narrowing = {"gold": "wrong"}

_ROW_HEIGHT = 32
_VISIBLE_ROWS = 10


def results_of(curves: FloorCurves, narrowing: Narrowing) -> ResultFilter:
    """The very answers and labels that were counted. What a floor keeps has a labelled start of its own."""
    step = narrowing.get("kept_at")
    fields = {name: value for name, value in narrowing.items() if name != "kept_at"}
    if step is not None:
        fields["confidence_from"] = GRID[step]
    graded = curves.graded(step).model_dump_json(exclude_defaults=True)
    return ResultFilter(classifier=curves.data.version.ref, graded=graded, **fields)


def below(curves: FloorCurves, floor: float) -> Narrowing:
    if curves.data.version.kind == "noul":  # It is never tagged, and a range includes its end.
        return {"confidence_to": max(floor - 3e-9, 0)}
    return {"low_confidence": True, "floor": floor}


def figure_tile(curves: FloorCurves, figure: Figure, narrowing: Narrowing) -> None:
    query = results_of(curves, narrowing).as_query()
    linked_figure(figure.name, figure.value, figure.note, figure.meaning, "results", query)


def linked_table(
    curves: FloorCurves,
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
        open_results(results_of(curves, behind(row, column)))
