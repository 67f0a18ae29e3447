"""What surrounds every page."""

import streamlit as st

from closecall.ui.components import ASSETS, component
from closecall.ui.pages import PAGE_NAMES, page


def show() -> None:
    logo = str(ASSETS / "logo.svg")
    st.set_page_config(page_icon=logo, layout="wide")
    st.logo(logo)
    current = st.navigation([page(name) for name in PAGE_NAMES], position="top")
    st.set_page_config(page_title=f"{current.title} · Closecall")
    st.html(ASSETS / "page.css")
    component("chart_keys")(key="chart_keys", height=0)
    current.run()
