"""One result in full, in a drawer beside the table. The URL says which."""

import streamlit as st

from closecall.model.base import shorten
from closecall.model.classifiers import Version
from closecall.model.results import ResultFilter, StoredResult, sentence, unread_turns
from closecall.model.traces import DEFAULT_DATASET
from closecall.model.values import MISSING, decimal, dollars, duration, floor_text, rounded_down
from closecall.store.data.traces import get_traces
from closecall.store.results.stored import list_results
from closecall.ui.shared.drawing import show_conversation, show_distribution
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.trace_filters import open_drawer
from closecall.ui.shared.url_state import whole_number

_BARS = 8
_MAX_TRIALS = 1000
_SUM_TOLERANCE = 0.1
_SOURCES = {
    "native": "the model",
    "logprobs": "token probabilities",
    "similarity": "text similarity",
    "learned": "your gold labels",
    "imported": "an import",
}


def show_if_open(version: Version) -> None:
    if not (trace_id := st.query_params.get("trace")):
        return
    dataset = st.query_params.get("trace_dataset") or st.query_params.get("dataset")
    wanted = ResultFilter(classifier=version.ref, trace_id=trace_id, dataset=dataset)
    found = list_results(store(), wanted, _MAX_TRIALS)
    trials = [result for result in found if result.dataset == (dataset or DEFAULT_DATASET)] or found
    if not trials:
        st.toast(f"{code(version.ref)} has no result for trace {code(shorten(trace_id))}.")
        open_drawer(None)
        return
    result = next((result for result in trials if result.trial == whole_number("trial", 0)), trials[0])
    drawer = st.dialog(
        f"Trace {plain(shorten(trace_id))}",
        width="medium",
        position="right",
        on_dismiss=lambda: open_drawer(None),
    )
    drawer(_show)(version, result, trials)


def _show(version: Version, result: StoredResult, trials: list[StoredResult]) -> None:
    st.markdown(f"**{plain(sentence(result))}**")
    if result.error is not None:
        st.code(result.error, language=None, wrap_lines=True)
    if result.reason:
        st.text(result.reason)
    if unread := unread_turns(result):
        st.warning(
            f"The model did not read all of this conversation: {unread}.", icon=":material/content_cut:"
        )
    if result.choice is not None:
        _distribution(version, result)
    _facts(version, result)
    if len(trials) > 1:
        choices = (f"{trial.trial}: {trial.choice or trial.outcome}" for trial in trials[:20])
        st.caption(plain(f"Trial {result.trial}. All {len(trials)} trials: {', '.join(choices)}"))

    trace = get_traces(store(), [result.trace_key])[0]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Conversation**", width="stretch")
        link(
            "traces",
            "Every classifier’s answer",
            {"trace": result.trace_id, "trace_dataset": result.dataset},
            ":material/forum:",
        )
        alone = ResultFilter(classifier=version.ref, trace_id=result.trace_id, dataset=result.dataset)
        link(
            "review",
            "Label this trace",
            {**alone.as_query(), "queue": "filtered"},
            ":material/rate_review:",
        )
    show_conversation(trace, "drawer_conversation")
    if trace.metadata:
        with st.expander("Metadata"):
            st.json(trace.metadata)


def _distribution(version: Version, result: StoredResult) -> None:
    marks = {
        label: word for label, word in ((result.gold, "gold label"), (result.expected, "expected")) if label
    }
    if result.gold is not None and result.gold == result.expected:
        marks[result.gold] = "expected, gold label"
    many = len(result.probabilities) > _BARS
    every = many and st.session_state.get("drawer_every_label", False)
    show_distribution(
        result, "drawer_bars", version.kind, len(result.probabilities) if every else _BARS, marks
    )
    if many:
        st.toggle(f"Show all {len(result.probabilities)} labels", key="drawer_every_label")
    if (total := sum(result.probabilities.values())) > 1 + _SUM_TOLERANCE:
        st.caption(f"The reported probabilities add up to {total:.2f}.")


def _facts(version: Version, result: StoredResult) -> None:
    facts = {
        "Confidence": rounded_down(result.confidence) + (" (low)" if result.low_confidence else ""),
        "Floor": _floor(version, result),
        "Expected": result.expected,
        "Gold label": result.gold,
        "Outcome": result.outcome != "classified" and result.outcome,
        "Score": decimal(result.score),
        "Took": duration(result.duration_ms),
        "Cost": dollars(result.cost),
        "Classifier": version.ref,
        "Model": result.model,
        "Probabilities from": _SOURCES.get(result.probability_source or "", result.probability_source),
        "Time (UTC)": f"{result.timestamp:%Y-%m-%d %H:%M}",
    }
    grid = st.grid(4, min_column_width=110)
    for name, value in facts.items():
        if value and value != MISSING:
            grid.markdown(f":small[:gray[{name}]]  \n{plain(value)}")


def _floor(version: Version, result: StoredResult) -> str | None:
    """The floor that tags the result now, and the one that fixed its outcome if that was another."""
    tagging = version.tagging(recorded=result.min_confidence, label=result.choice)
    if tagging is None:
        return floor_text(
            version.classifier.floor.at(result.choice) if version.classifier.floor else result.min_confidence
        )
    if tagging.floor > 1:
        return "This label always goes to review"
    if tagging.source == "uncalibrated":
        return "None yet"
    changed = result.expected is not None and (result.min_confidence or 0) != tagging.floor
    return decimal(tagging.floor) + (
        f" ({floor_text(result.min_confidence or 0)} at the time)" if changed else ""
    )
