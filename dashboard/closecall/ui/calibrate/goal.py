"""The controls that say what is asked of a floor. The goal lives in the URL."""

from typing import Any

import streamlit as st

from closecall.actions.registry import Permission
from closecall.model.classifiers import Version
from closecall.model.errors import InputError
from closecall.model.values import about
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.ui.shared.errors import error_markdown
from closecall.ui.shared.session import may, store
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.floors.calibration_data import CalibrationData
from closecall.workflows.floors.goal import (
    DEFAULT_MAX_ERROR,
    AgreementTarget,
    ErrorTarget,
    Goal,
    RecallTarget,
    ReviewBudget,
    read_goal,
)

_TARGET, _SHARE, _WEEKLY, _RECALL = (
    "Limit mistakes",
    "Limit review",
    "Limit weekly reviews",
    "Catch one label",
)
_AGREE = "Replace a judge"
_PARAMETERS = ("max_error", "review_budget", "per_label", "label", "min_recall", "agree_with")
_DEFAULT_BUDGET = 0.1
_DEFAULT_RECALL = 0.95


def chosen_goal(data: CalibrationData) -> Goal:
    goal = _from_url(data)
    if isinstance(goal, AgreementTarget) and goal.other not in _judges(data.version):
        return ErrorTarget(goal.max_error)
    return goal


def ask_goal(data: CalibrationData, goal: Goal) -> None:
    labels, judges = data.version.distinct_labels, _judges(data.version)
    defaults = {_TARGET: DEFAULT_MAX_ERROR * 100, _SHARE: _DEFAULT_BUDGET * 100}
    if data.weekly_traces:
        defaults[_WEEKLY] = about(data.weekly_traces * _DEFAULT_BUDGET)
    defaults[_RECALL] = _DEFAULT_RECALL * 100
    if judges:
        defaults[_AGREE] = DEFAULT_MAX_ERROR * 100
    first = {"label": labels[0], "agree_with": next(iter(judges), "")}
    if isinstance(goal, AgreementTarget):
        mode, label, amount = _AGREE, "Differ at most, %", goal.max_error * 100
    elif isinstance(goal, ErrorTarget):
        mode, label, amount = _TARGET, "Wrong at most, %", goal.max_error * 100
    elif isinstance(goal, RecallTarget):
        mode, label, amount = _RECALL, "Caught at least, %", goal.min_recall * 100
    elif goal.weekly:
        mode, label, amount = _WEEKLY, "Reviews at most", goal.amount
    else:
        mode, label, amount = _SHARE, "Reviewed at most, %", goal.amount * 100
    choice = synced("goal", mode, lambda chosen: _save(chosen, defaults[chosen], first))
    st.selectbox("Goal", list(defaults), width=175, **choice)
    st.number_input(
        label,
        min_value=min(amount, 0.01) if mode in (_TARGET, _RECALL, _AGREE) else 0.0,
        max_value=None if mode == _WEEKLY else max(amount, 99.9),
        step=10.0 if mode == _WEEKLY else 1.0,
        format="%g",
        width=135,
        **synced(mode, round(float(amount), 6), lambda typed: _save(mode, typed, first)),
    )
    if isinstance(goal, RecallTarget):
        st.selectbox("Of", labels, width=170, **synced("label", goal.label))
    elif isinstance(goal, AgreementTarget):
        st.selectbox("From", judges, width=170, **synced("agree_with", goal.other))
    elif isinstance(goal, ErrorTarget) and len(labels) > 1:
        meaning = (
            "Give each label its own floor, so that the limit holds for every label and not only overall."
        )
        with st.container(width="content", height=40, border=False, vertical_alignment="center"):
            st.toggle("Per label", help=meaning, **synced("per_label", goal.per_label))


def options_of(goal: Goal) -> dict[str, Any]:
    """Return the options of `calibrate` that ask for this goal."""
    if isinstance(goal, ReviewBudget):
        return {"review_budget": f"{goal.amount}/week" if goal.weekly else goal.amount}
    if isinstance(goal, AgreementTarget):
        return {"agree_with": goal.other, "max_error": goal.max_error}
    return vars(goal)


def save_target(max_error: float) -> None:
    remember(max_error=f"{max_error:.6g}", floor=None)


def _judges(version: Version) -> list[str]:
    """Other classifiers that give such answers. Those that can be asked come first."""
    if not may(Permission.EDIT):  # This goal calls models.
        return []
    return [
        other.key
        for other in sorted(default_versions(list_versions(store())), key=lambda one: one.definition is None)
        if (other.key != version.key and other.kind == version.kind and not other.outline.cascade)
        and len(set(other.labels) & set(version.labels)) > 1
    ]


def _from_url(data: CalibrationData) -> Goal:
    written = {name: st.query_params.get(name) for name in _PARAMETERS}
    # The goal waits for someone who leaves to review a sample or to look at results.
    if not any(written.values()) and "url_goal" not in st.session_state:
        written = st.session_state.get("calibration_goal", written)
        remember(**written)
    max_error, review_budget, per_label, label, min_recall, agree_with = written.values()
    try:
        goal = read_goal(max_error, review_budget, bool(per_label), label, min_recall, agree_with)
    except InputError as error:
        st.toast(error_markdown(error))
        remember(**dict.fromkeys(_PARAMETERS))
        return ErrorTarget(DEFAULT_MAX_ERROR)
    st.session_state["calibration_goal"] = written
    # A goal follows the user to another classifier, which may lack its label, or times on its traces.
    if isinstance(goal, RecallTarget) and goal.label not in data.version.labels:
        return RecallTarget(data.version.labels[0], goal.min_recall)
    unknown_rate = isinstance(goal, ReviewBudget) and goal.weekly and not data.weekly_traces
    return ReviewBudget(_DEFAULT_BUDGET) if unknown_rate else goal


def _save(mode: str, amount: float | None, first: dict[str, str]) -> None:
    if amount is None:  # The field was emptied.
        return
    written = f"{amount:.0f}/week" if mode == _WEEKLY else f"{amount / 100:.6g}"
    modes: dict[str, dict[str, str | None]] = {
        _TARGET: {"max_error": written, "per_label": st.query_params.get("per_label")},
        _RECALL: {"min_recall": written, "label": st.query_params.get("label", first["label"])},
        _AGREE: {"max_error": written, "agree_with": st.query_params.get("agree_with", first["agree_with"])},
    }
    kept = modes.get(mode, {"review_budget": written})
    remember(**dict.fromkeys(_PARAMETERS) | kept, floor=None)
