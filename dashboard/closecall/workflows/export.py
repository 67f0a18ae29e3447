"""Writes results, traces and other rows as CSV, JSONL or Parquet, a page at a time."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import IO, Any, Literal

import pyarrow as pa

from closecall.model.filters import ResultFilter, TraceFilter
from closecall.model.results import Result, StoredResult
from closecall.model.traces import StoredTrace
from closecall.store.results import results_after
from closecall.store.sql import Store
from closecall.store.traces import get_traces, trace_keys

Format = Literal["csv", "jsonl", "parquet"]

_PAGE = 5_000
# A spreadsheet would run a cell that starts with one of these. The apostrophe is here so that
# importing can take exactly one off again.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")

_NUMBERS = ("confidence", "min_confidence", "score", "duration_ms", "cost")
_RESULT_TYPES = {
    "timestamp": pa.timestamp("us", tz="UTC"),
    "probabilities": pa.map_(pa.string(), pa.float64()),
    "low_confidence": pa.bool_(),
    **dict.fromkeys(_NUMBERS, pa.float64()),
    **dict.fromkeys(("version", "trial", "turns_omitted", "turns_cut"), pa.int32()),
}
RESULT_SCHEMA = pa.schema({name: _RESULT_TYPES.get(name, pa.string()) for name in Result.model_fields})


def each_result(store: Store, wanted: ResultFilter, limit: int | None = None) -> Iterator[StoredResult]:
    def pages() -> Iterator[StoredResult]:
        cursor = None
        while True:
            page, cursor = results_after(store, wanted, cursor, min(limit or _PAGE, _PAGE))
            yield from page
            if cursor is None:
                return

    return islice(pages(), limit)


def each_trace(store: Store, wanted: TraceFilter, with_text: bool = True) -> Iterator[StoredTrace]:
    after = 0
    while keys := trace_keys(store, wanted, after, _PAGE, with_text):
        yield from get_traces(store, keys)
        after = keys[-1]


def write_results(results: Iterable[Result], form: Format, file: IO[bytes]) -> None:
    fields = set(Result.model_fields)
    if form == "parquet":
        _write_parquet((result.model_dump(include=fields) for result in results), RESULT_SCHEMA, file)
        return
    rows = (result.model_dump(mode="json", include=fields) for result in results)
    if form == "csv":
        write_csv(rows, RESULT_SCHEMA.names, file)
    else:
        write_jsonl(rows, file)


def write_jsonl(rows: Iterable[Mapping[str, Any]], file: IO[bytes]) -> None:
    for row in rows:
        file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")


def write_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], file: IO[bytes]) -> None:
    """Safe to open in a spreadsheet. Values are JSON types."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_cell(row[column]) for column in columns)
        if buffer.tell() > 2**20:
            file.write(buffer.getvalue().encode())
            buffer.seek(0)
            buffer.truncate()
    file.write(buffer.getvalue().encode())


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" + value if value.startswith(_FORMULA_STARTS) else value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else value


def _write_parquet(rows: Iterator[Mapping[str, Any]], schema: pa.Schema, file: IO[bytes]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while page := list(islice(rows, 50_000)):
            writer.write_table(pa.Table.from_pylist(page, schema=schema))
