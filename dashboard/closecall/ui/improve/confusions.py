"""The commonest mistakes, each leading to its traces and to the editor."""

from collections.abc import Sequence

import streamlit as st

from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.results import ResultFilter
from closecall.model.values import counted
from closecall.ui.shared.pages import link
from closecall.ui.shared.text import code

_SHOWN = 5


def show(version: Version, found: Sequence[tuple[str, str, int]]) -> None:
    st.caption("These counts may include traces that were picked by hand, so they need not be typical.")
    with st.container(gap="xsmall"):
        for gold, choice, traces in found[:_SHOWN]:
            words, links = st.columns([3, 1], vertical_alignment="center", gap=None)  # They stack on a phone.
            words.markdown(f"{code(shorten(gold))} was mistaken for {code(shorten(choice))}")
            with links.container(horizontal=True, horizontal_alignment="right"):
                wanted = ResultFilter(classifier=version.ref, labels=[choice], gold_label=gold)
                link("results", counted(traces, "trace"), wanted.as_query(), ":material/table_rows:")
                link(
                    "classifiers",
                    "Sharpen",
                    {"classifier": version.key, "confused": [gold, choice]},
                    ":material/edit:",
                )
