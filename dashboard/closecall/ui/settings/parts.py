"""What the tabs of Settings have in common."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall.ui.shared.layout import empty_state

KEY_NOTE = "A key is kept outside the database, in a file that only you can read. Changing the URL drops it."


def introduce(has_any: bool, icon: str, noun: str, advice: str) -> DeltaGenerator:
    """Say what a tab's list is for, and return the place for the button that adds to it."""
    if not has_any:
        return empty_state(icon, f"No {noun} yet", advice)
    row = st.container(horizontal=True, vertical_alignment="center")
    row.caption(advice)
    return row


def key_hint(variable: str | None, is_stored: bool) -> str:
    if variable:
        return f"Leave empty to read {variable}"
    return "Leave empty to keep the stored key" if is_stored else "Leave empty if none is needed"
