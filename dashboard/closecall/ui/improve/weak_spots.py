"""The parts of the traffic where a classifier is clearly less accurate."""

import streamlit as st

from closecall.model.base import shorten
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope
from closecall.model.values import counted
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import sample_button
from closecall.ui.shared.text import plain
from closecall.workflows.floors.calibration_data import CalibrationData
from closecall.workflows.floors.report import accuracy_curves
from closecall.workflows.floors.slices import weak_slices
from closecall.workflows.floors.wording import slice_accuracy

_SLICE_SAMPLE = 100


def show(data: CalibrationData) -> None:
    if not (slices := weak_slices(accuracy_curves(data))):
        st.caption("No weak spot was found in these traces. With few random labels, one can be missed.")
        return
    st.caption(plain(f"{data.version.key} is wrong more often on these traces than chance would explain."))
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
