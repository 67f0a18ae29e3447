"""The commonest mistakes, each leading to its traces and to the editor."""

import streamlit as st

from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.results import ResultFilter
from closecall.model.values import counted
from closecall.store.compare.mistakes import confusions
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code

_SHOWN = 5


def show(version: Version, dataset: str | None) -> None:
    if not (found := confusions(store(), version, dataset)):
        return
    caption = "The commonest mistakes among all gold labels, the queue's too. They need not be typical."
    with st.card("Confusions", caption=caption, height="content"), st.container(gap="xsmall"):
        for gold, choice, traces in found[:_SHOWN]:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"{code(shorten(gold))} was taken for {code(shorten(choice))}", width="stretch")
                wanted = ResultFilter(
                    classifier=version.ref, dataset=dataset, labels=[choice], gold_label=gold
                )
                link("results", counted(traces, "trace"), wanted.as_query(), ":material/table_rows:")
                link(
                    "classifiers",
                    "Sharpen",
                    {"classifier": version.key, "confused": [gold, choice]},
                    ":material/edit:",
                )
