"""The parts that every page is framed with."""

from collections.abc import Callable, Mapping

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall.store.data.traces import dataset_names
from closecall.ui.shared.pages import PageName, Query, go, link
from closecall.ui.shared.session import store
from closecall.ui.shared.url_state import remember, synced


def header(title: str, caption: str) -> DeltaGenerator:
    """Draw the title, and return the place at its right, for pickers."""
    row = st.container(horizontal=True, vertical_alignment="bottom")
    with row.container(gap=None):
        st.title(title, anchor=False)
        st.caption(caption)
    return row


def list_row(words: str, *details: str) -> DeltaGenerator:
    """Draw an item of a list, and return the place at its right, for its buttons. The texts are Markdown."""
    row = st.container(horizontal=True, vertical_alignment="center")
    with row.container(gap=None):
        st.markdown(words)
        for detail in details:
            st.caption(detail)
    return row


def empty_state(icon: str, title: str, advice: str) -> DeltaGenerator:
    """Say what to do next, and return the place below for buttons and links. Both texts are Markdown."""
    with st.container(border=True, horizontal_alignment="center"):
        st.space("medium")
        st.subheader(title, icon=f":material/{icon}:", anchor=False, text_alignment="center")
        st.markdown(advice, text_alignment="center", width=560)
        steps = st.container(horizontal=True, horizontal_alignment="center")
        st.space("medium")
    return steps


def tabs(views: Mapping[str, Callable[[], object]], default: str | None = None) -> None:
    """Draw a tab for each title, and run only the open one. The URL parameter `tab` says which that is.

    A single view gets a heading instead.
    """
    words = {title: title.lower().replace(" ", "_") for title in views}
    if len(views) < 2:
        for title, draw in views.items():
            st.subheader(title, anchor=False)
            draw()
        return
    asked = [title for title in views if words[title] == st.query_params.get("tab")]
    chosen = next(title for title in (*asked, default, *views) if title and title in views)
    drawn = st.tabs(list(views), **synced("tab", chosen, lambda picked: remember(tab=words[picked])))
    with drawn[list(views).index(chosen)]:
        views[chosen]()


def linked_figure(
    name: str, value: str, detail: str, meaning: str | None, page: PageName, query: Query
) -> None:
    """A headline figure whose detail line leads to what is behind it."""
    with st.container(border=True, gap=None, height="stretch"):
        st.metric(name, value, help=meaning)
        if st.button(
            f":gray[{detail} :material/chevron_right:]", f"figure_{name}", type="tertiary", size="small"
        ):
            go(page, query)


def no_results_yet(purpose: str) -> None:
    advice = f"{purpose} Import results that you already have, or define a classifier and run it."
    with empty_state("inbox", "No results yet", advice):
        if dataset_names(store()):
            link("traces", "Read and label your traces", icon=":material/forum:")
        link("data", "Import a file", icon=":material/upload:")
        link("classifiers", "Define a classifier", icon=":material/add:")


NOTICES = "notices"


def notify(text: str) -> None:
    """Show this plain text as a toast when the page next runs."""
    st.session_state.setdefault(NOTICES, []).append(text)
