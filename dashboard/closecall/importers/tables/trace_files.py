"""Gathers what another tool's trace format finds into tables."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from closecall.importers.files.chunks import CHUNK_CHARACTERS, Record
from closecall.importers.findings import Findings
from closecall.importers.names import key_from
from closecall.importers.tables.rows import Rows
from closecall.importers.traces import Found, TraceFormat
from closecall.model.batches import LABEL_ROWS, RESULT_ROWS, trace_rows
from closecall.model.imports import ImportOptions
from closecall.model.traces import DEFAULT_DATASET

_BATCH = 5_000


def read_traces(
    form: TraceFormat, records: Iterable[tuple[int, Record]], options: ImportOptions, findings: Findings
) -> Iterator[Rows]:
    batch: list[Found] = []
    size = 0
    for found in form.read(records, options.dataset or DEFAULT_DATASET):
        if found.problem:
            findings.reject(found.problem.line, found.problem.reason)
        elif found.note:
            findings.note(found.note)
        else:
            batch.append(found)
            size += sum(len(message.content) for message in found.trace.messages) if found.trace else 0
        if found.result and options.classifier:
            findings.note("The file's scores keep their own names. --classifier applies only to its labels.")
        if len(batch) == _BATCH or size > CHUNK_CHARACTERS:
            yield _rows(batch, options)
            batch, size = [], 0
    yield _rows(batch, options)


def _rows(batch: list[Found], options: ImportOptions) -> Rows:
    overrides: dict[str, Any] = {"representative": False} if options.not_random else {}
    if options.question or options.classifier:
        named = {"question": options.question, "classifier": options.classifier}
        overrides |= {field: name and key_from(name) for field, name in named.items()}
    return Rows(
        trace_rows((found.line, found.trace) for found in batch if found.trace),
        pa.Table.from_pylist([found.result for found in batch if found.result], RESULT_ROWS),
        pa.Table.from_pylist([found.label | overrides for found in batch if found.label], LABEL_ROWS),
    )
