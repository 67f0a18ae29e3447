"""The place for method, which most readers do not need."""

from collections.abc import Sequence

import streamlit as st

from closecall.ui.shared.text import plain


def how_worked_out(sentences: Sequence[str], key: str | None = None) -> None:
    if sentences:
        with st.popover("How was this worked out?", type="tertiary", key=key):
            for sentence in sentences:
                st.markdown(plain(sentence), width=440)
