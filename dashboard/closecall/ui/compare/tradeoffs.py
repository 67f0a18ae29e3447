"""What a switch would cost and change: the two sides' figures, each label's gains, and the cascade."""

import pandas as pd
import streamlit as st

from closecall.actions.registry import Permission
from closecall.model.base import shorten
from closecall.model.compare import Comparison, EditEffect
from closecall.reports.compare.charts import MOST_LABEL_BARS, cascade_figure, label_change_figure
from closecall.store.classifiers.catalog import find_classifier
from closecall.ui.shared.charts import show_chart
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import save_cascade
from closecall.ui.shared.session import may, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.compare.confusion import label_group
from closecall.workflows.compare.wording import (
    accuracy_note,
    best_step,
    cascade_sentence,
    overlap_table,
    side_rows,
)


def show_sides(found: Comparison) -> None:
    with st.card("Side by side"):
        rows = [[plain(cell) for cell in row] for row in side_rows(found)]
        headers = [" ", f"**{plain(found.a.name)}**", f"**{plain(found.b.name)}**"]
        st.table(pd.DataFrame(rows, columns=headers), border="horizontal", hide_index=True)
        st.caption(accuracy_note(found))


def show_edit(edit: EditEffect) -> None:
    with st.card("Did the edit do its job?", caption=edit.summary, height="content"):
        headers, rows = overlap_table(edit)
        if rows:
            table = pd.DataFrame([[plain(cell) for cell in row] for row in rows], columns=headers)
            st.container(width=640).table(table, border="horizontal", hide_index=True)


def show_label_changes(found: Comparison) -> None:
    count = len(found.by_label)
    shown = (
        f"The {MOST_LABEL_BARS} largest of {count:,} gold labels."
        if count > MOST_LABEL_BARS
        else "By gold label."
    )
    with st.card("Gains and losses", caption=f"{shown} Click a bar to see its traces."):
        figure = label_change_figure(found)
        alt = f"{found.a.name} alone is right on {found.only_a_right:,}, and {found.b.name} on {found.only_b_right:,}."
        if clicked := show_chart(figure, "label_changes", alt, figure.layout.height, clickable=True):
            place, side = clicked[0], clicked[1]
            key = label_group(found.by_label[place].label).key
            remember(
                row=key if side == "a" else None,
                column=key if side == "b" else None,
                right=side,
                at=None,
                tab=None,
            )
            st.rerun()


@st.fragment
def show_cascade(found: Comparison) -> None:
    order = "b" if st.query_params.get("first") == "b" else "a"
    first, second = (found.a, found.b) if order == "a" else (found.b, found.a)
    card = st.card("Cascade")
    with card.header_extras:
        st.segmented_control(
            "Answers first",
            ["a", "b"],
            format_func=lambda side: (
                f"{plain(shorten((found.a if side == 'a' else found.b).name, 20))} first"
            ),
            required=True,
            label_visibility="collapsed",
            **synced("first", order),
        )
    with card:
        st.caption("One classifier answers first, and passes the traces it is unsure of to the other.")
        sentence = cascade_sentence(first, second)
        st.markdown(plain(sentence))
        if found.disagreements_labelled and len(first.cascade) > 1:
            show_chart(cascade_figure(found, first, second), "cascade", sentence, height=300)
        if (best := best_step(first)) and may(Permission.EDIT):
            _offer_to_run(first.classifier, second.classifier, best.floor)


def _offer_to_run(first: str, second: str, marked: float) -> None:
    """A cascade follows the floor in force, which need not be the one marked."""
    floor = find_classifier(store(), first).floor
    row = st.container(horizontal=True, vertical_alignment="center")
    saves = row.button("Save it as a classifier", icon=":material/alt_route:", disabled=floor is None)
    if floor is None or floor.by_label or floor.value != marked:
        row.caption(
            plain(
                f"It would use the {floor.name} that {first} has now."
                if floor
                else f"First, {first} needs a floor."
            ),
            width="content",
        )
        with row:
            link(
                "calibrate",
                f"Try {marked:g}",
                {"classifier": first, "floor": f"{marked:g}"},
                ":material/tune:",
            )
    if saves:
        save_cascade(first, second)
