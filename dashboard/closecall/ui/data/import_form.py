"""The upload on the Data page: a preview of what would be stored, and a form to correct it."""

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from closecall import actions
from closecall.importers.findings import NotRecognisedError
from closecall.model.base import shorten
from closecall.model.errors import Remedy
from closecall.model.imports import ImportOptions, ImportReport
from closecall.model.values import counted
from closecall.ui.data import import_fields, import_preview
from closecall.ui.data.draft import Draft, id_of
from closecall.ui.shared.errors import on_page, showing_errors
from closecall.ui.shared.session import caller, store
from closecall.ui.shared.text import KIND_NAMES, code, message, plain
from closecall.workflows.data.importing import (
    Preview,
    unused_dataset,
)

_ROUND, _REPORT, _DRAFT = "import_round", "import_report", "import_draft"
_SWITCHES = {
    "skip_bad": ("Skip rejected rows", "Import the rest when some rows are bad or conflict."),
    "replace": ("Replace conflicting rows", "Overwrite what is stored for the same trace."),
    "random": (
        "Gold labels are a random draw",
        "Tick this if only some traces have a gold label, and those traces were picked at random.",
    ),
    "not_random": (
        "Gold labels were hand-picked",
        "Tick this if someone chose which traces to label. On their own, such labels cannot measure accuracy.",
    ),
    "expected_as_gold": ("Take expected labels as gold", "For a set of inputs whose right label is known."),
}
_CONTROLS = (
    {name: f"tick {title}" for name, (title, _) in _SWITCHES.items()}
    | {
        "classifier": "fill in Classifier",
        "dataset": "fill in Dataset",
        "reviewer": "fill in Reviewer",
        "kind": "set Kind under Options",
    }
    | import_fields.CONTROLS
)


def uploader() -> list[UploadedFile]:
    return st.file_uploader(
        "Drop files here: CSV, TSV, JSON, JSONL, Parquet or xlsx, gzipped or not",
        accept_multiple_files=True,
        key=f"import_files_{st.session_state.get(_ROUND, 0)}",
    )


def last_report() -> ImportReport | None:
    report: ImportReport | None = st.session_state.get(_REPORT)
    return report


def forget_report() -> None:
    """What it says was added may be gone."""
    st.session_state.pop(_REPORT, None)


def show(uploads: list[UploadedFile]) -> None:
    forget_report()
    draft: Draft | None = st.session_state.get(_DRAFT)
    if draft is None or draft.id != id_of(uploads):
        draft = Draft(uploads, _as_control)
        draft.start()
        st.session_state[_DRAFT] = draft
    draft.refresh()
    _show_remembered(draft)

    form, view = st.columns([2, 3], border=True)
    with form:
        _show_names(draft)
        import_fields.show_mapping(draft)
        _show_options(draft)
    with view:
        import_fields.show_asked(draft)
        if isinstance(draft.outcome, Preview):
            with import_preview.show(draft.outcome, _as_control):
                _show_action(draft, draft.outcome.report)
        elif isinstance(draft.outcome, NotRecognisedError) and draft.outcome.reason:
            _show_unrecognised(draft, draft.outcome)
        elif draft.outcome:
            st.error(message(draft.outcome.told(_as_control)), icon=":material/error:")
            st.caption("Correct the form, or remove the file above and upload another.")


def _show_unrecognised(draft: Draft, error: NotRecognisedError) -> None:
    """List the file's fields, and offer the mapping that reads its first rows."""
    seen = next((one for one in draft.seen if error.path and one.name == error.path.name), draft.seen[0])
    suggested = {
        path: import_fields.title_of(name)
        for name, paths in {**error.recognised, **error.suggested.get("mapping", {})}.items()
        for path in paths.split(",")
    }
    advice = (
        "Use the suggested fields, or choose your own under Columns."
        if error.suggested
        else "Say what each field holds under Columns."
    )
    st.info(message(f"{seen.name}: {error.reason} {advice}"), icon=":material/info:")
    if seen.examples:
        rows = [
            {"Field": path, "First value": value}
            | ({"Suggested as": suggested.get(path, "")} if suggested else {})
            for path, value in seen.examples.items()
        ]
        st.dataframe(rows, hide_index=True, height="content" if len(rows) <= 12 else 460)
    if error.doubt:
        st.caption(f":material/info: {message(error.doubt)}")
    with st.container(horizontal=True):
        if error.suggested:
            st.button(
                "Use the suggested fields", type="primary", on_click=draft.take_suggestion, args=(error,)
            )
        for field in (
            r.value[:-1]
            for r in error.other_remedies
            if r.option == "map" and r.value and r.value.endswith("=")
        ):
            at = draft.seen.index(seen)
            mapping = draft.files[at].mapping | {field: ""}
            st.button("Preview it as it is", on_click=draft.change, args=(at,), kwargs={"mapping": mapping})


def _show_remembered(draft: Draft) -> None:
    if not (remembered := draft.remembered) or not isinstance(draft.outcome, Preview):
        return
    earlier = remembered.earlier
    # Named after its file, the earlier classifier may be this one in another week, or a rival.
    offered = earlier.classifiers[0] if len(earlier.classifiers) == 1 else None
    offered = None if offered in draft.outcome.report.classifiers or earlier.options.classifier else offered
    is_filled = remembered.options != ImportOptions()
    if not (offered or is_filled):
        return

    def start_afresh() -> None:
        draft.remembered = None
        draft.fill(ImportOptions())

    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        text = f":material/history: These are the columns of {plain(earlier.source)} (import {earlier.id})."
        st.markdown(text + " The form is filled in as it was then." * is_filled, width="stretch")
        if offered:
            st.button(f"Add to {code(offered)}", on_click=draft.enter, kwargs={"classifier": offered})
        if is_filled:
            st.button("Start afresh", on_click=start_afresh)


def _as_control(remedy: Remedy) -> str:
    if remedy.option == "map":
        field, _, column = (remedy.value or "").partition("=")
        choice = {"COLUMN": "its column", "PATH": "its column", "": import_fields.LEFT_OUT}.get(
            column, repr(column)
        )
        return f"pick {choice} under {import_fields.title_of(field)}"
    if remedy.option == "encoding" and remedy.value != "NAME":
        return f"pick {remedy.value} under Encoding above"
    return on_page(remedy, _CONTROLS)


def _show_names(draft: Draft) -> None:
    found = draft.outcome.report.classifiers if isinstance(draft.outcome, Preview) else []
    left, right = st.columns(2)
    left.text_input(
        "Classifier",
        key=draft.key("classifier"),
        placeholder=", ".join(found[:5]),
        help="Whose answers these are. Left empty, it comes from a column or the file's name.",
    )
    right.text_input(
        "Dataset", key=draft.key("dataset"), placeholder="default", help="Ids are unique within a dataset."
    )
    if "reviewer" in draft.asked or "reviewer" in (
        remedy.option for remedy in getattr(draft.outcome, "remedies", ())
    ):
        draft.asked.add("reviewer")
        st.text_input("Reviewer", key=draft.key("reviewer"), placeholder="Who filled in this sheet")


def _show_options(draft: Draft) -> None:
    with st.expander("Options"):
        for name in ("random", "not_random", "expected_as_gold"):
            _switch(draft, name)
        left, right = st.columns(2)
        left.text_input(
            "Question", key=draft.key("question"), help="Classifiers on one question share their gold labels."
        )
        right.selectbox(
            "Kind", KIND_NAMES, None, KIND_NAMES.__getitem__, key=draft.key("kind"), placeholder="Detect"
        )
        import_fields.show_unasked(draft)


def _switch(draft: Draft, name: str) -> None:
    st.checkbox(_SWITCHES[name][0], key=draft.key(name), help=_SWITCHES[name][1])


def _show_action(draft: Draft, report: ImportReport) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = st.button("Import", type="primary", icon=":material/upload:", disabled=report.refused)
        for name, needed in (("skip_bad", report.rejected), ("replace", report.conflicts)):
            if needed or st.session_state.get(draft.key(name)):
                _switch(draft, name)
        if report.conflicts or report.overwritten.traces:
            fresh = unused_dataset(store(), draft.uploads[0].name)
            st.button(
                f"Use a new dataset, {code(shorten(fresh, 24))}",
                help="For other traces that happen to have the same ids. Nothing is overwritten.",
                on_click=draft.enter,
                kwargs={"dataset": fresh, "replace": False},
            )
    if not pressed:
        return
    bar = st.progress(0.0, "Reading")

    def advance(done: int, total: int | None) -> None:
        bar.progress(
            done / total if total else 1.0, "Reading" if total else f"Storing {counted(done, 'row')}"
        )

    with showing_errors(), draft.saved() as paths, st.spinner("Importing", show_time=True):
        options, importer = draft.options(), caller(progress=advance, wording=draft.word)
        done = actions.data.import_file.call_with(importer, dict(options), path=paths, map=options.mapping)
        if done.stored:
            st.session_state.update({_REPORT: done, _ROUND: st.session_state.get(_ROUND, 0) + 1})
            del st.session_state[_DRAFT]
        elif isinstance(draft.outcome, Preview):  # Rejected rows lay past the part that was previewed.
            draft.outcome = Preview(done, draft.outcome.sample, is_partial=False)
        st.rerun()
    bar.empty()
