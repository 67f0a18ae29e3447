"""The Data page's last tab: backing up and deleting."""

from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial

import streamlit as st

from closecall import actions
from closecall.actions.data import Deleted
from closecall.actions.registry import Caller, Permission
from closecall.model.base import now
from closecall.model.classifiers import Version
from closecall.store.data.traces import metadata_keys
from closecall.ui.data.import_form import forget_report
from closecall.ui.shared.errors import confirmed
from closecall.ui.shared.layout import notify
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import plain
from closecall.workflows.data.backups import record_copy, snapshot

# A download is built in memory; the command has no limit.
_MAX_DOWNLOAD_BYTES = 300 * 2**20


def show(datasets: list[str], versions: list[Version]) -> None:
    keys = list(dict.fromkeys(version.key for version in versions))
    left, right = st.columns([2, 3])
    with left.card("Back up", caption="Everything but API keys and webhook URLs"):
        if store().path.stat().st_size <= _MAX_DOWNLOAD_BYTES:
            name = f"closecall-backup-{now():%Y%m%d}.duckdb"
            st.download_button(
                "Download a backup",
                partial(_backup, caller()),
                name,
                on_click="ignore",
                icon=":material/download:",
            )
        st.code(
            "closecall backup FILE\nclosecall restore FILE\nclosecall export FOLDER  # Parquet, for other tools",
            language=None,
        )
    with right.card("Delete", caption="You get a preview before anything is deleted"):
        _deleting(datasets, keys)


def _backup(asker: Caller) -> bytes:
    asker.require(Permission.ADMIN)
    with snapshot(store()) as copy:
        record_copy(store(), None)
        return copy.read_bytes()


def _deleting(datasets: list[str], keys: list[str]) -> None:
    what = st.segmented_control(
        "What to delete",
        ["A dataset", "A classifier", "Old traces", "One trace", "A customer's traces"],
        default="A dataset",
        required=True,
        label_visibility="collapsed",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = dataset = day = trace = field = value = None
        if what == "A classifier":
            key = st.selectbox("Classifier to delete", keys, index=None)
        elif what == "A dataset":
            dataset = st.selectbox("Dataset to delete", datasets, index=None)
        elif what == "One trace":
            trace = st.text_input("Id of the trace to erase").strip() or None
        elif what == "A customer's traces":
            field = st.selectbox(
                "Metadata field", metadata_keys(store()), index=None, accept_new_options=True
            )
            value = st.text_input("Its value").strip()
        else:
            day = st.date_input("Traces before (UTC)", None, date(1970, 1, 1), format="YYYY-MM-DD")
        if not st.button("Delete…", disabled=not (key or dataset or day or trace or (field and value))):
            return
    delete = partial(
        actions.data.delete,
        classifier=key,
        dataset=dataset,
        before=datetime.combine(day, time()) if day else None,
        trace=trace,
        metadata={field: value} if field and value else None,
    )
    doomed = delete(caller(), dry_run=True)
    if key or doomed.traces:
        _confirm(key or f"all {doomed.what}", doomed, delete)
    else:
        st.caption(f"There are no {plain(doomed.what)}.")


@st.dialog("Delete for good?")
def _confirm(what: str, doomed: Deleted, delete: Callable[..., Deleted]) -> None:
    st.markdown(f"This removes {plain(what)} ({plain(doomed.summary)}). Only a backup can bring them back.")
    for warning in doomed.warnings:
        st.warning(plain(warning))
    with st.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Keep them"):
            st.rerun()
        pressed = st.button("Delete for good", type="primary")

    def go_ahead(yes: bool) -> None:
        with st.spinner("Deleting"):
            notify(f"Deleted {what}: {delete(caller(), yes=yes).summary}.")
            forget_report()
            st.rerun()

    confirmed(pressed, "delete_anyway", go_ahead)
