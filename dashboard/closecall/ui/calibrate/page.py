"""Calibrate: which floor can I defend?"""

import streamlit as st

from closecall.model.classifiers import Version
from closecall.model.samples import FrozenScope, Scope
from closecall.store.classifiers.catalog import last_saved_version
from closecall.store.floors.counts import resolved_models
from closecall.ui.calibrate import advice, in_force, quality, slider
from closecall.ui.calibrate.goal import chosen_goal
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state, header, no_results_yet
from closecall.ui.shared.pages import link
from closecall.ui.shared.pickers import pick_scope, pick_version, versions_with_results
from closecall.ui.shared.sampling import random_run_link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import message
from closecall.ui.shared.url_state import remember, synced, whole_number
from closecall.workflows.floors.calibration_data import CalibrationData, load_calibration_data
from closecall.workflows.floors.goal import AgreementTarget, RecallTarget, read_goal


def show() -> None:
    versions = versions_with_results()
    with header("Calibrate", "How sure must an answer be to skip review? That confidence is the floor."):
        if versions:
            version = pick_version(versions, on_change=lambda: remember(floor=None, model=None, sample=None))
            scope = pick_scope(lambda: remember(sample=None))
            model = _pick_model(version, scope)
    if not versions:
        no_results_yet("A floor is chosen from a classifier's results and some gold labels.")
        return
    data = load_calibration_data(
        store(), version.ref, scope, model, whole_number("sample", 0) or None, for_a_floor=True
    )
    _point_to_newer(version)
    in_force.show(data)
    if data.with_confidence:
        _choose_floor(data)
    else:
        _explain_no_floor(data)
    if data.graded:
        quality.show(data)


def _point_to_newer(shown: Version) -> None:
    latest = last_saved_version(store(), shown.key)
    if latest.id == shown.id:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        state = "was saved later" if latest.results else "was saved later, and has no results yet"
        st.markdown(f":material/info: This is version {shown.number}. Version {latest.number} {state}.")
        if latest.results:
            link(
                "calibrate",
                f"Open version {latest.number}",
                {"classifier": latest.ref},
                ":material/arrow_forward:",
            )
        else:
            link("classifiers", "Run it", {"classifier": shown.key, "tab": "run"}, ":material/play_arrow:")


def _pick_model(version: Version, scope: Scope) -> str | None:
    """Drawn only when the provider has changed the model behind one version."""
    models = resolved_models(store(), version, FrozenScope.of(scope))
    named = [model for model in models if model]
    asked = st.query_params.get("model")
    chosen = asked if asked in named else next(iter(models), None)
    if len(models) > 1:
        meaning = "Answers from different resolved models are never pooled."
        st.selectbox("Model", named, index=None, width=200, help=meaning, **synced("model", chosen))
    return chosen


# A fragment, so that a new goal is worked out from the counts in hand.
@st.fragment
def _choose_floor(data: CalibrationData) -> None:
    with showing_errors():
        goal = chosen_goal(data)
        if isinstance(goal, AgreementTarget | RecallTarget):
            advice.show(data, goal)
            return
        answer, picture = st.columns([5, 7])
        with answer:
            found = advice.show(data, goal)
        with picture:
            if found and found.calibration.by_label and found.calibration.floor is not None:
                advice.show_floors(found)
            elif found:
                slider.show(found)


def _explain_no_floor(data: CalibrationData) -> None:
    why = advice.recommendation(data, read_goal(None, None)).calibration.summary
    if data.left_out and not data.unused_notes:
        why += f" Left out: {'; '.join(data.left_out)}."
    with empty_state("tune", "Nothing to set a floor on", message(why)):
        link("results", "See its results", {"classifier": data.version.ref}, ":material/table_rows:")
        if data.counts.tally.picked:
            random_run_link(data.version.key, data.scope)
        else:
            link("data", "Import a file", icon=":material/upload:")
