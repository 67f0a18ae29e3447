"""Settings: what is connected?"""

import streamlit as st

from closecall.ui.settings import alerts, connections, links
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import header


def show() -> None:
    with header(
        "Settings",
        "Where classifiers run, where traces come from, and when to be told that something is wrong.",
    ):
        pass
    with showing_errors():
        connections.show()
    st.space("small")
    with showing_errors():
        links.show()
    st.space("small")
    with showing_errors():
        alerts.show()
