"""Every classifier at a glance, and loading some from a file."""

import streamlit as st

from closecall.importers.definitions.classifiers import parse_definitions
from closecall.model.definitions import ISSUE_CLASS_KEY
from closecall.model.display import shorten
from closecall.model.numbers import counted
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.runs.deployments import list_deployments
from closecall.ui.classifiers.live_panel import LIVE_BADGES
from closecall.ui.classifiers.versions import show_text
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import empty_state
from closecall.ui.shared.notices import notify
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.workflows.classifiers.definitions import (
    ClassifierSummary,
    diff_definitions,
    diff_saved,
    save_definitions,
    summarise_classifiers,
)


def show() -> None:
    summaries = summarise_classifiers(store())
    if all(summary.key == ISSUE_CLASS_KEY and not summary.results for summary in summaries):
        advice = (
            "A classifier asks one question about each trace, such as its topic or whether the agent was rude. "
            "Describe what you want to measure, and the editor suggests how."
        )
        with empty_state("category", "No classifiers of your own yet", advice):
            link("classifiers", "Write one", {"new": "true"}, ":material/add:")
            link("data", "Import results", icon=":material/upload:")
    states = {deployment.classifier: deployment.state for deployment in list_deployments(store())}
    with st.grid(3, min_column_width=320):
        for summary in summaries:
            _card(summary, states.get(summary.key))


def upload_button() -> None:
    if st.button("Load a file", icon=":material/upload:"):
        _upload()


def _card(summary: ClassifierSummary, live_state: str | None) -> None:
    with st.container(border=True, height="stretch", gap="xsmall"):
        with st.container(
            horizontal=True, vertical_alignment="center", horizontal_alignment="distribute", wrap=False
        ):
            link("classifiers", f"**{plain(shorten(summary.name, 36))}**", {"classifier": summary.key})
            st.badge("built in" if summary.key == ISSUE_CLASS_KEY else summary.kind, color="gray")
        st.text(shorten(" ".join((summary.prompt or "No definition, only results.").split()), 110))
        st.space("stretch")
        st.caption(f"{code(shorten(summary.key))} · {plain(shorten(summary.source))}")
        facts = [counted(summary.results, "result"), counted(summary.versions, "version")]
        facts.append("no floor" if summary.floor is None else f"floor {summary.floor_in_words}")
        badge = f"{LIVE_BADGES[live_state]} " if live_state else ""
        st.caption(badge + (" · ".join(facts) if summary.results else "Not run yet"))


@st.dialog("Load classifiers from a file", width="medium")
def _upload() -> None:
    file = st.file_uploader("A YAML or JSON file with one or more classifiers", max_upload_size=5)
    if file is None:
        return
    with showing_errors():
        definitions = parse_definitions(file.getvalue(), file.name)
        saved_now = {classifier.key: classifier.definition for classifier in list_classifiers(store())}
        for one in definitions:
            if (before := saved_now.get(one.key)) is None:
                st.markdown(f"{code(one.key)} is new: {plain(shorten(one.prompt, 70))}")
            elif diff := diff_saved(before, one):
                outcome = " and publishes a new version" if diff_definitions(before, one) else ""
                st.markdown(f"{code(one.key)} exists. Saving changes it{outcome}:")
                show_text(diff, "diff")
            else:
                st.markdown(f"{code(one.key)} exists, and is the same.")
        if st.button(f"Save {counted(len(definitions), 'classifier')}", type="primary"):
            for saved in save_definitions(store(), definitions):
                notify(saved.summary)
            go("classifiers", {"classifier": definitions[0].key} if len(definitions) == 1 else None)
