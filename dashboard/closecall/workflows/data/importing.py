"""Importing files and batches of records. All that one call is given goes in together, or none of it."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.files.chunks import Chunk, record_chunks
from closecall.importers.files.sources import read_source
from closecall.importers.files.streams import files_in, open_bytes
from closecall.importers.findings import MAX_PROBLEMS, Findings
from closecall.importers.reading import Reader
from closecall.importers.tables.recognition import NotRecognisedError
from closecall.importers.tables.rows import Rows
from closecall.model.batches import LABEL_ROWS, RESULT_ROWS, TRACE_ROWS
from closecall.model.errors import InputError
from closecall.model.imports import ImportedFile, ImportOptions, ImportProblem, ImportReport
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Store
from closecall.store.loading.load import load

# Done and total while reading. Storing is one step of unknown length, told as its rows and None.
Progress = Callable[[int, int | None], None]
FilePath = str | os.PathLike[str]

_PREVIEW_ROWS = 6


def import_file(
    store: Store, path: FilePath, options: ImportOptions | None = None, progress: Progress | None = None
) -> ImportReport:
    """A file or a folder. If the report says `refused`, rejected rows kept everything out."""
    return import_files(store, [path], options, progress)


def import_files(
    store: Store,
    paths: Iterable[FilePath],
    options: ImportOptions | None = None,
    progress: Progress | None = None,
) -> ImportReport:
    with _staging(options or ImportOptions(), progress) as staged:
        staged.add_files(paths)
        return staged.finish(store)


def import_records(
    store: Store, records: Sequence[Mapping[str, Any]], options: ImportOptions | None = None
) -> ImportReport:
    """Rows in any layout that a JSONL file could have. A problem's `line` counts the records from 1."""
    with _staging(options or ImportOptions(), None) as staged:
        if records:
            findings = Findings()
            chunks = record_chunks(enumerate(records, 1), findings)
            staged.add(Reader("imported", "records", chunks, staged.options, findings), findings)
        return staged.finish(store)


@dataclass(frozen=True)
class Preview:
    report: ImportReport
    sample: Rows  # The first rows of each kind, as they would be stored.
    is_partial: bool  # Only the start of a large file was read.


def preview_files(store: Store, paths: Iterable[FilePath], options: ImportOptions) -> Preview:
    """A dry run. `NotRecognisedError` carries the columns, for a form to offer."""
    with _staging(options.model_copy(update={"dry_run": True}), None) as staged:
        staged.add_files(paths, most_chunks=1)
        return Preview(staged.finish(store), Rows(*staged.samples), staged.is_partial)


def refusal(report: ImportReport) -> str:
    """Why nothing was stored, and the flags that would store it."""
    bad = report.rejected - report.conflicts
    ways = (
        [f"Mend the bad {'row' if bad == 1 else 'rows'}, or add --skip-bad to import the rest."]
        if bad
        else []
    )
    if report.conflicts:
        ways.append(
            "For rows that conflict, add --replace to overwrite or --skip-bad to keep what came first. "
            "If they are other traces, use --dataset; if another classifier's answers, --classifier; "
            "if repeated attempts, --map trial=COLUMN."
        )
    return " ".join(["Nothing was imported.", *ways])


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
        self.samples = [spool.schema.empty_table() for spool in spools]
        self._spools, self._progress = spools, progress
        self._files: list[ImportedFile] = []
        self._ends = [0]
        self._notes: list[str] = []
        self._problems: list[ImportProblem] = []
        self._rejected = 0

    def add_files(self, paths: Iterable[FilePath], most_chunks: int | None = None) -> None:
        listed: list[tuple[Path, bool]] = []
        for path in (Path(path).expanduser() for path in paths):
            listed += [(file, True) for file in files_in(path)] if path.is_dir() else [(path, False)]
        for position, (path, in_folder) in enumerate(listed):
            try:
                self._add_file(path, partial(self._tell_read, position, len(listed)), most_chunks)
            except InputError as error:
                if not (in_folder and isinstance(error, NotRecognisedError)):
                    error.at(path.name)
                    raise
                self._notes.append(
                    f"Skipped {path.name}, which holds no text, answers or labels that are recognised."
                )
        if not self._files:
            raise InputError("No file there was recognised. Import one by name to see why.")

    def _tell_read(self, files_done: int, files: int, share: float) -> None:
        self._progress(round(100 * (files_done + min(share, 1)) / files), 100)

    def _add_file(self, path: Path, tell: Callable[[float], None], most_chunks: int | None) -> None:
        findings = Findings()
        with open_bytes(path) as stream:
            size = max(os.fstat(stream.fileno()).st_size, 1)
            container, chunks = read_source(stream, self.options, findings)

            def watched() -> Iterator[Chunk]:
                yield from islice(chunks, 1)
                for position, chunk in enumerate(chunks, 1):
                    if position == most_chunks:
                        self.is_partial = True
                        return
                    tell(0.5 * stream.tell() / size)
                    yield chunk

            self.add(Reader(path.name, container, watched(), self.options, findings), findings, tell)

    def add(self, reader: Reader, findings: Findings, tell: Callable[[float], None] | None = None) -> None:
        start = end = self._ends[-1]
        done = 0
        for rows in reader:
            tables = (rows.traces, rows.results, rows.labels)
            for at, table in enumerate(tables):
                if len(table):
                    lines = pc.add(table["line"], start)
                    end = max(end, pc.max(lines).as_py())
                    self._spools[at].append(table.set_column(0, "line", lines))
                    if not len(self.samples[at]):
                        self.samples[at] = table.take(pa.arange(0, min(len(table), _PREVIEW_ROWS)))
            done += max(map(len, tables))
            if tell and reader.rows:
                tell(0.5 + 0.5 * done / reader.rows)
        self._files.append(reader.file)
        self._ends.append(end)
        self._notes += findings.notes
        self._rejected += findings.rejected
        for problem in sorted(findings.problems, key=lambda problem: problem.line or 0):
            self._problems.append(ImportProblem(file=reader.file.name, **problem.model_dump()))

    def finish(self, store: Store) -> ImportReport:
        options = self.options
        blocked = bool(self._rejected) and not options.skip_bad
        self._progress(max(spool.rows for spool in self._spools), None)
        loaded = load(
            store,
            *self._spools,
            replace=options.replace,
            skip_conflicts=options.skip_bad,
            dry_run=options.dry_run or blocked,
        )
        conflicts = [self._located(example.line or 0, example.reason) for example in loaded.conflict_examples]
        refused = blocked or (bool(loaded.conflicts) and not options.skip_bad)
        counts = loaded.model_dump(exclude={"conflict_examples", "notes"})
        if refused and not options.dry_run:
            counts |= dict.fromkeys(("traces", "results", "labels", "replaced"), 0) | {"classifiers": []}
        return ImportReport(
            **counts,
            rejected=self._rejected + loaded.conflicts,
            refused=refused,
            files=self._files,
            notes=list(dict.fromkeys([*self._notes, *loaded.notes])),
            problems=(self._problems[: MAX_PROBLEMS - len(conflicts)] + conflicts),
        )

    def _located(self, line: int, reason: str) -> ImportProblem:
        at = max(bisect_left(self._ends, line) - 1, 0)
        return ImportProblem(file=self._files[at].name, line=line - self._ends[at], reason=reason)
