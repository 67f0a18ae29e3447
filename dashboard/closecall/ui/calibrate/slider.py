"""Trying any floor. It reads only the counts in hand, so it is as quick on millions of results as on ten."""

from functools import partial
from typing import Any

import streamlit as st

from closecall.actions.registry import Permission
from closecall.model.classifiers import UNCALIBRATED_FLOOR
from closecall.model.floors import Calibration
from closecall.reports.floors import charts
from closecall.stats.floors import GRID
from closecall.ui.calibrate.in_force import set_by_hand
from closecall.ui.calibrate.links import RIGHT, WRONG, Narrowing, below, linked_table, results_of
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.drawing import component
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import tabs
from closecall.ui.shared.session import may
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import open_results, remember
from closecall.workflows.floors.calibration_data import FloorCurves, Recommendation
from closecall.workflows.floors.wording import effect_figures, rate_with_interval

_KEY = "floor_slider"
_CHART_HEIGHT = 230
_STEPS = {f"{floor:g}": step for step, floor in enumerate(GRID)}


@st.fragment
def show(found: Recommendation) -> None:
    curves, calibration = found.curves, found.calibration
    with st.container(border=True, height="stretch", gap="xsmall"):
        if calibration.no_floor == "not_covered" and calibration.scope:
            st.caption(plain(f"These figures are for {calibration.scope.text}."))
        step = _ask_step(curves, calibration)
        if warning := curves.too_high_warning(GRID[step]):
            st.warning(plain(warning), icon=":material/warning:")
        views = {
            "Mistakes": partial(_show_error_curve, curves, step, calibration.max_error),
            "Confidence": partial(_show_confidence, curves, step),
            "Each label": partial(_show_labels, curves, step),
        }
        if not curves.by_own_prefix.labelled.any():
            del views["Mistakes"]
        tabs(views)


def _ask_step(curves: FloorCurves, calibration: Calibration) -> int:
    stored = curves.data.version.classifier.floor
    in_force = stored.value if stored and not stored.by_label else None
    start = next(floor for floor in (calibration.floor, in_force, UNCALIBRATED_FLOOR) if floor is not None)
    step = _STEPS.get(st.query_params.get("floor", ""), round(start * 100))

    effects = [effect_figures(curves, each) for each in range(len(GRID))]
    shown = {
        "step": step,
        "scale": "Try a floor",
        "inForce": in_force,
        "maySet": may(Permission.EDIT),
        "figures": [{"name": figure.name, "meaning": figure.meaning} for figure in effects[0]],
        "effects": [[(figure.value, figure.note) for figure in figures] for figures in effects],
        "marks": [
            {"error_curve": charts.place_on_curve(curves, each), "confidence": charts.place_on_scale(each)}
            for each in range(len(GRID))
        ],
    }
    told = component("calibrate/floor_slider")(
        key=_KEY,
        data=shown,
        on_step_change=_remember_step,
        on_open_change=lambda: None,
        on_store_change=lambda: None,
    )
    if told.open:
        open_results(
            results_of(curves, list(_behind(curves, told.open["step"]).values())[told.open["figure"]])
        )
    if told.store is not None:
        remember(floor=f"{GRID[told.store]:g}")
        with showing_errors():
            set_by_hand(curves.data, GRID[told.store])
    return step


def _remember_step() -> None:
    if (step := st.session_state[_KEY].step) is not None:
        remember(floor=f"{GRID[step]:g}")


def _behind(curves: FloorCurves, step: int) -> dict[str, Narrowing]:
    kept, failed = {"kept_at": step}, below(curves, GRID[step])
    return {"accepted": kept, "wrong": {**kept, **WRONG}, "review": failed, "failed": {**failed, **RIGHT}}


def _show_error_curve(curves: FloorCurves, step: int, target: float | None) -> None:
    alt = "The share of accepted results that are wrong, for every floor, with its 95% bounds."
    figure = charts.error_against_coverage(curves, step, target)
    if clicked := show_chart(figure, "error_curve", alt, _CHART_HEIGHT, clickable=True):
        open_results(results_of(curves, _behind(curves, clicked[0])["wrong"]))


def _show_confidence(curves: FloorCurves, step: int) -> None:
    alt = "How confidence is spread among right and among wrong results, with the floor."
    if clicked := show_chart(
        charts.right_against_wrong(curves, step), "confidence", alt, _CHART_HEIGHT, clickable=True
    ):
        group = {"right": RIGHT, "wrong": WRONG}.get(clicked[1], {})
        open_results(results_of(curves, {"confidence_bin": clicked[0], **group}))


def _show_labels(curves: FloorCurves, step: int) -> None:
    rows: list[dict[str, Any]] = []
    for label, effect in curves.by_label(step).items():
        results = effect.accepted + effect.to_review
        rows.append(
            {
                "label": label,
                "results": results,
                "accepted": effect.accepted / results,
                "wrong": rate_with_interval(effect.kept.wrong, effect.kept.labelled),
                "review": effect.to_review,
                "failed": effect.right_but_failed if effect.right or effect.below.labelled else None,
            }
        )
    rows.sort(key=lambda row: (-row["review"], -row["results"], row["label"]))
    st.caption(f"Each label at {GRID[step]:g}, most sent to review first. Click a cell for its results.")
    config = st.column_config
    columns = {
        "label": config.TextColumn("Label"),
        "results": config.NumberColumn("Results", format="localized"),
        "accepted": config.NumberColumn("Accepted", format="percent", step=0.001),
        "wrong": config.TextColumn("Wrong if accepted", alignment="right", help="With its likely range."),
        "review": config.NumberColumn("Sent to review", format="localized"),
        "failed": config.NumberColumn(
            "Right but reviewed", format="localized", help="Among labelled results."
        ),
    }
    if not curves.by_own_prefix.labelled.any():
        del columns["wrong"], columns["failed"]
    behind = _behind(curves, step)
    linked_table(
        curves,
        rows,
        columns,
        "label_effects",
        lambda row, column: {"labels": [rows[row]["label"]], **behind.get(column, {})},
    )
