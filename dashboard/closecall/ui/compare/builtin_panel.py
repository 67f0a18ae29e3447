"""Running and training the built-in classifier from the Compare page."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from closecall import actions
from closecall.actions.registry import Caller, Permission
from closecall.model.classifiers import Version
from closecall.model.errors import ClosecallError
from closecall.model.samples import Scope
from closecall.model.values import counted, percent
from closecall.store.classifiers.catalog import default_versions, find_version, list_versions
from closecall.ui.shared.errors import error_markdown
from closecall.ui.shared.pickers import versions_with_results
from closecall.ui.shared.sampling import sample_button
from closecall.ui.shared.session import caller, may, store
from closecall.ui.shared.text import code, message, plain
from closecall.ui.shared.url_state import remember
from closecall.workflows.builtin.background import Job, latest_job, start_job
from closecall.workflows.builtin.plan import SUFFIX, TOPIC_NOTE, is_builtin
from closecall.workflows.builtin.running import (
    BuiltinRun,
)
from closecall.workflows.builtin.training import FAIR_SAMPLE, TEACHER_FLOOR, Training


def run_builtin_button(version: Version) -> None:
    """Runs the built-in engine on this version's traces, then compares the two."""
    if is_builtin(version) or not may(Permission.EDIT):
        return
    inferred = (
        f" Its {counted(len(version.distinct_labels), 'label')} are inferred from the results; "
        f"`closecall builtin {version.key} --labels FILE` takes the full list."
    )
    download = " The first run downloads a 23 MB model."
    st.caption(message(TOPIC_NOTE + download + (inferred if version.labels_inferred else "")))
    key = version.key + SUFFIX
    if st.button(
        "Run the built-in classifier", type="primary", icon=":material/play_arrow:", disabled=_is_busy(key)
    ):
        _start(
            key,
            "Classifying",
            partial(actions.compare.builtin, key=version.ref, dataset=st.query_params.get("dataset")),
        )


def show_work(version: Version) -> None:
    """The progress of the built-in classifiers on this question, and what they left unfinished."""
    same = [other for other in list_versions(store()) if other.question == version.question]
    newest = {other.key: other for other in same}
    for key in dict.fromkeys([*newest, *(key + SUFFIX for key in newest)]):
        job = latest_job(store(), key)
        if job and job.outcome is None:
            st.session_state[f"awaited_{key}"] = True
            st.fragment(_show_progress, run_every=1)(key, job)
            continue
        if job and st.session_state.pop(f"awaited_{key}", False):
            _turn_to(version, job)
        if key in newest and (cut := newest[key]).unfinished:
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                st.markdown(
                    f"{code(cut.ref)} was cut short after {counted(cut.results, 'trace')}.", width="stretch"
                )
                if may(Permission.EDIT) and st.button(
                    "Answer the rest", key=f"finish_{key}", icon=":material/replay:"
                ):
                    _start(key, "Classifying", partial(actions.compare.builtin, key=cut.ref, finish=True))


def _start(key: str, doing: str, work: Callable[[Caller], BuiltinRun | Training]) -> None:
    starter = caller()
    start_job(store(), key, doing, lambda progress: work(replace(starter, progress=progress)))
    st.session_state[f"awaited_{key}"] = True
    st.rerun()


def _is_busy(key: str) -> bool:
    job = latest_job(store(), key)
    return job is not None and job.outcome is None


def _show_progress(key: str, job: Job) -> None:
    if job.outcome is not None:
        st.rerun()
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        step = f"{job.done:,} of {job.total:,}" if job.total else "loading the model"
        text = f"{job.doing} {code(key)}: {step}. You can leave this page, and it goes on."
        st.progress(job.done / (job.total or 1), text)
        if may(Permission.EDIT) and st.button("Cancel", key=f"cancel_{key}", icon=":material/stop:"):
            job.cancelled = True


def _turn_to(shown: Version, job: Job) -> None:
    """A bare key already means a new version; a side that names the one before it is moved on."""
    if isinstance(job.outcome, ClosecallError):
        st.warning(error_markdown(job.outcome), icon=":material/warning:")
    elif isinstance(job.outcome, BuiltinRun) and job.outcome.classifier != shown.key:
        remember(other=job.outcome.classifier)
        st.rerun()
    elif isinstance(job.outcome, Training) and job.outcome.wins:
        key, before = job.outcome.classifier, f"{job.outcome.classifier}@{job.outcome.previous_version}"
        remember(**{name: key for name in ("classifier", "other") if st.query_params.get(name) == before})
        st.rerun()


def training_panel(version: Version) -> None:
    if not is_builtin(version) or not may(Permission.EDIT):
        return
    version = find_version(
        store(), version.key
    )  # Whichever is on the page, training must beat the one in force.
    with st.card("Train the built-in classifier", caption=_state(version), height="content"):
        teachers = [
            other.ref
            for other in default_versions(versions_with_results())
            if other.question == version.question and other.key != version.key
        ]
        with st.container(horizontal=True, vertical_alignment="bottom"):
            teacher = st.selectbox("Learn from", ["", *teachers], format_func=_source_name, width=380)
            clicked = st.button(
                "Train a new version", icon=":material/school:", disabled=_is_busy(version.key)
            )
        if clicked:
            dataset = st.query_params.get("dataset")
            _start(
                version.key,
                "Training",
                partial(actions.compare.train, key=version.ref, teacher=teacher or None, dataset=dataset),
            )
        if (job := latest_job(store(), version.key)) and isinstance(job.outcome, Training):
            _show_outcome(job.outcome)


def _state(version: Version) -> str:
    learned = version.details.get("learned_from")
    state = "knows only its labels' names and descriptions"
    if learned:
        state = f"learned from {counted(learned, 'trace')}, and is never graded on them"
    return f"{code(version.ref)} {state}. A new version is kept only if it wins on held-out gold labels."


def _source_name(teacher: str) -> str:
    return f"{teacher}, at confidence {TEACHER_FLOOR} or more" if teacher else "Reviews and other gold labels"


def _show_outcome(training: Training) -> None:
    if training.wins:
        st.success(plain(training.summary), icon=":material/check_circle:")
    else:
        st.info(plain(training.summary), icon=":material/info:")
    if training.needs_sample:
        scope = Scope(dataset=st.query_params.get("dataset"))
        sample_button(
            f"Label {FAIR_SAMPLE} at random", scope, classifier=training.classifier, size=FAIR_SAMPLE
        )
    for name, share in training.standings:
        st.progress(share, f"**{percent(share)}** &nbsp; {plain(name)}", width=560)
    for note in training.notes:
        st.caption(plain(note))
