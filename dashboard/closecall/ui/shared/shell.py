"""What surrounds every page."""

import streamlit as st

from closecall.actions.registry import Permission
from closecall.model.errors import ForbiddenError
from closecall.ui.shared.drawing import SHARED, component
from closecall.ui.shared.layout import NOTICES
from closecall.ui.shared.pages import MENUS, page
from closecall.ui.shared.session import NEWS, may
from closecall.ui.shared.text import message


def show() -> None:
    logo = str(SHARED / "logo.svg")
    st.set_page_config(page_icon=logo, layout="wide")
    st.logo(logo)
    try:
        reads = may(Permission.READ)
    except ForbiddenError:  # The tab is about to go to the sign-in form.
        return
    menus = {job: [page(name) for name in names] for job, names in MENUS.items()}
    current = st.navigation(menus, position="top" if reads else "hidden")
    st.set_page_config(page_title=f"{current.title if reads else 'Your work'} · Closecall")
    st.html(SHARED / "page.css")
    component("shared/chart_keys")(key="chart_keys", height=0)
    component("shared/sign_out")(key="sign_out")
    news = st.session_state.get(NEWS, [])
    while news:
        st.toast(message(news.pop(0)), icon=":material/warning:", duration="long")
    for text in st.session_state.pop(NOTICES, []):
        st.toast(message(text), icon=":material/check:")
    current.run()
