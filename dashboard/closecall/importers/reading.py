"""Reads one file, or one batch of records, into traces, results and labels."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers import traces
from closecall.importers.advice import Advisor
from closecall.importers.files import json_files
from closecall.importers.files.chunks import CHUNK_CHARACTERS, Chunk, Record, evaluate, record_chunks
from closecall.importers.files.delimited import read_delimited
from closecall.importers.files.sheets import read_parquet, read_workbook
from closecall.importers.files.streams import ENCODING_SAMPLE_BYTES, encoding_of, not_text
from closecall.importers.findings import Findings, NotRecognisedError
from closecall.importers.names import names_for, normalize_name
from closecall.importers.tables import nested
from closecall.importers.tables.layouts import export_of
from closecall.importers.tables.recognition import infer_columns
from closecall.importers.tables.rows import RowReader, Rows
from closecall.importers.tables.table import Table
from closecall.importers.tables.tool_exports import ToolExport, tool_export_of
from closecall.importers.traces import ReadItem, TraceFormat
from closecall.model.definitions import key_from, listed
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import LABEL_ROWS, RESULT_ROWS, ImportedFile, ImportOptions, trace_rows
from closecall.model.traces import DEFAULT_DATASET
from closecall.model.values import counted

_TRACES_IN_A_BATCH = 5_000
_TRACE_ID = " trace"
_ANSWERS = names_for("choice", "probabilities", "score", "gold", "label")
_OF_THE_TRACE = ("input", "output", "messages", "metadata", "time")


class Reader:
    """Yields a file's rows in batches. Afterwards, `file` says how they were understood."""

    def __init__(
        self,
        name: str,
        container: str,
        chunks: Iterator[Chunk],
        options: ImportOptions,
        findings: Findings,
        form: TraceFormat | None = None,
    ) -> None:
        self.file = ImportedFile(name=name, format=container)
        self.rows = 0  # Known once the first rows are given, except for a trace format.
        self.numberings: dict[str, dict[str, str]] = {}  # By classifier, where the file numbers its labels.
        self._is_trial = False
        self._container = container
        self._by_hand = container in ("CSV", "xlsx")
        self._chunks = map(_without_json_quotes, chunks) if self._by_hand else chunks
        self._options, self._findings, self._form = options, findings, form
        self._first: list[Record] = []

    @cached_property
    def advisor(self) -> Advisor:
        """A table sets its own. A trace format's is built only if it is needed."""
        return self._advisor(next(record_chunks(enumerate(self._first, 1), Findings()), None))

    def __iter__(self) -> Iterator[Rows]:
        chunks, first = _peek(self._chunks)
        if not first:
            if self._findings.rejected:
                return
            raise NotRecognisedError("The file has no rows.")
        if path := self._options.rows:
            inner = (row for _, record in _records(chunks) for row in nested.rows_at(record, path))
            chunks, first = _peek(record_chunks(enumerate(inner, 1), self._findings))
        form = self._form or self._trace_format(first)
        if form is None and not path and (rows := self._unwrapped(first)) is not None:
            chunks, first = _peek(record_chunks(enumerate(rows, 1), self._findings))
            form = self._trace_format(first)
        if form is None and (export := self._tool_export(first)):
            self.file = self.file.but(format=export.name)
            chunks, first = _peek(
                record_chunks(export.rows(_records(chunks), self._findings), self._findings)
            )
            self._by_hand = False
            if not first:
                return
        with Table() as table:
            if form is None:
                table.extend(self._flat(chunks, first))
                yield from self._read_table(table, self._options)
                return
            self.file = self.file.but(format=form.name)
            self._form, self._first = form, first
            if self._options.mapping:
                table.extend(chunks)
                yield from self._read_mapped_traces(form, table)
            else:
                yield from _read_traces(form, _records(chunks), self._options, self._findings)

    def _trace_format(self, first: list[Record]) -> TraceFormat | None:
        """Return the file's trace format, or None for a table. Conversations with answers are a table."""
        names = {normalize_name(name) for record in first for name in record}
        mapped = {field for field, column in self._options.mapping.items() if column}
        if export_of(list(first[0]) if first else []) or mapped & {"id", *_OF_THE_TRACE}:
            return None
        if (names & names_for("messages") and (mapped or names & _ANSWERS)) or self._tool_export(first):
            return None
        return traces.detect(first)

    def _tool_export(self, first: list[Record]) -> ToolExport | None:
        """Return the tool whose export this is, unless the user has mapped paths in its own records."""
        mapped = [column for column in self._options.mapping.values() if column]
        is_mapped = any("." in column or column in ("label", "answer") for column in mapped)
        return None if is_mapped or export_of(list(first[0]) if first else []) else tool_export_of(first)

    def _unwrapped(self, first: list[Record]) -> list[Record] | None:
        is_json = self.file.format in ("JSON", "JSONL")
        mapped = {column.partition(".")[0] for column in self._options.mapping.values() if "." in column}
        is_whole = (
            is_json and len(first) == 1 and not mapped & first[0].keys() and not self._tool_export(first)
        )
        if len(paths := nested.lists_in(first[0]) if is_whole else []) > 1:
            self._findings.choices["rows"] = list(paths)
        rows = nested.unwrapped(first[0]) if is_whole else None
        if rows and len(paths) > 1:
            sizes = {path: len(str(nested.rows_at(first[0], path))) for path in paths}
            if 2 * len(str(rows)) < sum(sizes.values()):
                remedy = Remedy(
                    "To say which holds the rows", option="rows", value=max(paths, key=sizes.__getitem__)
                )
                raise InputError(f"The file holds several lists: {listed(paths)}.", remedy)
            remedy = Remedy("To read another", option="rows", value="PATH")
            self._findings.note(
                f"Only one list is read, with {counted(len(rows), 'row')}. The lists are: {listed(paths)}.",
                remedy,
            )
        return rows

    def _flat(self, chunks: Iterator[Chunk], first: list[Record]) -> Iterator[Chunk]:
        if len(first) > 1 and nested.is_header(first[0], first[1]):
            self._findings.note("The first record is read as a description of the run, not as a row.")
            shared, records = nested.shared_fields(first[0]), islice(_records(chunks), 1, None)
            chunks = record_chunks(((line, shared | dict(row)) for line, row in records), self._findings)
        scores = self._options.mapping.get("score", "")
        if {"*", ","} & set(scores) and scores not in first[0]:
            self._options = self._options.but(mapping=self._options.mapping | {"score": "score"})
            return record_chunks(
                nested.row_per_metric(nested.with_metrics(_records(chunks), scores), set()), self._findings
            )
        if any(map(nested.holds_answers, first)):
            chunks = record_chunks(nested.flattened(_records(chunks)), self._findings)
            self._by_hand = False
        elif not self._options.mapping.keys() & {"choice", "probabilities", "score"} and (
            (left_out := nested.metrics_of(first, bool(self._options.score_range), self._findings))
            is not None
        ):
            chunks = record_chunks(nested.row_per_metric(_records(chunks), left_out), self._findings)
        return chunks

    def _read_table(self, table: Table, options: ImportOptions) -> Iterator[Rows]:
        if not table.rows:
            raise NotRecognisedError("The file has no rows.")
        self.rows = table.rows
        self.file = self.file.but(columns=table.visible_columns)
        if self._is_trial or self._form:
            layout = infer_columns(table, options, self._findings)
        else:
            self.advisor = self._advisor(table.head)
            try:
                layout = infer_columns(table, options, self._findings)
            except NotRecognisedError as error:
                raise self.advisor.refusal(error.message) from None
            self.advisor.check_nothing_is_missed(layout, may_refuse=self._container != "records")
        mapping = {field: column for field, column in layout.mapping.items() if column != _TRACE_ID}
        name = f"Closecall {layout.export} ({self.file.format})" if layout.export else self.file.format
        self.file = self.file.but(mapping=mapping, format=name)
        reader = RowReader(table, layout, self.file.name, self._by_hand, options, self._findings)
        self.numberings = reader.numberings
        yield from reader

    def _advisor(self, head: Chunk | None) -> Advisor:
        return Advisor(head, self._options, self._findings, self._try, is_table=self._form is None)

    def _try(self, head: Chunk, options: ImportOptions, findings: Findings) -> int:
        """Read the first rows with other options, and count their results."""
        trial = Reader(
            self.file.name, self._container if self._by_hand else "records", iter([head]), options, findings
        )
        trial._is_trial = True
        return sum(len(rows.results) for rows in trial)

    def _read_mapped_traces(self, form: TraceFormat, table: Table) -> Iterator[Rows]:
        """Read the traces by their format, and each one's result or label from the mapped columns."""
        ids: dict[int, str] = {}
        for rows in _read_traces(form, _records(table), self._options, self._findings):
            ids |= zip(rows.traces["line"].to_pylist(), rows.traces["id"].to_pylist(), strict=True)
            yield rows
        mapping = self._options.mapping | dict.fromkeys(_OF_THE_TRACE, "") | {"id": _TRACE_ID}
        with Table() as joined:
            joined.extend(_with_ids(chunk, ids) for chunk in table)
            for rows in self._read_table(joined, self._options.but(mapping=mapping)):
                yield rows._replace(traces=rows.traces.slice(0, 0))


def _without_json_quotes(chunk: Chunk) -> Chunk:
    """Unquote columns in which every cell is JSON, as in Langfuse's downloads."""
    cells = chunk.cells
    for at, column in enumerate(() if export_of(cells.column_names) else cells.columns):
        quoted = pc.starts_with(column, '"')
        if pc.any(quoted).as_py() and pc.all(evaluate("json_valid(cell)", {"cell": column})).as_py():
            cells = cells.set_column(at, cells.field(at), evaluate("cell->>'$'", {"cell": column}))
    return Chunk(chunk.lines, cells)


def _peek(chunks: Iterator[Chunk]) -> tuple[Iterator[Chunk], list[Record]]:
    """Return all of the chunks, and the first few records in them."""
    chunks = filter(len, chunks)
    head: list[Chunk] = []
    for chunk in chunks:
        head.append(chunk)
        if sum(map(len, head)) > 1:
            break
    first = [record for _, record in islice(_records(head), 20)]
    return chain(head, chunks), first


def _records(chunks: Iterable[Chunk]) -> Iterator[tuple[int, Record]]:
    return (row for chunk in chunks for row in chunk.rows())


def _with_ids(chunk: Chunk, ids: dict[int, str]) -> Chunk:
    found = pa.array([ids.get(line) for line in chunk.lines.tolist()], pa.string())
    keep = found.is_valid()
    return Chunk(chunk.lines[keep.to_numpy(False)], chunk.cells.append_column(_TRACE_ID, found).filter(keep))


def _read_traces(
    form: TraceFormat, records: Iterable[tuple[int, Record]], options: ImportOptions, findings: Findings
) -> Iterator[Rows]:
    batch: list[ReadItem] = []
    size = 0
    for found in form.read(records, options.dataset or DEFAULT_DATASET):
        if found.problem:
            findings.reject(found.line, found.problem)
        elif found.note:
            findings.note(found.note)
        else:
            batch.append(found)
            size += sum(len(message.content) for message in found.trace.messages) if found.trace else 0
        if found.result and options.classifier:
            findings.note(
                "The file's scores keep their own names. "
                "The classifier that you named applies only to the file's gold labels."
            )
        if len(batch) == _TRACES_IN_A_BATCH or size > CHUNK_CHARACTERS:
            yield _rows(batch, options)
            batch, size = [], 0
    yield _rows(batch, options)


def _rows(batch: list[ReadItem], options: ImportOptions) -> Rows:
    named = {"question": options.question, "classifier": options.classifier}
    overrides = {field: name and key_from(name) for field, name in named.items() if any(named.values())}
    return Rows(
        trace_rows((found.line, found.trace) for found in batch if found.trace),
        pa.Table.from_pylist([found.result for found in batch if found.result], RESULT_ROWS),
        pa.Table.from_pylist([found.label | overrides for found in batch if found.label], LABEL_ROWS),
    )


def read_source(stream: IO[bytes], options: ImportOptions, findings: Findings) -> tuple[str, Iterator[Chunk]]:
    """Return the name of the file's format, which its content decides, and its rows."""
    magic = stream.read(4)
    stream.seek(0)
    if magic == b"PAR1":
        return "Parquet", read_parquet(stream)
    if magic == b"PK\x03\x04":
        return "xlsx", read_workbook(stream, options, findings)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError("The file is an old or password-protected Excel file. Save it as plain xlsx or CSV.")

    sample = stream.read(ENCODING_SAMPLE_BYTES)
    encoding = encoding_of(sample, options.encoding)
    stream.seek(0)
    if not options.encoding and not encoding.startswith("utf"):
        _show_accented_words(sample, encoding, findings)
    start = stream.read(2**18).decode(encoding, "ignore")
    start = start[json_files.skip_filler(start, 0) :]
    stream.seek(0)
    if start[:200].count("\0") > 4:
        raise not_text(encoding)
    is_lines = json_files.is_json_lines(start.replace("\r", "\n"))
    name = "JSONL" if is_lines else "JSON" if start[:1] in ("{", "[") else "CSV"
    # In our own CSV a carriage return inside a cell is part of the text. Elsewhere it ends a line.
    ours = name == "CSV" and "\n" in start and export_of(start.partition("\n")[0].split(","))
    text = io.TextIOWrapper(stream, encoding, newline="\n" if ours else None)
    return name, _read_text(text, name, options, findings)


def _show_accented_words(content: bytes, encoding: str, findings: Findings) -> None:
    """Show how a few words were read, since a few letters cannot prove an encoding."""
    first = re.search(rb"[\x80-\xff]", content)
    start = content.rfind(b"\n", 0, first.start()) + 1 if first else 0

    def words(name: str) -> str:
        found = re.findall(r"""[^\s,;|"{}\[\]]+""", content[start : start + 2**20].decode(name, "replace"))
        return ", ".join(list(dict.fromkeys(repr(word[:30]) for word in found if not word.isascii()))[:3])

    remedies = [Remedy("If those letters are wrong", option="encoding", value="NAME")]
    if words(encoding) != words("cp1252") and len(words(encoding)) == len(words("cp1252")):
        remedies = [Remedy(f"If that should be {words('cp1252')}", option="encoding", value="cp1252")]
    findings.note(
        f"The file is not UTF-8. It was read as {encoding}, which gives {words(encoding)}.", *remedies
    )


def _read_text(
    text: io.TextIOWrapper, name: str, options: ImportOptions, findings: Findings
) -> Iterator[Chunk]:
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        if name == "CSV":
            yield from read_delimited(text, options, findings)
        elif name == "JSONL":
            yield from json_files.read_json_lines(text, findings)
        else:
            yield from json_files.read_json_document(text, findings)
    except UnicodeError:
        raise not_text(text.encoding) from None
    finally:
        text.close()
