"""Results: what did it say, and how sure?"""

import io
from functools import partial
from typing import get_args

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.filters import ResultFilter
from closecall.model.numbers import counted
from closecall.store.results.browsing import browse
from closecall.ui.results import charts, drawer, filters, table
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.filter_url import filter_from_url
from closecall.ui.shared.layout import empty_state, header, no_results_yet
from closecall.ui.shared.pages import go
from closecall.ui.shared.pickers import pick_dataset, pick_version, versions_with_results
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code
from closecall.ui.shared.trace_filters import clear
from closecall.workflows.data.export import Format, write_results

# A download is built in memory; the command streams.
_MAX_DOWNLOAD_ROWS = 200_000
_FORMAT_NAMES: dict[Format, str] = {"csv": "CSV", "jsonl": "JSONL", "parquet": "Parquet"}


def show() -> None:
    versions = versions_with_results()
    with header("Results", "What did the classifier say, and how sure was it?"):
        if versions:
            version = pick_version(versions, on_change=filters.forget_labels)
            pick_dataset()
    if not versions:
        no_results_yet("Each answer will appear here with its distribution.")
        return
    wanted = None
    with showing_errors():
        wanted = filter_from_url().model_copy(update={"classifier": version.ref})
    if wanted is None:
        st.button("Clear the filters in this link", on_click=clear)
        return

    order, page = table.place_in_url()
    found = browse(store(), version, wanted, order, page, charts.label_page(version, wanted))
    total = found.total
    filters.show(version, wanted, found.shortcuts)
    if not total:
        with empty_state("filter_alt_off", "No results match", "Loosen a filter, or clear them all."):
            st.button("Clear filters", type="primary", on_click=clear)
        return
    if found.charts:
        charts.show(version, wanted, found.charts, found.shortcuts)
    elif any(found.scores):
        charts.show_scores(found.scores, wanted)
    with st.container(horizontal=True, vertical_alignment="center"):
        scope = "" if total == version.results else f" of {version.results:,}"
        model = f" · {code(version.model)}" if version.model else ""
        st.markdown(f"**{counted(total, 'result')}**{scope}{model}", width="stretch")
        if version.labels:
            table.pick_order(order)
        if st.button("Review these", icon=":material/rate_review:"):
            go("review", {**wanted.as_query(), "queue": "filtered"})
        _export_menu(version, wanted, total)
    table.show(version, found)
    drawer.show_if_open(version)


def _export_menu(version: Version, wanted: ResultFilter, total: int) -> None:
    with st.popover("Export", icon=":material/download:"):
        if total > _MAX_DOWNLOAD_ROWS:
            st.caption(f"A download holds up to {_MAX_DOWNLOAD_ROWS:,} rows. Filter further, or run:")
            st.code(f"closecall results {version.ref} --format parquet > results.parquet", language=None)
            return
        st.caption(f"The {counted(total, 'result')} that match the filters.")
        for form in get_args(Format):
            st.download_button(
                _FORMAT_NAMES[form],
                partial(_export, wanted, form),
                f"{version.key}-results.{form}",
                on_click="ignore",
                width="stretch",
            )


def _export(wanted: ResultFilter, form: Format) -> bytes:
    file = io.BytesIO()
    write_results(store(), wanted, form, file)
    return file.getvalue()
