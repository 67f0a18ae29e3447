"""Keeps a whole file's rows on disk, so that its columns can be inferred before any row is converted."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather as feather

from closecall.importers.files.chunks import Chunk, check_width, evaluate, pointer
from closecall.importers.names import normalize_name
from closecall.importers.traces.values import as_mapping
from closecall.store.engine.scratch import ScratchFolder, WriteBehind

# A column's name, then the keys that lead into the JSON that it holds.
ColumnPath = tuple[str, ...]

GAP = "\x1f"
_SAMPLE_ROWS = 2_000
_LINES, _RECORDS = " lines", " records"


def dotted(path: ColumnPath) -> str:
    return ".".join(path)


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return evaluate("to_json(cell)::VARCHAR", {"cell": column})
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # Bytes and UUIDs.
        values = (value.hex() if isinstance(value, bytes) else value for value in column.to_pylist())
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def joined(columns: Iterable[pa.Array]) -> pa.Array:
    """Join columns into one text for each row, to compare or group rows by."""
    return pc.binary_join_element_wise(*map(as_text, columns), GAP, null_handling="replace")


def column_at(cells: pa.Table, path: ColumnPath) -> pa.Array:
    name, *keys = path
    if name not in cells.column_names:
        return pa.nulls(len(cells), pa.string())
    column = cells.column(name)
    column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not keys:
        return column
    text = as_text(column)
    if pc.any(pc.starts_with(text, "{'")).as_py():  # As pandas writes an object into a CSV.
        text = pa.array([cell and json.dumps(as_mapping(cell), default=str) for cell in text.to_pylist()])
    return evaluate("try(json_extract_string(cell, ?))", {"cell": text}, pointer(keys))


class Table:
    def __init__(self) -> None:
        self.rows = 0
        self._samples: dict[str, pa.Table] = {}  # For each column, the first rows in which it has a value.
        self._columns: dict[str, None] = {}
        self._first: Chunk | None = None
        self._files: list[tuple[Path, list[str]]] = []
        self._folder: ScratchFolder | None = None  # A table of one chunk needs none.
        self._texts: dict[ColumnPath, list[str]] = {}  # What `sample` has returned.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            self._folder.cleanup()

    def extend(self, chunks: Iterable[Chunk]) -> None:
        behind = WriteBehind()
        for chunk in filter(len, chunks):
            self.rows += len(chunk)
            self._take_samples(chunk.cells)
            if self._first is None:
                self._first = chunk
                continue
            stored = {name: chunk.cells.column(name) for name in chunk.cells.column_names}
            stored |= {_LINES: chunk.lines} | ({} if chunk.records is None else {_RECORDS: chunk.records})
            self._folder = self._folder or ScratchFolder()
            file = self._folder.path / str(len(self._files))
            behind.start(
                partial(feather.write_feather, pa.table(stored), file, "uncompressed", chunksize=len(chunk))
            )
            self._files.append((file, chunk.cells.column_names))
        behind.wait()

    def _take_samples(self, cells: pa.Table) -> None:
        self._columns |= dict.fromkeys(cells.column_names)
        check_width(len(self._columns))
        for name, column in zip(cells.column_names, cells.columns, strict=True):
            if name not in self._samples and column.null_count < len(column):
                rows = pc.indices_nonzero(column.is_valid())[:_SAMPLE_ROWS]
                self._samples[name] = pa.table({name: column.take(rows)})

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    @property
    def visible_columns(self) -> list[str]:
        """The user's own columns. Ours start with a space."""
        return [name for name in self._columns if not name.startswith(" ")]

    @property
    def head(self) -> Chunk:
        assert self._first is not None
        return self._first.first(_SAMPLE_ROWS)

    def __iter__(self) -> Iterator[Chunk]:
        if self._first is not None:
            yield self._first
        for file, names in self._files:
            stored = feather.read_table(file, memory_map=False)
            records = column_at(stored, (_RECORDS,)) if _RECORDS in stored.column_names else None
            yield Chunk(stored.column(_LINES).to_numpy(), stored.select(names), records)

    def only(self, paths: Sequence[ColumnPath]) -> Iterator[Chunk]:
        """Yield the chunks, reading only these columns from disk."""
        if self._first is not None:
            yield self._first
        for file, names in self._files:
            wanted = [_LINES, *{path[0] for path in paths}.intersection(names)]
            cells = feather.read_table(file, wanted, memory_map=False)
            yield Chunk(cells.column(_LINES).to_numpy(), cells)

    def scan(self, paths: Sequence[ColumnPath]) -> Iterator[list[pa.Array]]:
        """Yield these columns of the whole file as text, a chunk at a time."""
        for chunk in self.only(paths):
            yield [as_text(column_at(chunk.cells, path)) for path in paths]

    def sample(self, path: ColumnPath) -> list[str]:
        """Return the first filled values at a path, as text."""
        if path[0] not in self._samples:
            return []
        if path not in self._texts:
            values = as_text(column_at(self._samples[path[0]], path)).drop_null().to_pylist()
            self._texts[path] = [value for value in values if value.strip()]
        return self._texts[path]

    def keys_at(self, path: ColumnPath) -> list[str]:
        """Return the keys of the JSON objects at a path."""
        return list(dict.fromkeys(str(key) for text in self.sample(path)[:50] for key in as_mapping(text)))

    def find(self, typed: str) -> ColumnPath | None:
        """Find what a user named: a column in any letter case, or a dotted path into one."""
        if typed in self._columns:
            return (typed,)
        if same := [name for name in self._columns if normalize_name(name) == normalize_name(typed) != ""]:
            return (same[0],)
        keys = re.sub(r"\[(\d+)\]", r".\1", typed).split(".")
        for count in range(len(keys) - 1, 0, -1):
            name = normalize_name(".".join(keys[:count]))
            for path in (
                (column, *keys[count:]) for column in self._columns if normalize_name(column) == name
            ):
                if any(values.null_count < len(values) for (values,) in self.scan([path])):
                    return path
        return None
