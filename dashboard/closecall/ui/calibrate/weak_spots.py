"""The slices of the traffic in which the classifier is worse than in the rest."""

import streamlit as st

from closecall.model.display import shorten
from closecall.model.filters import ResultFilter
from closecall.model.numbers import counted
from closecall.model.scopes import Scope
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import sample_button
from closecall.ui.shared.text import plain
from closecall.workflows.floors.evidence import Floors
from closecall.workflows.floors.slices import weak_slices
from closecall.workflows.floors.wording import slice_accuracy

_SLICE_SAMPLE = 100


def show(floors: Floors) -> None:
    if not (slices := weak_slices(floors)):
        return
    evidence = floors.evidence
    caption = "Worse than the rest by more than chance, allowing for how many slices were tried."
    with st.card("Weak spots", caption=caption, height="content"):
        for index, one in enumerate(slices):
            within = {"metadata": {**evidence.scope.metadata, one.field: one.value}}
            scope = Scope(**evidence.scope.model_dump() | within)
            with st.container(horizontal=True, vertical_alignment="center", key=f"weak_spot_{index}"):
                with st.container(gap=None):
                    st.markdown(f"**{plain(shorten(one.name, 80))}**")
                    st.caption(slice_accuracy(one))
                wanted = ResultFilter(classifier=evidence.version.ref, **scope.model_dump())
                link("results", counted(one.results, "result"), wanted.as_query(), ":material/table_rows:")
                if one.labelled < one.results:
                    sample_button(
                        "Sample it",
                        scope,
                        primary=False,
                        key=f"slice_{index}",
                        classifier=evidence.version.ref,
                        size=_SLICE_SAMPLE,
                        model=evidence.subject.model,
                    )
