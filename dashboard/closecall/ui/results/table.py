"""The paged table of results."""

import math
from typing import Any

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.explain import unread_turns
from closecall.model.numbers import decimal, rounded_down
from closecall.model.results import StoredResult, sureness_of
from closecall.store.classifiers.labels import label_colors
from closecall.store.results.browsing import PAGE_SIZE, Browsed
from closecall.store.results.stored import Order
from closecall.ui.results import drawer
from closecall.ui.shared.components import component
from closecall.ui.shared.drawing import distribution_data
from closecall.ui.shared.session import store
from closecall.ui.shared.trace_filters import narrow
from closecall.ui.shared.url_state import synced, whole_number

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


def show(version: Version, found: Browsed) -> None:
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
