"""The upload form's state for one set of files, and its preview."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from closecall.importers.findings import NotRecognisedError
from closecall.model.errors import InputError, Remedy, Wording
from closecall.model.imports import FileOptions, ImportOptions
from closecall.store.engine.scratch import ScratchFolder, explaining_no_room
from closecall.ui.shared.session import store
from closecall.workflows.data.importing import (
    EarlierOptions,
    Preview,
    SeenFile,
    options_used_before,
    preview_files,
)

DATE_ORDERS = {"Detect": None, "Day first": True, "Month first": False}
_TYPED = ("classifier", "question", "dataset", "reviewer")
_PICKED = ("kind", "skip_bad", "replace", "random", "not_random", "expected_as_gold")


class Draft:
    def __init__(self, uploads: list[UploadedFile], wording: Wording) -> None:
        self.uploads, self._wording = uploads, wording
        self.id = id_of(uploads)
        self.files = [FileOptions() for _ in uploads]
        self.seen: list[SeenFile] = []
        self.outcome: Preview | InputError | None = None
        self.asked: set[str] = set()  # The options that a note or an error has named.
        self.remembered: EarlierOptions | None = None
        self._previewed: ImportOptions | None = None

    def key(self, name: str) -> str:
        return f"import_{name}_{self.id}"

    def enter(self, **values: object) -> None:
        st.session_state.update({self.key(name): value for name, value in values.items()})

    def fill(self, options: ImportOptions) -> None:
        """Put these options in the form, and clear each file's own."""
        self.files = [FileOptions() for _ in self.uploads]
        self.enter(
            **{name: getattr(options, name) or "" for name in _TYPED},
            **{name: getattr(options, name) for name in _PICKED},
            dates=next(words for words, day_first in DATE_ORDERS.items() if day_first is options.day_first),
            score_range="{:g}:{:g}".format(*options.score_range) if options.score_range else "",
            label_order=",".join(options.label_order or ()),
        )

    def start(self) -> None:
        """Preview the files, each as one with its columns was read before."""
        self.refresh()
        earlier = [options_used_before(store(), seen.name, seen.columns) for seen in self.seen]
        self.remembered = next(filter(None, earlier), None)
        if self.remembered:
            self.fill(self.remembered.options)
            self.files = [FileOptions(mapping=one.options.mapping if one else {}) for one in earlier]

    def change(self, at: int, **changes: object) -> None:
        """A mapping also goes to the other files with the same columns."""
        for other, seen in enumerate(self.seen):
            if other == at or ("mapping" in changes and seen.columns == self.seen[at].columns):
                self.files[other] = self.files[other].model_copy(update=changes)

    def take_suggestion(self, error: NotRecognisedError) -> None:
        at = next((at for at, seen in enumerate(self.seen) if error.path and seen.name == error.path.name), 0)
        self.change(at, mapping=self.files[at].mapping | error.suggested["mapping"])
        if scale := error.suggested.get("score_range"):
            self.enter(score_range=scale)

    def options(self) -> ImportOptions:
        names = (*_TYPED, *_PICKED, "score_range", "encoding", "label_order")
        values: dict[str, Any] = {name: st.session_state.get(self.key(name)) for name in names}
        values = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        day_first = DATE_ORDERS[st.session_state.get(self.key("dates"), "Detect")]
        chosen = {name: value for name, value in values.items() if value}
        files = dict(self.files[0]) if len(self.files) == 1 else {"per_file": list(self.files)}
        return ImportOptions.parse(chosen | files | {"day_first": day_first})

    def word(self, remedy: Remedy) -> str:
        self.asked.add(remedy.option or "")
        return self._wording(remedy)

    def refresh(self) -> None:
        seen: list[SeenFile] = []
        try:
            options = self.options()
            if options == self._previewed:
                return
            with st.spinner("Reading"), self.saved() as paths:
                self.outcome = preview_files(store(), paths, options, self.word, seen)
                self._previewed, self.seen = options, self._with_earlier(seen)
        except InputError as error:
            self.outcome, self._previewed = error.with_traceback(None), None
            self.seen = self._with_earlier(seen)
            error.told(self.word)

    def _with_earlier(self, seen: list[SeenFile]) -> list[SeenFile]:
        """A wrong choice must not hide the others."""
        for now, before in zip(seen, self.seen, strict=False):
            now.columns, now.choices = now.columns or before.columns, before.choices | now.choices
            now.examples = now.examples or before.examples
        return seen or self.seen

    @contextmanager
    def saved(self) -> Iterator[list[Path]]:
        with explaining_no_room(), ScratchFolder() as folder:
            paths = []
            for position, upload in enumerate(self.uploads):
                name = re.sub(r"[^\w .()+-]", "_", upload.name)[-60:].lstrip(". ") or "upload"
                paths.append(folder / str(position) / name)
                paths[-1].parent.mkdir()
                paths[-1].write_bytes(upload.getvalue())
            yield paths


def id_of(uploads: list[UploadedFile]) -> str:
    return "-".join(upload.file_id for upload in uploads)
