"""The latest imports, each with its Undo."""

import streamlit as st

from closecall.model.definitions import listed
from closecall.model.display import shorten
from closecall.model.past_imports import PastImport, Undo
from closecall.store.data.imports import list_imports
from closecall.ui.data.import_form import forget_report
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.notices import notify
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, whole_number
from closecall.workflows.data.deleting import undo_import

_AT_FIRST, _MORE = 5, 20


def show() -> None:
    shown = min(whole_number("imports", _AT_FIRST), 1000)
    found = list_imports(store(), shown + 1)
    if not found:
        return
    st.subheader("Imports", anchor=False)
    with st.container(border=True):
        for past in found[:shown]:
            _row(past)
        if len(found) > shown:
            st.button(
                "Show earlier imports", type="tertiary", on_click=lambda: remember(imports=shown + _MORE)
            )


def _row(past: PastImport) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            effect = f"added {past.added.summary}" if past.added else "amended stored rows"
            if past.replaced:
                effect = (f"{effect}; " if past.added else "") + f"replaced {past.replaced.summary}"
            st.markdown(f"**{plain(shorten(past.source, 60))}** {plain(effect)}")
            facts = [
                f"Import {past.id}",
                f"{past.created_at:%Y-%m-%d %H:%M} UTC",
                f"dataset {listed(past.datasets, 3)}",
            ]
            st.caption(plain(" · ".join(filter(None, [*facts, listed(past.classifiers, 3)]))))
        if past.undone_at:
            st.badge("Undone", color="gray")
        elif st.button("Undo…", key=f"undo_{past.id}", icon=":material/undo:"):
            with st.spinner("Checking"):
                planned = undo_import(store(), past.id, dry_run=True)
            _confirm(past, planned)


@st.dialog("Undo this import?")
def _confirm(past: PastImport, planned: Undo) -> None:
    st.markdown(f"**{plain(past.source)}**")
    st.markdown("\n".join(f"- {plain(sentence)}" for sentence in planned.sentences))
    with st.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Keep it"):
            st.rerun()
        confirmed = st.button("Undo the import", type="primary")
    if confirmed:
        with showing_errors(), st.spinner("Undoing"):
            notify(" ".join(undo_import(store(), past.id).sentences))
            forget_report()
            st.rerun()
