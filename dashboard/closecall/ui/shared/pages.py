"""The pages, and the ways to send someone to one."""

import importlib
from collections.abc import Mapping
from typing import Any, Literal, NoReturn, get_args
from urllib.parse import urlencode
from uuid import uuid4

import streamlit as st

from closecall.actions.registry import Permission
from closecall.ui.shared.drawing import component
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.session import may

PageName = Literal[
    "overview",
    "traces",
    "results",
    "review",
    "improve",
    "compare",
    "calibrate",
    "classifiers",
    "data",
    "settings",
]
Query = Mapping[str, str | list[str]]

PAGE_NAMES: tuple[PageName, ...] = get_args(PageName)
# The top bar, by job. The pages of daily work have no menu, so that each is one click away.
MENUS: dict[str, tuple[PageName, ...]] = {
    "": ("overview", "traces", "results", "review"),
    "Tune": ("calibrate", "improve", "compare"),
    "Set up": ("data", "classifiers", "settings"),
}
_ICONS: dict[PageName, str] = {
    "overview": "monitoring",
    "traces": "forum",
    "results": "table_rows",
    "review": "rate_review",
    "improve": "trending_up",
    "compare": "compare_arrows",
    "calibrate": "tune",
    "classifiers": "category",
    "data": "database",
    "settings": "settings",
}


def page(name: PageName) -> Any:
    def show() -> None:
        with showing_errors():
            # Imported on the first visit, so that one page never waits for another's libraries.
            if may(Permission.READ):
                importlib.import_module(f"closecall.ui.{name}.page").show()
            else:
                importlib.import_module("closecall.ui.review.team").show_own_work()

    icon = f":material/{_ICONS[name]}:"
    return st.Page(show, title=name.capitalize(), icon=icon, url_path=name, default=name == "overview")


def go(name: PageName, query: Query | None = None) -> NoReturn:
    # Not `st.switch_page`: it gives this page the new query first, and Back would return to that.
    path = "./" if name == "overview" else name
    component("shared/navigate")(
        key=f"go_{uuid4()}",
        data={"to": f"{path}?{urlencode(query or {}, doseq=True)}".removesuffix("?")},
        height=0,
    )
    st.stop()


def link(name: PageName, label: str, query: Query | None = None, icon: str | None = None) -> None:
    """`label` is Markdown."""
    st.page_link(page(name), label=label, query_params=query, icon=icon)
