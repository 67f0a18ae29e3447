"""Improve: how do I send less to review?"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import Version, parse_reference
from closecall.model.errors import ClosecallError, NotFoundError
from closecall.model.floors import Calibration
from closecall.model.improve import SUFFIX, Improvement, Step
from closecall.model.results import ResultFilter
from closecall.model.samples import Scope
from closecall.model.values import counted, exact_percent, floor_text, percent, read_number, whole_percent
from closecall.store.compare.mistakes import confusions as commonest_mistakes
from closecall.store.data.traces import metadata_keys
from closecall.ui.improve import confusions, overlap, weak_spots
from closecall.ui.shared.errors import error_markdown, showing_errors
from closecall.ui.shared.layout import header, no_results_yet, notify, tabs
from closecall.ui.shared.method import how_worked_out
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.pickers import pick_scope, pick_version, versions_with_results
from closecall.ui.shared.sampling import offer_weekly_watch, sample_button, start_offered_watch
from closecall.ui.shared.session import caller, may, needs, store
from closecall.ui.shared.text import plain
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.builtin.background import Job, latest_job, start_job
from closecall.workflows.floors.calibration_data import CalibrationData, load_calibration_data
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR
from closecall.workflows.floors.overlap import overlapping_labels
from closecall.workflows.improve.measuring import learned_version

_DEFAULT_BUDGET = 0.2
_GOALS = {
    "met": ":green-badge[:material/check: A floor meets the goal]",
    "needs_labels": ":orange-badge[:material/rate_review: Needs labels]",
    "needs_traces": ":orange-badge[:material/upload: Needs more traces]",
    "out_of_reach": ":red-badge[:material/block: Out of reach as it is]",
}
_STEPS_IN_VIEW = 4


def show() -> None:
    versions = versions_with_results()
    with header("Improve", "How do I send less to review?"):
        if versions:
            version = pick_version(versions)
            target = _pick_share("Wrong at most, %", "max_error", DEFAULT_MAX_ERROR)
            budget = _pick_share("Review at most, %", "review_budget", _DEFAULT_BUDGET)
    if not versions:
        no_results_yet(
            "Here a classifier learns from your labels, so that fewer of its answers need a person."
        )
        return
    job = latest_job(store(), _job_key(version))
    if job and job.outcome is None:
        _show_progress(version, job)
    else:
        if job and isinstance(job.outcome, ClosecallError) and st.session_state.pop("is_learning", False):
            st.warning(error_markdown(job.outcome), icon=":material/warning:")
        if learned := _what_was_learned(version, target):
            _show_result(version, learned)
    standing = actions.floors.calibrate(caller(), version.ref, target, review_budget=budget)
    _show_standing(version, standing, target)
    steps = [
        step for step in standing.steps if step.classifier != version.key + SUFFIX
    ]  # That is shown above.
    is_busy = bool(job and job.outcome is None)
    views: dict[str, Callable[[], None]] = {}
    if steps:
        views["What could help"] = partial(_show_steps, version, steps, is_busy)
    tabs(views | _mistake_views(version))


def _mistake_views(version: Version) -> dict[str, Callable[[], None]]:
    """Return a tab for each way of looking at this version's mistakes that has something to show."""
    data = load_calibration_data(store(), version.ref, Scope())
    views: dict[str, Callable[[], None]] = {}
    if not data.graded:
        return views
    if mistakes := commonest_mistakes(store(), version, None):
        views["Common mistakes"] = partial(confusions.show, version, mistakes)
    if overlapping_labels(store(), data):
        views["Overlapping labels"] = lambda: overlap.show(_pick_traffic(version))
    if data.for_accuracy.usable and metadata_keys(store()):
        views["Weak spots"] = lambda: weak_spots.show(_pick_traffic(version))
    return views


def _pick_traffic(version: Version) -> CalibrationData:
    """Draw the filters of one tab. The rest of the page is about all the traffic."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        return load_calibration_data(store(), version.ref, pick_scope())


def _pick_share(label: str, name: str, default: float) -> float:
    asked = read_number(st.query_params.get(name, ""))
    share = asked if asked is not None and 0.0001 <= asked <= 0.999 else default
    saving = synced(
        name, round(share * 100, 6), lambda typed: remember(**{name: typed and f"{typed / 100:.6g}"})
    )
    st.number_input(label, 0.01, 99.9, step=1.0, format="%g", width=150, **saving)
    return share


def _job_key(version: Version) -> str:
    return f"improve {parse_reference((version.outline.corrects or [version.key])[0]).key}"


def _what_was_learned(version: Version, target: float) -> Improvement | None:
    try:
        return actions.improve.improvement(caller(), version.ref, max_error=target)
    except NotFoundError:
        return None


def _start_learning(version: Version, others: list[str]) -> None:
    starter = caller()
    start_job(
        store(),
        _job_key(version),
        "Learning",
        lambda progress: actions.improve.improve(
            replace(starter, progress=progress), version.ref, others=others
        ),
    )
    st.session_state["is_learning"] = True
    st.rerun()


@st.fragment(run_every=0.5)
def _show_progress(version: Version, job: Job) -> None:
    if job.outcome is not None:
        st.rerun()
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        step = f"{job.done:,} of {job.total:,} traces read" if job.total else "getting ready"
        st.progress(
            job.done / (job.total or 1), f"Learning: {step}. You can leave this page, and it goes on."
        )
        if may(Permission.EDIT) and st.button("Cancel", icon=":material/stop:"):
            job.cancelled = True


def _show_standing(version: Version, found: Calibration, target: float) -> None:
    with st.container(border=True, gap="xsmall"):
        state = "needs_traces" if found.goal == "out_of_reach" and found.needs_traces else found.goal
        st.markdown(f"**Where {plain(version.key)} stands** &nbsp; {_GOALS[state or 'needs_labels']}")
        st.markdown(
            plain(found.summary.partition(" Use a floor of")[0].removeprefix("The goal is out of reach. "))
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            if found.goal == "needs_labels" and found.labels_needed:
                sample_button(
                    "Label until it is proven",
                    Scope(),
                    found.open_sample,
                    classifier=version.ref,
                    max_error=target,
                    model=found.model,
                )
            today = "Try floors on Calibrate"
            if found.goal == "met":
                today = "See this floor on Calibrate"
            elif found.floor is not None:
                today = (
                    f"A floor of {found.floor:g} is proven, and would send "
                    f"{whole_percent(1 - (found.coverage or 0))} to review"
                )
            link(
                "calibrate", today, {"classifier": version.ref, "max_error": f"{target:g}"}, ":material/tune:"
            )
            how_worked_out([*found.notes, *found.method])


def _show_steps(version: Version, steps: list[Step], is_busy: bool) -> None:
    st.caption("The most promising first. Estimates assume that you label every trace.")
    for position, step in enumerate(steps[:_STEPS_IN_VIEW]):
        _show_step(version, step, position, is_busy)
    if rest := steps[_STEPS_IN_VIEW:]:
        with st.expander(counted(len(rest), "other step")):
            for position, step in enumerate(rest, _STEPS_IN_VIEW):
                _show_step(version, step, position, is_busy)


def _show_step(version: Version, step: Step, position: int, is_busy: bool) -> None:
    card = st.container(border=True, key=f"step_{position}")
    words, action = card.columns([6, 1], vertical_alignment="center")  # Columns stack on a phone.
    with action:
        with words, st.container(gap=None):
            share = ""
            if step.review_share is not None:
                figure = whole_percent(step.review_share)
                share = (
                    f":gray-badge[Estimate: {figure} to review]"
                    if step.is_estimate
                    else f":blue-badge[{figure} to review]"
                )
            st.markdown(f"**{plain(step.title)}** &nbsp; {share}")
            st.caption(plain(step.summary))
        has_mistakes = bool(commonest_mistakes(store(), version, None))
        label = {
            "learn": "Learn",
            "switch": "Compare",
            "merge": "Edit labels",
            "describe": "See mistakes" if has_mistakes else "Edit labels",
            "loosen": "Use this target",
            "more_traces": "Add traces",
        }
        is_first = position == 0 and step.kind == "learn" and learned_version(store(), version.ref) is None
        if not st.button(
            label[step.kind],
            f"take_step_{position}",
            type="primary" if is_first else "secondary",
            width="stretch",
            **(needs(Permission.EDIT, disabled=is_busy) if step.kind == "learn" else {}),
        ):
            return
        if step.kind == "learn":
            _start_learning(version, [step.classifier] if step.classifier else [])
        elif step.kind == "loosen":
            remember(max_error=f"{step.max_error:.6g}")
            st.rerun()
        elif step.kind == "switch":
            go("compare", {"classifier": version.ref, "other": str(step.classifier)})
        elif step.kind == "more_traces":
            go("data")
        elif step.kind == "merge" or not has_mistakes:
            go("classifiers", {"classifier": version.key})
        else:
            remember(tab="common_mistakes")
            st.rerun()


def _show_result(version: Version, found: Improvement) -> None:
    key = parse_reference(found.classifier).key
    with st.container(border=True):
        answer, stop, rest = found.summary.partition(". ")
        st.subheader(plain(answer + stop), anchor=False)
        sources = " and ".join([found.source, *found.others])
        st.markdown(
            plain(
                f"{rest} {key} learned from {counted(found.taught_by, 'label')}, and from the answers of {sources}."
            )
        )
        if found.before and found.after:
            with st.container(horizontal=True):
                for name, side in ((found.source, found.before), (found.classifier, found.after)):
                    floor = "no proven floor" if side.floor is None else f"floor {floor_text(side.floor)}"
                    right = "" if side.accuracy is None else f", right on {percent(side.accuracy)}"
                    st.progress(
                        side.coverage,
                        f"**{plain(name)}** accepts {whole_percent(side.coverage)}: {floor}{right}",
                    )
        with st.container(horizontal=True, vertical_alignment="center"), showing_errors():
            _offer_next(version, found, key)
        if found.notes:
            st.caption(plain(" ".join(found.notes)))
        if found.corrections:
            with st.expander("What it learned"):
                for one in found.corrections:
                    shown = ResultFilter(classifier=found.source, labels=[one.said], gold_label=one.becomes)
                    counts = (
                        f"{counted(one.changed, 'answer')} changed, rightly on "
                        f"{one.right:,} of the {one.labelled:,} with a label."
                    )
                    link(
                        "results",
                        f"{plain(one.summary)} :gray[{counts}]",
                        shown.as_query(),
                        ":material/table_rows:",
                    )


def _offer_next(version: Version, found: Improvement, key: str) -> None:
    floor, in_force = found.after.floor if found.after else None, actions.floors.floor(caller(), key)
    source = parse_reference(found.source).key
    if floor is not None and (f"{key}@{in_force.version}", in_force.floor, in_force.status) == (
        found.classifier,
        floor,
        "proven",
    ):
        st.markdown(
            f":green-badge[:material/check: Shipped] Your application must now ask for "
            f"**{plain(key)}** instead of {plain(source)}.",
            width="content",
        )
    elif floor is not None and found.accepts_more and may(Permission.EDIT):
        meaning = f"Applies this floor, which is proven for at most {exact_percent(found.max_error)} wrong."
        if st.button(
            f"Ship it with a floor of {floor:g}",
            type="primary",
            icon=":material/rocket_launch:",
            help=meaning,
        ):
            applied = actions.floors.calibrate(
                caller(), found.classifier, found.max_error, apply=True, if_floor=floor
            )
            start_offered_watch(key)
            notify(applied.replaces or f"The floor of {key} is applied.")
            st.rerun()
        offer_weekly_watch(key)
    elif found.labels_needed:
        sample_button(
            "Label until its floor is proven",
            Scope(),
            found.open_sample,
            classifier=found.classifier,
            max_error=found.max_error,
        )
    if (
        found.new_labels
        and may(Permission.EDIT)
        and st.button(f"Learn again, with {counted(found.new_labels, 'new label')}", icon=":material/school:")
    ):
        _start_learning(version, found.others)
    link(
        "compare",
        "Compare the two",
        {"classifier": found.source, "other": found.classifier},
        ":material/compare_arrows:",
    )
