"""Confirmations that outlive the rerun or page change that follows a save."""

import streamlit as st

from closecall.ui.shared.text import message

_KEY = "notices"


def notify(text: str) -> None:
    """Shows this plain text as a toast at the next `show_notices`."""
    st.session_state.setdefault(_KEY, []).append(text)


def show_notices() -> None:
    for text in st.session_state.pop(_KEY, []):
        st.toast(message(text), icon=":material/check:")
