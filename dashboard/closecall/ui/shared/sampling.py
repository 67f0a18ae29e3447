"""The buttons that lead from a figure to its next step: a sample, a random run or a cascade."""

from typing import Any

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import parse_reference
from closecall.model.definitions import Definition
from closecall.model.floors import FloorInForce
from closecall.model.samples import Scope
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import plain
from closecall.workflows.proofs.choosing import RANDOM_RUN
from closecall.workflows.samples.watch import watches_of

_WATCHED = 50


def sample_button(
    label: str,
    scope: Scope,
    under_way: int | None = None,
    primary: bool = True,
    key: str = "",
    **request: Any,
) -> None:
    """Goes on with the sample that is under way, or starts one. `request` holds fields of a `SampleRequest`."""
    text = "Continue labelling" if under_way and primary else label
    if st.button(
        text,
        f"sample_{key or label}",
        type="primary" if primary else "secondary",
        icon=":material/rate_review:",
        **needs(Permission.EDIT),
    ):
        with showing_errors({"calibrate": "choose “The labels played no part”"}):
            sample = (
                under_way
                or actions.samples.sample.call_with(
                    caller(), dict(scope) | request, key=request["classifier"]
                ).id
            )
            go("review", {"sample": str(sample)})


def settle_button(floor: FloorInForce, primary: bool = True) -> None:
    """Lead in one click to the labels that settle a floor's status, on the traffic that is in question."""
    key = floor.classifier
    if floor.agrees_with:
        query = {
            "classifier": f"{key}@{floor.version}",
            "period": "7d",
            "agree_with": parse_reference(floor.agrees_with).key,
        }
        link("calibrate", plain(f"Check it against {floor.agrees_with}"), query, ":material/fact_check:")
        return
    if floor.status in ("broken", "stale") or floor.broken_datasets:
        text = "Label for a new floor"
    else:
        text = "Label to settle it" if floor.reason else "Label recent traffic"
    if st.button(
        text,
        f"settle_{key}",
        type="primary" if primary else "secondary",
        icon=":material/rate_review:",
        **needs(Permission.EDIT),
    ):
        with showing_errors():
            go("review", {"sample": str(actions.floors.check_floor(caller(), key).id)})


def not_fitted_button(*refs: str) -> None:
    with st.popover("The labels played no part", **needs(Permission.EDIT)):
        st.caption(
            "Say so only if whoever wrote this version had not looked at these labels, or at the mistakes on them. "
            "Your answer is saved with the version.",
            width=320,
        )
        if st.button("Record that", type="primary"):
            actions.floors.record_not_fitted(caller(), refs)
            st.rerun()


def save_cascade(first: str, second: str) -> None:
    """Save a classifier that passes the unsure answers of `first` to `second`, and open its Run tab."""
    with showing_errors({"calibrate": "go to Calibrate"}):
        cascade = Definition.parse(
            {"key": f"{first}_then_{parse_reference(second).key}", "cascade": [first, second]}
        )
        go(
            "classifiers",
            {"classifier": actions.classifiers.save_classifier(caller(), cascade).key, "tab": "run"},
        )


def random_run_link(key: str, scope: Scope) -> None:
    """Lead to the Run tab, set to ask a classifier whose answers were picked about some random traces."""
    query = {"classifier": key, "tab": "run", "run_sample": str(RANDOM_RUN)}
    query |= {"run_dataset": scope.dataset} if scope.dataset else {}
    link("classifiers", f"Ask {plain(key)} about {RANDOM_RUN} random traces", query, ":material/casino:")


def offer_weekly_watch(key: str) -> None:
    """Draw the choice that goes with applying a floor. `start_offered_watch` acts on it."""
    if not watches_of(store(), key):
        why = "Traffic changes. A small fresh sample in Review each week shows whether the floor still holds."
        st.checkbox(
            f"Check it on {_WATCHED} traces a week", True, "watch_weekly", **needs(Permission.EDIT, why)
        )


def start_offered_watch(key: str) -> None:
    if st.session_state.get("watch_weekly") and not watches_of(store(), key):
        actions.samples.sample(caller(), key, size=_WATCHED, every="7d")
