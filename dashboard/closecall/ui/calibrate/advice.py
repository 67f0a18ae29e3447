"""The one sentence that answers the goal, and the step to take next."""

from typing import Any

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import parse_reference
from closecall.model.errors import ForbiddenError, InputError
from closecall.model.samples import ScopeSummary
from closecall.model.values import counted, exact_percent
from closecall.reports.floors.html import calibration_html
from closecall.store.samples.draws import count_unvouched
from closecall.ui.calibrate.goal import ask_goal, options_of, save_target
from closecall.ui.calibrate.links import linked_table
from closecall.ui.shared.errors import confirmed, showing_errors
from closecall.ui.shared.layout import notify
from closecall.ui.shared.method import how_worked_out, show_answer
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.sampling import (
    not_fitted_button,
    offer_weekly_watch,
    sample_button,
    save_cascade,
    start_offered_watch,
)
from closecall.ui.shared.session import caller, may, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember
from closecall.workflows.floors.agreement import Agreement
from closecall.workflows.floors.calibration_data import CalibrationData, FloorCurves, Recommendation
from closecall.workflows.floors.goal import (
    AgreementTarget,
    ErrorTarget,
    Goal,
    is_one_floor,
)
from closecall.workflows.floors.wording import definition_line, label_floor

_CLICKED_APPLY = "clicked_apply"


def show(data: CalibrationData, goal: Goal) -> Recommendation | None:
    """Draw the goal, its answer and the next step. Return the recommendation, unless the goal is agreement."""
    if st.session_state.pop(_CLICKED_APPLY, False):
        st.rerun()  # The floor in force is drawn outside this fragment.
    with st.container(border=True, height="stretch"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            ask_goal(data, goal)
        if isinstance(goal, AgreementTarget):
            _show_agreement(data, goal)
            return None
        found = recommendation(data, goal)
        show_answer(found.calibration.summary, found.calibration.notes)
        with st.container(horizontal=True, vertical_alignment="center"), showing_errors():
            _offer_next_step(found, goal)
        with st.container(horizontal=True, vertical_alignment="center"):
            how_worked_out(found.calibration.method)
            _offer_definition_line(found, goal)
            _offer_report(found)
    return found


def recommendation(data: CalibrationData, goal: Goal, **options: Any) -> Recommendation:
    """Call the action for what this page shows, and keep its workings for the slider."""
    shown = {
        "key": data.version.ref,
        "model": data.model,
        "sample": data.named_sample,
        **dict(data.scope or {}),
    }
    workings: list[FloorCurves] = []
    asker = caller(show_workings=workings.append)
    return Recommendation(
        actions.floors.calibrate.call_with(asker, shown | options_of(goal) | options), workings[0]
    )


def _offer_definition_line(found: Recommendation, goal: Goal) -> None:
    """Offer the line that puts the recommended floor in a definition file."""
    if (floor := found.calibration.floor) is not None and is_one_floor(goal):
        with st.popover("For a definition file", type="tertiary", icon=":material/code:"):
            st.code(definition_line(floor), None, width=260)


def _show_agreement(data: CalibrationData, goal: AgreementTarget) -> None:
    with showing_errors():
        found = recommendation(data, goal, dry_run=True)
        show_answer(found.calibration.summary, found.calibration.notes)
        with st.container(horizontal=True, vertical_alignment="center"):
            if found.calibration.floor is not None:
                _offer_apply(found, goal, found.calibration.floor)
                _offer_cascade(found, goal)
            elif lowest := found.calibration.lowest_error:
                st.button(f"Allow {exact_percent(lowest)} wrong", on_click=save_target, args=(lowest,))
        if not Agreement(data, goal).plan():  # Otherwise the notes have said what asking would cost.
            return
        with st.container(horizontal=True, vertical_alignment="bottom"):
            cap = st.number_input(
                "Spend at most, $", 0.001, None, None, 1.0, "%g", placeholder="No cap", width=170
            )
            asking = st.button(
                f"Ask {plain(goal.other)}", type="secondary" if found.calibration.floor else "primary"
            )
        if asking:
            # Nothing is drawn meanwhile, so leaving the page does not cut it short.
            with st.spinner("Asking. To stop it, cancel its run on Classifiers.", show_time=True):
                notify(" ".join(recommendation(data, goal, max_cost=cap).calibration.notes[1:]))
            st.rerun()


def _offer_cascade(found: Recommendation, goal: AgreementTarget) -> None:
    first, second = found.calibration.classifier, parse_reference(goal.other).key
    meaning = (
        f"Applies this floor, and saves a classifier that asks {first} first and {second} about the rest."
    )
    if st.button("Save the cascade", icon=":material/alt_route:", help=plain(meaning)):
        recommendation(found.curves.data, goal, apply=True, if_floor=found.calibration.floor)
        save_cascade(first, goal.other)


def _offer_merges(data: CalibrationData) -> None:
    labels = data.version.distinct_labels
    with st.popover("Match the names", type="primary", icon=":material/merge:"):
        st.caption(
            "Each gold label is merged into the label chosen for it. This cannot be undone.", width=340
        )
        with st.container(width=340, height=400 if len(data.label_matches) > 5 else "content", border=False):
            chosen = {
                gold: st.selectbox(
                    plain(gold), [*labels, None], labels.index(match), lambda name: name or "Leave it"
                )
                for gold, match in data.label_matches.items()
            }

        def merge(yes: bool) -> None:
            for gold, label in chosen.items():
                if label:
                    actions.classifiers.relabel(
                        caller(), data.version.question, gold, label, merge=True, yes=yes
                    )
            st.rerun()

        with st.container(width=340):
            confirmed(st.button("Merge them", type="primary"), "match_names_anyway", merge)


def show_floors(found: Recommendation) -> None:
    floors, results = found.calibration.by_label, found.curves.results_by_label
    ranked = sorted(floors, key=lambda label: (floors[label] is None, -results[label]))
    rows = [
        {"label": label, "results": results[label], "floor": label_floor(floors[label])} for label in ranked
    ]
    columns = {
        "label": st.column_config.TextColumn("Label"),
        "results": st.column_config.NumberColumn("Results", format="localized"),
        "floor": st.column_config.TextColumn("Floor", alignment="right"),
    }
    with st.card("A floor for each label", caption="Click a label to see its results."):
        linked_table(found.curves, rows, columns, "label_floors", lambda row, _: {"labels": [ranked[row]]})


def _offer_report(found: Recommendation) -> None:
    calibration = found.calibration
    st.download_button(
        "Download report",
        lambda: calibration_html(store(), found),
        f"{calibration.classifier}-v{calibration.version}-calibration.html",
        "text/html",
        help="One HTML file with these figures and charts. It holds no trace text.",
        icon=":material/download:",
        type="tertiary",
        on_click="ignore",
    )


def _offer_next_step(found: Recommendation, goal: Goal) -> None:
    calibration, data = found.calibration, found.curves.data
    version, under_way = data.version, calibration.open_sample
    aim = (
        {"max_error": goal.max_error}
        if isinstance(goal, ErrorTarget) and not goal.per_label
        else {"size": calibration.labels_needed}
    )
    request: dict[str, Any] = {"classifier": version.ref, "model": calibration.model, **aim}
    unlabelled = data.has_unlabelled
    if not may(Permission.EDIT):
        st.caption("An editor can apply a floor, or start a sample.", width="content")
    elif calibration.floor is not None:
        _offer_apply(found, goal, calibration.floor)
        if under_way and calibration.floor and is_one_floor(goal):
            sample_button("Label more, for a lower floor", data.scope, under_way, primary=False)
    elif calibration.threshold is not None:
        st.caption("A threshold is not stored. Use it in your own code.", width="content")
    elif data.label_matches:
        _offer_merges(data)
    elif calibration.needs_traces:
        if st.button("Add more traces", type="primary", icon=":material/upload:"):
            go("data")
    elif under_way or (calibration.labels_needed and unlabelled):
        action = f"Label {aim['size']:,}" if aim.get("size") else "Label until it is proven"
        sample_button(action, data.scope, under_way, **request)
    elif calibration.labels_needed and calibration.scope and calibration.scope.holes:
        link("review", "Label them in Review", {"classifier": version.ref}, ":material/rate_review:")
    elif calibration.labels_needed:
        link("data", "Every trace has a label: add more traces", icon=":material/upload:")
    if (lowest := calibration.lowest_error) and not under_way:
        st.button(f"Allow {exact_percent(lowest)} wrong", on_click=save_target, args=(lowest,))
    if calibration.threshold is None:
        link("improve", "Send less to review", {"classifier": version.ref}, ":material/trending_up:")
    if data.named_sample:
        st.button("Use the newest sample", type="tertiary", on_click=lambda: remember(sample=None))
    if not may(Permission.EDIT):
        return
    if calibration.no_floor == "fitted":
        not_fitted_button(version.ref)
    elif calibration.no_floor == "too_few_labels" and calibration.scope is None:
        _offer_imported(version.question)
    if draw := found.curves.vouched_draw:
        meaning = "The labels stay, but no longer count as picked at random."
        if st.button(
            "My labels were not random",
            type="tertiary",
            help=meaning,
        ):
            actions.samples.take_back_random(caller(), draw)
            st.rerun()


def _rests_on(scope: ScopeSummary | None) -> ScopeSummary | None:
    """Return a proof's scope without its sentence, which changes when unrelated traffic arrives."""
    return scope and scope.but(text="")


def _offer_apply(found: Recommendation, goal: Goal, floor: float) -> None:
    in_force = found.curves.data.floor
    version = found.curves.data.version
    applied = (
        version.in_production
        and in_force.status in ("proven", "doubtful")
        and _rests_on(in_force.scope) == _rests_on(found.calibration.scope)
        and all(
            getattr(in_force, field) == getattr(found.calibration, field)
            for field in (
                "floor",
                "by_label",
                "agrees_with" if found.calibration.agrees_with else "max_error",
            )
        )
    )

    may_watch = isinstance(goal, ErrorTarget) and not applied

    # The click is judged against what was on screen, which a full rerun would have brought up to date.
    def apply() -> None:
        st.session_state[_CLICKED_APPLY] = True
        try:
            recommendation(found.curves.data, goal, apply=True, if_floor=found.calibration.by_label or floor)
            if may_watch:
                start_offered_watch(version.key)
        except (InputError, ForbiddenError) as error:
            notify(error.message)

    st.button(
        "Applied" if applied else f"Apply {floor:g}" if is_one_floor(goal) else "Apply these floors",
        "apply",
        type="primary",
        icon=":material/check:",
        disabled=applied,
        on_click=apply,
    )
    if may_watch:
        offer_weekly_watch(version.key)
    if in_force.status and not applied:
        moves = "" if version.in_production else f", and puts version {version.number} in production"
        st.caption(f"It replaces the {in_force.name} on version {in_force.version}{moves}.", width="content")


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
            actions.samples.count_as_random(caller(), question)
            st.rerun()
