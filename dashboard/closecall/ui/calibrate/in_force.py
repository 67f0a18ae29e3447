"""The floor in force: its status, its watch and its history, and replacing it by hand."""

from collections.abc import Callable

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.base import shorten
from closecall.model.classifiers import parse_reference
from closecall.model.floors import FloorInForce
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import notify
from closecall.ui.shared.pages import link
from closecall.ui.shared.sampling import save_cascade, settle_button
from closecall.ui.shared.session import caller, may, store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.url_state import remember
from closecall.workflows.floors.calibration_data import CalibrationData
from closecall.workflows.samples.watch import watches_of

_BADGES = {
    "proven": ":green-badge[:material/verified: Proven]",
    "by_hand": ":gray-badge[By hand]",
    "doubtful": ":orange-badge[:material/help: Doubtful]",
    "stale": ":orange-badge[:material/history: Stale]",
    "broken": ":red-badge[:material/error: Broken]",
}
_LABELS_IN_VIEW = 16
_PERIODS = {"1d": "day", "7d": "week", "30d": "30 days"}


def show(data: CalibrationData) -> None:
    floor, key, may_edit = data.floor, data.version.key, may(Permission.EDIT)
    earlier = [one for one in actions.floors.floor_history(caller(), key) if not one.in_force]
    if floor.status is None and not earlier:
        return
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(_title(floor, "Floor in force") if floor.status else "**No floor in force**")
            if floor.reason or floor.needs_check:
                settle_button(floor, primary=False)
            rechecking = floor.max_error and st.button(
                "Recheck",
                type="tertiary",
                icon=":material/fact_check:",
                help="Test the floor on the traces that came after it was set.",
            )
            if floor.max_error:
                _offer_watch(key)
            elif floor.status == "by_hand" and may_edit:
                _offer_target(floor)
            if (
                floor.agrees_with
                and may_edit
                and st.button("Save its cascade", type="tertiary", icon=":material/alt_route:")
            ):
                save_cascade(key, parse_reference(floor.agrees_with).key)
            if earlier and st.button("History", type="tertiary", icon=":material/history:"):
                _history(floor, earlier)
            if floor.status and may_edit and st.button("Clear", type="tertiary", icon=":material/close:"):
                outcome = "With no floor, every trace goes to review."
                _confirm(
                    floor, "Clear the floor", outcome, lambda: actions.floors.set_floor(caller(), key, None)
                )
        if floor.reason:
            st.markdown(plain(floor.reason))
        else:
            st.caption(plain(floor.summary))
        if floor.by_label:
            _show_label_floors(floor)
        if data.stale and data.stale != floor.reason:
            st.info(plain(data.stale))
        if rechecking:
            found = actions.floors.recheck(caller(), key, **dict(data.scope or {}))
            if found.status != "broken" or floor.status != "broken":
                {"broken": st.error, "holds": st.success}.get(found.status, st.info)(plain(found.summary))


def _show_label_floors(floor: FloorInForce) -> None:
    parts = [
        f"{code(shorten(label))}&nbsp;**{value:g}**" + "&nbsp;:red[stopped]" * (label in floor.broken_labels)
        for label, value in floor.by_label.items()
        if value is not None
    ]
    with st.container(height=72 if len(parts) > _LABELS_IN_VIEW else "content", border=False):
        st.markdown(" &ensp;".join([*parts, ":gray[Any other label always goes to review.]"]))


def _title(floor: FloorInForce, name: str) -> str:
    version = (
        f":blue-badge[Version {floor.version} in production]"
        if floor.in_force
        else f"on version {floor.version}"
    )
    return f"**{name}: {floor.written.lower()}** &nbsp; {version} {_BADGES[floor.status or 'stale']}"


@st.dialog("Earlier floors", width="medium")
def _history(floor: FloorInForce, earlier: list[FloorInForce]) -> None:
    replaced = f" It replaces the {floor.name} on version {floor.version}." if floor.status else ""
    st.caption(
        f"Restoring a floor puts its version back in production, and judges it on today's labels.{replaced}"
    )
    for one in earlier:
        with st.container(border=True, horizontal=True, vertical_alignment="center", wrap=False):
            with st.container(gap=None):
                st.markdown(_title(one, "Floor"))
                st.caption(plain(one.summary.removesuffix(one.reason or "")))
            restoring = may(Permission.EDIT) and st.button(
                "Restore", f"restore_{one.id}", icon=":material/undo:"
            )
        if restoring:
            with showing_errors():
                restore(one)
                remember(classifier=f"{one.classifier}@{one.version}")
                st.rerun()


def restore(floor: FloorInForce) -> None:
    back = actions.floors.restore_floor(caller(), floor.classifier, floor.id or 0)
    notify(f"Version {back.version} is in production, with a {back.name}. {back.reason or ''}")


def _offer_target(floor: FloorInForce) -> None:
    with st.popover("Give it a target", icon=":material/target:", type="tertiary"), showing_errors():
        st.caption(
            "With a target, the floor stops accepting answers if labels show that it misses it.", width=320
        )
        target = st.number_input("Stop if more are wrong than, %", 0.1, 50.0, 5.0, 1.0, "%g")
        if st.button("Set the target", type="primary"):
            ref = f"{floor.classifier}@{floor.version}"
            actions.floors.set_floor(caller(), ref, floor.floor, max_error=f"{target:g}%", model=floor.model)
            st.rerun()


def _offer_watch(key: str) -> None:
    for watch in watches_of(store(), key)[-1:]:
        link("review", "Regular checks", {"sample": str(watch.id)}, ":material/event_repeat:")
        return
    if not may(Permission.EDIT):
        return
    with st.popover("Watch it", icon=":material/event_repeat:", type="tertiary"), showing_errors():
        st.caption(
            "Traffic changes. A watch puts a small fresh sample in Review each period, and tells you if "
            "the floor breaks.",
            width=320,
        )
        with st.container(horizontal=True, width=320):
            size = st.number_input("Traces", 10, 1000, 50, 10)
            every = st.selectbox("Every", list(_PERIODS), 1, _PERIODS.__getitem__)
        if st.button("Start the watch", type="primary"):
            actions.samples.sample(caller(), key, size=size, every=every)
            st.rerun()


def set_by_hand(data: CalibrationData, value: float) -> None:
    """Set a floor with no proof. It asks first, unless that only moves another such floor on the same version."""
    floor, version = data.floor, data.version

    def change() -> None:
        actions.floors.set_floor(caller(), version.ref, value, max_error=floor.max_error, model=data.model)

    if floor.status is None or (floor.status == "by_hand" and version.in_production):
        change()
        st.rerun()
    moves = "" if version.in_production else f", and puts version {version.number} in production"
    _confirm(floor, f"Set {value:g} by hand", f"A floor set by hand promises nothing{moves}.", change)


@st.dialog("Replace the floor in force?")
def _confirm(floor: FloorInForce, action: str, outcome: str, change: Callable[[], object]) -> None:
    st.markdown(plain(floor.summary))
    st.markdown(f"{outcome} You can restore this floor from the history.")
    with st.container(horizontal=True), showing_errors():
        if st.button(action, type="primary"):
            change()
            st.rerun()
        if st.button("Keep it"):
            st.rerun()
