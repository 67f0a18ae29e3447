"""Starting a sample for a question alone, or going on with one."""

import streamlit as st

from closecall.model.filters import TraceFilter
from closecall.model.samples import MAX_SAMPLE_SIZE
from closecall.model.scopes import Scope
from closecall.store.samples.stored import list_samples
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE, describe, start_question_sample


def offer(question: str, wanted: TraceFilter) -> None:
    menu = st.popover("Label a sample", icon=":material/casino:", key="traces_sample", on_change="rerun")
    if not menu.open:
        return
    with menu, st.container(width=380), showing_errors():
        st.markdown(
            f"Label traces that chance chose, in Review. They measure any classifier on {code(question)}, "
            "including one that you write later."
        )
        for stored in list_samples(store(), [question]):
            is_own = stored.kind == "sized" and stored.classifier is None
            if is_own and (sample := describe(store(), stored)).is_open:
                text = plain(f"Continue sample {sample.id}: {sample.summary}")
                link("review", text, {"sample": str(sample.id)}, ":material/rate_review:")
        scope = Scope(**wanted.model_dump(include=set(Scope.model_fields)))
        if wanted.model_dump(exclude_defaults=True).keys() - Scope.model_fields.keys():
            st.caption("A sample keeps to the dataset, dates and metadata. It ignores your other filters.")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            size = st.number_input("Traces", 1, MAX_SAMPLE_SIZE, DEFAULT_SAMPLE_SIZE, 10)
            pressed = st.button("Start the sample", type="primary")
        if pressed:
            go("review", {"sample": str(start_question_sample(store(), question, scope, size).id)})
