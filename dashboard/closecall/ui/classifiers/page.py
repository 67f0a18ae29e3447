"""Classifiers: what do I ask?"""

import streamlit as st

from closecall.importers.definitions.classifiers import to_yaml
from closecall.model.catalog import Classifier
from closecall.model.definitions import FAILURE_MODE_QUESTION
from closecall.model.errors import NotFoundError
from closecall.model.numbers import counted
from closecall.model.references import parse_reference
from closecall.store.classifiers.catalog import find_classifier, list_versions
from closecall.ui.classifiers import editor, label_editor, listing, live_panel, new, run_panel, versions
from closecall.ui.shared.errors import error_markdown, showing_errors
from closecall.ui.shared.layout import empty_state, header
from closecall.ui.shared.notices import show_notices
from closecall.ui.shared.pages import go, link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, plain
from closecall.ui.shared.url_state import synced

_PURPOSE = "The questions that you ask about each trace."


def show() -> None:
    if key := parse_reference(st.query_params.get("classifier", "")).key:
        _show_one(key)
    elif "new" in st.query_params:
        new.show()
    else:
        _show_all()


def _show_all() -> None:
    with header("Classifiers", _PURPOSE):
        listing.upload_button()
        if st.button("New classifier", type="primary", icon=":material/add:"):
            go("classifiers", {"new": "true"})
    view = _pick_tab({"list": "Classifiers", "modes": "Failure modes"})
    show_notices()
    if view == "list":
        listing.show()
    else:
        label_editor.show(FAILURE_MODE_QUESTION)


def _show_one(key: str) -> None:
    try:
        classifier = find_classifier(store(), key)
    except NotFoundError as error:
        with header("Classifiers", _PURPOSE):
            pass
        with empty_state(
            "search_off",
            "No such classifier",
            error_markdown(error, {"classifiers": "choose All classifiers"}),
        ):
            link("classifiers", "All classifiers", icon=":material/arrow_back:")
        return
    published = list_versions(store(), key)
    results = sum(version.results for version in published)
    with header(plain(classifier.name), _facts(classifier, results)):
        link("classifiers", "All classifiers", icon=":material/arrow_back:")
        if results:
            link("results", "Results", {"classifier": key}, ":material/table_rows:")
            link("calibrate", "Calibrate", {"classifier": key}, ":material/tune:")
    tabs = {"definition": "Definition", "run": "Run", "versions": "Versions", "labels": "Labels"}
    saved = classifier.definition
    if saved is None or saved.function:
        del tabs["run"]
    if classifier.kind != "choice":
        del tabs["labels"]
    tab = _pick_tab(tabs)
    show_notices()
    if tab == "definition" and saved and saved.function:
        st.caption(
            "This classifier is a Python function, and the dashboard runs nobody's code. Edit its file, then use "
            f"{code('closecall add FILE')} and {code(f'closecall run {key}')}."
        )
        versions.show_text(to_yaml(saved), "yaml")
    elif tab == "definition" and saved and saved.cascade:
        st.caption(
            "A cascade asks these in turn, and stops at the first answer that meets its classifier's floor. "
            "Editing one of them, or moving a floor, publishes a new version of it."
        )
        versions.show_text(to_yaml(saved), "yaml")
    elif tab == "definition":
        editor.edit(classifier, published)
    elif tab == "versions":
        versions.show(published)
    elif tab == "labels":
        label_editor.show(classifier.question)
    else:
        # Streamlit matches elements by position, so one that moves shows twice until the rerun ends.
        for panel in (run_panel.backfill_panel, live_panel.live_panel, run_panel.run_history):
            with st.container(), showing_errors():
                panel(classifier)


def _facts(classifier: Classifier, results: int) -> str:
    facts = [code(classifier.key), classifier.kind, counted(results, "result")]
    facts.append(classifier.floor.name if classifier.floor else "no floor yet")
    if classifier.question != classifier.key:
        facts.append(f"shares the human labels of {code(classifier.question)}")
    return " · ".join(facts)


def _pick_tab(titles: dict[str, str]) -> str:
    """Only the chosen tab is drawn, and the URL keeps the choice."""
    tab = st.query_params.get("tab", "")
    tab = tab if tab in titles else next(iter(titles))
    st.segmented_control(
        "View",
        list(titles),
        format_func=titles.__getitem__,
        required=True,
        label_visibility="collapsed",
        **synced("tab", tab),
    )
    return tab
