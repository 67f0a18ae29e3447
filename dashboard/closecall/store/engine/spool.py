"""Rows in bulk: `Spool` holds them on disk on their way in, and `Frame` carries them out."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import PlainSerializer, PlainValidator

from closecall.store.engine.scratch import ScratchFolder, WriteBehind, explaining_no_room

_MOST_IN_MEMORY = 2**20  # Bytes. For a small batch, making a file takes longer than storing its rows.


class Spool:
    """Rows kept until an operation stores them, on disk if they are many. Each gets a `position`, counted from 0."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.rows = 0
        self._in_memory = schema.append(pa.field("position", pa.int64())).empty_table()
        self._folder: ScratchFolder | None = None
        self._writer: pa.ipc.RecordBatchFileWriter | None = None
        self._behind = WriteBehind()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._folder:
            with suppress(OSError):  # The rows are being thrown away.
                self.finish()
            self._folder.cleanup()
        if isinstance(error, OSError):  # Whatever fills a spool has temporary files of its own, too.
            with explaining_no_room():
                raise error

    def append(self, table: pa.Table) -> None:
        """Add a table's rows. Columns that the table lacks are null."""
        count = table.num_rows
        columns = [
            table[field.name].cast(field.type)
            if field.name in table.schema.names
            else pa.nulls(count, field.type)
            for field in self.schema
        ]
        positions = pa.arange(self.rows, self.rows + count)
        numbered = pa.table(columns, schema=self.schema).append_column("position", positions)
        if self.rows or numbered.nbytes > _MOST_IN_MEMORY:
            self._file()
            assert self._writer
            self._behind.start(partial(self._writer.write_table, numbered, max_chunksize=20_000))
        else:
            self._in_memory = numbered
        self.rows += count

    def finish(self) -> Path:
        """End appending, and return the path of an Arrow file with all of the rows."""
        path = self._file()
        self._behind.wait()
        if self._writer is not None:
            self._writer.close()
            self._writer = None
        return path

    def dataset(self) -> Any:
        """Return the rows in a form that `Sql.using` can scan many times."""
        import pyarrow.dataset

        return pyarrow.dataset.dataset(self.finish(), format="arrow") if self._folder else self._in_memory

    def where(self, condition: Any) -> pa.Table:
        """Return the rows that meet an Arrow expression."""
        rows = self.dataset().filter(condition)
        return rows.to_table() if self._folder else rows

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows. Each batch of a file is mapped anew, so only used columns are read and none stays."""
        if not self._folder:
            yield from self._in_memory.to_batches()
            return
        with pa.OSFile(path := str(self.finish())) as file:
            count = pa.ipc.open_file(file).num_record_batches
        for index in range(count):
            with pa.memory_map(path) as file:
                batch = pa.ipc.open_file(file).get_batch(index)
            yield batch

    def _file(self) -> Path:
        """Return the file's path, starting it with the rows in memory if there is none yet."""
        if self._folder is None:
            self._folder = ScratchFolder()
            with explaining_no_room():
                self._writer = pa.ipc.new_file(str(self._folder.path / "rows.arrow"), self._in_memory.schema)
                self._writer.write_table(self._in_memory)
        return self._folder.path / "rows.arrow"


def _encode(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def _decode(value: Any) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(value)).read_all() if isinstance(value, str) else value


# An Arrow table in an operation's signature, or in a model that it takes or returns.
Frame = Annotated[Any, PlainValidator(_decode), PlainSerializer(_encode, when_used="json")]
