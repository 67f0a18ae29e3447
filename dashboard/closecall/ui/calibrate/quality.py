"""How accurate a version is and how well it knows it, whatever the floor."""

import streamlit as st

from closecall import actions
from closecall.model.floors import Report
from closecall.reports.floors.charts import reliability_diagram
from closecall.ui.calibrate.links import RIGHT, WRONG, Narrowing, figure_tile, linked_table, results_of
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.method import how_worked_out
from closecall.ui.shared.sampling import sample_button
from closecall.ui.shared.session import caller
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import open_results, synced
from closecall.workflows.floors.calibration_data import CalibrationData, FloorCurves
from closecall.workflows.floors.report import accuracy_curves
from closecall.workflows.floors.wording import (
    PRECISION,
    RECALL,
    headline_figures,
    rate_with_interval,
    report_method,
)
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE

_BEHIND: list[tuple[str, Narrowing]] = [
    ("right results", RIGHT),
    ("results that claim over 90%", {"reliability_bin": 9}),
    ("confident mistakes", {**WRONG, "confidence_from": 0.9}),
]


def show(data: CalibrationData) -> None:
    title = f"How accurate is {plain(data.version.key)}, and does it know when it is right?"
    # With no confidence there is no floor to choose, so this is all that the page has to show.
    if not data.with_confidence:
        _show_accuracy(data)
        return
    folded = st.expander(title, **synced("accuracy", "accuracy" in st.query_params))
    if folded.open:
        with folded:
            _show_accuracy(data)


def _show_accuracy(data: CalibrationData) -> None:
    asked = {"key": data.version.ref, "model": data.model, "sample": data.named_sample, **dict(data.scope)}
    report = actions.floors.report.call_with(caller(), asked)
    st.caption(plain(report.summary))
    if report.accuracy is None:
        if size := data.left_to_sample(DEFAULT_SAMPLE_SIZE):
            sample_button(
                f"Label {size} to measure accuracy",
                data.scope,
                None,
                False,
                classifier=data.version.ref,
                size=size,
                model=report.model,
            )
        if (part := data.for_accuracy.partial) is None or report.covered is None:
            return
        data, report = data.narrowed_to(part), report.covered
        st.markdown(plain(f"The figures below are for {report.scope and report.scope.text}."))
    curves = accuracy_curves(data)  # It names the results behind each figure.
    with st.grid(3, min_column_width=200):
        for figure, (opens, narrowing) in zip(headline_figures(report), _BEHIND, strict=True):
            figure_tile(
                curves, figure._replace(meaning=f"{figure.meaning} The link opens the {opens}."), narrowing
            )
    with st.grid(2, min_column_width=380):
        if report.reliability:
            with st.card(
                "Is it as sure as it should be?", caption="Below the dashed line, it is too sure of itself."
            ):
                alt = (
                    "Real accuracy against claimed probability. Points under the diagonal are overconfident."
                )
                diagram = reliability_diagram(report.reliability, report.scale)
                if clicked := show_chart(diagram, "reliability", alt, 370, clickable=True):
                    open_results(results_of(curves, {"reliability_bin": clicked[0]}))
        with st.card("Each label", caption="Most mistakes first. Click a rate to see them."):
            _show_labels(curves, report)
    how_worked_out(report_method(report), "report_method")


def _show_labels(curves: FloorCurves, report: Report) -> None:
    labels = sorted(report.labels, key=lambda label: 2 * label.right - label.labelled - label.gold)
    rows = [
        {
            "label": label.label,
            "gold": label.gold,
            "precision": rate_with_interval(label.right, label.labelled),
            "recall": rate_with_interval(label.right, label.gold),
        }
        for label in labels
    ]
    config = st.column_config
    columns = {
        "label": config.TextColumn("Label"),
        "gold": config.NumberColumn(
            "True cases", format="localized", help="Traces that truly have this label."
        ),
        "precision": config.TextColumn(
            PRECISION, alignment="right", help="How often the classifier is right when it gives this label."
        ),
        "recall": config.TextColumn(
            RECALL, alignment="right", help="How many of the traces that truly have this label it finds."
        ),
    }

    def behind(row: int, column: str) -> Narrowing:
        name = labels[row].label
        cells: dict[str, Narrowing] = {
            "gold": {"gold_label": name},
            "precision": {"labels": [name], **WRONG},
            "recall": {"gold_label": name, **WRONG},
        }
        return cells.get(column, {"labels": [name]})

    linked_table(curves, rows, columns, "label_quality", behind)
