"""Samples on the Review page: starting one, choosing one, labelling it blind, and sending it out as a sheet."""

from datetime import date, datetime, time, timedelta
from functools import partial
from typing import get_args

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.base import now
from closecall.model.classifiers import Version
from closecall.model.errors import InputError
from closecall.model.samples import MAX_SAMPLE_SIZE, Sample, SampleRequest
from closecall.store.classifiers.catalog import find_version
from closecall.ui.review.desk import Onward, deal_again, show_desk
from closecall.ui.review.queues import include_labelled
from closecall.ui.review.team import give_out, sheet_file
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.sampling import settle_button
from closecall.ui.shared.session import caller, may, store
from closecall.ui.shared.url_state import remember, synced
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR
from closecall.workflows.review.dealing import sample_queue
from closecall.workflows.samples.sheets import SheetFormat
from closecall.workflows.samples.starting import DEFAULT_SAMPLE_SIZE

_BLIND = "The model’s answer is hidden, so that it cannot sway you."
_WHY = (
    "Floors and accuracy come from traces that are drawn at random, and labelled without seeing the model’s "
    "answer. You can stop at any time."
)
_FLOOR, _SIZE, _WATCH = "Prove a floor", "Measure accuracy", "Watch weekly"
_DAYS = {"All traffic": 0, "The last 7 days": 7, "The last 30 days": 30}
_DATES = "Dates that I choose"
_LISTED = 12


def show_sample(
    controls: DeltaGenerator, version: Version | None, dataset: str | None, asked: Sample | None
) -> None:
    """One of `version` and `asked` is given. A sample may be for a question that no classifier has answered."""
    subject = version.key if version else asked.question if asked else ""
    # A watch stands for its periods, and an imported draw has nothing to label.
    samples = [
        one
        for one in actions.samples.samples(caller(), asked.question if asked else subject, limit=_LISTED)
        if one.kind != "draw"
    ]
    sample = asked or _likeliest(samples, version, dataset)
    if sample is None:
        with empty_state("casino", "Start a random sample", _WHY):
            if may(Permission.EDIT):
                _start_form(version, subject, dataset)
        return
    remember(sample=sample.id)
    names = {one.id: _name(one) for one in [*reversed(samples), sample]}
    row = st.container(horizontal=True, vertical_alignment="center")
    row.selectbox(
        "Sample",
        list(names),
        format_func=names.__getitem__,
        label_visibility="collapsed",
        **synced("sample", sample.id),
    )
    state = f"{sample.id}_{sample.state}"  # A menu closes when its key changes.
    if may(Permission.EDIT):
        with row.popover("New sample", icon=":material/add:", key=f"new_{state}"):
            _start_form(version, subject, dataset)
    if sample.is_open and may(Permission.EDIT) and row.button("Give out", icon=":material/group:"):
        give_out(sample)
    if sample.is_open and may(Permission.LABEL):
        with row.popover("Send a sheet", icon=":material/download:"):
            _offer_sheet(sample)
    if sample.is_open and may(Permission.EDIT):
        with row.popover("Close", icon=":material/close:", key=f"close_{state}"):
            st.caption("No more labels will be asked for. The labels that were given still count.", width=280)
            if st.button("End this watch" if sample.kind == "watch" else "Close this sample", type="primary"):
                actions.samples.close_sample(caller(), sample.id)
                deal_again()
                st.rerun()
    own = find_version(store(), sample.classifier) if sample.classifier else None
    queue = sample_queue(sample.id, include_labelled(controls))
    show_desk(queue, own or sample.question, empty="", finished="", hint=_BLIND, onward=_onward(sample))


def _onward(sample: Sample) -> Onward | None:
    if sample.classifier is None:
        return None
    where = {"classifier": sample.classifier} | ({"dataset": sample.dataset} if sample.dataset else {})
    if sample.against:
        return Onward("See the verdict", "compare", where | {"other": sample.against})
    if sample.every:
        return Onward(
            "See whether the floor holds",
            "overview",
            where | {"classifier": sample.classifier.partition("@")[0]},
        )
    return Onward(
        "See the floor",
        "calibrate",
        where | ({"max_error": f"{sample.max_error:g}"} if sample.max_error else {}),
    )


def _likeliest(samples: list[Sample], version: Version | None, dataset: str | None) -> Sample | None:
    """One with work to do, and this version's own before another's."""

    def is_own(sample: Sample) -> bool:
        return version is not None and sample.classifier == version.ref

    def has_work(sample: Sample) -> bool:
        return sample.is_open and sample.remaining + sample.holes > 0

    fitting = [one for one in samples if dataset in (None, one.dataset) and (is_own(one) or has_work(one))]
    return max(fitting, key=lambda one: (has_work(one), is_own(one), one.id), default=None)


def _name(sample: Sample) -> str:
    ended = "" if sample.is_open else " (done)" if sample.state == "done" else " (closed)"
    return f"Sample {sample.id}: {sample.name}{' (overdue)' if sample.overdue else ended}"


def _offer_sheet(sample: Sample) -> None:
    st.caption(
        "Your reviewer fills in `label` and `reviewer`, with ? to skip a trace. Import the returned file on Data.",
        width=340,
    )
    with st.container(horizontal=True):
        for form in get_args(SheetFormat):
            st.download_button(
                {"xlsx": "Excel"}.get(form, form.upper()),
                partial(sheet_file, caller(), sample.id, form),
                f"sample-{sample.id}.{form}",
                icon=":material/download:",
                on_click="ignore",
            )


def _pick_period() -> dict[str, datetime]:
    """Return `since` and `until` for the traffic to draw from."""
    choice = st.selectbox("Draw from", [*_DAYS, _DATES])
    if choice != _DATES:
        return {"since": now() - timedelta(_DAYS[choice])} if _DAYS[choice] else {}
    left, right = st.columns(2)
    first = left.date_input("First day (UTC)", None, date(1970, 1, 1), format="YYYY-MM-DD")
    last = right.date_input("Last day", None, date(1970, 1, 1), format="YYYY-MM-DD")
    if first and last and first > last:
        raise InputError("The first day is after the last day. Change one of them.")
    days = {"since": first, "until": last and last + timedelta(1)}
    return {name: datetime.combine(day, time()) for name, day in days.items() if day}


def _start_form(version: Version | None, subject: str, dataset: str | None) -> None:
    with st.container(width=400), showing_errors():
        aim, aims = _SIZE, [_FLOOR, _SIZE, _WATCH]
        floor = actions.floors.floor(caller(), version.key) if version and version.in_production else None
        if floor and floor.reason and not floor.agrees_with:
            # A sample of all the traffic would pool the good weeks with the bad.
            aims.remove(_FLOOR)
            st.caption(f"The floor is {floor.status}. These labels are drawn from the traffic in question.")
            settle_button(floor)
        if version:
            aim = st.segmented_control(
                "Aim",
                aims,
                default=aims[0],
                required=True,
                label_visibility="collapsed",
                width="stretch",
            )
        request = SampleRequest(classifier=version.ref if version else subject, dataset=dataset)
        if aim != _WATCH:
            request = request.but(**_pick_period())
        row = st.container(horizontal=True, vertical_alignment="bottom")
        if aim == _FLOOR:
            target = row.number_input(
                "Accepted answers wrong at most, %", 0.1, 50.0, DEFAULT_MAX_ERROR * 100, 1.0, "%g"
            )
            goal: dict[str, object] = {"max_error": f"{target:g}%"}
        else:
            usual = DEFAULT_SAMPLE_SIZE if aim == _SIZE else 50
            size = row.number_input(
                "Traces" if aim == _SIZE else "Traces a week", 1, MAX_SAMPLE_SIZE, usual, 10
            )
            goal = {"size": size, "every": "7d" if aim == _WATCH else None}
        if row.button("Start the sample", type="primary"):
            remember(
                sample=actions.samples.sample.call_with(
                    caller(), dict(request) | goal, key=request.classifier
                ).id
            )
            st.rerun()
