"""Editing a definition beside a test of it."""

from typing import Any, NamedTuple
from uuid import uuid4

import streamlit as st

from closecall import actions
from closecall.actions.registry import Permission
from closecall.importers.definitions.classifiers import definition_from, to_yaml
from closecall.model.classifiers import Classifier, Version, warnings_for
from closecall.model.definitions import ISSUE_CLASS_KEY, NOUL_LABELS, Definition, Kind, listed
from closecall.model.errors import InputError
from closecall.store.classifiers.catalog import find_version
from closecall.store.compare.mistakes import confusions
from closecall.ui.classifiers import trial
from closecall.ui.classifiers.form import Fields, Form, show_modes
from closecall.ui.classifiers.versions import show_text
from closecall.ui.shared.errors import showing_errors
from closecall.ui.shared.layout import notify
from closecall.ui.shared.pages import go
from closecall.ui.shared.session import caller, needs, store
from closecall.ui.shared.text import message, plain
from closecall.ui.shared.url_state import remember
from closecall.workflows.classifiers.definitions import (
    diff_definitions,
    diff_saved,
    likely_renames,
    new_answerer,
)
from closecall.workflows.classifiers.sharpening import why_not_sharpen

NEW = ""  # Stands for the key of a classifier that is not saved yet.


class _Sitting(NamedTuple):
    """One person's work on one classifier, until they save or discard it."""

    form: Form
    saved: Definition | None  # As it was when the form was filled in.
    theirs: str = ""  # What someone else has saved meanwhile, as a diff.
    clashes: frozenset[str] = frozenset()


def edit(classifier: Classifier, versions: list[Version]) -> None:
    saved = classifier.definition
    start = saved.model_dump(exclude_defaults=True) if saved else _from_results(classifier, versions[-1])
    sitting = _sitting(classifier.key, saved, start)
    if sitting.clashes:
        fields = listed(sorted(field.replace("_", " ") for field in sitting.clashes))
        st.warning(
            f"Someone else saved this classifier while you were editing, and you both changed: {plain(fields)}. "
            "The form keeps your text. Save to replace their changes, which are below, or discard yours.",
            icon=":material/call_merge:",
        )
    elif sitting.theirs:
        st.info(
            "Someone else saved this classifier while you were editing. The form now has their changes and yours.",
            icon=":material/call_merge:",
        )
    if sitting.theirs:
        show_text(sitting.theirs, "diff")
    if saved is None:
        st.caption("These results were imported. Write the prompt to run this classifier on new traces too.")
    elif classifier.floor and classifier.floor.value != saved.min_confidence:
        stays = (
            "Only Calibrate can replace it."
            if classifier.floor.holds_against_definitions
            else "It stays unless you change the minimum confidence here."
        )
        st.caption(f"The {classifier.floor.name} is in force, set outside this definition. {stays}")
    show(sitting.form, classifier.kind, saved, newest=versions[-1] if versions else None)


def sitting_name(key: str) -> str:
    return f"sitting_{key}"


def _sitting(key: str, saved: Definition | None, start: Fields) -> _Sitting:
    """After a save elsewhere the form starts from it, with this person's edits laid over."""
    earlier: _Sitting | None = st.session_state.get(sitting_name(key))
    if earlier and earlier.form.start == start:
        return earlier
    sitting = _Sitting(Form(f"edit_{uuid4().hex}", start, is_new=False), saved)
    if earlier and (edits := earlier.form.edits):
        sitting.form.take_over(edits)
        mine = {"criteria" if field in NOUL_LABELS else field for field in edits}
        clashes = {field for field in mine if earlier.form.start.get(field) != start.get(field)}
        base = earlier.saved
        theirs = diff_saved(base, saved) if base and saved else to_yaml(saved) if saved else ""
        sitting = _Sitting(sitting.form, saved, theirs, earlier.clashes | clashes)
    st.session_state[sitting_name(key)] = sitting
    return sitting


def show(
    form: Form,
    kind: Kind,
    saved: Definition | None = None,
    is_judge: bool = False,
    newest: Version | None = None,
) -> None:
    answered = find_version(store(), newest.key) if newest else None
    mistaken = answered if answered and confusions(store(), answered) else None
    if suggested := st.session_state.pop(f"{form.name}_to_fill", None):
        form.describe(suggested)
    left, right = st.columns([6, 5], gap="medium")
    with left:
        built_in = saved is not None and saved.key == ISSUE_CLASS_KEY
        fields = _built_in_fields(form) if built_in else _fields(form, kind, is_judge)
        draft = _draft(form.finished(fields))
        form.note_first_values()
        _buttons(form, draft, saved, mistaken)
        if isinstance(draft, Definition):
            _show_consequences(draft, saved, newest)
    with right, st.container(border=True):
        # A test needs no name yet.
        named = fields if f"{fields['key']}{fields['name']}".strip() else fields | {"key": "untitled"}
        trial.show(_draft(form.finished(named)), form.name, mistaken)


def _from_results(classifier: Classifier, version: Version) -> Fields:
    described = {label: version.descriptions.get(label) for label in version.distinct_labels}
    fields: dict[str, Any] = {"key": classifier.key, "name": classifier.name, "question": classifier.question}
    return fields | {"options": described, "levels": list(described)}


def _fields(form: Form, kind: Kind, is_judge: bool) -> Fields:
    fields = form.question(kind)
    passing, folded = st.container(), st.expander("Model and evidence")
    if not form.is_new:
        is_judge = folded.checkbox(
            "Judge: a chat model also writes a reason", bool(form.start.get("reason")), **form.keyed("reason")
        )
    fields["reason"] = is_judge
    with passing:
        fields |= form.passing(fields, form.labels(fields))
    with folded:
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
        "This classifier comes with Closecall, and runs on a chat model. "
        "For another prompt, write a classifier on the failure modes."
    )
    return form.start | {"connection": connection, "model": model}


def _draft(fields: Fields) -> Definition | InputError:
    """A fault is shown only once the person tests or saves, not while they are still typing."""
    try:
        return definition_from(fields)
    except InputError as error:
        return error


def _buttons(
    form: Form, draft: Definition | InputError, saved: Definition | None, mistaken: Version | None
) -> None:
    renamed = _ask_renames(form, draft, saved) if saved and isinstance(draft, Definition) else []
    with st.container(horizontal=True):
        save = st.button("Save", type="primary", key=f"{form.name}_save", **needs(Permission.EDIT))
        if saved is not None and draft != saved:
            st.button("Discard changes", on_click=_start_afresh, args=[saved.key])
        if isinstance(draft, Definition):
            name = f"{draft.key}.yaml"
            st.download_button("YAML", to_yaml(draft), name, on_click="ignore", icon=":material/download:")
        may_sharpen = mistaken and not (isinstance(draft, Definition) and why_not_sharpen(draft))
        suggest = may_sharpen and st.button(
            "Suggest descriptions",
            icon=":material/auto_awesome:",
            **needs(
                Permission.EDIT,
                "A chat model drafts descriptions for the labels chosen under Test, or else for the two most confused. "
                "It is sent up to 18 traces, with their gold labels and reviewers' notes. Nothing is saved.",
            ),
        )
    if suggest and mistaken:
        _suggest(form, draft, trial.confused_labels(mistaken))
    if said := st.session_state.get(f"{form.name}_suggested"):
        st.info(plain(said), icon=":material/auto_awesome:")
    if not save:
        return
    with showing_errors():
        if isinstance(draft, InputError):
            raise draft
        outcome = actions.classifiers.save_classifier(
            caller(), draft, must_be_new=form.is_new, renamed=renamed
        )
        notify(outcome.but(production=None).summary)
        _start_afresh(NEW if form.is_new else draft.key)
        tab = "labels" if outcome.new_options else "run" if form.is_new else "definition"
        if form.is_new:
            go("classifiers", {"classifier": draft.key, "tab": tab})
        remember(tab=tab)  # The rest of the URL stays, since it holds the Run tab's cap and choice of traces.
        st.rerun()


def _suggest(form: Form, draft: Definition | InputError, confused: list[str]) -> None:
    with showing_errors({"connect": "add one in Settings"}), st.spinner("Asking the chat model"):
        if isinstance(draft, InputError):
            raise draft
        found = actions.classifiers.sharpen(caller(), draft, confused=confused)
        st.session_state[f"{form.name}_to_fill"] = found.definition
        st.session_state[f"{form.name}_suggested"] = found.summary
        st.rerun()


def _ask_renames(form: Form, draft: Definition, saved: Definition) -> list[str]:
    """Return the dropped options that are only renamed. One whose description changed too may be another label."""
    return [
        old
        for old, new in likely_renames(store(), saved, draft).items()
        if st.checkbox(
            plain(f"{new} is a new name for {old}, and keeps its results and gold labels"),
            draft.options[new] == saved.options[old],
            key=f"{form.name}_renames_{old}_{new}",
        )
    ]


def _start_afresh(key: str) -> None:
    st.session_state.pop(sitting_name(key), None)


def _show_consequences(draft: Definition, saved: Definition | None, newest: Version | None) -> None:
    if warnings := warnings_for(draft):
        st.warning("\n\n".join(map(message, warnings)), icon=":material/warning:")
    if saved is not None and (diff := diff_definitions(saved, draft)):
        st.caption("Saving publishes a new version. Earlier results stay with their version.")
        show_text(diff, "diff")
    elif saved and newest and (answerer := new_answerer(store(), newest, saved, draft)):
        st.caption(
            plain(
                f"Saving publishes a new version, answered by {answerer}. Earlier results stay with their version."
            )
        )
    elif (
        saved
        and newest
        and newest.results
        and (saved.expect, saved.threshold) != (draft.expect, draft.threshold)
    ):
        st.caption("Saving works out pass or fail again for the stored results, at no cost.")
