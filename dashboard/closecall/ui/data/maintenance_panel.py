"""The Data page's last section: backing up and deleting."""

from collections.abc import Callable
from datetime import date, datetime, time
from functools import partial

import streamlit as st

from closecall.model.base import now
from closecall.model.classifiers import Version
from closecall.model.results import TraceFilter
from closecall.store.data.deleting import Deletion, count_classifier_to_delete, count_traces_to_delete
from closecall.ui.data.import_form import forget_report
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.workflows.data.backups import snapshot
from closecall.workflows.data.deleting import delete_classifier, delete_traces, describe_traces

# A download is built in memory; the command has no limit.
_MAX_DOWNLOAD_BYTES = 300 * 2**20


def show(datasets: list[str], versions: list[Version]) -> None:
    keys = list(dict.fromkeys(version.key for version in versions))
    if done := st.session_state.pop("deleted", None):
        st.toast(f"Deleted {done}.", icon=":material/delete:")
    if not datasets and not keys:
        return
    left, right = st.columns([2, 3])
    with left.card("Back up", caption="Everything but keys and webhook URLs"):
        if store().path.stat().st_size <= _MAX_DOWNLOAD_BYTES:
            name = f"closecall-backup-{now():%Y%m%d}.duckdb"
            st.download_button(
                "Download a backup", _backup, name, on_click="ignore", icon=":material/download:"
            )
        st.code("closecall backup FILE\nclosecall export FOLDER  # as Parquet", language=None)
    with right.card("Delete", caption="You see what would go before anything does"):
        _deleting(datasets, keys)


def _backup() -> bytes:
    with snapshot(store()) as copy:
        return copy.read_bytes()


def _deleting(datasets: list[str], keys: list[str]) -> None:
    what = st.segmented_control(
        "What to delete",
        ["A dataset", "A classifier", "Old traces"],
        default="A dataset",
        required=True,
        label_visibility="collapsed",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = dataset = day = None
        if what == "A classifier":
            key = st.selectbox("Classifier to delete", keys, index=None)
        elif what == "A dataset":
            dataset = st.selectbox("Dataset to delete", datasets, index=None)
        else:
            day = st.date_input("Traces before (UTC)", None, date(1970, 1, 1), format="YYYY-MM-DD")
        if not st.button("Delete…", disabled=not (key or dataset or day)):
            return
    if key:
        _confirm(
            code(key), count_classifier_to_delete(store(), key), partial(delete_classifier, store(), key)
        )
        return
    wanted = TraceFilter(dataset=dataset, until=datetime.combine(day, time()) if day else None)
    which = plain(describe_traces(wanted))
    if (doomed := count_traces_to_delete(store(), wanted)).traces:
        _confirm(f"all {which}", doomed, partial(delete_traces, store(), wanted))
    else:
        st.caption(f"There are no {which}.")


@st.dialog("Delete for good?")
def _confirm(what: str, doomed: Deletion, delete: Callable[[], Deletion]) -> None:
    st.markdown(f"This removes {what} ({plain(doomed.summary)}). Only a backup can bring them back.")
    with st.container(horizontal=True, horizontal_alignment="right"):
        if st.button("Keep them"):
            st.rerun()
        confirmed = st.button("Delete for good", type="primary")
    if confirmed:
        with showing_errors(), st.spinner("Deleting"):
            st.session_state["deleted"] = f"{what}: {delete().summary}"
            forget_report()
            st.rerun()
