"""Editing a definition beside a test of it."""

import hashlib
from typing import Any

import streamlit as st

from closecall.importers.definitions.classifiers import definition_from, to_yaml
from closecall.model.catalog import Classifier, Version
from closecall.model.definition_warnings import warnings_for
from closecall.model.definitions import ISSUE_CLASS_KEY, Definition, Kind
from closecall.model.errors import InputError
from closecall.model.numbers import decimal
from closecall.ui.classifiers import trial
from closecall.ui.classifiers.form import Fields, Form, show_modes
from closecall.ui.classifiers.versions import show_text
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.notices import notify
from closecall.ui.shared.pages import go
from closecall.ui.shared.session import store
from closecall.ui.shared.text import message
from closecall.workflows.classifiers.definitions import diff_definitions, save_definition

_RESTARTS = "editor_restarts"


def edit(classifier: Classifier, versions: list[Version]) -> None:
    saved = classifier.definition
    start = saved.model_dump(exclude_defaults=True) if saved else _from_results(classifier, versions[-1])
    # A save, here or elsewhere, starts the form afresh.
    stamp = hashlib.sha256(repr([start, st.session_state.get(_RESTARTS)]).encode()).hexdigest()[:12]
    if saved is None:
        st.caption("These results were imported. Write the prompt to run this classifier on new traces too.")
    elif classifier.floor and classifier.floor.value != saved.min_confidence:
        st.caption(
            f"The floor in force is {decimal(classifier.floor.value)}, set outside this definition. "
            "It stays unless you change the minimum confidence here."
        )
    show(Form(f"edit_{stamp}", start, is_new=False), classifier.kind, saved)


def show(form: Form, kind: Kind, saved: Definition | None = None, is_judge: bool = False) -> None:
    left, right = st.columns([6, 5], gap="medium")
    with left:
        built_in = saved is not None and saved.key == ISSUE_CLASS_KEY
        fields = _built_in_fields(form) if built_in else _fields(form, kind, is_judge)
        draft = _draft(form.finished(fields))
        _buttons(form, draft, saved)
        if isinstance(draft, Definition):
            _show_consequences(draft, saved)
    with right, st.container(border=True):
        # A test needs no name yet.
        named = fields if f"{fields['key']}{fields['name']}".strip() else fields | {"key": "untitled"}
        trial.show(_draft(form.finished(named)), form.name)


def _from_results(classifier: Classifier, version: Version) -> Fields:
    described = {label: version.descriptions.get(label) for label in version.distinct_labels}
    fields: dict[str, Any] = {"key": classifier.key, "name": classifier.name, "question": classifier.question}
    return fields | {"options": described, "levels": list(described)}


def _fields(form: Form, kind: Kind, is_judge: bool) -> Fields:
    fields = form.question(kind)
    if not form.is_new:
        is_judge = st.checkbox(
            "Judge: a chat model also writes a reason", bool(form.start.get("reason")), **form.keyed("reason")
        )
    fields["reason"] = is_judge
    fields |= form.passing(fields, form.labels(fields))
    with st.expander("Model and evidence"):
        return fields | form.running(fields)


def _built_in_fields(form: Form) -> Fields:
    st.markdown(f"**Prompt**  \n{form.start['prompt']}")
    show_modes()
    first, second = st.columns(2)
    with first:
        connection = form.connection()
    with second:
        model = form.model()
    st.caption(
        "It is built in and runs on a chat model. For another prompt, write a classifier on the failure modes."
    )
    return form.start | {"connection": connection, "model": model}


def _draft(fields: Fields) -> Definition | InputError:
    """A fault is shown only once the person tests or saves, not while they are still typing."""
    try:
        return definition_from(fields)
    except InputError as error:
        return error


def _buttons(form: Form, draft: Definition | InputError, saved: Definition | None) -> None:
    with st.container(horizontal=True):
        save = st.button("Save", type="primary", key=f"{form.name}_save")
        if saved is not None and draft != saved:
            st.button("Discard changes", on_click=_start_afresh)
        if isinstance(draft, Definition):
            name = f"{draft.key}.yaml"
            st.download_button("YAML", to_yaml(draft), name, on_click="ignore", icon=":material/download:")
    if not save:
        return
    with showing_errors():
        if isinstance(draft, InputError):
            raise draft
        outcome = save_definition(store(), draft, must_be_new=form.is_new)
        notify(outcome.summary)
        _start_afresh()
        go("classifiers", {"classifier": draft.key} | ({"tab": "run"} if form.is_new else {}))


def _start_afresh() -> None:
    st.session_state[_RESTARTS] = st.session_state.get(_RESTARTS, 0) + 1


def _show_consequences(draft: Definition, saved: Definition | None) -> None:
    if warnings := warnings_for(draft):
        st.warning("\n\n".join(map(message, warnings)), icon=":material/warning:")
    if saved is not None and (diff := diff_definitions(saved, draft)):
        st.caption("Saving publishes a new version. Earlier results stay with theirs.")
        show_text(diff, "diff")
