"""The comparison in each slice of the traffic."""

import streamlit as st

from closecall.model.compare import Comparison
from closecall.ui.shared.filter_url import METADATA
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.compare.wording import slice_table


def show_slices(found: Comparison, fields: list[str], chosen: str | None) -> None:
    caption = "Whether the verdict holds in each part of the traffic. Click a row to compare there alone."
    with st.card("By slice", caption=caption, height="content"):
        st.selectbox(
            "Split by",
            fields,
            index=None,
            placeholder="A metadata field",
            width=260,
            label_visibility="collapsed",
            **synced("by", chosen),
        )
        if not found.slices:
            return
        headings, rows = slice_table(found)
        names = [str(place) for place in range(len(headings))]
        key = f"pair_slices_{chosen}"

        def narrow() -> None:
            for row, _ in st.session_state[key]["selection"]["cells"]:
                if (one := found.slices[row]).value is not None:
                    remember(by=None, **{METADATA + one.field: one.value})

        st.dataframe(
            [dict(zip(names, row, strict=True)) for row in rows],
            column_config={
                name: st.column_config.TextColumn(heading, alignment="left" if name == "0" else "right")
                for name, heading in zip(names, headings, strict=True)
            },
            hide_index=True,
            key=key,
            on_select=narrow,
            selection_mode="single-cell",
            alt="Agreement and the lead in accuracy, in each slice",
        )
