"""The floor in force: its status, its watch, and taking it away."""

from collections.abc import Callable

import streamlit as st

from closecall import actions
from closecall.model.floors import FloorInForce
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import plain
from closecall.workflows.floors.calibration_data import CalibrationData
from closecall.workflows.samples.watch import watches_of

_BADGES = {
    "proven": ":green-badge[:material/verified: Proven]",
    "by_hand": ":gray-badge[By hand]",
    "doubtful": ":orange-badge[:material/help: Doubtful]",
    "stale": ":orange-badge[:material/history: Stale]",
    "broken": ":red-badge[:material/error: Broken]",
}
_PERIODS = {"1d": "day", "7d": "week", "30d": "30 days"}


def show(data: CalibrationData) -> None:
    floor, key = data.floor, data.version.key
    if floor.status is None:
        return
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**Floor in force: {floor.written.lower()}** &nbsp; {_BADGES[floor.status]}")
            rechecking = floor.max_error and st.button(
                "Recheck", type="tertiary", icon=":material/fact_check:", help="Test it on the traffic since."
            )
            if floor.max_error:
                _offer_watch(key)
            if st.button("Clear", type="tertiary", icon=":material/close:"):
                replace_floor(floor, "Clear the floor", lambda: actions.floors.set_floor(caller(), key, None))
        st.caption(plain(floor.summary.removesuffix(floor.reason or "")))
        if floor.status == "broken":
            st.error(plain(floor.reason), icon=":material/error:")
        elif data.stale:
            st.warning(plain(data.stale), icon=":material/history:")
        if rechecking:
            found = actions.floors.recheck(caller(), data.version.ref, **dict(data.scope or {}))
            if found.status != "broken" or floor.status != "broken":
                {"broken": st.error, "holds": st.success, "undecided": st.info}[found.status](
                    plain(found.summary)
                )


def _offer_watch(key: str) -> None:
    for watch in watches_of(store(), key)[-1:]:
        link("review", "Its watch", {"sample": str(watch.id)}, ":material/event_repeat:")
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


def replace_floor(floor: FloorInForce, action: str, replace: Callable[[], object]) -> None:
    """Asks first if a proof would be lost."""
    if floor.status == "proven":
        _confirm(floor, action, replace)
    else:
        replace()
        st.rerun()


@st.dialog("Give up the proven floor?")
def _confirm(floor: FloorInForce, action: str, replace: Callable[[], object]) -> None:
    st.markdown(plain(f"{floor.summary} Whatever takes its place promises nothing."))
    with st.container(horizontal=True), showing_errors():
        if st.button(action, type="primary"):
            replace()
            st.rerun()
        if st.button("Keep it"):
            st.rerun()
