"""What surrounds every page."""

import streamlit as st

from closecall.ui.shared.drawing import SHARED, component
from closecall.ui.shared.pages import PAGE_NAMES, page


def show() -> None:
    logo = str(SHARED / "logo.svg")
    st.set_page_config(page_icon=logo, layout="wide")
    st.logo(logo)
    current = st.navigation([page(name) for name in PAGE_NAMES], position="top")
    st.set_page_config(page_title=f"{current.title} · Closecall")
    st.html(SHARED / "page.css")
    component("shared/chart_keys")(key="chart_keys", height=0)
    component("shared/sign_out")(key="sign_out")
    current.run()
