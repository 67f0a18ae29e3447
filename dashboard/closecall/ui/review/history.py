"""The history of a question's labels, and their export."""

import io
from functools import partial
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall import actions
from closecall.model.classifiers import Version
from closecall.model.review import GivenLabel
from closecall.model.values import counted, decimal, percent
from closecall.stats.compare import agreeing, cohens_kappa
from closecall.store.review.history import ReviewerPair, latest_labels, reviewer_agreement
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import code, plain
from closecall.workflows.data.export import each_label, write_labels

_ROWS = 500


def show_history(controls: DeltaGenerator, version: Version, dataset: str | None) -> None:
    question = version.question
    typed = controls.text_input("Trace id", placeholder="Trace id", label_visibility="collapsed", width=220)
    forms: tuple[Literal["csv", "jsonl"], ...] = ("csv", "jsonl")
    for form in forms:
        controls.download_button(
            form.upper(),
            partial(_exported, question, dataset, form),
            f"labels.{form}",
            help="Every current label, reviewed or imported. The file can be imported again.",
            on_click="ignore",
            icon=":material/download:",
        )
    if controls.button(
        "Test suite", help="Turn the labelled traces into test cases, for CI.", icon=":material/checklist:"
    ):
        _show_suite(version.key, dataset)
    trace_id = typed.strip() or None
    labels = latest_labels(store(), question, dataset, trace_id, _ROWS)
    if not labels:
        title = "No reviews yet" if trace_id is None else "No labels for that trace"
        advice = (
            "Labels appear here as they are given." if trace_id is None else "Check that the id is whole."
        )
        empty_state("history", title, advice)
        return
    st.dataframe(
        [_row(label) for label in labels],
        column_config={"Time (UTC)": st.column_config.DatetimeColumn(format="YYYY-MM-DD HH:mm:ss")},
        hide_index=True,
        height="content" if len(labels) < 14 else 490,
    )
    shown = f"The latest {_ROWS} labels" if len(labels) == _ROWS else "Labels"
    st.caption(f"{shown} for the question {code(question)}, newest first.")


@st.dialog("Export as a suite")
def _show_suite(key: str, dataset: str | None) -> None:
    st.write(
        f"Each labelled trace becomes a case that expects its label. Run the file with {code('closecall check')}."
    )
    wrong = st.toggle("Only traces that the classifier got wrong")
    with showing_errors():
        exported = actions.classifiers.cases(caller(), key, dataset=dataset, wrong=wrong)
        st.caption(plain(exported.summary))
        st.download_button(
            "Download",
            exported.yaml,
            f"{key}_cases.yaml",
            type="primary",
            on_click="ignore",
            icon=":material/download:",
        )


def _row(given: GivenLabel) -> dict[str, object]:
    return {
        "Time (UTC)": given.created_at,
        "Trace": given.trace_id,
        "Label": given.label or "",
        "Reviewer": given.reviewer or "",
        "Source": given.source.replace("_", " "),
        "Model’s answer hidden": bool(given.blind),
        "Status": "Current"
        if given.stands
        else "For an earlier text"
        if given.earlier_text
        else "Replaced or undone",
        "Note": given.note or "",
    }


def _exported(question: str, dataset: str | None, form: Literal["csv", "jsonl"]) -> bytes:
    file = io.BytesIO()
    write_labels(each_label(store(), question, dataset), form, file)
    return file.getvalue()


def show_agreement(question: str, dataset: str | None) -> None:
    found = reviewer_agreement(store(), question, dataset)
    if not found.shared:
        advice = "For a second opinion, turn on Include labelled in a queue, or import a file with a reviewer column."
        empty_state("group", "No trace has two reviewers yet", advice)
        return
    with st.container(border=True):
        st.markdown(
            f"**More than one reviewer labelled {counted(found.shared, 'trace')}. "
            f"They all agreed on {found.unanimous:,} ({percent(found.unanimous / found.shared, 0)}).**"
        )
        st.caption(
            "Where reviewers differ, a label that more than half of them gave is the gold label. Otherwise the trace "
            "waits under Reviewer conflicts. If they often differ, make the labels’ definitions clearer. "
            "“Better than guessing” is 1 for two people who always agree, and 0 for two who guess."
        )
        st.dataframe(
            [_agreement_row(pair) for pair in found.pairs],
            hide_index=True,
            height="content" if len(found.pairs) < 12 else 420,
        )


def _agreement_row(pair: ReviewerPair) -> dict[str, str]:
    counts = {(first, second): traces for first, second, traces in pair.counts}
    same, both = agreeing(counts), sum(counts.values())
    return {
        "Reviewer": pair.first,
        "With": pair.second,
        "Same label": f"{same:,} of {both:,} ({percent(same / both, 0)})",
        "Better than guessing": decimal(cohens_kappa(counts)),
    }
