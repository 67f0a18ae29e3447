"""Classifiers: what do I ask?"""

from collections.abc import Callable
from functools import partial

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.importers.definitions.classifiers import parse_definitions, to_yaml
from closecall.model.base import shorten
from closecall.model.classifiers import Classifier, Version, parse_reference
from closecall.model.definitions import FAILURE_MODE_QUESTION, ISSUE_CLASS_KEY
from closecall.model.errors import NotFoundError
from closecall.model.values import counted
from closecall.store.classifiers.catalog import (
    default_versions,
    find_classifier,
    list_classifiers,
    list_versions,
)
from closecall.ui.classifiers import editor, label_editor, live_panel, new, next_steps, run_panel, versions
from closecall.ui.classifiers.live_panel import LIVE_BADGES, refresh_interval
from closecall.ui.classifiers.versions import show_text
from closecall.ui.shared.drawing import component
from closecall.ui.shared.errors import error_markdown, showing_errors
from closecall.ui.shared.layout import empty_state, header, notify, tabs
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import KIND_NAMES, code, plain
from closecall.workflows.classifiers.definitions import (
    ClassifierSummary,
    describe_results,
    diff_definitions,
    diff_saved,
)

_FLOOR_COLORS = {
    "proven": "green",
    "by_hand": "gray",
    "doubtful": "orange",
    "stale": "orange",
    "broken": "red",
}


def _show_listing() -> None:
    summaries = actions.classifiers.classifiers(caller())
    if all(summary.key == ISSUE_CLASS_KEY and not summary.results for summary in summaries):
        advice = "Describe what you want to measure, such as the topic or whether the agent was rude."
        with empty_state("category", "No classifiers of your own yet", advice):
            link("classifiers", "Write one", {"new": "true"}, ":material/add:")
            link("data", "Import results", icon=":material/upload:")
    st.fragment(_show_cards, run_every=refresh_interval())()


@showing_errors()
def _show_cards() -> None:
    states = {deployment.classifier: deployment.state for deployment in actions.runs.live(caller())}
    with st.grid(3, min_column_width=320):
        for summary in actions.classifiers.classifiers(caller()):
            _card(summary, states.get(summary.key))


def _card(summary: ClassifierSummary, live_state: str | None) -> None:
    """The key is the title, since that is the name on every other page."""
    with st.container(border=True, height="stretch", gap="xsmall"):
        with st.container(
            horizontal=True, vertical_alignment="center", horizontal_alignment="distribute", wrap=False
        ):
            link("classifiers", f"**{plain(shorten(summary.key, 36))}**", {"classifier": summary.key})
            st.badge(KIND_NAMES[summary.kind], color="gray")
        st.text(shorten(" ".join((summary.prompt or "No definition, only results.").split()), 110))
        st.space("stretch")
        source = summary.source.replace("chat connection", "runs on a chat model")
        names = [summary.name] * (summary.name != summary.key)
        st.caption(plain(" · ".join(shorten(one, 60) for one in [*names, source])))
        facts = (
            [summary.results_in_words, counted(summary.versions, "version")]
            if summary.results
            else ["Not run yet"]
        )
        if summary.production_version and summary.versions > 1:
            facts.append(f"v{summary.production_version} in production")
        badges = [LIVE_BADGES[live_state]] if live_state else []
        if summary.floor_status:
            badges.append(f":{_FLOOR_COLORS[summary.floor_status]}-badge[Floor {summary.floor_in_words}]")
        st.markdown(" ".join([*badges, f":small[:gray[{' · '.join(facts)}]]"]))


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
            for saved in actions.classifiers.add(caller(), list(definitions)):
                notify(saved.but(production=None).summary)
            go("classifiers", {"classifier": definitions[0].key} if len(definitions) == 1 else None)


_PURPOSE = "A classifier is a model that answers one question about each trace."


def show() -> None:
    component("classifiers/back_to_list")(key="back_to_list", height=0)
    if key := parse_reference(st.query_params.get("classifier", "")).key:
        _show_one(key)
    elif "new" in st.query_params:
        new.show()
    else:
        _show_all()


def _show_all() -> None:
    with header("Classifiers", _PURPOSE):
        if st.button("Load a definition", icon=":material/upload:", **needs(Permission.EDIT)):
            _upload()
        if st.button("New classifier", type="primary", icon=":material/add:", **needs(Permission.EDIT)):
            go("classifiers", {"new": "true"})
    tabs({"Classifiers": _show_listing, "Failure modes": partial(label_editor.show, FAILURE_MODE_QUESTION)})


def _show_one(key: str) -> None:
    try:
        classifier = find_classifier(store(), key)
    except NotFoundError as error:
        header("Classifiers", _PURPOSE)
        with empty_state(
            "search_off",
            "No such classifier",
            error_markdown(error, {"classifiers": "choose All classifiers"}),
        ):
            link("classifiers", "All classifiers", icon=":material/arrow_back:")
        return
    published = list_versions(store(), key)
    st.fragment(_show_header, run_every=refresh_interval(key))(classifier)
    with st.container(), showing_errors():  # It keeps its place, whether or not there is anything to say.
        if published:
            versions.show_what_would_ship(classifier, max(published, key=lambda one: one.last_saved))
        next_steps.show(published)
    views: dict[str, Callable[[], None]] = {"Definition": partial(_show_definition, classifier, published)}
    if classifier.definition and not classifier.definition.function:
        views["Run"] = partial(_show_run, classifier)
    views["Versions"] = partial(versions.show, published)
    if classifier.kind == "choice":
        views["Labels"] = partial(label_editor.show, classifier.question)
    tabs(views)


def _show_definition(classifier: Classifier, published: list[Version]) -> None:
    saved = classifier.definition
    if not saved or not (saved.function or saved.cascade):
        editor.edit(classifier, published)
        return
    st.caption(
        "This classifier is a Python function, and the dashboard runs nobody's code. Edit its file, then use "
        f"{code('closecall add FILE')} and {code(f'closecall run {saved.key}')}."
        if saved.function
        else "A cascade asks these in turn, and stops at the first answer that meets its classifier's floor. "
        "Editing one of them, or moving a floor, publishes a new version of the cascade."
    )
    show_text(to_yaml(saved), "yaml")


def _show_run(classifier: Classifier) -> None:
    # Streamlit matches elements by position, so one that moves shows twice until the rerun ends.
    for panel in (run_panel.backfill_panel, live_panel.live_panel, run_panel.run_history):
        with st.container(), showing_errors():
            panel(classifier)


@showing_errors()
def _show_header(classifier: Classifier) -> None:
    published = list_versions(store(), classifier.key)
    with header(plain(classifier.name), _facts(classifier, published)):
        link("classifiers", "All classifiers", icon=":material/arrow_back:")
        if any(version.results for version in published):
            link("results", "Results", {"classifier": classifier.key}, ":material/table_rows:")
            link("calibrate", "Calibrate", {"classifier": classifier.key}, ":material/tune:")


def _facts(classifier: Classifier, published: list[Version]) -> str:
    facts = [code(classifier.key), KIND_NAMES[classifier.kind]]
    facts += [
        describe_results(one.results, one.number, len(published)) for one in default_versions(published)
    ]
    floor = classifier.floor
    facts.append(f"version {floor.version} in production, with a {floor.name}" if floor else "no floor yet")
    if classifier.question != classifier.key:
        facts.append(f"shares the gold labels of {code(classifier.question)}")
    return " · ".join(facts)
