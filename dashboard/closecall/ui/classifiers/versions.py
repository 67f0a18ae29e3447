"""A classifier's versions, each with what changed from the one before."""

import streamlit as st

from closecall.model.classifiers import Version
from closecall.model.values import counted
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.pages import link
from closecall.ui.shared.url_state import remember, whole_number
from closecall.workflows.classifiers.definitions import describe_version, diff_versions

_PAGE = 10


def show(versions: list[Version]) -> None:
    if not versions:
        with empty_state(
            "history", "No version yet", "The first run records the failure modes as version 1."
        ):
            pass
        return
    st.caption(
        "Changing the prompt, options, evidence, engine, or the model that answers publishes a version. "
        "Results stay with the version that gave them."
    )
    shown = whole_number("versions", _PAGE)
    for before, version in list(zip([None, *versions], versions, strict=False))[::-1][:shown]:
        _card(before, version, newest=version is versions[-1])
    if len(versions) > shown:
        st.button("Show older versions", on_click=remember, kwargs={"versions": shown + _PAGE})


def show_text(text: str, language: str) -> None:
    st.code(text, language=language, wrap_lines=True, height=280 if text.count("\n") > 12 else "content")


def _card(before: Version | None, version: Version, newest: bool) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**Version {version.number}**" + (" :blue-badge[newest]" if newest else ""), width="content"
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
        if before is None:
            show_text(describe_version(version), "text")
        elif diff := diff_versions(before, version):
            show_text(diff, "diff")
        else:
            st.caption(
                "It asks the same as the version before, and differs in what answered it or what it learned."
            )
