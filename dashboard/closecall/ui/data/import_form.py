"""The upload on the Data page: a preview of what would be stored, and a form to correct it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from closecall.importers.tables.recognition import NotRecognisedError
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import FIELDS, ImportOptions, ImportReport
from closecall.model.numbers import counted
from closecall.store.engine.scratch import ScratchFolder, explaining_no_room
from closecall.ui.data import import_preview
from closecall.ui.shared.errors import on_page, showing_errors
from closecall.ui.shared.session import store
from closecall.ui.shared.text import code, message, plain, shorten
from closecall.workflows.data.importing import (
    Preview,
    Remembered,
    import_files,
    preview_files,
    recall,
    unused_dataset,
)

_ROUND, _REPORT, _DRAFT = "import_round", "import_report", "import_draft"
_LEFT_OUT = "(none)"
_USUAL_FIELDS = ("id", "input", "choice", "confidence", "probabilities", "gold")
_TITLES = {"gold": "Gold label", "duration_ms": "Duration", "min_confidence": "minConfidence"}
_SWITCHES = {
    "skip_bad": ("Skip rejected rows", "Import the rest when some rows are bad or conflict."),
    "replace": ("Replace conflicting rows", "Overwrite what is stored for the same trace."),
    "random": (
        "Gold labels are a random draw",
        "Say so if only some traces have one, and chance chose which.",
    ),
    "not_random": (
        "Gold labels were hand-picked",
        "They count for an estimate only where a sample reaches them.",
    ),
    "expected_as_gold": ("Take expected labels as gold", "For a set of inputs whose right label is known."),
}
_CONTROLS = {name: f"tick {title}" for name, (title, _) in _SWITCHES.items()} | {
    "classifier": "fill in Classifier",
    "dataset": "fill in Dataset",
    "kind": "set Kind under Options",
    "score_range": "fill in Score range under Options",
    "encoding": "fill in Encoding under Options",
    "sheet": "fill in Sheet under Options",
    "day_first": "pick Day first under Options",
    "month_first": "pick Month first under Options",
}
_DATE_ORDERS = {"Detect": None, "Day first": True, "Month first": False}


class _Draft:
    """The form's state for one set of uploaded files."""

    def __init__(self, files: str) -> None:
        self.files = files
        self.mapping: dict[str, str] = {}
        self.columns: list[str] = []
        self.previewed: ImportOptions | None = None
        self.outcome: Preview | InputError | None = None
        self.is_new = True
        self.remembered: Remembered | None = None

    @property
    def first_columns(self) -> list[str]:
        return self.outcome.report.files[0].columns if isinstance(self.outcome, Preview) else self.columns

    def fill(self, options: ImportOptions) -> None:
        """Put these options in the form."""
        self.mapping = dict(options.mapping)
        dates = next(words for words, day_first in _DATE_ORDERS.items() if day_first is options.day_first)
        scale = "{:g}:{:g}".format(*options.score_range) if options.score_range else ""
        values = {name: getattr(options, name) or "" for name in ("classifier", "question", "dataset")}
        values |= {name: getattr(options, name) for name in ("kind", *_SWITCHES)}
        for name, value in (values | {"dates": dates, "score_range": scale}).items():
            st.session_state[self.key(name)] = value

    def enter(self, **values: object) -> None:
        st.session_state.update({self.key(name): value for name, value in values.items()})

    def key(self, name: str) -> str:
        return f"import_{name}_{self.files}"

    def options(self) -> ImportOptions:
        names = ("classifier", "question", "dataset", "kind", "score_range", "encoding", "sheet", *_SWITCHES)
        values: dict[str, Any] = {name: st.session_state.get(self.key(name)) for name in names}
        values = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        day_first = _DATE_ORDERS[st.session_state.get(self.key("dates"), "Detect")]
        chosen = {name: value for name, value in values.items() if value}
        return ImportOptions.parse(chosen | {"mapping": self.mapping, "day_first": day_first})


def uploader() -> list[UploadedFile]:
    return st.file_uploader(
        "Import CSV, TSV, JSON, JSONL, Parquet or xlsx files, gzipped or not",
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
    files = "-".join(upload.file_id for upload in uploads)
    if _DRAFT not in st.session_state or st.session_state[_DRAFT].files != files:
        st.session_state[_DRAFT] = _Draft(files)
    draft: _Draft = st.session_state[_DRAFT]
    _refresh(draft, uploads)
    if draft.is_new:
        draft.is_new, draft.remembered = False, recall(store(), uploads[0].name, draft.first_columns)
        if draft.remembered:
            draft.fill(draft.remembered.options)
            _refresh(draft, uploads)
    _show_remembered(draft)

    form, view = st.columns([2, 3], border=True)
    with form:
        _show_names(draft)
        _show_mapping(draft)
        _show_options(draft)
    with view:
        if isinstance(draft.outcome, Preview):
            import_preview.show(draft.outcome, _as_control)
            _show_action(draft, draft.outcome.report, uploads)
        elif isinstance(draft.outcome, NotRecognisedError) and draft.columns:
            st.info(message(draft.outcome.told(_as_control)), icon=":material/info:")
        elif draft.outcome:
            st.error(message(draft.outcome.told(_as_control)), icon=":material/error:")
            st.caption("Correct the form on the left, or remove the file above and upload another.")


def _show_remembered(draft: _Draft) -> None:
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
        choice = {"COLUMN": "its column", "": _LEFT_OUT}.get(column, repr(column))
        return f"pick {choice} under {_title(field)}"
    return on_page(remedy, _CONTROLS)


def _refresh(draft: _Draft, uploads: list[UploadedFile]) -> None:
    try:
        options = draft.options()
        if options == draft.previewed:
            return
        with st.spinner("Reading"), _saved(uploads) as paths:
            draft.outcome = preview_files(store(), paths, options, _as_control)
        draft.previewed = options
        draft.columns = list(dict.fromkeys(name for f in draft.outcome.report.files for name in f.columns))
    except InputError as error:
        draft.outcome, draft.previewed = error.with_traceback(None), None
        if isinstance(error, NotRecognisedError):
            draft.columns = error.columns


@contextmanager
def _saved(uploads: list[UploadedFile]) -> Iterator[list[Path]]:
    with explaining_no_room(), ScratchFolder() as folder:
        paths = []
        for position, upload in enumerate(uploads):
            name = re.sub(r"[^\w .()+-]", "_", upload.name)[-60:].lstrip(". ") or "upload"
            paths.append(folder / str(position) / name)
            paths[-1].parent.mkdir()
            paths[-1].write_bytes(upload.getvalue())
        yield paths


def _show_names(draft: _Draft) -> None:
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


def _show_mapping(draft: _Draft) -> None:
    if not draft.columns:
        return
    files = draft.outcome.report.files if isinstance(draft.outcome, Preview) else []
    in_use = {field: column for file in files for field, column in file.mapping.items()} | draft.mapping
    first = [field for field in FIELDS if field in in_use or field in _USUAL_FIELDS]
    st.markdown("**Columns**", help="Pick a column, or type a dotted path into nested JSON.")
    _show_fields(draft, first, in_use)
    with st.expander("Other fields"):
        _show_fields(draft, [field for field in FIELDS if field not in first], in_use)


def _show_fields(draft: _Draft, fields: list[str], in_use: dict[str, str]) -> None:
    def choose(field: str) -> None:
        column = st.session_state[draft.key(f"map_{field}")]
        draft.mapping[field] = "" if column in (None, _LEFT_OUT) else column

    for start in range(0, len(fields), 2):
        for cell, field in zip(st.columns(2), fields[start : start + 2], strict=False):
            key, current = draft.key(f"map_{field}"), in_use.get(field) or _LEFT_OUT
            st.session_state[key] = current
            cell.selectbox(
                _title(field),
                list(dict.fromkeys([_LEFT_OUT, *draft.columns, current])),
                key=key,
                help=FIELDS[field],
                accept_new_options=True,
                on_change=choose,
                args=(field,),
            )


def _title(field: str) -> str:
    if field in ("classifier", "dataset", "question", "kind"):
        return f"{field.capitalize()} column"
    return _TITLES.get(field, field.replace("_", " ").capitalize())


def _show_options(draft: _Draft) -> None:
    with st.expander("Options"):
        for name in ("random", "not_random", "expected_as_gold"):
            _switch(draft, name)
        left, right = st.columns(2)
        left.text_input(
            "Question", key=draft.key("question"), help="Classifiers on one question share their gold labels."
        )
        right.selectbox(
            "Kind", ["choice", "noul", "score"], None, key=draft.key("kind"), placeholder="Detect"
        )
        left.selectbox("Dates such as 01/02/2026", list(_DATE_ORDERS), key=draft.key("dates"))
        right.text_input("Score range", key=draft.key("score_range"), placeholder="0:1")
        left.text_input("Encoding", key=draft.key("encoding"), placeholder="Detect")
        right.text_input("Sheet", key=draft.key("sheet"), placeholder="Detect")


def _switch(draft: _Draft, name: str) -> None:
    st.checkbox(_SWITCHES[name][0], key=draft.key(name), help=_SWITCHES[name][1])


def _show_action(draft: _Draft, report: ImportReport, uploads: list[UploadedFile]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = st.button("Import", type="primary", icon=":material/upload:", disabled=report.refused)
        for name, needed in (("skip_bad", report.rejected), ("replace", report.conflicts)):
            if needed or st.session_state.get(draft.key(name)):
                _switch(draft, name)
        if report.conflicts or report.overwritten.traces:
            fresh = unused_dataset(store(), uploads[0].name)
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

    with showing_errors(), _saved(uploads) as paths, st.spinner("Importing", show_time=True):
        done = import_files(store(), paths, draft.options(), advance, _as_control)
        if done.stored:
            st.session_state.update({_REPORT: done, _ROUND: st.session_state.get(_ROUND, 0) + 1})
            del st.session_state[_DRAFT]
        elif isinstance(draft.outcome, Preview):  # Rejected rows lay past the part that was previewed.
            draft.outcome = Preview(done, draft.outcome.sample, is_partial=False)
        st.rerun()
    bar.empty()
