"""How far reviewers agree with each other."""

import streamlit as st

from closecall.model.numbers import counted, decimal, percent
from closecall.stats.agreement import agreeing, cohens_kappa
from closecall.store.review.agreement import ReviewerPair, reviewer_agreement
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.session import store

_KAPPA = "Cohen's kappa: 1 is full agreement, and 0 is what two people would reach by guessing."


def show_agreement(question: str, dataset: str | None) -> None:
    found = reviewer_agreement(store(), question, dataset)
    if not found.shared:
        advice = "For a second opinion, turn on Include labelled in a queue, or import a file with a reviewer column."
        with empty_state("group", "No trace has two reviewers yet", advice):
            return
    with st.container(border=True):
        st.markdown(
            f"**Reviewers all gave the same label on {found.unanimous:,} of the {counted(found.shared, 'trace')} "
            f"that two or more labelled ({percent(found.unanimous / found.shared, 0)}).**"
        )
        st.caption(
            "Among imported reviewers a strict majority stands. Other differences wait under Conflicts, and still "
            "count here once settled. Where people often differ, sharpen the labels' definitions."
        )
        st.dataframe(
            [_row(pair) for pair in found.pairs],
            column_config={"Beyond chance": st.column_config.TextColumn(help=_KAPPA)},
            hide_index=True,
            height="content" if len(found.pairs) < 12 else 420,
        )


def _row(pair: ReviewerPair) -> dict[str, str]:
    counts = {(first, second): traces for first, second, traces in pair.counts}
    same, both = agreeing(counts), sum(counts.values())
    return {
        "Reviewer": pair.first,
        "With": pair.second,
        "Same label": f"{same:,} of {both:,} ({percent(same / both, 0)})",
        "Beyond chance": decimal(cohens_kappa(counts)),
    }
