"""Batches of a file's rows as Arrow columns. Every kind of file is read into these."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from closecall.importers.findings import Findings
from closecall.model import limits
from closecall.model.errors import InputError
from closecall.model.values import without_half_characters
from closecall.store.engine.failures import passing_ctrl_c

CHUNK_ROWS = 50_000
CHUNK_CHARACTERS = 16 * 2**20
_THREAD_ROWS = 4_096  # DuckDB gives each batch to one thread, and keeps their order.

ASIDE = r"(?:```|//).*"  # A code fence or a comment, in text that was pasted from somewhere.

_TOO_DEEP = f"The JSON is nested over {limits.MAX_NESTING} levels deep."

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Chunk:
    lines: NDArray[np.int64]
    cells: pa.Table  # Text, unless Parquet gave the column a type.
    records: pa.Array | None = None  # Each row as it was written, if the file is JSON.

    def __len__(self) -> int:
        return len(self.lines)

    def first(self, count: int) -> "Chunk":
        return Chunk(self.lines[:count], self.cells.slice(0, count))

    def copy_of_first(self, count: int) -> "Chunk":
        """Unlike `first`, this does not keep the whole chunk in memory."""
        return Chunk(self.lines[:count].copy(), self.cells.take(pa.arange(0, min(count, len(self)))))

    def rows(self) -> Iterator[tuple[int, Record]]:
        if self.records is not None:
            records = (json.loads(text.as_py()) for text in self.records)
        else:
            batches = self.cells.to_batches(500)
            records = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        return zip(self.lines.tolist(), records, strict=True)


@cache
def _scratch() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "enable_external_access": False})


def evaluate(expression: str, columns: Mapping[str, pa.Array], *parameters: Any) -> pa.Array:
    """Evaluate a DuckDB expression over Arrow columns, for JSON that Arrow cannot read or write."""
    whole = pa.table(dict(columns))
    with _scratch().cursor() as cursor, passing_ctrl_c(cursor):
        cursor.register("cells", pa.Table.from_batches(whole.to_batches(_THREAD_ROWS), whole.schema))
        try:
            found = cursor.sql(f"SELECT {expression} FROM cells", params=parameters or None).to_arrow_table()
        except duckdb.OutOfMemoryException:
            raise InputError(
                "Reading the file ran out of memory. Save it with one record on each line."
            ) from None
    return found.column(0).combine_chunks()


def pointer(keys: Sequence[str]) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def check_width(count: int) -> None:
    if count > limits.MAX_COLUMNS:
        raise InputError(
            f"The file has over {limits.MAX_COLUMNS:,} columns. Keep only the ones that you need."
        )


def json_chunk(lines: Sequence[int], texts: list[str], findings: Findings) -> Chunk:
    """Parse JSON objects into a column for each top-level key. A nested value stays JSON text."""
    texts = list(map(without_half_characters, texts))
    numbers, records = np.array(lines, np.int64), pa.array(texts, pa.string())
    keys = evaluate("try(json_keys(record))", {"record": records})
    usable = pc.fill_null(pc.greater(pc.list_value_length(keys), 0), False).to_numpy(False, writable=True)
    for row in sorted({*np.flatnonzero(~usable).tolist(), *_rows_to_recheck(records)}):
        if re.fullmatch(rf"\s*({{\s*}}|{ASIDE})?\s*", texts[row]):
            continue
        if (fault := _fault(texts[row])) or not usable[row]:
            findings.reject(lines[row], fault or "The line holds text that is not valid Unicode.")
            usable[row] = False
    if not usable.all():
        numbers, records, keys = numbers[usable], records.filter(usable), keys.filter(usable)
    names = pc.unique(keys.flatten()).to_pylist()
    check_width(len(names))
    if not names:
        return Chunk(numbers, pa.table({}), records)
    values = evaluate("json_extract_string(record, ?)", {"record": records}, [pointer([n]) for n in names])
    return Chunk(numbers, pa.table({n: pc.list_element(values, at) for at, n in enumerate(names)}), records)


def _rows_to_recheck(records: pa.Array) -> list[int]:
    """Return the rows that DuckDB would parse and Python might not: very deep ones, and trailing commas."""
    pattern = rf",\s*[\]}}]|^(?:[^\[{{]*[\[{{]){{{limits.MAX_NESTING}}}"
    rows: list[int] = pc.indices_nonzero(pc.match_substring_regex(records, pattern)).to_pylist()
    return rows


def _fault(text: str) -> str | None:
    try:
        value = json.loads(text)
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return f"Not valid JSON: {getattr(error, 'msg', error)} at character {getattr(error, 'pos', 0) + 1}."
    if not isinstance(value, dict):
        return 'Each row must be a JSON object, such as {"id": "a1", "choice": "billing"}.'
    return _TOO_DEEP if _is_too_deep(value) else None


def nested_too_deep(texts: pa.Array) -> NDArray[np.bool_]:
    """Flag the JSON objects that are nested deeper than the limit."""
    deep = np.zeros(len(texts), bool)
    for row in _rows_to_recheck(texts):
        deep[row] = _fault(texts[row].as_py()) == _TOO_DEEP
    return deep


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.MAX_NESTING):
        members = (m for item in level for m in (item.values() if isinstance(item, dict) else item))
        level = [member for member in members if isinstance(member, dict | list)]
    return bool(level)


def record_chunks(records: Iterable[tuple[int, Any]], findings: Findings) -> Iterator[Chunk]:
    remaining = iter(records)
    while batch := list(islice(remaining, 5_000)):
        texts = [json.dumps(record, default=str) for _, record in batch]
        yield json_chunk([line for line, _ in batch], texts, findings)
