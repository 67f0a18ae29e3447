"""The pairs of labels that split the probability, with their definitions and traces."""

import streamlit as st

from closecall.model.base import shorten
from closecall.model.floors import SPLIT_RUNNER_UP, SPLIT_TOGETHER, Overlap
from closecall.model.values import counted, percent
from closecall.ui.calibrate.links import results_of
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.workflows.floors.calibration_data import CalibrationData, FloorCurves
from closecall.workflows.floors.overlap import closest_calls, overlapping_labels


def show(data: CalibrationData) -> None:
    if not data.graded or not (overlaps := overlapping_labels(store(), data)):
        st.caption("No two labels overlap on these traces.")
        return
    rule = (
        f"Two labels overlap on a trace when together they hold {SPLIT_TOGETHER:.0%} of the probability, "
        f"and each has {SPLIT_RUNNER_UP:.0%} or more. No gold labels are needed."
    )
    st.caption("Clearer definitions, or merging a pair, would send fewer of these to review.", help=rule)
    with st.container(gap="xsmall"):
        for rank, overlap in enumerate(overlaps):
            _show_pair(data, overlap, first=rank == 0)


# A fragment, so that opening a pair reads only that pair's traces.
@st.fragment
def _show_pair(data: CalibrationData, overlap: Overlap, first: bool) -> None:
    names = " and ".join(code(shorten(label)) for label in overlap.labels)
    often = f"{overlap.split:,} of {counted(data.graded, 'trace')}"
    title = f"The classifier could not choose between {names} on {often}"
    pair = st.expander(
        title, expanded=first, on_change="rerun", key=f"pair_{data.version.id}_{overlap.labels}"
    )
    if not pair.open:
        return
    definitions, examples = pair.columns([2, 3], gap="large")
    query = results_of(FloorCurves(data, None), {"split": overlap.labels}).as_query()
    with definitions:
        for label, description in zip(overlap.labels, overlap.descriptions, strict=True):
            st.markdown(f"{code(label)} {plain(description) if description else ':gray[has no definition]'}")
        st.markdown(f"**{overlap.advice}**")
        with st.container(horizontal=True):
            link("results", f"See all {overlap.split:,}", query, ":material/table_rows:")
            link(
                "classifiers",
                "Edit labels",
                {"classifier": data.version.key, "confused": list(overlap.labels)},
                ":material/edit:",
            )
    with examples, st.container(gap="xsmall"):
        st.caption(f"The closest calls, with the odds of {names}")
        for answer in closest_calls(data, overlap.labels):
            text = shorten(" ".join((answer.preview or f"Trace {answer.trace_id}").split()), 90)
            odds = " and ".join(percent(probability, 0) for probability in answer.probabilities)
            opened = {**query, "trace": answer.trace_id, "trace_dataset": answer.dataset}
            link("results", f":gray[{odds}] &ensp;{plain(text)}", opened)
