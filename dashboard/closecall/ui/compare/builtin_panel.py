"""Running and training the built-in classifier from the Compare page."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from closecall.model.catalog import Version
from closecall.model.numbers import counted, percent
from closecall.store.classifiers.catalog import default_versions
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.pickers import versions_with_results
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, message, plain
from closecall.ui.shared.url_state import remember
from closecall.workflows.builtin.plan import TOPIC_NOTE, is_builtin
from closecall.workflows.builtin.running import Progress, run_builtin
from closecall.workflows.builtin.training import TEACHER_FLOOR, Training, train


def run_builtin_button(version: Version) -> None:
    """Runs the built-in engine on this version's traces, then compares the two."""
    if is_builtin(version):
        return
    inferred = (
        f" Its {counted(len(version.distinct_labels), 'label')} are inferred from the results; "
        f"`closecall builtin {version.key} --labels FILE` takes the full list."
    )
    download = " The first run downloads a 23 MB model."
    st.caption(message(TOPIC_NOTE + download + (inferred if version.labels_inferred else "")))
    if st.button("Run the built-in classifier", type="primary", icon=":material/play_arrow:"):
        with showing_errors():
            with _progress("Classifying") as progress:
                run = run_builtin(
                    store(), version.ref, dataset=st.query_params.get("dataset"), progress=progress
                )
            remember(other=run.classifier)
            st.rerun()


def training_panel(version: Version) -> None:
    if not is_builtin(version):
        return
    outcome_key = f"training_{version.key}"
    with st.card("Train the built-in classifier", caption=_state(version), height="content"):
        teachers = [
            other.ref
            for other in default_versions(versions_with_results())
            if other.question == version.question and other.key != version.key
        ]
        with st.container(horizontal=True, vertical_alignment="bottom"):
            teacher = st.selectbox("Learn from", ["", *teachers], format_func=_source_name, width=380)
            clicked = st.button("Train a new version", icon=":material/school:")
        if clicked:
            st.session_state.pop(outcome_key, None)
            with showing_errors():
                with _progress("Training") as progress:
                    dataset = st.query_params.get("dataset")
                    training = train(
                        store(), version.ref, teacher or None, dataset=dataset, progress=progress
                    )
                st.session_state[outcome_key] = training
                if training.wins:
                    _show_newest(version)
        if outcome := st.session_state.get(outcome_key):
            _show_outcome(outcome)


def _state(version: Version) -> str:
    learned = version.details.get("learned_from")
    state = "knows only its labels' names and descriptions"
    if learned:
        state = f"learned from {counted(learned, 'trace')}, and is never graded on them"
    return f"{code(version.ref)} {state}. A new version is kept only if it wins on held-out gold labels."


def _source_name(teacher: str) -> str:
    return f"{teacher}, at confidence {TEACHER_FLOOR} or more" if teacher else "Reviews and other gold labels"


def _show_newest(trained: Version) -> None:
    """A bare key already means the new version; a side that names the old one is moved on."""
    remember(
        **{name: trained.key for name in ("classifier", "other") if st.query_params.get(name) == trained.ref}
    )
    st.rerun()


def _show_outcome(training: Training) -> None:
    if training.wins:
        st.success(plain(training.summary), icon=":material/check_circle:")
    else:
        st.info(plain(training.summary), icon=":material/info:")
    for name, share in training.standings:
        st.progress(share, f"**{percent(share)}** &nbsp; {plain(name)}", width=560)
    for note in training.notes:
        st.caption(plain(note))


@contextmanager
def _progress(doing: str) -> Iterator[Progress]:
    bar = st.progress(0.0, "Loading the model")

    def advance(done: int, total: int) -> None:
        if done % 20 == 0 or done == total:
            bar.progress(done / total, f"{doing}: {done:,} of {total:,}")

    try:
        yield advance
    finally:
        bar.empty()
