"""The buttons that lead from a page into a sample."""

from typing import Any

import streamlit as st

from closecall import actions
from closecall.model.samples import Scope
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.pages import go
from closecall.ui.shared.session import caller


def sample_button(
    label: str,
    scope: Scope,
    under_way: int | None = None,
    primary: bool = True,
    key: str = "",
    **request: Any,
) -> None:
    """Goes on with the sample that is under way, or starts one. `request` holds fields of a `SampleRequest`."""
    text = "Continue labelling" if under_way and primary else label
    if st.button(
        text,
        f"sample_{key or label}",
        type="primary" if primary else "secondary",
        icon=":material/rate_review:",
    ):
        with showing_errors({"calibrate": "choose “The labels played no part”"}):
            sample = (
                under_way
                or actions.samples.sample.call_with(
                    caller(), dict(scope) | request, key=request["classifier"]
                ).id
            )
            go("review", {"sample": str(sample)})


def not_fitted_button(*refs: str) -> None:
    with st.popover("The labels played no part"):
        st.caption(
            "Say so only if nobody looked at these labels, or at the mistakes on them, to write the edit. "
            "It is recorded with the version.",
            width=320,
        )
        if st.button("Record that", type="primary"):
            actions.floors.record_not_fitted(caller(), refs)
            st.rerun()
