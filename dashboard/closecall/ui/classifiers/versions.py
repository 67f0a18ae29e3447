"""A classifier's versions, each with what changed from the one before."""

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.model.classifiers import UNCALIBRATED_FLOOR, Classifier, Version
from closecall.model.floors import FloorInForce
from closecall.model.values import counted
from closecall.ui.calibrate.in_force import restore
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import caller, needs
from closecall.ui.shared.url_state import remember, whole_number
from closecall.workflows.classifiers.definitions import describe_version, diff_versions

_PAGE = 10


def show(versions: list[Version]) -> None:
    if not versions:
        empty_state("history", "No version yet", "The first run records the failure modes as version 1.")
        return
    st.caption(
        "Changing the prompt, options, evidence, engine, or the model that answers publishes a version. "
        "Results stay with the version that gave them."
    )
    shown = whole_number("versions", _PAGE)
    history = actions.floors.floor_history(caller(), versions[0].key)
    last_floors = {floor.version: floor for floor in reversed(history)}
    for before, version in list(zip([None, *versions], versions, strict=False))[::-1][:shown]:
        _card(before, version, version is versions[-1], last_floors.get(version.number))
    if len(versions) > shown:
        st.button("Show older versions", on_click=remember, kwargs={"versions": shown + _PAGE})


def show_what_would_ship(classifier: Classifier, latest: Version) -> None:
    """Say so when `decide` does not use the version last saved, and offer the step that would change that."""
    floor, is_cascade = classifier.floor, bool(latest.outline.cascade)
    if latest.in_production or not (floor or is_cascade):
        return
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        steps = "apply a floor to it" if latest.results else "run it and then apply a floor to it"
        st.markdown(
            f"**Production has not changed:** it uses version {floor.version}. "
            f"To ship version {latest.number}, {steps}."
            if floor
            else "**This cascade has no floor,** so every decision goes to review. Prove one, or set one by hand.",
            width="stretch",
        )
        if latest.results:
            link(
                "calibrate",
                f"Calibrate version {latest.number}",
                {"classifier": latest.ref},
                ":material/tune:",
            )
        elif not latest.outline.function:
            link(
                "classifiers",
                f"Run version {latest.number}",
                {"classifier": latest.key, "tab": "run"},
                ":material/play_arrow:",
            )
        if is_cascade:
            with st.popover("Set a floor by hand", **needs(Permission.EDIT)), showing_errors():
                st.caption(
                    "Answers below the floor go to review. Set by hand, it says nothing of how many others are wrong.",
                    width=320,
                )
                value = st.number_input("Least confidence", 0.0, 1.0, UNCALIBRATED_FLOOR, 0.05)
                if st.button("Set it", type="primary"):
                    actions.floors.set_floor(caller(), latest.ref, round(value, 4))
                    st.rerun()


def show_text(text: str, language: str) -> None:
    st.code(text, language=language, wrap_lines=True, height=280 if text.count("\n") > 12 else "content")


def _card(before: Version | None, version: Version, newest: bool, floor: FloorInForce | None) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**Version {version.number}**"
                + " :gray-badge[newest]" * newest
                + " :blue-badge[in production]" * version.in_production,
                width="content",
            )
            st.caption(
                f"{version.created_at:%Y-%m-%d %H:%M} UTC" + ("" if version.results else " · no results")
            )
            if version.results:
                link(
                    "results",
                    counted(version.results, "result"),
                    {"classifier": version.ref},
                    ":material/table_rows:",
                )
            if version.results and before and before.results:
                pair = {"classifier": before.ref, "other": version.ref}
                link("compare", f"Compare with version {before.number}", pair, ":material/compare_arrows:")
            if floor and not version.in_production:
                with st.popover(
                    "Put it back in production",
                    icon=":material/undo:",
                    type="tertiary",
                    **needs(Permission.EDIT),
                ):
                    st.caption(
                        f"This restores its {floor.name}, judged on today's labels, in place of the floor in force.",
                        width=320,
                    )
                    if st.button("Restore it", f"restore_{floor.id}", type="primary"):
                        restore(floor)
                        st.rerun()
        if before is None:
            show_text(describe_version(version), "text")
        elif diff := diff_versions(before, version):
            show_text(diff, "diff")
        else:
            st.caption(
                "This version asks the same as the one before. Its model, or what it learned, is different."
            )
