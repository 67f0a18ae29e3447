"""The goal, the one sentence that answers it, and the step to take next."""

from typing import Any

import streamlit as st

from closecall.model.errors import InputError
from closecall.model.numbers import counted
from closecall.reports.floors.html import calibration_html
from closecall.store.samples.draws import count_unvouched
from closecall.ui.shared.errors import error_markdown, showing_errors
from closecall.ui.shared.notices import notify
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import not_fitted_button, sample_button
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.floors.calibrate import Recommendation, apply_if_unchanged, recommend
from closecall.workflows.floors.evidence import Evidence
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR, ErrorTarget, Goal, ReviewBudget, read_goal
from closecall.workflows.floors.wording import about, definition_line, exact_percent
from closecall.workflows.samples.starting import count_imported_as_random, take_back_draw

_TARGET, _SHARE, _WEEKLY = "Target error", "Review budget", "Reviews a week"
_DEFAULT_BUDGET = 0.1


def show(evidence: Evidence) -> Recommendation:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            goal = _ask_goal(evidence)
            found = recommend(evidence, goal)
            st.space("stretch")
            _offer_report(found)
        calibration = found.calibration
        answer, stop, reasons = calibration.summary.partition(". ")
        st.header(plain(answer + stop), anchor=False)
        if reasons:
            st.markdown(plain(reasons))
        st.caption(plain(" ".join(calibration.notes)))
        with st.container(horizontal=True, vertical_alignment="center"), showing_errors():
            _offer_next_step(found, goal)
    return found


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


def _offer_report(found: Recommendation) -> None:
    calibration = found.calibration
    st.download_button(
        "Download report",
        lambda: calibration_html(store(), found),
        f"{calibration.classifier}-v{calibration.version}-calibration.html",
        "text/html",
        help="One HTML file with these figures and charts. It holds no trace text.",
        icon=":material/download:",
        on_click="ignore",
    )


def _offer_next_step(found: Recommendation, goal: Goal) -> None:
    calibration, evidence, ground = found.calibration, found.floors.evidence, found.floors.chosen
    version, under_way = evidence.version, calibration.open_sample
    aim = (
        {"max_error": goal.max_error}
        if isinstance(goal, ErrorTarget)
        else {"size": calibration.labels_needed}
    )
    request: dict[str, Any] = {"classifier": version.ref, "model": calibration.model, **aim}
    unlabelled = evidence.grounds.whole.rows.open.any()
    if calibration.floor is not None:
        _offer_apply(found, goal, calibration.floor)
        if under_way:
            sample_button("Label more, for a lower floor", evidence.scope, under_way, primary=False)
    elif under_way or (calibration.labels_needed and unlabelled):
        sample_button("Label until it is proven", evidence.scope, under_way, **request)
    elif calibration.labels_needed:
        link("data", "Every trace has a label: add more traces", icon=":material/upload:")
    else:
        link("compare", "Compare another classifier", icon=":material/compare_arrows:")
    if (lowest := calibration.lowest_error) and not under_way:
        st.button(
            f"Try a target of {exact_percent(lowest)}", on_click=_save_goal, args=(_TARGET, lowest * 100)
        )
    if calibration.no_floor == "fitted":
        not_fitted_button(version.ref)
    elif calibration.no_floor == "too_few_labels" and not ground:
        _offer_imported(version.question)
    if ground and ground.sample and ground.sample.kind == "draw":
        st.space("stretch")
        if st.button(
            "They were not random", type="tertiary", help="The labels stay, and stop counting as a draw."
        ):
            take_back_draw(store(), ground.sample.id)
            st.rerun()
    if evidence.grounds.picked:
        st.button("Use the newest sample", type="tertiary", on_click=lambda: remember(sample=None))


def _offer_apply(found: Recommendation, goal: Goal, floor: float) -> None:
    in_force = found.floors.evidence.standing.floor
    shown = (floor, found.calibration.max_error, found.calibration.scope)
    applied = in_force.status == "proven" and (in_force.floor, in_force.max_error, in_force.scope) == shown

    # The click is judged against what was on screen, which a full rerun would have brought up to date.
    def apply() -> None:
        try:
            apply_if_unchanged(store(), found, goal)
        except InputError as error:
            notify(error.message)

    if st.button(
        "Applied" if applied else f"Apply {floor:g}",
        "apply",
        type="primary",
        icon=":material/check:",
        disabled=applied,
        on_click=apply,
    ):
        st.rerun()
    st.code(definition_line(floor), None, width=230)
    st.caption("For a definition file", width="content")


def _offer_imported(question: str) -> None:
    if not (labels := count_unvouched(store(), question)):
        return
    with st.popover("My imported labels are a random draw"):
        st.caption(
            f"Say so only if a program or a coin chose which traces got the {counted(labels, 'imported label')}. "
            "If anyone picked them by eye, or by confidence, the floor would be wrong.",
            width=320,
        )
        if st.button("Count them as a random draw", type="primary"):
            count_imported_as_random(store(), question)
            st.rerun()
