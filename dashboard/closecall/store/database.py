"""The open database file. One process owns it at a time, and its threads share one `Database`."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from closecall.model.errors import StorageError
from closecall.store.schema import applied_migrations, migrate
from closecall.store.sql import Operation, Sql

R = TypeVar("R")

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,  # It would download them.
    "python_enable_replacements": False,  # A table name must never find a Python variable.
    "memory_limit": "1GB",  # Larger work spills to disk.
}

_open: dict[Path, "Database"] = {}
_opening = threading.Lock()
_recognised: set[Path] = set()


class LockedError(Exception):
    """Another process has the file open."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.users = 0
        self._connection = _connect(path)
        self._turn = threading.Lock()
        self._cursors: set[duckdb.DuckDBPyConnection] = set()

    def execute(self, operation: Operation[Any, R], arguments: Mapping[str, Any]) -> R:
        turn = self._turn if operation.access == "writes" else nullcontext()
        try:
            with turn, self._cursor() as cursor:
                cursor.begin()
                sql = Sql(cursor, self.path)
                result = sql.execute(operation, arguments)
                if not sql.discarded:
                    cursor.commit()
                return result
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            raise StorageError(
                f"Could not use {self.path}, and this step stored nothing. Check that the disk has room, "
                f"then try again. ({error})"
            ) from error

    def hold(self) -> AbstractContextManager[object]:
        return nullcontext()

    def interrupt(self) -> None:
        """Make running queries fail now, so that the file can be closed."""
        for cursor in self._cursors.copy():
            cursor.interrupt()

    def close(self) -> None:
        while self._cursors:
            self.interrupt()
            time.sleep(0.02)
        self._connection.close()

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        # Threads that share a cursor silently get each other's results.
        with self._connection.cursor() as cursor:
            self._cursors.add(cursor)
            try:
                yield cursor
            finally:
                self._cursors.discard(cursor)


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    """This process's handle on the file, which closes when its last user leaves."""
    with _opening:
        if path not in _open:
            _open[path] = Database(path)
        database = _open[path]
        database.users += 1
    try:
        yield database
    finally:
        with _opening:
            database.users -= 1
            if not database.users:
                _open.pop(path).close()


def _connect(path: Path) -> duckdb.DuckDBPyConnection:
    try:
        _prepare(path)
        connection = duckdb.connect(path, config=_CONFIG)
        try:
            connection.execute("SET GLOBAL TimeZone = 'UTC'")
            migrate(connection, path)
        except BaseException:
            connection.close()
            raise
    except (duckdb.Error, OSError) as error:
        # The second wording is Windows'.
        if "Could not set lock" in str(error) or "already open in" in str(error):
            raise LockedError from error
        raise StorageError(
            f"Could not open {path}, and it was left alone. If it is damaged or is not a Closecall database, "
            f"restore a backup or name another file with --db. ({str(error).splitlines()[0]})"
        ) from error
    return connection


def _prepare(path: Path) -> None:
    """Look at an existing file read-only first, since opening it for writing can change it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and not path.stat().st_size:
        # Left by `touch` or `mktemp`, unless another process is creating it this instant.
        time.sleep(0.5)
        if not path.stat().st_size:
            path.unlink(missing_ok=True)
    if path.exists() and path not in _recognised:
        with duckdb.connect(path, read_only=True, config=_CONFIG) as connection:
            applied_migrations(connection, path)
        _recognised.add(path)
