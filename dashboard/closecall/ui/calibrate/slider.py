"""Trying any floor. It reads only the counts in hand, so it is as quick on millions of results as on ten."""

from typing import Any

import streamlit as st

from closecall.model.classifiers import UNCALIBRATED_FLOOR
from closecall.model.floors import Calibration
from closecall.reports.floors import charts
from closecall.stats.floors import GRID
from closecall.ui.calibrate.in_force import set_by_hand
from closecall.ui.calibrate.links import RIGHT, WRONG, Narrowing, below, linked_table, results_of
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.drawing import component
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import open_results, remember
from closecall.workflows.floors.calibration_data import FloorCurves, Recommendation
from closecall.workflows.floors.wording import effect_figures, rate_with_interval

_KEY = "floor_slider"
_STEPS = {f"{floor:g}": step for step, floor in enumerate(GRID)}


@st.fragment
def show(found: Recommendation) -> None:
    curves, calibration = found.curves, found.calibration
    st.subheader("Try a floor", anchor=False)
    if calibration.no_floor == "not_covered" and calibration.scope:
        st.caption(plain(f"These figures are for {calibration.scope.text}."))
    step = _ask_step(curves, calibration)
    if warning := curves.too_high_warning(GRID[step]):
        st.warning(plain(warning), icon=":material/warning:")
    with st.grid(2, min_column_width=380):
        with st.card(
            "Error against coverage", caption="Each point is a floor. Click one for its wrong results."
        ):
            _show_error_curve(curves, step, calibration.max_error)
        title = "Confidence, right against wrong" if curves.labelled_prefix().any() else "Confidence"
        with st.card(title, caption="A floor helps where the wrong ones lie to its left."):
            _show_confidence(curves, step)
    with st.card(
        f"Each label at {GRID[step]:g}", caption="Most sent to review first. Click a cell for its results."
    ):
        _show_labels(curves, step)


def _ask_step(curves: FloorCurves, calibration: Calibration) -> int:
    stored = curves.data.version.classifier.floor
    in_force = stored.value if stored and not stored.by_label else None
    start = next(floor for floor in (calibration.floor, in_force, UNCALIBRATED_FLOOR) if floor is not None)
    step = _STEPS.get(st.query_params.get("floor", ""), round(start * 100))

    effects = [effect_figures(curves, each) for each in range(len(GRID))]
    shown = {
        "step": step,
        "scale": f"Floor, on {calibration.scale}",
        "inForce": in_force,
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
    if not curves.by_own_prefix.labelled.any():
        with st.container(height=280, border=False, vertical_alignment="center"):
            st.caption("This chart appears with a sample's first labels.", text_alignment="center")
        return
    alt = "The share of accepted results that are wrong, for every floor, with its 95% bounds."
    figure = charts.error_against_coverage(curves, step, target)
    if clicked := show_chart(figure, "error_curve", alt, 280, clickable=True):
        open_results(results_of(curves, _behind(curves, clicked[0])["wrong"]))


def _show_confidence(curves: FloorCurves, step: int) -> None:
    alt = "How confidence is spread among right and among wrong results, with the floor."
    if clicked := show_chart(
        charts.right_against_wrong(curves, step), "confidence", alt, 280, clickable=True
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
    config = st.column_config
    columns = {
        "label": config.TextColumn("Label"),
        "results": config.NumberColumn("Results", format="localized"),
        "accepted": config.ProgressColumn("Accepted", format="percent", min_value=0, max_value=1, step=0.001),
        "wrong": config.TextColumn("Wrong among them", alignment="right", help="With its 95% interval."),
        "review": config.NumberColumn("Sent to review", format="localized"),
        "failed": config.NumberColumn("Right but failed", format="localized", help="Among labelled results."),
    }
    behind = _behind(curves, step)
    linked_table(
        curves,
        rows,
        columns,
        "label_effects",
        lambda row, column: {"labels": [rows[row]["label"]], **behind.get(column, {})},
    )
