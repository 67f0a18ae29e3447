"""Rows in bulk: `Spool` holds them on disk on their way in, and `Frame` carries them out."""

import base64
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import PlainSerializer, PlainValidator

from closecall.store.engine.scratch import ScratchFolder, WriteBehind, explaining_no_room


class Spool:
    """Rows kept on disk until an operation stores them. Each row gets a `position`, counted from 0."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.rows = 0
        self._folder, self._behind = ScratchFolder(), WriteBehind()
        self._path = self._folder.path / "rows.arrow"
        with explaining_no_room():
            self._writer = pa.ipc.new_file(str(self._path), schema.append(pa.field("position", pa.int64())))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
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
        write = partial(self._writer.write_table, numbered, max_chunksize=20_000)
        if self.rows:
            self._behind.start(write)
        else:  # Most spools get one table, and need no thread.
            write()
        self.rows += count

    def finish(self) -> Path:
        """End appending, and return the path of the Arrow file."""
        self._behind.wait()
        if self._writer is not None:
            self._writer.close()
            self._writer = None
        return self._path

    def dataset(self) -> Any:
        """Return the rows as an Arrow dataset for `Sql.using`, which can scan it many times."""
        import pyarrow.dataset

        return pyarrow.dataset.dataset(self.finish(), format="arrow")


def _encode(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def _decode(value: Any) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(value)).read_all() if isinstance(value, str) else value


# An Arrow table in an operation's signature, or in a model that it takes or returns.
Frame = Annotated[Any, PlainValidator(_decode), PlainSerializer(_encode, when_used="json")]
