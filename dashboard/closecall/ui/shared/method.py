"""Shows an answer first, what it rests on in small print, and its method only to those who ask."""

from collections.abc import Sequence

import streamlit as st

from closecall.ui.shared.text import plain


def show_answer(summary: str, notes: Sequence[str] = ()) -> None:
    """Draw a summary's first sentence as a heading, and its scope and notes as a caption."""
    said, based_on, basis = summary.partition(" Based on ")
    answer, stop, reasons = said.partition(". ")
    st.subheader(plain(answer + stop), anchor=False)
    if reasons:
        st.markdown(plain(reasons))
    if small_print := " ".join([based_on + basis, *notes]).strip():
        st.caption(plain(small_print))


def how_worked_out(sentences: Sequence[str], key: str | None = None) -> None:
    if sentences:
        with st.popover("How was this worked out?", type="tertiary", key=key):
            for sentence in sentences:
                st.markdown(plain(sentence), width=440)
