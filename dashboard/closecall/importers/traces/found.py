"""Describes a trace format, and the items that reading one yields."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from closecall.importers.traces.values import as_list, fields_of, names_of
from closecall.model.base import explain
from closecall.model.definitions import listed
from closecall.model.errors import InputError
from closecall.model.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH
from closecall.model.traces import Trace
from closecall.model.values import counted

Record = Mapping[str, Any]
Records = Iterable[tuple[int, Record]]

# What reading a malformed record can raise.
RECORD_FAULTS = (InputError, ValidationError, RecursionError)


@dataclass(frozen=True, slots=True)
class ReadItem:
    """One thing read from a file. Exactly one field besides `line` is set."""

    line: int
    trace: Trace | None = None
    result: dict[str, Any] | None = None  # A row of RESULT_ROWS.
    label: dict[str, Any] | None = None  # A row of LABEL_ROWS.
    problem: str | None = None  # Why the record was rejected.
    note: str | None = None  # Something to tell the user once the file is read.

    @property
    def trace_id(self) -> str:
        return self.trace.id if self.trace else (self.result or self.label or {}).get("trace_id", "")


@dataclass(frozen=True)
class TraceFormat:
    name: str
    matches: Callable[[Record], bool]
    reader: Callable[[Records, str], Iterator[ReadItem]]
    envelopes: tuple[str, ...] = ()  # Fields in which a page of an API holds its records.
    capture_advice: str = "Turn on content capture in the tool that recorded them, and export again."

    def recognises(self, record: Record) -> bool:
        return any(self.matches(inner) for inner in self._unwrapped(record)[:20])

    def read(self, records: Records, dataset: str) -> Iterator[ReadItem]:
        without_text = 0
        roles: set[str] = set()
        inner_records = ((line, inner) for line, record in records for inner in self._unwrapped(record))
        for found in self.reader(inner_records, dataset):
            without_text += found.trace is not None and not found.trace.conversation
            if found.trace:
                roles |= {m.name for m in found.trace.messages if m.name and m.role == "assistant"}
            yield found
        if roles:
            yield ReadItem(
                0, note=f"Kept messages with an unknown role as the agent's: {listed(sorted(roles))}."
            )
        if without_text:
            summary = f"No text was captured in {counted(without_text, 'trace')}, so none can be classified."
            yield ReadItem(0, note=f"{summary} {self.capture_advice}")

    def _unwrapped(self, record: Record) -> list[Record]:
        names = [name for name in self.envelopes if name in names_of(record)]
        if not names or self.matches(record):
            return [record]
        lists = [
            inner for inner in map(fields_of(record).get, names) if isinstance(inner, list) or as_list(inner)
        ]
        return [item for inner in lists for item in as_list(inner)] if lists else [record]


def read_or_reject(
    line: int, read: Callable[..., Iterable[ReadItem] | None], *arguments: Any
) -> list[ReadItem]:
    """Return the items that `read` finds in one record, or else one that says why it was rejected."""
    try:
        return list(read(*arguments) or ())
    except RECORD_FAULTS as error:
        return [ReadItem(line, problem=reason_for(error))]


def each_record(
    read: Callable[..., Iterable[ReadItem] | None], records: Records, *arguments: Any
) -> Iterator[ReadItem]:
    """Call `read(line, record, *arguments)` on each record, so that a bad one stops no other."""
    for line, record in records:
        yield from read_or_reject(line, read, line, record, *arguments)


def reason_for(fault: Exception) -> str:
    if isinstance(fault, ValidationError):
        return explain(fault).replace("\n", "; ")
    return "the record is nested too deeply" if isinstance(fault, RecursionError) else str(fault)


def gold_label(line: int, dataset: str, trace_id: str, label: str, **columns: Any) -> ReadItem:
    row = {"line": line, "dataset": dataset, "trace_id": checked_id(trace_id), "label": checked_label(label)}
    return ReadItem(line, label=row | columns)


def checked_id(trace_id: str | None) -> str:
    if not trace_id:
        raise InputError("the record names no trace; add the trace's id")
    if len(trace_id) > MAX_ID_LENGTH:
        raise InputError(f"the trace id is longer than {MAX_ID_LENGTH:,} characters")
    return trace_id


def checked_label(label: str) -> str:
    if not 0 < len(label.strip()) <= MAX_LABEL_LENGTH:
        raise InputError(f"a label needs 1 to {MAX_LABEL_LENGTH} characters")
    return label.strip()
