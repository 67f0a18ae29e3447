"""The goal, the one sentence that answers it, and the step to take next."""

import streamlit as st

from closecall.model.errors import InputError
from closecall.model.floors import Calibration
from closecall.model.samples import MAX_SAMPLE_SIZE, Sample
from closecall.reports.floors.html import calibration_html
from closecall.ui.shared.errors import error_markdown, showing_errors
from closecall.ui.shared.pages import Query, go, link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.floors.calibrate import apply_floor, recommend
from closecall.workflows.floors.evidence import Evidence
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR, ErrorTarget, Goal, ReviewBudget, read_goal
from closecall.workflows.floors.in_force import recheck, set_floor_by_hand
from closecall.workflows.floors.wording import about, definition_line, exact_percent, floor_origin
from closecall.workflows.samples.sampling import draw_random_sample

_TARGET, _SHARE, _WEEKLY = "Target error", "Review budget", "Reviews a week"
_DEFAULT_BUDGET = 0.1


def show(evidence: Evidence) -> Calibration:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            calibration = recommend(evidence, _ask_goal(evidence))
            st.space("stretch")
            _offer_report(evidence, calibration)
        answer, stop, reasons = calibration.summary.partition(". ")
        st.header(plain(answer + stop), anchor=False)
        if reasons:
            st.markdown(plain(reasons))
        st.caption(plain(" ".join(calibration.notes)))
        with st.container(horizontal=True, vertical_alignment="center"), showing_errors():
            _offer_next_step(evidence, calibration)
        _show_floor_in_force(evidence, calibration)
    return calibration


def _goal_from_url(evidence: Evidence) -> Goal:
    written = {name: st.query_params.get(name) for name in ("max_error", "review_budget")}
    # The goal waits for someone who leaves to review a sample or to look at results.
    if not any(written.values()):
        written = st.session_state.get("calibration_goal", written)
        remember(**written)
    try:
        goal = read_goal(**written)
    except InputError as error:
        st.toast(error_markdown(error))
        remember(max_error=None, review_budget=None)
        return ErrorTarget(DEFAULT_MAX_ERROR)
    st.session_state["calibration_goal"] = written
    # A weekly budget follows the user to a classifier whose traces have no times.
    unknown_rate = isinstance(goal, ReviewBudget) and goal.weekly and not evidence.weekly_traces
    return ReviewBudget(_DEFAULT_BUDGET) if unknown_rate else goal


def _save_goal(mode: str, amount: float | None) -> None:
    if amount is None:  # The field was emptied.
        return
    written = f"{amount:.0f}/week" if mode == _WEEKLY else f"{amount / 100:.6g}"
    target, budget = (written, None) if mode == _TARGET else (None, written)
    remember(max_error=target, review_budget=budget, floor=None)


def _ask_goal(evidence: Evidence) -> Goal:
    goal = _goal_from_url(evidence)
    defaults = {_TARGET: DEFAULT_MAX_ERROR * 100, _SHARE: _DEFAULT_BUDGET * 100}
    if evidence.weekly_traces:
        defaults[_WEEKLY] = about(evidence.weekly_traces * _DEFAULT_BUDGET)
    if isinstance(goal, ErrorTarget):
        mode, label, amount = _TARGET, "Wrong at most, %", goal.max_error * 100
    elif goal.weekly:
        mode, label, amount = _WEEKLY, "Reviews at most", goal.amount
    else:
        mode, label, amount = _SHARE, "Reviewed at most, %", goal.amount * 100
    choice = synced("goal", mode, lambda chosen: _save_goal(chosen, defaults[chosen]))
    st.segmented_control("Start from", list(defaults), required=True, size="large", **choice)
    st.number_input(
        label,
        min_value=min(amount, 0.01) if mode == _TARGET else 0.0,
        max_value=None if mode == _WEEKLY else max(amount, 99.9),
        step=10.0 if mode == _WEEKLY else 1.0,
        format="%g",
        width=160,
        **synced(mode, round(float(amount), 6), lambda typed: _save_goal(mode, typed)),
    )
    return goal


def _offer_report(evidence: Evidence, calibration: Calibration) -> None:
    st.download_button(
        "Download report",
        lambda: calibration_html(store(), evidence, calibration),
        f"{calibration.classifier}-v{calibration.version}-calibration.html",
        "text/html",
        help="One HTML file with these figures and charts. It holds no trace text.",
        icon=":material/download:",
        on_click="ignore",
    )


def _offer_next_step(evidence: Evidence, calibration: Calibration) -> None:
    if sample := evidence.open_sample:
        if st.button("Continue the sample", type="primary", icon=":material/rate_review:"):
            go("review", _review_query(sample))
    elif calibration.floor is not None:
        _offer_apply(evidence, calibration, calibration.floor)
    elif calibration.labels_needed:
        _offer_sample(evidence, calibration.labels_needed)
    else:
        link("compare", "Compare another classifier", icon=":material/compare_arrows:")
    if (lowest := calibration.lowest_error) and not evidence.open_sample:
        st.button(
            f"Try a target of {exact_percent(lowest)}", on_click=_save_goal, args=(_TARGET, lowest * 100)
        )


def _offer_apply(evidence: Evidence, calibration: Calibration, floor: float) -> None:
    stored = evidence.version.classifier.floor
    same = stored is not None and stored.evidence.get("summary") == calibration.summary
    applied = same and not calibration.stale
    label = "Applied" if applied else f"Apply {floor:g}"
    if st.button(label, type="primary", icon=":material/check:", disabled=applied):
        apply_floor(store(), calibration)
        st.rerun()
    st.code(definition_line(floor), None, width=230)
    st.caption("For a definition file", width="content")


def _offer_sample(evidence: Evidence, needed: int) -> None:
    unlabelled = evidence.graded - evidence.everything.labelled
    if not unlabelled:
        link("data", "Every trace has a label: add more traces", icon=":material/upload:")
        return
    most = min(unlabelled, MAX_SAMPLE_SIZE)
    draw = st.button("Draw a random sample", type="primary", icon=":material/shuffle:")
    size = st.number_input(
        "Sample size", 1, most, min(needed, most), 10, label_visibility="collapsed", width=140
    )
    short = f" Only {unlabelled:,} traces have no label yet." if unlabelled < needed else ""
    st.caption(f"Its size is fixed once drawn.{short}", width="content")
    if draw:
        sample = draw_random_sample(
            store(), evidence.version, size, evidence.grading.dataset, evidence.grading.model
        )
        go("review", _review_query(sample))


def _review_query(sample: Sample) -> Query:
    return {"classifier": sample.classifier, "queue": "sample", "sample": str(sample.id)}


def _show_floor_in_force(evidence: Evidence, calibration: Calibration) -> None:
    floor = evidence.version.classifier.floor
    if floor is None:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Floor in force: {floor.value:g}**, {plain(floor_origin(floor))}.", width="content")
        rechecking = "max_error" in floor.evidence and st.button(
            "Recheck", type="tertiary", icon=":material/fact_check:", help="Test it on newer labels."
        )
        if st.button("Clear", type="tertiary", icon=":material/close:"):
            set_floor_by_hand(store(), evidence.version.key, None)
            st.rerun()
    if calibration.stale:
        st.warning(plain(calibration.stale), icon=":material/history:")
    if rechecking:
        found = recheck(store(), evidence.version.ref, dataset=evidence.grading.dataset)
        {"broken": st.error, "holds": st.success, "undecided": st.info}[found.status](plain(found.summary))
