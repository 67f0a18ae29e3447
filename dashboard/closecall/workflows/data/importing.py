"""Importing files and batches of records. All that one call is given goes in together, or none of it."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.files.chunks import Chunk, record_chunks
from closecall.importers.files.streams import files_in, open_bytes, stem_of
from closecall.importers.findings import MAX_PROBLEMS, Findings, NotRecognisedError, map_remedy
from closecall.importers.reading import Reader, read_source
from closecall.importers.tables.rows import Rows
from closecall.importers.tables.suggestions import first_example
from closecall.importers.traces import TraceFormat
from closecall.model.errors import ConflictError, ForbiddenError, InputError, Remedy, Wording, as_command
from closecall.model.imports import (
    LABEL_ROWS,
    RESULT_ROWS,
    TRACE_ROWS,
    Amounts,
    Finding,
    ImportOptions,
    ImportProblem,
    ImportReport,
    Origin,
    PastImport,
)
from closecall.model.values import counted
from closecall.store.data.imports import imports_with_columns
from closecall.store.data.traces import dataset_names
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Store
from closecall.store.loading.load import load

# Done and total while reading. Storing is one step of unknown length, told as its rows and None.
Progress = Callable[[int, int | None], None]
FilePath = str | os.PathLike[str]

_PREVIEW_ROWS = 6
# These are true of one file's rows, not of every file with its columns.
_ASKED_EACH_TIME = {
    "reviewer",
    "dry_run",
    "replace",
    "skip_bad",
    "random",
    "encoding",
    "sheet",
    "header",
    "no_header",
}
_ESSENTIAL = {"id", "input", "output", "messages", "choice", "score", "gold"}
_NEW_DATASET = Remedy("If these rows are other traces", option="dataset", value="NAME")
_CONFLICT_REMEDIES = (
    Remedy("To overwrite what is stored", option="replace"),
    _NEW_DATASET,
    Remedy("If they are another classifier's answers", option="classifier", value="KEY"),
    map_remedy("If they are repeated attempts", "trial"),
    map_remedy("If they are several people's labels", "reviewer"),
)


def import_files(
    store: Store,
    paths: Iterable[FilePath],
    options: ImportOptions | None = None,
    progress: Progress | None = None,
    wording: Wording = as_command,
) -> ImportReport:
    """Import files or folders. If the report says `refused`, rejected rows kept everything out."""
    with _staging(options or ImportOptions(), progress) as staged:
        staged.add_files(paths)
        return staged.finish(store, wording)


def import_records(
    store: Store,
    records: Sequence[Mapping[str, Any]],
    options: ImportOptions | None = None,
    wording: Wording = as_command,
    name: str = "imported",
    form: TraceFormat | None = None,
    may_label: bool = True,
) -> ImportReport:
    """Import rows in any layout that a JSONL file could have. A problem's `line` counts records from 1."""
    with _staging(options or ImportOptions(), None) as staged:
        staged.may_be_empty = form is not None
        if records:
            findings = Findings()
            chunks = record_chunks(enumerate(records, 1), findings)
            staged.add(Reader(name, "records", chunks, staged.options, findings, form), findings)
        if staged.has_labels and not may_label:
            raise ForbiddenError(
                "These rows hold gold labels, which your role may not import. Leave them out."
            )
        return staged.finish(store, wording)


@dataclass(frozen=True)
class Preview:
    report: ImportReport
    sample: Rows  # The first rows of each kind, as they would be stored.
    is_partial: bool  # Only the start of a large file was read.


@dataclass
class SeenFile:
    """What a form can offer for a file, even one that was refused."""

    name: str
    columns: list[str] = field(default_factory=list)
    mapping: dict[str, str] = field(default_factory=dict)
    choices: dict[str, list[str]] = field(default_factory=dict)
    taken: dict[str, str] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)  # A value at each path, nested ones too.
    failed: bool = False


def preview_files(
    store: Store, paths: Iterable[Path], options: ImportOptions, wording: Wording, seen: list[SeenFile]
) -> Preview:
    """Try an import of the start of each file. Every file is added to `seen` before an error is raised."""
    with _staging(options.but(dry_run=True), None) as staged:
        errors = []
        for position, path in enumerate(paths):
            try:
                staged.add_file(path, position, lambda _share: None, most_chunks=1)
            except InputError as error:
                error.at(path.name)
                errors.append(error)
        seen += staged.seen
        if errors:
            raise errors[0]
        return Preview(staged.finish(store, wording), Rows(*staged.samples), staged.is_partial)


@dataclass(frozen=True)
class EarlierOptions:
    earlier: PastImport
    options: ImportOptions  # How to read the new files as the earlier ones were read.


def options_used_before(store: Store, name: str, columns: list[str]) -> EarlierOptions | None:
    """Return the options of the latest import of a file with these columns, preferring one of this name."""
    alike = [
        (earlier, at)
        for earlier in (imports_with_columns(store, columns) if columns else [])
        for at, file in enumerate(earlier.files)
        if sorted(file.columns) == sorted(columns)
    ]
    named = [(earlier, at) for earlier, at in alike if stem_of(earlier.files[at].name) == stem_of(name)]
    for earlier, at in named or alike:
        options = earlier.options.for_file(at).model_dump(exclude=_ASKED_EACH_TIME)
        return EarlierOptions(earlier, ImportOptions(**options))
    return None


def unused_dataset(store: Store, file_name: str) -> str:
    stem, taken = stem_of(file_name)[:100], dataset_names(store)
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in taken)


def refusal(report: ImportReport, with_rows: bool = True) -> InputError:
    """Say why a refused import stored nothing, and what would store it."""
    summary = f"{counted(report.rejected, 'row')} cannot be imported, so nothing was stored."
    remedies = [Remedy("To import the rest", option="skip_bad")] * bool(report.usable or report.conflicts)
    if report.conflicts:
        remedies += _CONFLICT_REMEDIES
    elif cause := _shared_cause(report):
        # Rows with one fault are seldom a random few, so what skipping them leaves would mislead.
        summary += (
            " They all have the same fault, and skipping them would bias the rest. Mend it in the file."
        )
        mapped = [(name, column) for file in report.files for name, column in file.mapping.items()]
        optional = [
            (name, column)
            for name, column in mapped
            if name not in _ESSENTIAL and cause.startswith(f"{column}:")
        ]
        remedies = [
            map_remedy(f"To import every row without {column!r}", name, "") for name, column in optional[:1]
        ]
    elif not remedies:
        summary += " Mend the file, and import it again."
    kind = ConflictError if report.conflicts == report.rejected else InputError
    return kind("\n".join([*(report.listed_problems if with_rows else ()), summary]), *remedies)


def _shared_cause(report: ImportReport) -> str | None:
    """Return the first reason, if several rows have that fault and they are many or the surest."""
    causes = {re.sub(r"""'.*'|".*"|[\d.]+""", "", problem.reason) for problem in report.problems}
    if report.rejected < 2 or len(causes) != 1:
        return None
    are_surest = "is not from" in report.problems[0].reason or "add up to" in report.problems[0].reason
    return report.problems[0].reason if are_surest or 10 * report.rejected > report.usable else None


def _other_text(overwritten: Amounts) -> Finding:
    text = f"Replacing puts another text in {counted(overwritten.traces, 'trace')}."
    if about := overwritten.but(traces=0):
        text += f" The results and labels of the old text stop counting: {about.summary}."
    return Finding(text, (_NEW_DATASET,))


@contextmanager
def _staging(options: ImportOptions, progress: Progress | None) -> Iterator["_Staged"]:
    with ExitStack() as stack:
        spools = [stack.enter_context(Spool(schema)) for schema in (TRACE_ROWS, RESULT_ROWS, LABEL_ROWS)]
        yield _Staged(spools, options, progress or (lambda _done, _total: None))


class _Staged:
    """Rows from several files. Each file's lines are numbered on from the last, for the store to cite."""

    def __init__(self, spools: list[Spool], options: ImportOptions, progress: Progress) -> None:
        self.options = options
        self.is_partial = False
        self.may_be_empty = False  # A pull goes on past a time in which every record is bad.
        self.seen: list[SeenFile] = []
        self.samples = [spool.schema.empty_table() for spool in spools]
        self._spools, self._progress = spools, progress
        self._readers: list[Reader] = []
        self._paths: dict[Reader, Path] = {}
        self._ends = [0]
        self._notes: list[Finding] = []
        self._problems: list[tuple[str, Finding]] = []  # Each with its file's name.
        self._rejected = 0
        self._numberings: dict[str, dict[str, str]] = {}

    def add_files(self, paths: Iterable[FilePath]) -> None:
        listed: list[tuple[Path, bool]] = []
        for path in (Path(path).expanduser() for path in paths):
            listed += [(file, True) for file in files_in(path)] if path.is_dir() else [(path, False)]
        for position, (path, in_folder) in enumerate(listed):
            try:
                self.add_file(path, position, partial(self._tell_read, position, len(listed)))
            except InputError as error:
                if not (in_folder and isinstance(error, NotRecognisedError)) or error.holds_answers:
                    error.at(path.name)
                    raise
                reason = "holds no text, answers or labels that are recognised"
                self._notes.append(Finding(f"Skipped {path.name}, which {reason}."))
        if not self._readers:
            raise InputError("No file there was recognised. Import one by name to see why.")

    def _tell_read(self, files_done: int, files: int, share: float) -> None:
        self._progress(round(100 * (files_done + min(share, 1)) / files), 100)

    def add_file(
        self, path: Path, place: int, tell: Callable[[float], None], most_chunks: int | None = None
    ) -> None:
        findings, options = Findings(), self.options.for_file(place)
        seen = SeenFile(path.name, choices=findings.choices, taken=findings.taken, failed=True)
        self.seen.append(seen)
        with open_bytes(path) as stream:
            size = max(os.fstat(stream.fileno()).st_size, 1)
            container, chunks = read_source(stream, options, findings)

            def watched() -> Iterator[Chunk]:
                yield from islice(chunks, 1)
                for position, chunk in enumerate(chunks, 1):
                    if position == most_chunks:
                        self.is_partial = True
                        return
                    tell(0.5 * min(stream.tell() / size, 1))  # A gzipped file unpacks past its size.
                    yield chunk

            reader = Reader(path.name, container, watched(), options, findings)
            try:
                self.add(reader, findings, tell)
                self._paths[reader] = path
            except NotRecognisedError as error:
                error.path = path
                raise
            finally:
                seen.columns, seen.mapping = reader.file.columns, reader.file.mapping
                if most_chunks and seen.columns:
                    seen.examples = {
                        path: first_example(one) for path, one in reader.advisor.examples.items()
                    }
        seen.failed = False

    def add(self, reader: Reader, findings: Findings, tell: Callable[[float], None] | None = None) -> None:
        start = end = self._ends[-1]
        done = 0
        for rows in reader:
            for at, table in enumerate(rows):
                if len(table):
                    lines = pc.add(table["line"], start)
                    end = max(end, pc.max(lines).as_py())
                    self._spools[at].append(table.set_column(0, "line", lines))
                    if not len(self.samples[at]):
                        self.samples[at] = table.take(pa.arange(0, min(len(table), _PREVIEW_ROWS)))
            done += max(map(len, rows))
            if tell and reader.rows:
                tell(0.5 + 0.5 * done / reader.rows)
        self._readers.append(reader)
        self._ends.append(end)
        self._numberings |= reader.numberings
        self._notes += findings.notes
        self._rejected += findings.rejected
        self._problems += [
            (reader.file.name, one) for one in sorted(findings.problems, key=attrgetter("line"))
        ]

    @property
    def has_labels(self) -> bool:
        return bool(self._spools[-1].rows)

    def finish(self, store: Store, wording: Wording) -> ImportReport:
        options, files = self.options, [reader.file for reader in self._readers]
        usable = max(spool.rows for spool in self._spools)
        blocked = bool(self._rejected) and not (options.skip_bad and (usable or self.may_be_empty))
        if options.classifier and not self._rejected:
            self._check_there_are_answers()
        self._progress(usable, None)
        loaded = load(
            store,
            *self._spools,
            origin=Origin(files=files, options=options),
            replace=options.replace,
            random=options.random or (False if options.not_random else None),
            skip_conflicts=options.skip_bad,
            dry_run=options.dry_run or blocked,
            numberings=self._numberings,
            file_ends=self._ends,
        )
        conflicts = list(map(self._located, loaded.conflict_examples))
        refused = blocked or (bool(loaded.conflicts) and not options.skip_bad)
        counts = loaded.model_dump(exclude={"conflict_examples", "notes"})
        if refused and not options.dry_run:
            counts |= dict.fromkeys(("traces", "results", "labels", "replaced"), 0) | {"classifiers": []}
        if loaded.overwritten.traces:
            self._notes.append(_other_text(loaded.overwritten))
        return ImportReport(
            **counts,
            rejected=self._rejected + loaded.conflicts,
            refused=refused,
            usable=usable,
            files=files,
            notes=[note.told(wording) for note in dict.fromkeys([*self._notes, *loaded.notes])],
            problems=[
                ImportProblem(file=file, line=problem.line, reason=problem.told(wording))
                for file, problem in self._problems[: MAX_PROBLEMS - len(conflicts)] + conflicts
            ],
        )

    def _check_there_are_answers(self) -> None:
        """Refuse files that were given a classifier but no results, unless they are its gold labels."""
        _, results, labels = (spool.rows for spool in self._spools)
        if results or self.options.mapping.get("choice") == "":
            return
        missed = [reader for reader in self._readers if reader.advisor.has_missed_answers]
        for reader in missed or ([] if labels else self._readers):
            reason = f"No column was recognised as the answers of {self.options.classifier}."
            error = reader.advisor.refusal(reason, is_optional=True)
            error.path = self._paths.get(reader)
            raise error.at(reader.file.name)

    def _located(self, conflict: Finding) -> tuple[str, Finding]:
        at = max(bisect_left(self._ends, conflict.line) - 1, 0)
        return self._readers[at].file.name, replace(conflict, line=conflict.line - self._ends[at])
