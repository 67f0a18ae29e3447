"""Results: what did it say, and how sure?"""

import io
from functools import partial
from typing import Any, get_args

import streamlit as st

from closecall.actions.registry import Permission
from closecall.model.classifiers import Version
from closecall.model.results import ResultFilter, StoredResult, sureness_of, unread_turns
from closecall.model.values import counted, decimal, rounded_down
from closecall.store.classifiers.labels import label_colors
from closecall.store.results.browsing import PAGE_SIZE, ResultsPage, browse
from closecall.store.results.stored import Order
from closecall.ui.results import charts, drawer, filters
from closecall.ui.shared.drawing import distribution_data
from closecall.ui.shared.layout import header, no_results_yet
from closecall.ui.shared.pages import go
from closecall.ui.shared.pickers import pick_dataset, pick_version, versions_with_results
from closecall.ui.shared.session import needs, store
from closecall.ui.shared.text import code
from closecall.ui.shared.trace_filters import bound, read_filter, show_no_match, show_table
from closecall.ui.shared.url_state import whole_number
from closecall.workflows.data.export import Format, write_results

_ORDERS: dict[Order, str] = {
    "newest": "Newest first",
    "least_sure": "Least sure first",
    "most_sure": "Most sure first",
}


def _show_table(version: Version, found: ResultsPage) -> None:
    results, colors = found.rows, label_colors(store())
    data = {
        "rows": [_row(result, colors) for result in results],
        "scale": "Probability" if version.kind == "noul" else "Confidence",
        "showLabel": bool(version.labels),
        "showOutcome": any(result.outcome != "classified" for result in results),
        "showScore": any(result.score is not None for result in results),
        "showGold": any(result.gold is not None for result in results),
    }
    show_table("results", data, found.page, found.total / PAGE_SIZE)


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
        no_results_yet("Each answer will appear here, with how sure the classifier was.")
        return
    wanted = read_filter().model_copy(update={"classifier": version.ref})
    order: Order = next((order for order in _ORDERS if order == st.query_params.get("order")), "newest")
    found = browse(
        store(), version, wanted, order, whole_number("page", 1), charts.label_page(version, wanted)
    )
    total = found.total
    filters.show(version, wanted, found.shortcuts)
    if not total:
        show_no_match("results")
        return
    if found.charts:
        charts.show(version, wanted, found.charts, found.shortcuts)
    elif any(found.scores):
        charts.show_scores(found.scores, wanted)
    with st.container(horizontal=True, vertical_alignment="center"):
        scope = "" if total == version.results else f" of {version.results:,}"
        model = f" · {code(version.model)}" if version.model else ""
        with st.container(gap=None):
            st.markdown(f"**{counted(total, 'result')}**{scope}{model}")
            if version.kind != "noul" and any(row.confidence is not None for row in found.rows):
                st.caption(
                    "A floor is compared with the confidence, which can differ from the top label’s probability."
                )
        if version.labels:
            st.selectbox(
                "Order",
                _ORDERS,
                format_func=_ORDERS.__getitem__,
                label_visibility="collapsed",
                width=160,
                **bound("order", order),
            )
        if st.button(
            "Review these",
            icon=":material/rate_review:",
            **needs(Permission.REVIEW, "Label the traces that match the filters, one at a time."),
        ):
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
