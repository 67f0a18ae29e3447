"""Results: what did it say, and how sure?"""

import io
import math
from functools import partial
from typing import Any, get_args

import streamlit as st

from closecall.model.classifiers import Version
from closecall.model.results import ResultFilter, StoredResult, sureness_of, unread_turns
from closecall.model.values import counted, decimal, rounded_down
from closecall.store.classifiers.labels import label_colors
from closecall.store.results.browsing import PAGE_SIZE, ResultsPage, browse
from closecall.store.results.stored import Order
from closecall.ui.results import charts, drawer, filters
from closecall.ui.shared.drawing import component, distribution_data
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state, header, no_results_yet
from closecall.ui.shared.pages import go
from closecall.ui.shared.pickers import pick_dataset, pick_version, versions_with_results
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code
from closecall.ui.shared.trace_filters import clear, narrow
from closecall.ui.shared.url_state import filter_from_url, synced, whole_number
from closecall.workflows.data.export import Format, write_results

_ORDERS: dict[Order, str] = {
    "newest": "Newest first",
    "least_sure": "Least sure first",
    "most_sure": "Most sure first",
}


def place_in_url() -> tuple[Order, int]:
    order: Order = next((order for order in _ORDERS if order == st.query_params.get("order")), "newest")
    return order, whole_number("page", 1)


def pick_order(order: Order) -> None:
    st.selectbox(
        "Order",
        _ORDERS,
        format_func=_ORDERS.__getitem__,
        label_visibility="collapsed",
        width=160,
        **synced("order", order, lambda changed: narrow(order=changed)),
    )


def _show_table(version: Version, found: ResultsPage) -> None:
    results, pages = found.rows, math.ceil(found.total / PAGE_SIZE)
    colors = label_colors(store())
    data = {
        "rows": [_row(result, colors) for result in results],
        "scale": "Probability" if version.kind == "noul" else "Confidence",
        "showLabel": bool(version.labels),
        "showOutcome": any(result.outcome != "classified" for result in results),
        "showScore": any(result.score is not None for result in results),
        "showGold": any(result.gold is not None for result in results),
    }
    table = component("results/results_table", "shared/table.js", "shared/table.css")(
        key="results_table", data=data, on_open_change=lambda: None
    )
    if table.get("open"):
        drawer.open_on(**table["open"])
    if pages > 1:
        with st.container(horizontal_alignment="center"):
            st.pagination(pages, **synced("page", found.page))


def _row(result: StoredResult, colors: dict[str, str]) -> dict[str, Any]:
    return result.model_dump(
        include={"choice", "gold", "outcome", "reason", "error", "preview", "low_confidence"}
    ) | {
        "place": {"trace": result.trace_id, "dataset": result.dataset, "trial": result.trial},
        "time": f"{result.timestamp:%Y-%m-%d %H:%M}",
        "color": colors.get(result.choice or ""),
        "sureness": rounded_down(sureness_of(result.kind, result)),
        "score": decimal(result.score),
        "parts": distribution_data(result, colors, 6, result.kind),
        "unread": unread_turns(result),
    }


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

    order, page = place_in_url()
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
            pick_order(order)
        if st.button("Review these", icon=":material/rate_review:"):
            go("review", {**wanted.as_query(), "queue": "filtered"})
        _export_menu(version, wanted, total)
    _show_table(version, found)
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
