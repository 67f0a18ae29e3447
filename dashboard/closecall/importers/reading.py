"""One file, or one batch of records, as traces, results and labels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa

from closecall.importers import traces
from closecall.importers.files.chunks import Chunk, Record, record_chunks
from closecall.importers.findings import Findings
from closecall.importers.names import NAMES, plain
from closecall.importers.tables import nested
from closecall.importers.tables.layouts import export_of
from closecall.importers.tables.recognition import NotRecognisedError, recognise
from closecall.importers.tables.rows import RowReader, Rows
from closecall.importers.tables.table import Table
from closecall.importers.tables.trace_files import read_traces
from closecall.model.imports import ImportedFile, ImportOptions

_TRACE_ID = " trace"
_CONVERSATIONS = {"messages", "conversations", "conversation"}
_ANSWERS = {name for field in ("choice", "probabilities", "score", "gold", "label") for name in NAMES[field]}
_OF_THE_TRACE = ("input", "output", "messages", "metadata", "time")


class Reader:
    """Iterate to get the rows. `file` then says how they were understood."""

    def __init__(
        self, name: str, container: str, chunks: Iterator[Chunk], options: ImportOptions, findings: Findings
    ) -> None:
        self.file = ImportedFile(name=name, format=container)
        self.rows = 0  # Known once the first rows are given, except for a trace format.
        self._by_hand = container in ("CSV", "xlsx")
        self._chunks, self._options, self._findings = filter(len, chunks), options, findings

    def __iter__(self) -> Iterator[Rows]:
        chunks, first = _peeked(self._chunks)
        if not first:
            if self._findings.rejected:
                return
            raise NotRecognisedError("It has no rows.")
        form = self._trace_format(first)
        if form is None and (inner := self._unwrapped(first)) is not None:
            chunks, first = _peeked(filter(len, record_chunks(enumerate(inner, 1), self._findings)))
            form = self._trace_format(first)
        with Table() as table:
            if form is None:
                table.extend(self._flat(chunks, first))
                yield from self._read_table(table, self._options)
                return
            self.file = self.file.model_copy(update={"format": form.name})
            if self._options.mapping:
                table.extend(chunks)
                yield from self._read_mapped_traces(form, table)
            else:
                yield from read_traces(form, _records(chunks), self._options, self._findings)

    def _trace_format(self, first: list[Record]) -> traces.TraceFormat | None:
        """None for a table, which a file of conversations is too once it has answers beside them."""
        names = {plain(name) for record in first for name in record}
        mapped = {field for field, column in self._options.mapping.items() if column}
        if export_of(list(first[0]) if first else []) or mapped & {"id", *_OF_THE_TRACE}:
            return None
        if names & _CONVERSATIONS and (mapped or names & _ANSWERS):
            return None
        return traces.detect(first)

    def _unwrapped(self, first: list[Record]) -> list[Record] | None:
        is_json = self.file.format in ("JSON", "JSONL")
        return nested.unwrapped(first[0]) if is_json and len(first) == 1 else None

    def _flat(self, chunks: Iterator[Chunk], first: list[Record]) -> Iterator[Chunk]:
        if len(first) > 1 and nested.is_header(first[0], first[1]):
            self._findings.note("The first record was taken as a header that describes the run.")
            shared, records = nested.shared_fields(first[0]), islice(_records(chunks), 1, None)
            chunks = record_chunks(((line, shared | dict(row)) for line, row in records), self._findings)
        if any(map(nested.holds_answers, first)):
            chunks = record_chunks(nested.flattened(_records(chunks)), self._findings)
            self._by_hand = False
        return chunks

    def _read_table(self, table: Table, options: ImportOptions) -> Iterator[Rows]:
        if not table.rows:
            raise NotRecognisedError("It has no rows.")
        self.rows = table.rows
        columns = [name for name in table.columns if not name.startswith(" ")]
        self.file = self.file.model_copy(update={"columns": columns})
        layout = recognise(table, options, self._findings)
        mapping = {field: column for field, column in layout.mapping.items() if column != _TRACE_ID}
        name = f"Closecall {layout.export} ({self.file.format})" if layout.export else self.file.format
        self.file = self.file.model_copy(update={"mapping": mapping, "format": name})
        yield from RowReader(table, layout, self.file.name, self._by_hand, options, self._findings)

    def _read_mapped_traces(self, form: traces.TraceFormat, table: Table) -> Iterator[Rows]:
        """The format gives the traces, and the mapped columns of each record give its result or label."""
        ids: dict[int, str] = {}
        for rows in read_traces(form, _records(table), self._options, self._findings):
            ids |= zip(rows.traces["line"].to_pylist(), rows.traces["id"].to_pylist(), strict=True)
            yield rows
        mapping = self._options.mapping | dict.fromkeys(_OF_THE_TRACE, "") | {"id": _TRACE_ID}
        with Table() as joined:
            joined.extend(_with_ids(chunk, ids) for chunk in table)
            for rows in self._read_table(joined, self._options.model_copy(update={"mapping": mapping})):
                yield replace(rows, traces=rows.traces.slice(0, 0))


def _peeked(chunks: Iterator[Chunk]) -> tuple[Iterator[Chunk], list[Record]]:
    """The chunks again, and the first few records."""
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
