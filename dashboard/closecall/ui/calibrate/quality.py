"""How accurate a version is and how well it knows it, whatever the floor."""

import streamlit as st

from closecall.model.base import shorten
from closecall.model.floors import Report
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope
from closecall.model.values import counted
from closecall.reports.floors.charts import reliability_diagram
from closecall.ui.calibrate.links import RIGHT, WRONG, Narrowing, figure_tile, linked_table, results_of
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import sample_button
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import open_results
from closecall.workflows.floors.calibration_data import CalibrationData, FloorCurves
from closecall.workflows.floors.report import accuracy_curves, report_on
from closecall.workflows.floors.slices import weak_slices
from closecall.workflows.floors.wording import (
    figures_source,
    headline_figures,
    rate_with_interval,
    slice_accuracy,
)
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE

_SLICE_SAMPLE = 100


def _show_weak_spots(curves: FloorCurves) -> None:
    if not (slices := weak_slices(curves)):
        return
    data = curves.data
    caption = "Worse than the rest by more than chance, allowing for how many slices were tried."
    with st.card("Weak spots", caption=caption, height="content"):
        for index, one in enumerate(slices):
            within = {"metadata": {**data.scope.metadata, one.field: one.value}}
            scope = Scope(**data.scope.model_dump() | within)
            with st.container(horizontal=True, vertical_alignment="center", key=f"weak_spot_{index}"):
                with st.container(gap=None):
                    st.markdown(f"**{plain(shorten(one.name, 80))}**")
                    st.caption(slice_accuracy(one))
                wanted = ResultFilter(classifier=data.version.ref, **scope.model_dump())
                link("results", counted(one.results, "result"), wanted.as_query(), ":material/table_rows:")
                if one.labelled < one.results:
                    sample_button(
                        "Sample it",
                        scope,
                        primary=False,
                        key=f"slice_{index}",
                        classifier=data.version.ref,
                        size=_SLICE_SAMPLE,
                        model=data.model,
                    )


_BEHIND: list[tuple[str, Narrowing]] = [
    ("right results", RIGHT),
    ("results that claim over 90%", {"reliability_bin": 9}),
    ("wrong results", WRONG),
    ("confident mistakes", {**WRONG, "confidence_from": 0.9}),
]


def show(data: CalibrationData) -> None:
    st.subheader("Does it know when it is right?", anchor=False)
    curves, report = accuracy_curves(data), report_on(store(), data)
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
        if (part := data.for_accuracy.partial) is None:
            return
        data = data.narrowed_to(part)
        curves, report = accuracy_curves(data), report_on(store(), data)
        st.markdown(plain(f"The figures below are for {report.scope and report.scope.text}."))
    with st.grid(4, min_column_width=200):
        for figure, (opens, narrowing) in zip(headline_figures(report), _BEHIND, strict=True):
            figure_tile(
                curves, figure._replace(meaning=f"{figure.meaning} The link opens the {opens}."), narrowing
            )
    _show_weak_spots(curves)
    with st.grid(2, min_column_width=380):
        if report.reliability:
            with st.card("Reliability", caption=figures_source(report)):
                alt = (
                    "Real accuracy against claimed probability. Points under the diagonal are overconfident."
                )
                diagram = reliability_diagram(report.reliability, report.scale)
                if clicked := show_chart(diagram, "reliability", alt, 370, clickable=True):
                    open_results(results_of(curves, {"reliability_bin": clicked[0]}))
        with st.card("Precision and recall", caption="Most mistakes first. Click a rate to see them."):
            _show_labels(curves, report)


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
        "gold": config.NumberColumn("Gold", format="localized", help="Traces that truly have this label."),
        "precision": config.TextColumn(
            "Precision", alignment="right", help="Right when it chose this label."
        ),
        "recall": config.TextColumn("Recall", alignment="right", help="Right when this was the gold label."),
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
