"""Exports results and gold labels in forms that an import reads back."""

import codecs
import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from closecall.model.results import ResultFilter
from closecall.model.review import GivenLabel
from closecall.model.values import as_spreadsheet_text
from closecall.store.engine.sql import Store
from closecall.store.results.exporting import COLUMNS, DOUBLES, INTEGERS, Lines, result_batch
from closecall.store.review.history import standing_labels

Format = Literal["csv", "jsonl", "parquet"]

_PAGE = 5_000
_as_json = json.JSONEncoder(ensure_ascii=False).encode  # `json.dumps` would build one for each call.

_RESULT_TYPES = {
    "timestamp": pa.timestamp("us", tz="UTC"),
    "probabilities": pa.map_(pa.string(), pa.float64()),
    "low_confidence": pa.bool_(),
    **dict.fromkeys(DOUBLES, pa.float64()),
    **dict.fromkeys(INTEGERS, pa.int32()),
}
RESULT_SCHEMA = pa.schema({name: _RESULT_TYPES.get(name, pa.string()) for name in COLUMNS})


Progress = Callable[[int], None]  # Told how many rows have been taken.


def result_tables(
    store: Store, wanted: ResultFilter, limit: int | None = None, progress: Progress | None = None
) -> Iterator[pa.Table]:
    """Yield the matching results as Arrow tables with RESULT_SCHEMA."""
    return map(_typed, _batches(store, wanted, limit, progress))


def _batches(
    store: Store,
    wanted: ResultFilter,
    limit: int | None,
    progress: Progress | None,
    lines: Lines | None = None,
) -> Iterator[pa.Table]:
    after: int | None = 0
    done = 0
    while after is not None and done != limit:
        left = None if limit is None else limit - done
        rows, after = result_batch(store, wanted, after, left, lines)
        if len(rows):
            yield rows[:left]
            done += len(rows[:left])
        if progress:
            progress(done)


def _typed(rows: pa.Table) -> pa.Table:
    pairs = rows["probabilities"].combine_chunks()
    entries = pairs.values
    named = pa.MapArray.from_arrays(pairs.offsets, entries.field("key"), entries.field("value"))
    return rows.set_column(rows.column_names.index("probabilities"), "probabilities", named).cast(
        RESULT_SCHEMA
    )


def result_rows(tables: Iterable[pa.Table]) -> Iterator[dict[str, Any]]:
    """Yield the rows of tables with RESULT_SCHEMA as Python values."""
    for table in tables:
        for batch in table.to_batches(_PAGE):
            for row in batch.to_pylist():  # Its own `maps_as_pydicts` is five times as slow.
                row["probabilities"] = dict(row["probabilities"])
                row["metadata"] = {} if row["metadata"] == "{}" else json.loads(row["metadata"])
                yield row


def write_results(
    store: Store,
    wanted: ResultFilter,
    form: Format,
    file: IO[bytes],
    limit: int | None = None,
    progress: Progress | None = None,
) -> None:
    if form == "parquet":
        _write_parquet(result_tables(store, wanted, limit, progress), file)
        return
    if form == "csv":
        write_csv([], COLUMNS, file)
    for table in _batches(store, wanted, limit, progress, form):
        for lines in table.column(0).chunks:
            whole = pa.ListArray.from_arrays([0, len(lines)], lines.cast(pa.binary()))
            file.write(pc.binary_join(whole, b"")[0].as_buffer())


def write_jsonl(rows: Iterable[Mapping[str, Any]], file: IO[bytes]) -> None:
    for row in rows:
        file.write(_as_json(row).encode() + b"\n")


def write_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], file: IO[bytes]) -> None:
    """Write rows of JSON values as a CSV file that is safe to open in a spreadsheet."""
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_spreadsheet_text(value)
    # JSON has its own way to hide a semicolon, and already hides tabs and line ends.
    return _as_json(value).replace(";", r"\u003b") if isinstance(value, dict | list | bool) else value


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(file, RESULT_SCHEMA) as writer:
        for table in tables:
            writer.write_table(table)


_LABEL_COLUMNS = [name for name in GivenLabel.model_fields if name not in ("stands", "earlier_text")]


def each_label(store: Store, question: str | None = None, dataset: str | None = None) -> Iterator[GivenLabel]:
    after: int | None = 0
    while after is not None:
        page, after = standing_labels(store, question, dataset, after)
        yield from page


def write_labels(labels: Iterable[GivenLabel], form: Literal["csv", "jsonl"], file: IO[bytes]) -> None:
    rows = (label.model_dump(mode="json", include=set(_LABEL_COLUMNS)) for label in labels)
    if form == "csv":
        write_csv(rows, _LABEL_COLUMNS, file)
    else:
        write_jsonl(rows, file)
