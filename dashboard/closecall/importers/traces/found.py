"""What a trace format yields, and how a format is described."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from closecall.model.batches import RowProblem
from closecall.model.traces import Trace

Record = Mapping[str, Any]
Records = Iterable[tuple[int, Record]]


@dataclass(frozen=True, slots=True)
class Found:
    """One thing read from a file. Exactly one field besides `line` is set."""

    line: int
    trace: Trace | None = None
    result: dict[str, Any] | None = None  # A row of RESULT_ROWS.
    label: dict[str, Any] | None = None  # A row of LABEL_ROWS.
    problem: RowProblem | None = None  # The record was rejected.
    note: str | None = None  # Something to tell the user once the file is read.


@dataclass(frozen=True)
class TraceFormat:
    name: str
    matches: Callable[[Record], bool]
    reader: Callable[[Records, str], Iterator[Found]]

    def read(self, records: Records, dataset: str) -> Iterator[Found]:
        yield from self.reader(records, dataset)
