"""Settings: what is connected?"""

import streamlit as st

from closecall.ui import alert_settings, connection_settings
from closecall.ui.layout import header
from closecall.ui.session import showing_errors


def show() -> None:
    with header("Settings", "Where classifiers run, and when to be told that something is wrong."):
        pass
    with showing_errors():
        connection_settings.show()
    st.space("small")
    with showing_errors():
        alert_settings.show()
