"""Settings: what is connected?"""

import streamlit as st

from closecall.actions.registry import Permission
from closecall.ui.settings import alerts, connections, links, people
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import header
from closecall.ui.shared.session import may


def show() -> None:
    with header(
        "Settings",
        "Where classifiers run, where traces come from, when to be told that something is wrong, and who may do what.",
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
    st.space("small")
    if may(Permission.ADMIN):
        with showing_errors():
            people.show()
    people.show_activity()
